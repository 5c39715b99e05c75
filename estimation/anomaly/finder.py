"""Finds the peaks of a signal's energy, and extracts a segment around each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from acquisition.blocks import Block, Floats, Integers, SampleHistory
from estimation.windows import is_discontinuous

MIN_SEGMENT_SAMPLES = 32
_MAX_DECIMATED_SAMPLES = 512  # longer segments are decimated
_MAX_SORTED_VALUES = 4096  # up to this, sorting every window is faster than calling SciPy's median filter


@dataclass(frozen=True)
class FinderConfig:
    """Parameters of the event finder."""

    weights: Sequence[float]  # of each channel's energy; further rows of a block are passed through
    event_samples: int  # of an event with its surroundings; peaks are at least 3/4 of this apart
    segment_samples: int  # of the segment that is classified
    max_clip_samples: int = 0  # a recording up to this long is a clip: one segment, always reported
    uses_whole_clip: bool = False  # a clip is classified whole, not cropped to `segment_samples`


class Segment(NamedTuple):
    start: int
    values: Floats  # a row for each channel
    peak: int  # on the same clock as `start`
    energy: float  # infinite where values are missing
    origin: int  # first sample of its recording
    is_clip: bool = False


def get_decimation_factor(length: int) -> int:
    """Return the number of samples that are averaged into one, for segments of `length` samples."""
    return -(-length // _MAX_DECIMATED_SAMPLES)


def decimate_by_mean(values: Floats, step: int) -> Floats:
    """Return the mean of each `step` samples along the last axis."""
    if step == 1:
        return values
    count = values.shape[-1] // step
    return np.einsum("...k->...", values[..., : count * step].reshape(*values.shape[:-1], count, step)) / step


def compute_energy(values: Floats, weights: Sequence[float], span: int) -> Floats:
    """Return the channels' weighted energy, decimated by `get_decimation_factor(span)`.

    A running median removes brief transients, such as the tire's own contacts and slip-ring spikes.
    """
    decimated = decimate_by_mean(values[: len(weights)], get_decimation_factor(span))
    width = max(span // get_decimation_factor(span) // 8, 1) | 1
    missing = ~np.isfinite(decimated)
    if has_missing := missing.any():
        decimated = np.where(missing, 0.0, decimated)
    median = np.partition(decimated, decimated.shape[1] // 2)[:, decimated.shape[1] // 2, None]
    power = np.dot(weights, (decimated - median) ** 2)
    if len(power) * width <= _MAX_SORTED_VALUES:
        medians = np.sort(power.take(_get_window_indices(len(power), width)))[:, width // 2]
    else:
        medians = ndimage.median_filter(power, width)
    energy = ndimage.uniform_filter1d(medians, width, output=power)
    return np.where(missing.any(axis=0), np.inf, energy) if has_missing else energy


@lru_cache(256)
def _get_window_indices(length: int, width: int) -> Integers:
    return np.pad(np.arange(length), width // 2, "symmetric")[np.arange(length)[:, None] + np.arange(width)]


def find_peaks(energy: Floats, radius: int) -> Integers:
    """Return the indices at which `energy` is the maximum within `radius` samples."""
    return np.flatnonzero(energy == ndimage.maximum_filter1d(energy, 2 * radius + 1))


class EventFinder:
    """Searches fixed tiles, so that results do not depend on block size. It restarts at each break."""

    def __init__(self, config: FinderConfig) -> None:
        self._config = config
        self._step = get_decimation_factor(config.event_samples)
        self._tile = config.event_samples // self._step * self._step
        self._context = -(-max(config.event_samples, config.segment_samples) // self._step) * self._step
        self._origin = 0
        self._reset()

    def _reset(self) -> None:
        self.history, self._interval_start, self._tile_start = SampleHistory(), 0, 0
        self._last_peak = -np.inf

    def push(self, block: Block) -> list[Segment]:
        segments = []
        if is_discontinuous(block, self.history):
            segments = self.finish()
            self._interval_start = self._tile_start = block.start
        if block.starts_recording:
            self._origin = block.start
        self.history.push(block)
        if block.stop - self._interval_start > self._config.max_clip_samples:
            while self._tile_start + self._tile + self._context <= block.stop:
                segments += self._search_tile()
            self.history.discard_before(self._tile_start - self._context - self._tile)
        return segments

    def finish(self) -> list[Segment]:
        """Return the remaining segments, and reset the finder."""
        segments, stop = [], self.history.stop
        if (count := stop - self._interval_start) > max(self._config.max_clip_samples, self._step - 1):
            while self._tile_start < stop:
                segments += self._search_tile()
        elif count >= self._step:
            segments.append(self._cut_clip())
        self._reset()
        return segments

    def _compute_energy(self, start: int, stop: int) -> Floats:
        return compute_energy(
            self.history.get_window(start, stop), self._config.weights, self._config.event_samples
        )

    def _cut_clip(self) -> Segment:
        start, stop = self._interval_start, self.history.stop
        energy = self._compute_energy(start, stop)
        length = stop - start if self._config.uses_whole_clip else self._config.segment_samples
        peak = start + int(energy.argmax()) * self._step
        return self._cut_segment(peak, energy.max(), length)._replace(is_clip=True)

    def _search_tile(self) -> list[Segment]:
        begin, end = self._tile_start, self._tile_start + self._tile
        start, stop = (
            max(begin - self._context, self._interval_start),
            min(end + self._context, self.history.stop),
        )
        energy = self._compute_energy(start, stop)
        min_separation = self._tile * 3 // 4
        self._tile_start, segments = end, []
        for index in find_peaks(energy, min_separation // self._step).tolist():
            peak = start + index * self._step
            # The previous tile had another median, and may have located this peak just past its end.
            if begin - self._tile // 8 <= peak < end and peak >= self._last_peak + min_separation:
                segments.append(self._cut_segment(peak, energy[index], self._config.segment_samples))
                self._last_peak = peak
        return segments

    def _cut_segment(self, peak: int, peak_energy: float, length: int) -> Segment:
        """Extract the segment around `peak`. Near an end it is shifted inwards, and never padded."""
        start = max(min(peak - length // 2, self.history.stop - length), self._interval_start)
        values = self.history.get_window(start, min(start + length, self.history.stop))
        return Segment(start, values, peak, float(peak_energy), self._origin)
