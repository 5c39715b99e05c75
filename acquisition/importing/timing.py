"""Infers the rate, the gaps and the jitter of a time column."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from acquisition.importing.source import CHUNK_SAMPLES, Column, convert_step_to_rate, read_chunks
from acquisition.recording import Gap

MAX_GAPS = 100_000
_ROUNDING = 5e-6  # The relative error of a number with six digits.


@dataclass(frozen=True)
class Clock:
    """Channels with equal clocks and lengths make one track."""

    rate_hz: float
    start_s: float = 0.0
    gaps: tuple[Gap, ...] = ()
    uneven_step_range_s: tuple[float, float] | None = None  # The minimum and maximum step, excluding gaps.
    digest: str = ""  # of `times_s`
    times_s: Column | None = field(default=None, compare=False)  # None if the rate reproduces the times.


def infer_clock(times_s: Column, stated_hz: float | None) -> Clock | None:
    """Return the clock of `times_s`, or None if they are constant and there is no `stated_hz`."""
    start_s = float(times_s[:1][0])
    gap_threshold_s = _find_gap_threshold(np.diff(times_s[:CHUNK_SAMPLES]))
    jumps: list[tuple[int, float]] = []
    min_step_s, max_step_s = math.inf, 0.0
    for first, steps in _read_steps(times_s):
        is_gap = steps > gap_threshold_s
        jumps += zip((np.flatnonzero(is_gap) + first).tolist(), steps[is_gap].tolist(), strict=True)
        if len(jumps) > MAX_GAPS:
            raise RefusedError(f"its time has more than {MAX_GAPS:,} gaps. Is it one signal at one rate?")
        min_step_s, max_step_s = (
            min(min_step_s, steps.min()),
            max(max_step_s, steps.max(where=~is_gap, initial=0)),
        )
    if not max_step_s:
        return Clock(stated_hz, start_s) if stated_hz else None
    count = len(times_s) - 1 - len(jumps)
    span_s = float(times_s[len(times_s) - 1 :][0]) - start_s - math.fsum(step for _, step in jumps)
    float_error_s = 2 * float(np.spacing(abs(start_s) + span_s))
    tolerance_s = max(max_step_s - min_step_s, float_error_s, _ROUNDING * span_s) * math.sqrt(len(jumps) + 1)
    tolerance_s = min(tolerance_s, 0.05 * span_s)
    if stated_hz and abs(count / stated_hz - span_s) <= tolerance_s:
        rate_hz = stated_hz
    else:
        rate_hz = _round_rate(count, span_s, tolerance_s)
    if not jumps and _is_on_grid(times_s, start_s, rate_hz):
        return Clock(rate_hz, start_s)
    digest = hashlib.sha256()
    for chunk in read_chunks(times_s):
        digest.update(chunk.tobytes())
    gaps = tuple(Gap(sample, round(step - 1 / rate_hz, 9)) for sample, step in jumps)
    uneven = (float(min_step_s), float(max_step_s)) if (max_step_s - min_step_s) * rate_hz > 0.05 else None
    return Clock(rate_hz, start_s, gaps, uneven, digest.hexdigest(), times_s)


def convert_rounded_step_to_rate(step_s: float) -> float:
    """Return the rate of a step that is written with six digits: 9.76562e-04 s gives 1,024 Hz."""
    return _round_rate(1, 1 / convert_step_to_rate(step_s), _ROUNDING * step_s)


def _read_steps(times_s: Column) -> Iterator[tuple[int, Floats]]:
    """Yield chunks of time differences, each with the index of the sample that its first one ends at."""
    for start in range(0, max(len(times_s) - 1, 1), CHUNK_SAMPLES):
        times = times_s[start : start + CHUNK_SAMPLES + 1]
        if not (is_finite := np.isfinite(times)).all():
            raise RefusedError(f"row {start + is_finite.argmin() + 1} of its data has no time.")
        steps = np.diff(times)
        if (is_backward := steps < 0).any():
            index = is_backward.argmax()
            raise RefusedError(
                f"its time goes back from {times[index]:.12g} s to {times[index + 1]:.12g} s in row "
                f"{start + index + 2} of its data. Sort the rows, or split the file there."
            )
        if len(steps):
            yield start + 1, steps


def _find_gap_threshold(steps: Floats) -> float:
    """Return the step above which samples are missing. Many long steps mean jitter; a few mean gaps."""
    steps = steps[steps > 0]
    if not len(steps):
        return math.inf
    median_step, long_step = np.quantile(steps, [0.5, 0.95], method="lower")
    has_jitter = np.count_nonzero(steps > 1.2 * median_step) >= 20
    return 1.501 * float(min(long_step, 2 * median_step) if has_jitter else median_step)


def _round_rate(count: int, span_s: float, tolerance_s: float) -> float:
    """Return the rate whose value or period has the fewest digits and fits `span_s` within `tolerance_s`."""
    for digits in range(1, 15):
        for rate_hz in (float(f"{count / span_s:.{digits}g}"), 1 / float(f"{span_s / count:.{digits}g}")):
            if abs(count / rate_hz - span_s) <= tolerance_s:
                return rate_hz
    return count / span_s


def _is_on_grid(times_s: Column, start_s: float, rate_hz: float) -> bool:
    for number, times in enumerate(read_chunks(times_s)):
        grid = start_s + (number * CHUNK_SAMPLES + np.arange(len(times))) / rate_hz
        if np.abs(times - grid).max() > 4 * np.spacing(max(abs(start_s), abs(grid[-1]))):
            return False
    return True
