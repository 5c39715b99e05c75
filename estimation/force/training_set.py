"""Training set of the force model: accepted contacts and their reference loads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats, Integers
from acquisition.recording import Channel, Recording
from acquisition.signals import Signal
from estimation.force.revolutions import Revolutions
from estimation.force.terms import quantize_levels

_MAX_LEVEL_COUNT = 14  # into which the range of loads is divided
_MIN_LEVEL_STEP = 0.04  # as a fraction of the highest load


class TrainingSet(NamedTuple):
    revolutions: Revolutions
    load_kgf: Floats
    recording_index: Integers  # into `recordings`, ascending
    recordings: Sequence[Recording]
    channels: tuple[Channel, ...]  # the axes of `revolutions`
    signals: tuple[Signal, ...]  # the columns of `revolutions.signals`

    def select_rows(self, rows: NDArray[Any]) -> TrainingSet:
        return self._replace(
            revolutions=self.revolutions.select_rows(rows),
            load_kgf=self.load_kgf[rows],
            recording_index=self.recording_index[rows],
        )

    def select_axes(self, axes: Sequence[int]) -> TrainingSet:
        channels = tuple(self.channels[axis] for axis in axes)
        return self._replace(revolutions=self.revolutions.select_axes(axes), channels=channels)

    def select_signals(self, signals: Sequence[Signal]) -> TrainingSet:
        values = self.revolutions.signals[:, [self.signals.index(signal) for signal in signals]]
        return self._replace(revolutions=self.revolutions._replace(signals=values), signals=tuple(signals))

    def find_finite_rows(self) -> NDArray[np.bool_]:
        """Return False where an axis has missing samples. The finder fills in only the radial one."""
        return np.isfinite(
            self.revolutions.segment.sum(axis=(1, 2)) + self.revolutions.quiet_arc.sum(axis=(1, 2))
        )

    def split_by_recording(self) -> list[Integers]:
        """Return the row indices of each recording that has any."""
        boundaries = np.flatnonzero(np.diff(self.recording_index)) + 1
        return np.split(np.arange(len(self.recording_index)), boundaries)

    def list_used_recordings(self) -> list[Recording]:
        return [self.recordings[index] for index in np.unique(self.recording_index)]

    def list_stated_speeds_m_s(self) -> list[float]:
        speeds_m_s = (recording.conditions.speed_m_s for recording in self.list_used_recordings())
        return [speed_m_s for speed_m_s in speeds_m_s if speed_m_s]

    def assign_load_levels(self) -> Floats:
        """Return the level of each row's load. A steady recording has one level, and a ramp has many."""
        loads_kgf = self.load_kgf.copy()
        step_kgf = float(max(np.ptp(loads_kgf) / _MAX_LEVEL_COUNT, _MIN_LEVEL_STEP * loads_kgf.max()))
        for rows in self.split_by_recording():
            low, median, high = np.quantile(loads_kgf[rows], [0.1, 0.5, 0.9])
            if high - low < step_kgf:
                loads_kgf[rows] = median
        return quantize_levels(loads_kgf, step_kgf)

    def assign_cells(self) -> Integers:
        """Number the distinct pairs of recording and load level from zero, and return each row's number."""
        levels, level_index = np.unique(self.assign_load_levels(), return_inverse=True)
        return np.unique(self.recording_index * len(levels) + level_index, return_inverse=True)[1]
