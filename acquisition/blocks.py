"""Blocks of samples with their readings: the input of every stream, live or replayed."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.axes import AXES

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Conditions:
    """Setpoints or stated values in SI. None, or absence from `signals`, means unknown."""

    load_n: float | None = None
    pressure_pa: float | None = None
    speed_m_s: float | None = None
    signals: Mapping[str, float] = field(default_factory=dict, hash=False)  # every other signal, by name

    @classmethod
    def from_mapping(cls, values: Mapping[str, float]) -> Conditions:
        further = {name: value for name, value in values.items() if name not in AXES}
        return cls(values.get("load"), values.get("pressure"), values.get("speed"), further)

    def to_mapping(self) -> dict[str, float]:
        """Return the known values by signal name, beginning with load, pressure and speed."""
        main_axes: dict[str, float | None] = dict(zip(AXES, self.to_tuple(), strict=True))
        return {name: value for name, value in main_axes.items() if value is not None} | dict(self.signals)

    def to_tuple(self) -> tuple[float | None, float | None, float | None]:
        return self.load_n, self.pressure_pa, self.speed_m_s


class Readings(NamedTuple):
    """Signal values as a step function of the sample index: each row holds until the next row's sample."""

    sample: Integers
    values: Floats  # A row per step and a column per name, in SI; NaN where unknown.
    names: tuple[str, ...] = AXES  # Always begins with load, pressure and speed.

    @classmethod
    def steady(cls, conditions: Conditions, start: int = 0) -> Readings:
        values = np.array([[*conditions.to_tuple(), *conditions.signals.values()]], dtype=float)
        return cls(np.array([start]), values, (*AXES, *conditions.signals))

    def get_main_axes(self, sample: int) -> Floats:
        """Return the load, pressure and speed at `sample`."""
        return self.values[self._find_step(sample), : len(AXES)]

    def get_value(self, name: str, sample: int) -> float:
        """Return signal `name` at `sample`, or NaN if there is no such signal."""
        return float(self.get_column(name)[self._find_step(sample)])

    def get_column(self, name: str) -> Floats:
        """Return signal `name` at every step, or NaN if there is no such signal."""
        if name not in self.names:
            return np.full(len(self.sample), np.nan)
        return self.values[:, self.names.index(name)]

    def select_interval(self, start: int, stop: int) -> Readings:
        """Return the steps that apply to the samples from `start` up to `stop`."""
        steps = slice(self._find_step(start), self._find_step(stop - 1) + 1)
        return Readings(self.sample[steps], self.values[steps], self.names)

    def _find_step(self, sample: int) -> int:
        return max(int(self.sample.searchsorted(sample, "right")) - 1, 0)


@dataclass(frozen=True)
class Block:
    """Consecutive samples of some channels, each in its own unit. NaN is a missing value."""

    start: int
    values: Floats  # a row for each channel
    readings: Readings = field(default_factory=lambda: Readings.steady(Conditions()))
    starts_recording: bool = False  # The block is the first of a recording.
    after_gap: bool = False  # Samples are missing before the block, so a stream must reset its state.

    @property
    def stop(self) -> int:
        return self.start + self.values.shape[1]

    def select_channels(self, indices: Sequence[int]) -> Block:
        """Return the block with only the channels at `indices`."""
        return Block(
            self.start, self.values[list(indices)], self.readings, self.starts_recording, self.after_gap
        )


class SampleHistory:
    """A buffer of a stream's recent blocks, addressed by sample index regardless of block size."""

    def __init__(self) -> None:
        self.start = self.stop = 0
        self._blocks: deque[Block] = deque()

    def push(self, block: Block) -> None:
        """Append `block`. A gap clears the buffer."""
        if block.after_gap or block.start != self.stop or not self._blocks:
            self._blocks.clear()
            self.start = block.start
        self._blocks.append(block)
        self.stop = block.stop

    def get_window(self, start: int, stop: int) -> Floats:
        """Return every channel from `start` up to `stop`. The result may be a view; do not modify it."""
        if not self.start <= start < stop <= self.stop:
            raise IndexError(f"samples {start}:{stop} are outside the history {self.start}:{self.stop}")
        if (offset := start - (last := self._blocks[-1]).start) >= 0:
            return last.values[:, offset : stop - last.start]
        parts = [
            block.values[:, max(start - block.start, 0) : stop - block.start]
            for block in self._blocks
            if block.start < stop and block.stop > start
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def get_main_axes(self, sample: int) -> Floats:
        """Return the load, pressure and speed at a sample that is still buffered."""
        return self._find_readings(sample).get_main_axes(sample)

    def get_signal(self, name: str, sample: int) -> float:
        """Return signal `name` at a sample that is still buffered, or NaN if there is no such signal."""
        return self._find_readings(sample).get_value(name, sample)

    def discard_before(self, before: int) -> None:
        """Discard the samples whose index is less than `before`."""
        self.start = min(max(self.start, before), self.stop)
        while len(self._blocks) > 1 and self._blocks[0].stop <= self.start:
            self._blocks.popleft()

    def _find_readings(self, sample: int) -> Readings:
        return next(block for block in reversed(self._blocks) if block.start <= sample).readings
