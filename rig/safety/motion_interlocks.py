"""Detects an axis that moves away from its setpoint, and a drum that stops under load."""

import math

from acquisition.signals import SPEED
from rig.safety.debounce import MAX_HOLD_S, Debouncer
from rig.safety.trips import TripCause, TripError
from rig.settings.signals import AxisSpec

RUNAWAY_CAUSES = {"load": TripCause.OVERLOAD, "speed": TripCause.OVERSPEED}
_RUNAWAY_FACTOR = 1.1
_RUNAWAY_TOLERANCES, _ZERO_SETPOINT_TOLERANCES = 20, 8
_MIN_DEVIATION_S = 0.3  # Longer than the impact of an obstacle.
_MIN_STALL_TOLERANCES = 4
_DRUM_START_TIMEOUT_S = 10.0


class _Ceiling:
    """The highest value that an axis may have. It rises with the setpoint, and falls as the axis follows.

    It falls to the sample before a decrease, so that one low outlier cannot pull it down.
    """

    def __init__(self, initial_value: float = math.inf) -> None:
        self._ceiling = initial_value
        self._last_value = self._changed_s = math.nan

    def update(self, value: float, setpoint: float, time_s: float) -> float:
        if self._last_value < self._ceiling and (
            value < self._last_value or (value == self._last_value and time_s - self._changed_s >= MAX_HOLD_S)
        ):
            self._ceiling = self._last_value
        if value != self._last_value:
            self._last_value, self._changed_s = value, time_s
        if setpoint > self._ceiling:
            self._ceiling = setpoint
        return self._ceiling


class RunawayInterlock:
    """Load or speed may lag behind a falling setpoint, but never climb away from it."""

    def __init__(self, axis: AxisSpec, initial_value: float = 0.0) -> None:
        self.name = axis.name
        self._signal, self._tolerance = axis.signal, axis.tolerance
        self._ceiling, self._debouncer = _Ceiling(initial_value), Debouncer()

    def check_value(self, value: float, setpoint: float, time_s: float) -> None:
        margin = self._tolerance * (_RUNAWAY_TOLERANCES if setpoint else _ZERO_SETPOINT_TOLERANCES)
        if not value > self._ceiling.update(value, setpoint, time_s) * _RUNAWAY_FACTOR + margin:
            self._debouncer.sample_count = 0
        elif self._debouncer.confirm_sample(value, time_s, _MIN_DEVIATION_S if setpoint else 0.0):
            raise TripError(
                RUNAWAY_CAUSES[self.name] if setpoint else TripCause.UNCOMMANDED_MOTION,
                f"The {self.name} has risen to {self._signal.format_value(value)}, "
                f"against a setpoint of {self._signal.format_value(setpoint)}.",
            )


class DrumStallInterlock:
    """A loaded drum must keep half the speed that it has reached, and a driven one must start to turn."""

    def __init__(self, axis: AxisSpec) -> None:
        self._tolerance, self._min_speed_m_s = axis.tolerance, _MIN_STALL_TOLERANCES * axis.tolerance
        self._start_timeout_s = math.inf if axis.is_manual else _DRUM_START_TIMEOUT_S
        self._negated_floor, self._debouncer = _Ceiling(), Debouncer()
        self._standing_since_s = math.inf

    def check_value(self, speed_m_s: float, setpoint_m_s: float, time_s: float, is_loaded: bool) -> None:
        floor_m_s = -self._negated_floor.update(-speed_m_s, -setpoint_m_s, time_s)
        if is_loaded and abs(speed_m_s) < self._tolerance and setpoint_m_s > self._min_speed_m_s:
            self._standing_since_s = min(self._standing_since_s, time_s)
        else:
            self._standing_since_s = math.inf
        is_stalled = time_s - self._standing_since_s > self._start_timeout_s
        if is_loaded and floor_m_s > self._min_speed_m_s and speed_m_s < floor_m_s / 2:
            is_stalled |= self._debouncer.confirm_sample(speed_m_s, time_s, _MIN_DEVIATION_S)
        else:
            self._debouncer.sample_count = 0
        if is_stalled:
            raise TripError(
                TripCause.DRUM_STALL,
                f"The drum has stalled under load: the speed is {SPEED.format_value(speed_m_s)}, "
                f"against a setpoint of {SPEED.format_value(setpoint_m_s)}.",
            )
