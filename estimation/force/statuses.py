"""The status of a force estimate: `ok`, or the cause for which it has no force."""

from estimation.interface import IDENTITY_CONFLICT

OK = "ok"
NO_CONTACT = "no contact"
SPOILED = "spoiled segment"
AT_EDGE = "at the edge"
STALE = "stale"
SENSOR_FAULT = "sensor fault"
UNLIKE = "unlike training tire"
OTHER_TIRE = IDENTITY_CONFLICT
WORN = "worn tire (rolling radius)"
WRONG_PRESSURE = "pressure mismatch"
PRESSURE_CHANGING = "pressure changing"
SPEED_CHANGING = "speed changing"
LOAD_CELL_MISMATCH = "load cell mismatch"
METHODS_DISAGREE = "methods disagree"


def format_outside(signal_name: str) -> str:
    return f"outside trained {signal_name}"


def format_unknown(signal_name: str) -> str:
    return f"{signal_name} unknown"


OUTSIDE_LOAD = format_outside("load")
