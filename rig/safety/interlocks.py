"""Conditions that are checked in every control cycle, independently of the script."""

import math
from collections.abc import Callable, Mapping

from acquisition.axes import AXES
from acquisition.errors import RefusedError
from rig.machine.interface import Machine, Reading
from rig.safety.air_interlock import AirInterlock, AirState
from rig.safety.debounce import Debouncer
from rig.safety.motion_interlocks import RUNAWAY_CAUSES, DrumStallInterlock, RunawayInterlock
from rig.safety.rest import describe_motion
from rig.safety.trips import TripCause, TripError
from rig.settings import Settings
from rig.settings.signals import AxisSpec, SignalSpec

_LIMIT_CAUSES = RUNAWAY_CAUSES | {
    "pressure": TripCause.OVERPRESSURE,
    "temperature": TripCause.TEMPERATURE,
    "travel": TripCause.TRAVEL,
}
_LIMIT_MARGIN_FRACTION, _LIMIT_MARGIN_TOLERANCES = 0.02, 3
_NEGATIVE_LOAD_TOLERANCES = 20  # A load cell also weighs the carriage, so a small negative load is normal.
_MIN_REPEAT_COUNT, _MAX_REPEAT_INTERVAL_S = 5, 0.5
_READY_ATTEMPT_COUNT = 3


class _LimitInterlock:
    """Keeps one signal within its limits."""

    def __init__(self, spec: SignalSpec) -> None:
        self.name, self._spec, self.debouncer = spec.name, spec, Debouncer()
        self.min, self.max = spec.min.value, spec.max.value
        self._repeat_count, self._violated_s = 0, -math.inf
        default_cause = TripCause.AXIS_LIMIT if isinstance(spec, AxisSpec) else TripCause.SIGNAL_LIMIT
        self.cause = _LIMIT_CAUSES.get(spec.name, default_cause)
        if isinstance(spec, AxisSpec):  # A setpoint may be at the limit, and noise then exceeds it.
            margin = _LIMIT_MARGIN_TOLERANCES * spec.tolerance
            self.min -= max(_LIMIT_MARGIN_FRACTION * abs(self.min), margin)
            self.max += max(_LIMIT_MARGIN_FRACTION * abs(self.max), margin)
            if spec.name == "load":
                self.min = -_NEGATIVE_LOAD_TOLERANCES * spec.tolerance

    def confirm_violation(self, value: float, time_s: float) -> bool:
        """Confirm a sustained violation, or repeated ones of a signal that oscillates across its limit."""
        if time_s - self._violated_s > _MAX_REPEAT_INTERVAL_S:
            self._repeat_count = 0
        self._repeat_count += not self.debouncer.sample_count
        self._violated_s = time_s
        return self.debouncer.confirm_sample(value, time_s) or self._repeat_count >= _MIN_REPEAT_COUNT

    def find_violation(self, value: float) -> TripError | None:
        if not (value > self.max or value < self.min):
            return None
        format_value = self._spec.signal.format_value
        measured = f"The {self.name} is {format_value(value)}"
        if value > self.max or self.name not in AXES:
            limit = self._spec.max if value > self.max else self._spec.min
            return TripError(self.cause, f"{measured}, past {limit.key} ({format_value(limit.value)}).")
        if self.name == "speed":
            problem = "The drum turns backwards, or the sign of its speed is wrong."
            return TripError(TripCause.REVERSE_ROTATION, f"{measured}. {problem}")
        return TripError(TripCause.SENSOR_RANGE, f"{measured}. Its sensor has failed, or has the wrong sign.")


