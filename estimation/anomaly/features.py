"""Features of the default anomaly method, for zero-mean segments (segment, channel, sample).

All are averages or quantiles over time, so none depends on the segment's length.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from acquisition.blocks import Floats, Integers

_OCTAVE_COUNT = 6
_PAIRS = np.flatnonzero(np.triu(np.ones((_OCTAVE_COUNT, _OCTAVE_COUNT)), 1))
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.75, 0.9, 1.0])
_ABSOLUTE_QUANTILE_INDICES = np.array([0, 2, 5])
_LAGS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 26])
_PATTERN_LAG_INDICES = np.array([0, 1, 3])
_SMOOTHING = np.exp(-(np.arange(-6, 7) ** 2) / 8)
_SMOOTHING /= _SMOOTHING.sum()
_HIGH_PASS_SUMS = np.tri(_OCTAVE_COUNT, dtype=np.float32)
_FILTER_SUMS = np.vstack([_HIGH_PASS_SUMS[:-1], _HIGH_PASS_SUMS.T[:-1]])
_EPSILON = np.float32(1e-15)

Complexes = NDArray[np.complex64]


def compute_statistics(segments: Floats) -> Floats:
    """Return each channel's spectrum, envelope statistics, cross-octave coupling and waveform asymmetry."""
    rows = segments.reshape(-1, segments.shape[2]).astype(np.float32)
    variance = _compute_mean_product(rows, rows)[:, None] + _EPSILON
    cosines = fft.dct(rows)
    octaves = split_octaves(cosines)
    squares = octaves.real**2 + octaves.imag**2
    power = _compute_mean_product(octaves, octaves).real + _EPSILON
    levels, fine = np.log(power), np.log(cosines**2 @ _compute_band_gains(rows.shape[1], 2).T ** 2 + _EPSILON)
    parts = [
        np.log(variance),
        mean_level := _compute_mean(levels),
        levels - mean_level,
        fine - _compute_mean(fine),
        *_compute_envelope_features(squares / power[..., None], levels),
        *_compute_coupling_features(octaves / np.sqrt(power)[..., None]),
        *_compute_waveform_features(rows / np.sqrt(variance), octaves.real),
    ]
    return np.concatenate(parts, axis=1).reshape(len(segments), -1)


def _compute_mean(values: Floats) -> Floats:
    """Average over the last axis and keep it. For one short clip this has less overhead than `mean`."""
    return np.add.reduce(values, axis=-1, keepdims=True) / values.shape[-1]


def _take_pairs(matrices: NDArray[Any]) -> NDArray[Any]:
    """Return the upper triangle of each matrix over the octaves."""
    return matrices.reshape(len(matrices), -1).take(_PAIRS, axis=1)


