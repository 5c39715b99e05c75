"""Decides from feedback whether the machine is at rest: the tire lifted and the drum still."""

import math
from contextlib import closing

from acquisition.errors import RefusedError
from acquisition.signals import LOAD, SPEED
from rig.clock import RealClock
from rig.machine import connect
from rig.machine.instruments import CYCLE_S
from rig.machine.interface import Reading
from rig.settings import Settings

CONFIRMATION_COUNT = 5  # consecutive readings
STOPPED_AXES = ("load", "speed")


def is_lifted(reading: Reading, settings: Settings) -> bool:
    if reading.retracted is not None:
        return reading.retracted
    load_n = reading.load_n if math.isnan(reading.machine_load_n) else reading.machine_load_n
    return abs(load_n) < settings.ramps.touch_load_n / 2


def is_still(reading: Reading, settings: Settings) -> bool:
    return abs(reading.speed_m_s) < settings.axes["speed"].tolerance


def has_feedback(reading: Reading, axis: str, max_age_s: float) -> bool:
    """Whether the latest poll gave the value that shows if `axis` has stopped, within `max_age_s`."""
    flag = {"load": "retracted", "pressure": "supply_shut"}.get(axis, axis)
    name = flag if flag in reading.ages_s else axis
    return name not in reading.errors and reading.ages_s[name] <= max_age_s and axis not in reading.waiting


def describe_motion(reading: Reading, settings: Settings) -> str:
    """Return the load and speed if a measured one shows that the machine is not at rest, else ""."""
    is_at_rest = {"load": is_lifted(reading, settings), "speed": is_still(reading, settings)}
    return ", ".join(
        f"the {signal.name} is {signal.format_value(value)}"
        for signal in (LOAD, SPEED)
        if not is_at_rest[signal.name]
        and signal.name not in reading.typed
        and not math.isnan(value := reading.values[signal.name])
    )


def confirm_rest(settings: Settings) -> frozenset[str]:
    """Connect without sending a command, and raise `RefusedError` unless feedback shows rest.

    The machine is observed for longer than `interlocks.stale`, so that frozen values are detected.
    Return those of load and speed that are set by hand, which only the operator can confirm.
    """
    clock, stale_s = RealClock(), settings.interlocks.stale_s
    manual_axes = frozenset(name for name in STOPPED_AXES if settings.axes[name].is_manual)
    with closing(connect(settings, clock)) as machine:
        machine.read()
        clock.sleep_until(clock.get_time_s() + stale_s)
        for _ in range(CONFIRMATION_COUNT):
            clock.sleep_until(clock.get_time_s() + CYCLE_S)
            reading = machine.read()
            for name in STOPPED_AXES:
                if name not in manual_axes and not has_feedback(reading, name, stale_s):
                    cause = reading.errors.get(name, "Its link's values are frozen.")
                    raise RefusedError(f"Rest is not confirmed: there is no reading of {name}. {cause}")
            if motion := describe_motion(reading, settings):
                raise RefusedError(f"The machine is not at rest ({motion}).")
    return manual_axes
