"""The stored identity of a step, by which `--resume` matches a script against an earlier run's journal.

The texts, units and rounding are a stored format: changing one makes interrupted runs impossible to resume.
"""

from __future__ import annotations

import zlib
from typing import assert_never

from rig.scripting import steps
from rig.scripting.steps import format_duration

_STORED_UNITS = {"load": ("kgf", 9.80665), "pressure": ("kPa", 1000.0), "speed": ("km/h", 1 / 3.6)}
_HOLD, _WAIT, _FOLLOW = "hold ", "wait for at most ", "follow "


def get_step_identity(step: steps.Step) -> str:  # noqa: C901 (one flat case for each step type)
    match step:
        case steps.Reach(targets):
            built_in = [_format_value(axis, targets[axis]) for axis in _STORED_UNITS if axis in targets]
            further = sorted(targets.keys() - _STORED_UNITS.keys())
            return "reach " + ", ".join(
                built_in + [f"{axis} {_format_value(axis, targets[axis])}" for axis in further]
            )
        case steps.Hold(duration_s):
            return _HOLD + format_duration(duration_s)
        case steps.Record():
            label = f" as {step.label}" if step.label else ""
            return f"record {format_duration(step.duration_s)}{label}{' (check)' * step.check}"
        case steps.Follow(times_s, columns, take):
            crc = zlib.crc32(b"".join(column.tobytes() for column in (times_s, *columns.values())))
            trace = f"{_FOLLOW}{len(times_s)} rows of {' and '.join(columns)} (CRC {crc:08x})"
            return trace + (
                f", {get_step_identity(take)}" if take else f" for {format_duration(times_s[-1])}"
            )
        case steps.Drive():
            return f"drive at {step.rate_hz:g} Hz, {get_step_identity(step.take)}"
        case steps.Read():
            return "read"
        case steps.Wait(timeout_s):
            return _WAIT + format_duration(timeout_s)
        case steps.Ask(text):
            return f"ask: {text}"
        case steps.Note(text):
            return f"note: {text}"
        case steps.Section(title):
            return f"[{title}]"
        case steps.Result(name, value, unit):
            return f"result: {name} = {value:.5g} {unit}"
        case steps.Tolerance(bands):
            return "tolerance: " + ", ".join(
                f"{axis} -{_format_value(axis, below)} +{_format_value(axis, above)}"
                for axis, (below, above) in bands.items()
            )
        case steps.Cap():
            return "cap the pressure"
        case steps.Mount(surface):
            return f"mount the {surface} surface"
        case steps.Obstacle(kind):
            return f"obstacle: {kind}"
        case steps.Snapshots(length_s, interval_s):
            return f"keep {format_duration(length_s)} of signal every {format_duration(interval_s)}"
        case steps.BeginTest(name):
            return f"begin the test: {name}"
        case steps.SubmitVerdict(verdict):
            return f"verdict: {verdict}"
        case _:
            assert_never(step)


def is_timed_step(identity: str) -> bool:
    """Whether `identity` is that of a hold, a wait or a trace."""
    return identity.startswith((_HOLD, _WAIT, _FOLLOW))


def _format_value(axis: str, value_si: float) -> str:
    if axis not in _STORED_UNITS:
        return f"{value_si:z.6g}"
    unit, si_per_unit = _STORED_UNITS[axis]
    return f"{round(value_si / si_per_unit, 1):zg} {unit}"
