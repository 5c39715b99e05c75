"""Four-point rainflow counting across blocks, and the damage of its cycles."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import machinery, util
from typing import Any, NamedTuple

import numpy as np

from acquisition.blocks import Block, Floats
from acquisition.errors import RefusedError

MAX_CLASS_COUNT = 1 << 20
_EMPTY = np.empty(0)


class Cycles(NamedTuple):
    """Each cycle's start value and turning value. A closed cycle counts 1, and a step of the residue 0.5."""

    start: Floats
    turn: Floats
    counts: Floats

    @classmethod
    def from_parts(cls, parts: Sequence[Cycles]) -> Cycles:
        return parts[0] if len(parts) == 1 else cls(*map(np.hstack, zip(_NO_CYCLES, *parts, strict=True)))

    @property
    def ranges(self) -> Floats:
        return np.abs(self.turn - self.start)

    @property
    def means(self) -> Floats:
        return (self.start + self.turn) / 2


_NO_CYCLES = Cycles(_EMPTY, _EMPTY, _EMPTY)


@dataclass(frozen=True)
class Woehler:
    """The cycles to failure, N = constant * amplitude ** -slope, in the signal's own unit."""

    slope: float = 5.0
    constant: float = 1e7

    def __post_init__(self) -> None:
        if not (0 < self.slope <= 30 and 0 < self.constant < math.inf):
            raise RefusedError(
                f"The Wöhler curve has k = {self.slope:g} and K = {self.constant:g}. "
                "Both must be above zero, and k at most 30."
            )

    def damage(self, cycles: Cycles) -> float:
        """Return the damage sum by the elementary Palmgren-Miner rule, which has no endurance limit."""
        return float(cycles.counts @ (cycles.ranges / 2) ** self.slope) / self.constant


@dataclass(frozen=True)
class Classes:
    """Bins of equal width from `offset` upwards. A value is rounded to the centre of its bin."""

    count: int
    width: float
    offset: float

    @classmethod
    def from_range(
        cls,
        low: float,
        high: float,
        count: int | None,
        width: float | None = None,
        offset: float | None = None,
    ) -> Classes:
        """Create classes that cover `low` to `high`. Arguments that are None are chosen to fit."""
        if count is None and width is None:
            raise RefusedError("--offset is the lower edge of the classes, so it needs --classes or --width.")
        if count is not None and not 2 <= count <= MAX_CLASS_COUNT:
            raise RefusedError(f"There must be 2 to {MAX_CLASS_COUNT} classes, not {count}.")
        if not (width is None or 0 < width < math.inf) or not math.isfinite(offset or 0):
            raise RefusedError("The classes need a width above zero, and a finite offset.")
        if width is None:
            assert count is not None
            width = (high - low) / (count - 1) if offset is None else (high - offset) / (count - 0.5)
            width = width if width > 0 else 1.0
        offset = low - width / 2 if offset is None else offset
        count = count or math.floor(min(max((high - offset) / width + 1, 1), MAX_CLASS_COUNT))
        if low < offset or (high - offset) / width >= count:
            raise RefusedError(
                f"The signal goes from {low:g} to {high:g}, but the classes only from {offset:g} to below "
                f"{offset + count * width:g}. Change --classes, --width or --offset."
            )
        return cls(count, width, offset)

    def get_indices(self, values: Floats) -> Floats:
        return np.floor((values - self.offset) / self.width)

    def get_centres(self, indices: Floats) -> Floats:
        return self.offset + (indices + 0.5) * self.width


