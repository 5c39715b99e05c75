"""Compares the DAQ's load cell with the machine's own load reading, revolution by revolution."""

import math

import numpy as np

from acquisition.blocks import Floats


class LoadCellCheck:
    """Accumulates the median offset of a take, and the intervals in which it exceeds `max_offset_n`."""

    def __init__(self, max_offset_n: float) -> None:
        self.excess_sample_count = 0
        self.peak_offset_n = 0.0
        self._max_offset_n = max_offset_n
        self._chunk_offsets_n: list[float] = []
        self._previous_n: Floats = np.empty(0)

    @property
    def median_offset_n(self) -> float:
        return float(np.median(self._chunk_offsets_n)) if self._chunk_offsets_n else math.nan

    def add_chunk(self, cell_n: Floats, machine_n: Floats, revolution_count: float) -> None:
        """Add the cell's samples and the machine's readings of the same interval."""
        if not len(machine_n := machine_n[np.isfinite(machine_n)]):
            return
        median_n = float(np.median(machine_n))  # The readings are raw, so they may hold an outlier.
        self._chunk_offsets_n.append(float(cell_n.mean()) - median_n)
        # The machine's reading lags, so on a ramp the cell may lead it by up to a chunk's change.
        recent_n = np.r_[self._previous_n, machine_n]
        lead_n = median_n - float(np.median(self._previous_n)) if len(self._previous_n) else 0.0
        low_n, high_n = recent_n.min() + min(lead_n, 0), recent_n.max() + max(lead_n, 0)
        self._previous_n = machine_n
        # A mean over at least one revolution removes the tire's run-out.
        for revolution_n in np.array_split(cell_n, min(max(int(revolution_count), 1), len(cell_n))):
            mean_n = float(revolution_n.mean())
            if not low_n - self._max_offset_n <= mean_n <= high_n + self._max_offset_n:
                self.excess_sample_count += len(revolution_n)
                self.peak_offset_n = max(self.peak_offset_n, mean_n - median_n, key=abs)
