"""Two-layer wavelet scattering: wavelet, modulus, wavelet, modulus, and an average over time.

A modulus does not change when a band is shifted in frequency. So each wavelet's band is cut out of the
spectrum and transformed back alone, at a rate that suits its width instead of its height.
"""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from acquisition.blocks import Floats, Integers
from acquisition.errors import RefusedError
from estimation.features.wavelets import (
    Morlet,
    build_filter_bank,
    compute_bandwidth,
    compute_periodic_gaussian,
)

_MAX_WEIGHT_COUNT = 1 << 24  # the averaging matrix grows with the samples times the outputs
_BAND = 4.0  # deviations kept on each side of a wavelet's centre
_FIRST_RATE, _SECOND_RATE = 14.0, 8.0  # minimum sampling rate of a layer's modulus, in deviations
_PADDING = 4.0  # deviations in time of the slowest filter
_BATCH_SAMPLES = 1 << 16  # so that the work stays in the cache


@dataclass(frozen=True)
class _Bands:
    """Wavelets whose moduli share a rate."""

    bins: Integers  # a row for each wavelet
    gains: Floats
    averaging: Floats  # from a modulus's samples to the outputs

    def compute_moduli(self, spectra: NDArray[np.complex64]) -> Floats:
        bands = np.zeros((*spectra.shape[:-1], len(self.bins), len(self.averaging)), np.complex64)
        np.multiply(spectra.take(self.bins, axis=-1), self.gains, out=bands[..., : self.bins.shape[1]])
        return np.abs(fft.ifft(bands, norm="forward", overwrite_x=True))

    def average_moduli(self, moduli: Floats) -> Floats:
        rows = moduli.reshape(-1, len(self.averaging)) @ self.averaging
        return rows.reshape(len(moduli), -1, rows.shape[1])


@dataclass(frozen=True)
class _Branch:
    """First-layer wavelets, the second-layer wavelets that follow them, and their rows in the result."""

    first: _Bands
    rows: list[int]
    seconds: list[tuple[_Bands, list[int]]]


