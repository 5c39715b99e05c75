"""The causes that end a run early. The cause selects the stop sequence."""

from enum import StrEnum
from typing import Self


class TripCause(StrEnum):
    """Each has an urgent stop unless it is marked gentle. The values are stored, and must not change."""

    is_urgent: bool

    def __new__(cls, value: str, stop: str = "urgent") -> Self:
        cause = str.__new__(cls, value)
        cause._value_, cause.is_urgent = value, stop != "gentle"
        return cause

    OPERATOR = "operator", "gentle"
    SCRIPT = "script", "gentle"
    SETTLING = "settling", "gentle"
    SENSOR = "sensor", "gentle"
    TEMPERATURE = "temperature", "gentle"
    SIGNAL_LIMIT = "signal limit", "gentle"
    SIGNAL_LOST = "signal lost", "gentle"
    DAQ = "daq", "gentle"
    RECORDING = "recording", "gentle"
    GUARD = "guard", "gentle"
    ERROR = "error", "gentle"
    BURST = "burst"
    LEAK = "leak"
    OVERLOAD = "overload"
    OVERSPEED = "overspeed"
    OVERPRESSURE = "overpressure"
    TRAVEL = "travel"
    AXIS_LIMIT = "axis limit"
    REVERSE_ROTATION = "reverse rotation"
    SENSOR_RANGE = "sensor range"
    DRUM_STALL = "drum stall"
    UNCOMMANDED_MOTION = "uncommanded motion"
    EMERGENCY_STOP = "emergency stop"
    LOCAL = "local"
    LINK = "link"
    WATCHDOG = "watchdog"


class TripError(Exception):
    """Ends the run with the stop sequence for `cause`."""

    def __init__(self, cause: TripCause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause
