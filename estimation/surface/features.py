"""Features of each surface method, for a batch of windows (window, channel, sample).

Offsets and signs are discarded, because they depend on the sensor's mounting and not on the road.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from acquisition.blocks import Floats, Integers

_BAND_COUNT, _COHERENCE_BAND_COUNT, _RESIDUAL_BAND_COUNT, _FLOOR_BAND_COUNT = 33, 6, 12, 14
_TAPER_COUNT, _HALF_BANDWIDTH = 4, 2.5
_MIN_POWER = 1e-20
_PUBLISHED_LOWER_EDGE_HZ = 100.0

Spectra = NDArray[np.complex64]  # window, channel, taper, frequency


def compute_features(feature_set: str, windows: Floats, rate_hz: float) -> tuple[Floats, Floats]:
    """Return the classifier's and the novelty detector's features. NaN input gives NaN features."""
    with np.errstate(all="ignore"):
        if feature_set == "robust-bands":  # In these, a speed between those of training would be novel.
            return compute_robust_band_powers(windows, rate_hz), compute_invariant_features(windows)
        features = _FEATURE_FUNCTIONS[feature_set](windows)
        return features, features


def compute_invariant_features(windows: Floats) -> Floats:
    """Return features that depend little on speed and, apart from the last one, not on a common gain.

    Tread harmonics move with speed. The mean log periodogram in wide bands is hardly affected by such
    lines, and the residual spectra omit the rigid-body motion that all channels share.
    """
    centred, spectra = _compute_multitaper_spectra(windows)
    length, width = centred.shape[2], _choose_frame_width(centred.shape[2])
    periodogram = np.abs(fft.rfft(centred * np.hanning(length).astype(np.float32))) ** 2
    edges = _compute_band_edges(length, _FLOOR_BAND_COUNT, 1.9)
    floor = _average_bands(np.log(periodogram + _MIN_POWER), edges)
    long_width = min(2 * width, length)
    long_edges = np.unique(np.linspace(1, long_width // 2 + 1, 8)[:-1].astype(int))
    parts = [
        _remove_level(floor),
        _compute_residual_spectra(spectra, length),
        *_compute_coherences(spectra, length),
        _compute_short_level_quantiles(centred),
        _compute_level_quantiles(centred, long_width, long_width // 4, long_edges, [0.1, 0.5, 0.9]),
        floor.mean(axis=(1, 2))[:, None],
    ]
    return np.hstack(parts, dtype=np.float32)


def compute_spectral_features(windows: Floats) -> Floats:
    """Return level-normalised multitaper spectra, channel levels, coherences and level quantiles."""
    (centred, spectra), length = _compute_multitaper_spectra(windows), windows.shape[2]
    power = (spectra.real**2 + spectra.imag**2).sum(axis=2)
    bands = np.log(_average_bands(power, _compute_band_edges(length, _BAND_COUNT, 1.0)) + _MIN_POWER)
    parts = [_remove_level(bands), bands.mean(axis=2), *_compute_coherences(spectra, length)]
    return np.hstack([*parts, _compute_short_level_quantiles(centred)])


def compute_robust_band_powers(windows: Floats, rate_hz: float) -> Floats:
    """Return the log of the total AC power and of eight band powers, summed over channels.

    The AC power replaces the published 0 Hz term as the measure of speed: the depth of the contact dip
    is the centripetal acceleration that an AC-coupled sensor lacks. At 1 kHz the bands are the published
    ones; at a higher rate they still begin at 100 Hz, and widen upwards. Each is the median of five parts
    of the window, which removes slip-ring spikes.
    """
    count, channels, length = windows.shape
    part_count = 5 if length >= 200 else 1
    parts = windows[..., : length - length % part_count].reshape(count, channels, part_count, -1)
    power = (np.abs(fft.rfft(parts, norm="forward")) ** 2).sum(axis=1)
    lowest = min(_PUBLISHED_LOWER_EDGE_HZ / rate_hz, 0.1)  # in cycles a sample
    edges = lowest + (0.5 - lowest) * (np.arange(8) / 8) ** -math.log10(lowest)
    bands = np.add.reduceat(power, np.ceil(edges * parts.shape[3] - 1e-6).astype(int), axis=2)
    powers = np.column_stack([windows.var(axis=2).sum(axis=1), np.median(bands, axis=1)])
    return np.log(powers + _MIN_POWER).astype(np.float32)


def compute_band_powers(windows: Floats) -> Floats:
    """Return the log power at 0 Hz and in eight bands from 0.1 to 0.5 of the rate, summed over channels.

    At the published 1 kHz these are the 50 Hz bands from 100 to 500 Hz. Only models of format 1 use them.
    """
    length = windows.shape[2]
    power = (np.abs(fft.rfft(windows, norm="forward")) ** 2).sum(axis=1)
    lower_edges = -(-np.arange(2, 10) * length // 20)
    bands = np.column_stack([power[:, 0], np.add.reduceat(power, lower_edges, axis=1)])
    return np.log(bands + _MIN_POWER).astype(np.float32)


_FEATURE_FUNCTIONS = {
    "invariant": compute_invariant_features,
    "spectra": compute_spectral_features,
    "dc-bands": compute_band_powers,
}


def _compute_multitaper_spectra(windows: Floats) -> tuple[Floats, Spectra]:
    centred = (windows - windows.mean(axis=2, keepdims=True)).astype(np.float32)
    return centred, fft.rfft(centred[:, :, None] * _compute_tapers(windows.shape[2]))


def _average_bands(values: Floats, edges: Integers) -> Floats:
    return np.add.reduceat(values, edges[:-1], axis=2) / np.diff(edges)


def _remove_level(logs: Floats) -> Floats:
    """Flatten each window's log powers and subtract their mean."""
    rows = logs.reshape(len(logs), -1)
    return rows - rows.mean(axis=1, keepdims=True)