def _compute_mean_product(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Return the mean over time of conj(first) * second."""
    return np.vecdot(first, second) / first.shape[-1]


@lru_cache(512)
def _compute_band_gains(length: int, per_octave: int) -> Floats:
    """Return the gains of overlapping bands that sum to one, from the highest frequency down."""
    bands = _OCTAVE_COUNT * per_octave
    band_position = np.clip(-per_octave * np.log2((np.arange(length) + 1e-9) / (0.75 * length)), 0, bands - 1)
    offsets = np.clip(band_position - np.arange(bands)[:, None], -1, 1)
    return (np.cos(np.pi / 2 * offsets) ** 2).astype(np.float32)


def split_octaves(cosines: Floats) -> Complexes:
    """Return each octave as an analytic signal. The cosine transform needs no padding at the ends."""
    length = cosines.shape[1]
    return fft.ifft(cosines[:, None] * _compute_analytic_gains(length), 2 * length)[..., :length]


@lru_cache(256)
def _compute_analytic_gains(length: int) -> Complexes:
    shift = np.exp(0.5j * np.pi * np.arange(length) / length)
    return (2 * shift * _compute_band_gains(length, 1)).astype(np.complex64)


def _compute_envelope_features(squares: Floats, levels: Floats) -> list[Floats]:
    """Return the distribution of each octave's envelope, and the correlations between envelopes."""
    smoothed = ndimage.correlate1d(squares, _SMOOTHING, output=np.empty_like(squares))
    envelopes = np.log(smoothed + np.float32(1e-4))
    quantiles = np.sort(envelopes).take(_plan_indices(squares.shape[2]).quantile_ranks, axis=2)
    envelopes -= _compute_mean(envelopes)
    products = envelopes @ envelopes.swapaxes(1, 2)
    norms = np.sqrt(products.diagonal(axis1=1, axis2=2) + 1e-6)
    return [
        quantiles.reshape(len(levels), -1),
        (quantiles.take(_ABSOLUTE_QUANTILE_INDICES, axis=2) + levels[..., None]).reshape(len(levels), -1),
        _take_pairs(products / (norms[:, :, None] * norms[:, None])),
        np.log(_compute_mean_product(squares, squares) + _EPSILON),
        _compute_mean(np.sqrt(squares))[..., 0],
    ]


def _compute_coupling_features(octaves: Complexes) -> list[Floats]:
    """Return the phase-amplitude coupling of octave pairs, and the phase coupling of adjacent octaves."""
    squares, higher, lower = octaves * octaves.conj(), octaves[:, :-1], octaves[:, 1:]
    modulation = _take_pairs(squares @ octaves.swapaxes(1, 2)) / octaves.shape[2]
    couplings = _compute_mean_product(lower * lower, higher), _compute_mean_product(lower, higher)
    phases = np.concatenate([modulation, *couplings], axis=1)
    return [np.arcsinh(phases.real), np.arcsinh(phases.imag)]


def _compute_waveform_features(rows: Floats, octaves: Floats) -> list[Floats]:
    """Return skewness and kurtosis after low- and high-pass filters, the variogram, and ordinal patterns."""
    filtered = _FILTER_SUMS @ octaves
    filtered /= np.sqrt(_compute_mean_product(filtered, filtered)[..., None] + _EPSILON)
    squares = filtered * filtered
    parts = [
        np.arcsinh(_compute_mean_product(squares, filtered)),
        np.log((np.abs(filtered.max(axis=2)) + 1e-6) / (np.abs(filtered.min(axis=2)) + 1e-6)),
        np.log(_compute_mean_product(squares, squares) + _EPSILON),
    ]
    plan = _plan_indices(rows.shape[1])
    changes = rows.take(plan.lagged, axis=1) - rows[:, None]
    variogram = np.vecdot(changes, changes) / plan.pair_counts
    rises = (changes > 0).reshape(len(rows), -1).take(plan.pattern_steps, axis=1)
    patterns = np.array([1, 2, 4], np.uint8) @ rises.view(np.uint8) + plan.pattern_bins
    bins = patterns.reshape(len(rows), -1) + 48 * np.arange(len(rows))[:, None]
    counts = np.bincount(bins.ravel(), minlength=48 * len(rows)).reshape(len(rows), 3, 16)[..., :8]
    first, second, third = np.sqrt(counts / plan.pattern_counts, dtype=np.float32).swapaxes(0, 1)
    # The order of the columns is stored in models.
    return [
        *parts,
        variogram[:, :1],
        first,
        variogram[:, 1:2],
        second,
        variogram[:, 2:4],
        third,
        variogram[:, 4:],
    ]


class _IndexPlan(NamedTuple):
    """Index arrays that replace a loop over the lags, whose overhead would dominate one short clip."""

    lagged: Integers  # (lag, sample): the later sample of each pair, or the sample itself past the end
    pair_counts: Floats
    pattern_steps: Integers  # (pattern lag, 3, sample): flat indices of three consecutive changes
    pattern_bins: Integers  # 16 bins for each pattern lag; the upper 8 take the patterns past the end
    pattern_counts: Integers
    quantile_ranks: Integers


@lru_cache(256)
def _plan_indices(length: int) -> _IndexPlan:
    samples, lags, pattern_lags = np.arange(length), _LAGS[:, None], _LAGS[_PATTERN_LAG_INDICES, None]
    steps = np.minimum(samples + (pattern_lags * np.arange(3))[..., None], length - 1)
    return _IndexPlan(
        np.where(samples + lags < length, samples + lags, samples),
        (length - _LAGS).astype(np.float32),
        steps + length * _PATTERN_LAG_INDICES[:, None, None],
        16 * np.arange(3)[:, None] + 8 * (samples + 3 * pattern_lags >= length),
        length - 3 * pattern_lags,
        np.rint(_QUANTILES * (length - 1)).astype(int),
    )
