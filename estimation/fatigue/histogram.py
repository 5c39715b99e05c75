"""Histograms of any number of cycles in constant memory: the rainflow matrix and the load spectrum."""

from __future__ import annotations

import numpy as np

from acquisition.blocks import Floats
from estimation.fatigue.rainflow import Classes, Cycles

MAX_MATRIX_CLASSES = 128
_SPECTRUM_STEPS = 1024


class CycleHistogram:
    """`matrix` counts cycles by the class they start from (rows) and turn at (columns)."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self.matrix = np.zeros((classes.count, classes.count))
        self._by_range = np.zeros(_SPECTRUM_STEPS + 1)
        self._step = classes.count * classes.width / _SPECTRUM_STEPS

    def add_cycles(self, cycles: Cycles) -> None:
        start, turn = map(self.classes.get_indices, (cycles.start, cycles.turn))
        cells = start * self.classes.count + turn
        counts = np.bincount(cells.astype(np.intp), cycles.counts, self.matrix.size)
        self.matrix += counts.reshape(self.matrix.shape)
        steps = np.rint(cycles.ranges / self._step).astype(np.intp)
        self._by_range += np.bincount(steps, cycles.counts, len(self._by_range))

    def merge_counts(self, other: CycleHistogram) -> None:
        self.matrix += other.matrix
        self._by_range += other._by_range

    def list_cells(self) -> list[list[float]]:
        """Return the two class centres and the count of each non-empty matrix cell."""
        centres = self.classes.get_centres(np.argwhere(self.matrix).astype(float))
        return np.column_stack([centres, self.matrix[self.matrix > 0]]).tolist()

    def compute_spectrum(self) -> tuple[Floats, Floats]:
        """Return the amplitudes that occur, in descending order, and the cumulative count at each."""
        steps = np.flatnonzero(self._by_range)[::-1]
        return steps * self._step / 2, np.cumsum(self._by_range[steps])