class Scattering:
    """The transform for signals of one length.

    `octaves` is J: the slowest wavelet lasts about 2**J samples. `per_octave` is Q, the first layer's
    wavelets in each octave; the second layer has one. `average` is T, the samples averaged for each
    output, by default 2**J. `paths` names the rows of the result: () for order zero, then (a,) for
    `first[a]`, then (a, b) for `second[b]` after it.
    """

    def __init__(self, samples: int, octaves: int, per_octave: int, average: int | None = None) -> None:
        self._average = average or 2**octaves
        min_average = math.ceil(samples**2 / _MAX_WEIGHT_COUNT)
        if 2**octaves > samples or not min_average <= self._average <= samples:
            raise RefusedError(
                f"For {samples} samples, J can be at most {int(math.log2(samples))} and T must be from "
                f"{min_average} to {samples}, but J is {octaves} and T is {self._average}."
            )
        self.first, self.second = build_filter_bank(octaves, per_octave), build_filter_bank(octaves, 1)
        self.paths: list[tuple[int, ...]] = [(), *((a,) for a in range(len(self.first)))]
        self.paths += [
            (a, b) for a, wavelet in enumerate(self.first) for b in self._list_slower_wavelets(wavelet)
        ]

        padding = min(
            math.ceil(2 * _PADDING * _compute_time_deviation(max(self._average, 2**octaves))), samples
        )
        self._padded = fft.next_fast_len(samples + padding, real=True)
        before = (self._padded - samples) // 2
        self._mirrored = np.pad(np.arange(samples), (before, self._padded - samples - before), "reflect")
        self._outputs = before + np.arange(0, samples, self._average)
        self._averagings: dict[int, Floats] = {}

        # Wavelets of one octave are followed by the same second ones, and are near enough in width.
        octave_groups = groupby(range(len(self.first)), lambda a: self.first[a].octave)
        self._branches = [self._build_branch(list(indices)) for _, indices in octave_groups]

    def __call__(self, signals: Floats) -> Floats:
        """For signals of shape (..., samples), coefficients of shape (..., paths, outputs)."""
        flat = signals.reshape(-1, signals.shape[-1])
        result = np.empty((len(flat), len(self.paths), len(self._outputs)), np.float32)
        batch = max(_BATCH_SAMPLES // self._padded, 4)
        for start in range(0, len(flat), batch):
            self._scatter_batch(flat[start : start + batch], result[start : start + batch])
        return result.reshape(*signals.shape[:-1], *result.shape[1:])

    def _scatter_batch(self, signals: Floats, result: Floats) -> None:
        mean = signals.mean(axis=1, keepdims=True)  # an offset would cost float32 precision
        padded = (signals - mean).astype(np.float32).take(self._mirrored, axis=1)
        result[:, 0] = padded @ self._get_averaging_matrix(self._padded) + mean
        spectra = fft.fft(padded, norm="forward")
        for branch in self._branches:
            moduli = branch.first.compute_moduli(spectra)
            result[:, branch.rows] = branch.first.average_moduli(moduli)
            if branch.seconds:
                envelopes = fft.fft(moduli, norm="forward")
                for second, rows in branch.seconds:
                    result[:, rows] = second.average_moduli(second.compute_moduli(envelopes))

    def _list_slower_wavelets(self, first: Morlet) -> list[int]:
        return [b for b, second in enumerate(self.second) if second.octave > first.octave]

    def _build_branch(self, indices: list[int]) -> _Branch:
        first = self._build_bands([self.first[a] for a in indices], _FIRST_RATE, self._padded)
        seconds = [
            (
                self._build_bands([self.second[b]], _SECOND_RATE, len(first.averaging)),
                [self.paths.index((a, b)) for a in indices],
            )
            for b in self._list_slower_wavelets(self.first[indices[0]])
        ]
        return _Branch(first, [1 + a for a in indices], seconds)

    def _build_bands(self, wavelets: list[Morlet], rate: float, source: int) -> _Bands:
        """Locate the wavelets' bands in a spectrum of `source` bins."""
        deviation = max(wavelet.deviation for wavelet in wavelets) * self._padded
        width = min(2 * math.ceil(_BAND * deviation) + 1, source)
        lowest = np.array([round(wavelet.centre * self._padded) - width // 2 for wavelet in wavelets])
        if source < self._padded:  # a slower signal has nothing past its own Nyquist frequency
            lowest = np.minimum(lowest, (source + 1) // 2 - width)
        bins = lowest[:, None] + np.arange(width)
        gains = [
            wavelet.compute_response(row / self._padded) for wavelet, row in zip(wavelets, bins, strict=True)
        ]
        needed = max(width, rate * deviation, _SECOND_RATE * compute_bandwidth(self._average) * self._padded)
        length = min(fft.next_fast_len(math.ceil(needed), real=True), self._padded)
        return _Bands(bins % source, _to_float32(np.array(gains)), self._get_averaging_matrix(length))

    def _get_averaging_matrix(self, length: int) -> Floats:
        """Return the Gaussian average as a matrix, for the padded signal at `length` samples."""
        if length not in self._averagings:
            lags = np.arange(length)[:, None] * (self._padded / length) - self._outputs
            weights = compute_periodic_gaussian(lags, _compute_time_deviation(self._average), self._padded)
            self._averagings[length] = _to_float32(weights / weights.sum(axis=0))
        return self._averagings[length]


def _compute_time_deviation(scale: int) -> float:
    """Return the standard deviation in time of the Gaussian that averages over `scale` samples."""
    return 1 / (2 * math.pi * compute_bandwidth(scale))


def _to_float32(weights: Floats) -> Floats:
    """Convert to single precision, flushing values that would give slow denormal arithmetic."""
    return np.where(np.abs(weights) < 1e-12, 0, weights).astype(np.float32)