class Rainflow:
    """Counts a signal that comes in blocks, keeping only the turning points that are still open.

    Ranges up to `hysteresis` are left out, before the values are put into `classes`. With `second_pass`
    the residue is closed as if the signal repeated; otherwise its steps are half cycles.
    """

    def __init__(
        self, classes: Classes | None = None, hysteresis: float = 0.0, *, second_pass: bool = False
    ) -> None:
        if not 0 <= hysteresis < math.inf:
            raise RefusedError(f"The hysteresis is {hysteresis:g}, but must be zero or more.")
        self._classes, self._hysteresis, self._second_pass = classes, hysteresis, second_pass
        self._residue: Floats = _EMPTY

    def push(self, values: Floats) -> Cycles:
        """Return the cycles that `values` close. A NaN or infinity ends the count and starts a new one."""
        parts, start = [], 0
        for stop in [*np.flatnonzero(~np.isfinite(values)).tolist(), len(values)]:
            if stop > start:
                closed, self._residue = _count_four_point(np.concatenate([self._residue, values[start:stop]]))
                parts.append(self._filter_cycles(closed))
            if stop < len(values) and len(self._residue):
                parts.append(self.finish())
            start = stop + 1
        return Cycles.from_parts(parts)

    def push_block(self, block: Block) -> Cycles:
        """Push a block's first channel. A gap before the block ends the count too."""
        return Cycles.from_parts([*([self.finish()] if block.after_gap else []), self.push(block.values[0])])

    def finish(self) -> Cycles:
        """Return the cycles of the residue, at the signal's end or at a gap, and reset the counter."""
        residue, self._residue = self._residue, _EMPTY
        if len(residue) < 2:
            return _NO_CYCLES
        if self._second_pass:
            return self._filter_cycles(_count_four_point(np.tile(residue, 2))[0])
        # A residue's ranges grow and then shrink, so the small ones lie at its ends.
        wide = np.flatnonzero(np.abs(np.diff(residue)) > self._hysteresis)
        if not len(wide):
            return _NO_CYCLES
        residue, parts = residue[wide[0] : wide[-1] + 2], []
        if self._classes:  # peaks that now share a class close more cycles
            closed, indices = _count_four_point(self._classes.get_indices(residue))
            get_centres = self._classes.get_centres
            residue = get_centres(indices)
            parts.append(Cycles(get_centres(closed.start), get_centres(closed.turn), closed.counts))
        parts.append(Cycles(residue[:-1], residue[1:], np.full(len(residue) - 1, 0.5)))
        return _drop_small_ranges(0.0, Cycles.from_parts(parts))

    def _filter_cycles(self, cycles: Cycles) -> Cycles:
        cycles = _drop_small_ranges(self._hysteresis, cycles)
        if not (classes := self._classes):
            return cycles
        start, turn = (classes.get_centres(classes.get_indices(values)) for values in cycles[:2])
        return _drop_small_ranges(0.0, Cycles(start, turn, cycles.counts))


def count(
    values: Floats, classes: Classes | None = None, hysteresis: float = 0.0, *, second_pass: bool = False
) -> Cycles:
    """Return all cycles of a whole signal, including the residue's. The options are those of `Rainflow`."""
    counter = Rainflow(classes, hysteresis, second_pass=second_pass)
    return Cycles.from_parts([counter.push(np.asarray(values, dtype=np.float64)), counter.finish()])


def _count_four_point(values: Floats) -> tuple[Cycles, Floats]:
    """Return the closed cycles and the residue. pyLife's own search for turning points is far slower."""
    # A plateau within a rise gives two equal turning points, which close a cycle of range zero.
    is_rising, is_turn = values[1:] > values[:-1], np.ones(len(values), bool)
    np.not_equal(is_rising[1:], is_rising[:-1], out=is_turn[1:-1])
    turns = values[np.flatnonzero(is_turn)].astype(np.float64, copy=False)
    if len(turns) < 4:
        return _NO_CYCLES, turns
    start, turn, _, _, residue_indices = _load_counting_loop()(turns, np.zeros(len(turns), np.uintp))
    return Cycles(start, turn, np.ones(len(start))), turns[residue_indices]


@cache
def _load_counting_loop() -> Callable[..., Any]:
    """Load pyLife's extension without its package, whose import of pandas doubles start-up time."""
    package = util.find_spec("pylife")
    spec = package and machinery.PathFinder.find_spec(
        "pylife.rainflow_ext", package.submodule_search_locations
    )
    assert spec and spec.loader
    spec.loader.exec_module(module := util.module_from_spec(spec))
    return module.fourpoint_loop


def _drop_small_ranges(threshold: float, cycles: Cycles) -> Cycles:
    wide = cycles.ranges > threshold
    return cycles if wide.all() else Cycles(*(column[wide] for column in cycles))
