"""Gaussian noise that is a function of the sample index alone, independent of how reads are split."""

from collections.abc import Callable
from functools import lru_cache
from math import ceil, log2

import numpy as np

from acquisition.blocks import Floats

Spectrum = Callable[[Floats], Floats]
"""Relative amplitude at these frequencies in Hz: one row for all, or one for each row of noise."""


class Noise:
    """Independent rows of unit variance; white unless a spectrum is given."""

    def __init__(
        self, seed: tuple[int, ...], rows: int, rate_hz: float, spectrum: Spectrum | None = None
    ) -> None:
        self._seed, self._rows = seed, rows
        self._hop = 2 ** ceil(log2(0.4 * rate_hz))
        self._chunk = lru_cache(2)(self._generate_coloured_chunk if spectrum else self._generate_white_chunk)
        self._frame = lru_cache(2)(self._draw_frame)
        if spectrum:
            size = 2 * self._hop
            amplitude = np.atleast_2d(spectrum(np.fft.rfftfreq(size, 1 / rate_hz)[1:-1]))
            used = np.flatnonzero((amplitude > 1e-3 * amplitude.max(1, keepdims=True)).any(0))
            amplitude = np.pad(amplitude[:, : used[-1] + 1], ((0, 0), (1, 0)))
            scale = size / 2 / np.linalg.norm(amplitude, axis=1, keepdims=True)
            self._amplitude = (amplitude * scale).astype(np.float32)
            self._window = np.sin(np.pi * (np.arange(size) + 0.5) / size).astype(np.float32)

    def generate_samples(self, first: int, count: int) -> Floats:
        """Return `count` samples of every row from index `first`, possibly as a view: do not modify it."""
        hop, stop = self._hop, first + count
        parts = [
            self._chunk(index)[:, max(first - index * hop, 0) : stop - index * hop]
            for index in range(first // hop, (stop - 1) // hop + 1)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def _draw_normal(self, index: int, count: int) -> Floats:
        random = np.random.Generator(np.random.SFC64([*self._seed, index]))
        return random.standard_normal((self._rows, count), dtype=np.float32)

    def _generate_white_chunk(self, index: int) -> Floats:
        return self._draw_normal(index, self._hop)

    def _generate_coloured_chunk(self, index: int) -> Floats:
        # Frames overlap by half under sine windows, whose squares add to one, so the power is steady.
        return self._frame(index)[:, self._hop :] + self._frame(index + 1)[:, : self._hop]

    def _draw_frame(self, index: int) -> Floats:
        bins = self._draw_normal(index, 2 * self._amplitude.shape[1]).view(np.complex64) * self._amplitude
        return np.fft.irfft(bins, 2 * self._hop) * self._window


def make_bandpass(low_hz: float, high_hz: float, order: int = 3) -> Spectrum:
    """Return a band-pass spectrum with Butterworth flanks."""
    return lambda hz: ((1 + (low_hz / hz) ** (2 * order)) * (1 + (hz / high_hz) ** (2 * order))) ** -0.5
