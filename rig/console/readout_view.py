"""Converts a model's readout into what its panel in the Live view shows."""

import math
from typing import Any

from acquisition.signals import Signal
from acquisition.units import N_PER_KGF
from estimation.force import statuses
from rig.report.formatting import count_decimals
from rig.telemetry.status import Readout

_MAX_BRIDGED_COUNT = 2  # One spoiled revolution is common, and blanking the number for it would flicker.


def describe_readout(readout: Readout, load: Signal, has_ended: bool) -> dict[str, Any]:
    """Once the run `has_ended`, the panel keeps the last valid values, marked as not current."""
    names = {"model": readout.model, "task": readout.task}
    if readout.task == "force":
        return names | _describe_force(readout, load, has_ended)
    return names | _describe_other(readout, has_ended)


def _describe_force(readout: Readout, load: Signal, has_ended: bool) -> dict[str, Any]:
    status, warning = readout.latest["status"], readout.latest.get("warning", "")
    is_current = status == statuses.OK and not has_ended
    is_bridged = status == statuses.SPOILED and any(
        estimate["status"] == statuses.OK for estimate in readout.recent[-1 - _MAX_BRIDGED_COUNT :]
    )
    estimate = readout.last_valid[0] if readout.last_valid and (has_ended or is_bridged) else readout.latest
    if has_ended:
        remark = "The run has ended. " + (
            "This was its last estimate." if readout.last_valid else "It had no estimate."
        )
    elif is_current:
        remark = warning or "OK"
    else:
        remark = f"Withheld: {readout.text if readout.stale else status}{': ' * bool(warning)}{warning}"
    columns = {"force": "force_kgf", "low": "low_kgf", "high": "high_kgf", "measured": "measured_kgf"}
    return {
        **{
            name: load.from_si(estimate.get(column, math.nan) * N_PER_KGF) for name, column in columns.items()
        },
        "unit": load.unit,
        "decimals": count_decimals(load, 0.0),
        "is_current": is_current,
        "is_ok": is_current and not warning,
        "remark": remark,
    }


def _describe_other(readout: Readout, has_ended: bool) -> dict[str, Any]:
    is_current = not (readout.stale or has_ended)
    remark = "The run has ended." if has_ended else readout.text if readout.stale else ""
    if readout.task == "fatigue":
        values = [_describe_damage(estimate) for estimate in readout.last_valid]
    elif is_current and not readout.latest:  # An anomaly model is between events.
        values = [(readout.text, "".join(f"last: {estimate['label']}" for estimate in readout.last_valid))]
    else:
        values = [_describe_class(estimate) for estimate in readout.last_valid]
    return {"values": values, "is_current": is_current, "remark": remark}


def _describe_class(estimate: dict[str, Any]) -> tuple[str, str]:
    label = estimate["label"]
    return label, "unlike its training data" if label == "unknown" else f"{estimate['confidence']:.0%} sure"


def _describe_damage(estimate: dict[str, Any]) -> tuple[str, str]:
    low, high, status = estimate["total_low"], estimate["total_high"], estimate["status"]
    details = [
        f"damage of {estimate['channel']}",
        f"{low:.3g} to {high:.3g}"
        if math.isfinite(high)
        else "unbounded: part of the signal was unlike its training data",
        "" if status == "ok" else f"now {status.replace('_', ' ')}",
    ]
    return f"{estimate['total']:.3g}", ", ".join(filter(None, details))
