"""Delays each channel of a stream of counts by its own whole number of samples."""

from collections.abc import Sequence

import numpy as np

from acquisition.daq.interface import Counts


class DelayLine:
    """The output starts with zeros for as long as a channel's delay."""

    def __init__(self, delay_sample_counts: Sequence[int]) -> None:
        self._max_delay = max(delay_sample_counts)
        self._offsets = [self._max_delay - delay for delay in delay_sample_counts]
        self._history: Counts = np.zeros((len(self._offsets), self._max_delay), np.int16)

    def delay_chunk(self, counts: Counts) -> Counts:
        if not self._max_delay:
            return counts
        joined, sample_count = np.concatenate([self._history, counts], axis=1), counts.shape[1]
        self._history = joined[:, sample_count:]
        return np.array(
            [row[offset : offset + sample_count] for row, offset in zip(joined, self._offsets, strict=True)]
        )