class Interlocks:
    """`raise_alarm` reports a stale signal that does not end the run. No age counts from before `start_s`."""

    def __init__(self, settings: Settings, start_s: float, raise_alarm: Callable[[str], None]) -> None:
        self._settings, self._start_s, self._raise_alarm = settings, start_s, raise_alarm
        self._stale_s = settings.interlocks.stale_s
        limits = [_LimitInterlock(spec) for spec in settings.signals.values() if spec.has_limit]
        self._urgent_limits = [limit for limit in limits if limit.cause.is_urgent]
        self._gentle_limits = [limit for limit in limits if not limit.cause.is_urgent]
        load = settings.axes["load"]  # If a DAQ channel measures it, the machine's own value is checked too.
        self._machine_load_limits = [_LimitInterlock(load)] if load.channel else []
        self._air = AirInterlock(settings)
        self._runaways = create_runaway_interlocks(settings, dict.fromkeys(RUNAWAY_CAUSES, 0.0))
        self._drum_stall = DrumStallInterlock(settings.axes["speed"])
        self._stale_names: list[str] = []
        self._alarmed_names: list[str] = []

    def check_urgent(
        self, reading: Reading, time_s: float, setpoints: Mapping[str, float], air: AirState
    ) -> None:
        """Raise any trip that needs an urgent stop. This also runs during a gentle stop."""
        values, ages_s, is_loaded = reading.values, reading.ages_s, setpoints["load"] > 0
        # The air comes first, because the machine's own response to a burst resembles other trips.
        self._air.check_reading(reading, time_s, air, is_loaded)
        check_flags(reading)
        self._stale_names = []
        if max(ages_s.values()) > self._stale_s and time_s - self._start_s > self._stale_s:
            self._stale_names = [name for name, age_s in ages_s.items() if age_s > self._stale_s]
        for name in self._stale_names:
            if name in AXES or name not in self._settings.signals:  # The others are safety flags.
                raise TripError(TripCause.LINK, _describe_staleness(reading, name))
        if reading.watchdog_tripped:
            raise TripError(TripCause.WATCHDOG, "The machine's watchdog has stopped it.")
        _check_limits(self._urgent_limits, values, ages_s, time_s)
        if self._machine_load_limits:
            _check_limits(self._machine_load_limits, {"load": reading.machine_load_n}, ages_s, time_s)
        for runaway in self._runaways:
            runaway.check_value(values[runaway.name], setpoints[runaway.name], time_s - ages_s[runaway.name])
        if "speed" not in reading.typed:
            self._drum_stall.check_value(
                values["speed"], setpoints["speed"], time_s - ages_s["speed"], is_loaded
            )

    def check_gentle(self, reading: Reading, time_s: float) -> None:
        """Raise any trip for which a gentle stop is enough. Call it after `check_urgent`."""
        for name in self._stale_names:
            if _is_required(self._settings, name):
                raise TripError(TripCause.SIGNAL_LOST, _describe_staleness(reading, name))
            if name not in self._alarmed_names:
                self._raise_alarm(f"{_describe_staleness(reading, name)} It has no limit; the run continues.")
        self._alarmed_names = self._stale_names
        _check_limits(self._gentle_limits, reading.values, reading.ages_s, time_s)


def create_runaway_interlocks(
    settings: Settings, initial_values: Mapping[str, float]
) -> list[RunawayInterlock]:
    axes = [settings.axes[name] for name in RUNAWAY_CAUSES]
    return [RunawayInterlock(axis, initial_values[axis.name]) for axis in axes if not axis.is_manual]


def check_machine_ready(machine: Machine, settings: Settings) -> None:
    """Refuse a machine that is in use or would trip at once. One wrong reading refuses nothing."""
    for _ in range(_READY_ATTEMPT_COUNT):
        if not (problem := _find_start_problem(machine.read(), settings)):
            return
    raise RefusedError(problem)


def _check_limits(
    limits: list[_LimitInterlock], values: Mapping[str, float], ages_s: Mapping[str, float], time_s: float
) -> None:
    for limit in limits:
        value = values[limit.name]
        if limit.min <= value <= limit.max:
            limit.debouncer.sample_count = 0
        elif (trip := limit.find_violation(value)) and limit.confirm_violation(
            value, time_s - ages_s[limit.name]
        ):
            raise trip


def _find_start_problem(reading: Reading, settings: Settings) -> str:
    try:
        check_flags(reading)
        for name, spec in settings.signals.items():
            if trip := _LimitInterlock(spec).find_violation(reading.values.get(name, math.nan)):
                raise trip
    except TripError as trip:
        return f"The machine is not ready. {trip}"
    for name, error in reading.errors.items():
        if _is_required(settings, name):
            return f"The machine is not ready: there is no reading of {name}. {error}"
    if motion := describe_motion(reading, settings):
        return f"The machine is not at rest ({motion}). Lift the tire and stop the drum first."
    return ""


def _is_required(settings: Settings, name: str) -> bool:
    """Whether a run needs this reading: an axis, a signal with a limit, or a safety flag."""
    return name in settings.axes or name not in settings.signals or settings.signals[name].has_limit


def check_flags(reading: Reading) -> None:
    if reading.emergency_stop:
        raise TripError(TripCause.EMERGENCY_STOP, "The emergency stop is pressed, or a guard is open.")
    if reading.local:
        raise TripError(
            TripCause.LOCAL, "The machine is switched to local, and takes no commands. Stop it at its panel."
        )


def _describe_staleness(reading: Reading, name: str) -> str:
    cause = reading.errors.get(name, "its link's values are frozen").rstrip(".")
    return f"The {name} reading is older than interlocks.stale: {cause}."
