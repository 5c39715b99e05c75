"""Converts the result of a dry run, a plan or a refusal, into what the Run view's form shows."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np

from acquisition import units
from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from acquisition.signals import Signal
from rig.console.page_errors import FieldError, translate_advice
from rig.console.plot_data import POINT_COUNT, compute_envelope, round_values
from rig.report.formatting import format_label, format_unit
from rig.run.resume import ResumePlan
from rig.scripting.dry_run import Plan
from rig.scripting.executor import ScriptError
from rig.scripting.parameters import Parameter, ParameterError
from rig.scripting.setpoint_planner import SetpointRefusedError


def describe_plan(plan: Plan, host_warnings: list[str]) -> dict[str, Any]:
    """Return the figures and the setpoint curves of the steps that will be executed."""
    indices = plan.remaining_indices if isinstance(plan, ResumePlan) else range(len(plan.steps))
    steps = [plan.steps[index] for index in indices]
    ends_s = np.cumsum([step.duration_s for step in steps]).tolist()
    times_s, setpoints = _join_setpoints(plan, indices)
    signals = {name: spec.signal.displayed for name, spec in plan.call.settings.axes.items()}
    duration_s = ends_s[-1] if steps else 0.0
    return {
        "resumes": f"{plan.earlier.run}: {plan.protocol.name}" if isinstance(plan, ResumePlan) else "",
        "duration_s": duration_s,
        "disk_bytes": plan.remaining_disk_bytes if isinstance(plan, ResumePlan) else plan.disk_bytes,
        "warnings": list(map(translate_advice, dict.fromkeys([*plan.warnings, *host_warnings]))),
        "takes": [
            (end_s - step.duration_s, end_s) for step, end_s in zip(steps, ends_s, strict=True) if step.take
        ],
        "time_s": compute_envelope(times_s, 4 * POINT_COUNT).round(2),
        "axes": [
            {
                "name": name,
                "unit": format_unit(signals[name]),
                "values": round_values(compute_envelope(signals[name].from_si(values), 4 * POINT_COUNT)),
            }
            for name, values in setpoints.items()
        ],
    }


def _join_setpoints(plan: Plan, indices: Sequence[int]) -> tuple[Floats, dict[str, Floats]]:
    """Return the plan's times and setpoints without the steps that are not among `indices`."""
    rows, times_s, offset_s = [np.empty(0, int)], [np.empty(0)], 0.0
    for _, group in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        steps = [plan.steps[index] for _, index in group]
        start_s, end_s = steps[0].start_s, steps[-1].start_s + steps[-1].duration_s
        rows.append(np.flatnonzero((start_s - 1e-6 <= plan.times_s) & (plan.times_s <= end_s + 1e-6)))
        times_s.append(plan.times_s[rows[-1]] - start_s + offset_s)
        offset_s += end_s - start_s
    return np.concatenate(times_s), {
        name: values[np.concatenate(rows)] for name, values in plan.setpoints.items()
    }


def locate_error(
    error: RefusedError, parameters: Sequence[Parameter], values: Mapping[str, str]
) -> RefusedError:
    """Return `error` as a `FieldError` if one field caused it. `values` are those that were edited."""
    cause = error.original if isinstance(error, ScriptError) else error
    if isinstance(cause, ParameterError):
        return _make_field_error(cause.name, cause.cause)
    if isinstance(cause, SetpointRefusedError):
        texts = {parameter.name: values.get(parameter.name, parameter.default) for parameter in parameters}
        files = [parameter.name for parameter in parameters if parameter.kind == "file"]
        # A script may compute the setpoint from a field, or read it from a table.
        candidates = [name for name, text in texts.items() if text and _contains_value(text, cause.value_si)]
        candidates = [name for name in candidates if name in values] or candidates or list(values) or files
        if len(candidates) == 1:
            return _make_field_error(candidates[0], str(cause))
        if candidates:
            return RefusedError(f"Check {', '.join(map(format_label, candidates))}: {cause}")
    return error


def _contains_value(text: str, value_si: float) -> bool:
    with suppress(RefusedError):
        for quantity in units.parse_quantities(text):
            if math.isclose(
                Signal("", units.format_unit(quantity.units)).to_si(quantity.magnitude), value_si
            ):
                return True
    return False


def _make_field_error(name: str, cause: str) -> FieldError:
    return FieldError(f"{format_label(name)}: {cause}", f"parameter:{name}")
