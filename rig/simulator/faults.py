"""The injectable faults, written `KIND@TIME` or `KIND@TIME+DURATION`."""

import re
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from acquisition import units
from acquisition.errors import RefusedError
from rig.settings.validation_errors import suggest_nearest

MACHINE_FAULTS = (
    "burst",
    "leak",
    "overheat",
    "overload",
    "overspeed",
    "reverse",
    "drum-stall",
    "jam",
    "emergency-stop",
    "local",
    "frozen",
    "link-lost",
    "late-write",
)
GAUGE_FAULTS = ("gauge-steps", "slow-gauge", "outliers", "nan:temperature")  # The machine itself is healthy.
SENSOR_FAULTS = (
    "dropout",
    "arcing",
    "loose-sensor",
    "flat-lead",
    "railed-lead",
    "floating-lead",
    "hum",
    "clipping",
    "load-cell-offset",
)
DAQ_FAULTS = ("overrun", "stall", "unplug")
PC_FAULTS = ("disk-full", "crash")  # Of the controller's PC, so only in process.
KINDS = MACHINE_FAULTS + GAUGE_FAULTS + SENSOR_FAULTS + DAQ_FAULTS + PC_FAULTS
SIGNAL_FAULTS = ("nan", "outlier", "inverted", "drift", "jam")  # Written KIND:SIGNAL.


class Fault(NamedTuple):
    kind: str
    start_s: float
    end_s: float = inf

    @classmethod
    def from_text(cls, text: str) -> "Fault":
        match = re.fullmatch(r"([^@:]+)(?::([^@]+))?@([^@+]+)(?:\+([^@+]+))?", text)
        if not match:
            raise RefusedError(f"The fault {text!r} is not written like burst@20s or dropout@20s+5s.")
        name, signal, start, duration = match.groups()
        kind = re.sub(r"[ _]", "-", name.strip().lower())
        if kind not in (valid_kinds := SIGNAL_FAULTS if signal else KINDS):
            hint = (
                f"Name its signal: {kind}:load."
                if kind in SIGNAL_FAULTS
                else suggest_nearest(kind, valid_kinds)
            )
            raise RefusedError(f"There is no fault {name!r}. {hint}")
        start_s = units.to_si(start, "duration", f"The time of {text}")
        duration_s = units.to_si(duration, "duration", f"The duration of {text}") if duration else inf
        if start_s < 0 or duration_s <= 0:
            raise RefusedError(f"The fault {text!r} must begin at 0 s or later, and last longer than 0 s.")
        return cls(f"{kind}:{signal.strip().lower()}" if signal else kind, start_s, start_s + duration_s)


def find_active_faults(faults: Iterable[Fault], time_s: float) -> dict[str, Fault]:
    """Return the faults that are active at `time_s`, by kind."""
    return {fault.kind: fault for fault in faults if fault.start_s <= time_s < fault.end_s}