def _iterate_coherency(spectra: Spectra, length: int, band_count: int) -> Iterator[tuple[Spectra, Floats]]:
    """Yield each band's complex coherency matrices and its channels' powers."""
    for low, high in pairwise(_compute_band_edges(length, band_count, 1.3)):
        band = spectra[..., low:high].reshape(*spectra.shape[:2], -1)
        cross = band @ band.conj().swapaxes(1, 2)
        power = cross.diagonal(axis1=1, axis2=2).real + _MIN_POWER
        amplitude = np.sqrt(power)
        yield cross / (amplitude[:, :, None] * amplitude[:, None]), power


def _compute_coherences(spectra: Spectra, length: int) -> list[Floats]:
    first, second = np.triu_indices(spectra.shape[1], 1)
    bands = _iterate_coherency(spectra, length, _COHERENCE_BAND_COUNT)
    return [np.abs(coherency[:, first, second]) for coherency, _ in bands]


def _compute_residual_spectra(spectra: Spectra, length: int) -> Floats:
    """Return each channel's log power, in each band, that the other channels do not linearly predict."""
    ridge = 1e-4 * np.eye(spectra.shape[1])
    residuals = [
        power / np.linalg.inv(np.nan_to_num(coherency) + ridge).diagonal(axis1=1, axis2=2).real
        for coherency, power in _iterate_coherency(spectra, length, _RESIDUAL_BAND_COUNT)
    ]
    return _remove_level(np.log(np.hstack(residuals)))


def _choose_frame_width(length: int) -> int:
    return max(16, 1 << int(np.log2(np.sqrt(length) / 1.5)))


def _compute_short_level_quantiles(centred: Floats) -> Floats:
    width = _choose_frame_width(centred.shape[2])
    lower_edges = np.round(np.geomspace(1, width // 2 + 1, 5)[:-1]).astype(int)
    return _compute_level_quantiles(centred, width, width // 2, lower_edges, [0.1, 0.5, 0.8, 0.92])


def _compute_level_quantiles(
    centred: Floats, width: int, hop: int, lower_edges: Integers, quantiles: list[float]
) -> Floats:
    """Return quantiles over time of each band's level, which are robust to slip-ring spikes."""
    frames = sliding_window_view(centred, width, axis=2)[:, :, ::hop]
    spectra = fft.rfft(frames * np.hanning(width + 2)[1:-1].astype(np.float32))
    power = np.sort(np.add.reduceat(spectra.real**2 + spectra.imag**2, lower_edges, axis=3), axis=2)
    ranks = np.round(np.array(quantiles) * (power.shape[2] - 1)).astype(int)
    return _remove_level(np.log(power[:, :, ranks] + _MIN_POWER))


@cache
def _compute_tapers(length: int) -> Floats:
    """Compute Slepian sequences as eigenvectors, which avoids the slow import of scipy.signal."""
    from scipy.linalg import eigh_tridiagonal

    n = np.arange(length)
    diagonal = ((length - 1) / 2 - n) ** 2 * np.cos(2 * np.pi * _HALF_BANDWIDTH / length)
    _, vectors = eigh_tridiagonal(
        diagonal, n[1:] * (length - n[1:]) / 2, select="i", select_range=(length - _TAPER_COUNT, length - 1)
    )
    return np.ascontiguousarray(vectors.T, dtype=np.float32)


@cache
def _compute_band_edges(length: int, bands: int, warp: float) -> Integers:
    """Return band edges in bins: uniform for a short window, finer at low frequencies for a long one."""
    bins = length // 2
    exponent = warp * max(np.log(bins / 3) / np.log(_BAND_COUNT), 1.0)
    return np.unique(np.round(1 + bins * np.linspace(0, 1, bands + 1) ** exponent).astype(int))
