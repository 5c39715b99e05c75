"""Moves the machine from one state to the next, and checks that each axis is within tolerance."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping

import numpy as np

from acquisition.axes import AXES
from acquisition.signals import PRESSURE
from rig.control.loop import ControlLoop
from rig.control.states import State
from rig.safety.rest import is_lifted
from rig.safety.safe_order import plan_transition, step_toward
from rig.safety.trips import TripCause, TripError
from rig.scripting import steps
from rig.scripting.setpoint_planner import SetpointPlanner
from rig.scripting.steps import Setpoints

_TOLERANCE_CHECK_INTERVAL_S = 0.25
_LOAD_ARRIVAL_TOLERANCES = 3  # A single load reading includes the run-out.


class Motion:
    def __init__(self, loop: ControlLoop, planner: SetpointPlanner) -> None:
        self.targets: Setpoints = dict(planner.targets)  # of the current or the last move
        self._loop, self._planner = loop, planner
        self._actuator, self._readings, self._air = loop.actuator, loop.readings, loop.air
        self._machine, self._settings = loop.instruments.machine, loop.instruments.settings
        self._tolerance_checked_s = 0.0

    def reach(self, targets: Setpoints, *, settle: bool = True) -> None:
        """Move one axis at a time to `targets`. Naming a pressure opens the supply."""
        self.targets |= targets
        current = dict(self._actuator.setpoints)
        # A further axis may be anywhere at the start, so the first move also brings it to its target.
        unmoved = {
            name: value
            for name, value in self.targets.items()
            if name not in AXES and math.isnan(current[name])
        }
        setpoints = self._planner.center_targets(unmoved | targets)
        if self._air.is_capped:  # Capped air differs from its last setpoint, so it is always moved.
            current["pressure"] = math.nextafter(self._readings.get_value("pressure"), math.inf)
        self._loop.enter_state(State.MOVING)
        for name, value in plan_transition(current, setpoints, self._settings):
            self._move_axis(name, value)
        if "pressure" in targets:  # A trace or an interruption may have changed the expected pressure.
            self._air.expect_pressure(setpoints["pressure"])
        if settle:
            self._wait_until_settled()
        if "pressure" in targets and self._settings.machine.pressure.mode == "capped":
            self.cap_air()
        self._loop.enter_state(State.HOLDING)

    def execute_reach(self, targets: Setpoints) -> None:
        """Execute a script's `reach`. On a rig with capped air, the same pressure again opens no supply."""
        self.reach(targets if self._air.is_cap_requested else self._air.drop_capped_target(targets))

    def restore_state(self, targets: Setpoints) -> None:
        """Return to `targets` after a pause, or on resuming. Capped air stays as it is."""
        self.reach(self._air.drop_capped_target(targets))
        if self._air.is_cap_requested:
            self.cap_air()

    def move_to_rest(self, *, settle: bool = False) -> None:
        self._air.hold_pressure()
        self.reach(self._planner.rest_setpoints, settle=settle)

    def cap_air(self) -> None:
        self._air.cap(self.targets.get("pressure"))

    def make_trace_follower(self, trace: steps.Follow) -> Callable[[float], None]:
        """Return a function that moves the setpoints for one cycle, given the time into `trace`."""
        if "pressure" in trace.columns:
            self._air.expect_pressure(float(trace.columns["pressure"].min()))

        def follow_trace(time_s: float) -> None:
            for name, column in trace.columns.items():
                self.targets[name] = float(np.interp(time_s, trace.times_s, column))
                self._ramp_setpoint(name, self.targets[name])

        return follow_trace

    def ramp_together(self, targets: Setpoints) -> None:
        """Move the setpoints toward `targets` for one cycle."""
        if "pressure" in targets:
            self._air.follow_target(targets["pressure"])
        for name, target in targets.items():
            self._ramp_setpoint(name, target)

    def check_tolerance(
        self, moving_axes: Collection[str] = (), ranges: Mapping[str, tuple[float, float]] | None = None
    ) -> str:
        """Describe an axis out of tolerance or a signal outside `ranges`. Most calls return "" unchecked."""
        if (time_s := self._loop.elapsed_s) - self._tolerance_checked_s < _TOLERANCE_CHECK_INTERVAL_S:
            return ""
        self._tolerance_checked_s = time_s
        for name, (low, high) in (ranges or {}).items():
            if not low <= (value := self._readings.get_averages([name])[name]) <= high:
                format_value = self._settings.signals[name].signal.format_value
                measured = "not known" if math.isnan(value) else format_value(value)
                return f"the {name} is {measured}, and should be {format_value(low)} to {format_value(high)}"
        return self._describe_deviation(moving_axes)

    def _describe_deviation(self, moving_axes: Collection[str] = ()) -> str:
        reading, averages = self._readings.latest, self._readings.get_averages(self.targets)
        for name, target in self.targets.items():
            if name in moving_axes or name in reading.typed or (name == "pressure" and self._air.is_capped):
                continue
            below, above = self._planner.get_band(name, target)
            deviation = averages[name] - target
            if not (
                -below <= deviation <= above
                or abs(deviation) <= self._readings.get_quantization_error(name)
                or (name == "load" and not target and is_lifted(reading, self._settings))
            ):
                format_value = self._settings.axes[name].signal.format_value
                return f"the {name} is {format_value(averages[name])}, and should be {format_value(target)}"
        return ""

    def _move_axis(self, name: str, value: float) -> None:
        if name == "load" and value:
            self._check_inflation()
            if not self._actuator.setpoints["load"]:  # Before landing, feedback must show a slow drum.
                self._wait_for_arrival("speed", self._actuator.setpoints["speed"])
        if name == "pressure":
            self._air.open_supply()
        if name in self._machine.manual_axes:
            self._request_manual_move(name, value)
        else:
            while True:
                self._ramp_setpoint(name, value, force=True)
                self._loop.run_cycle()
                if self._actuator.setpoints[name] == value:
                    break
        self._wait_for_arrival(name, value)
        if name == "pressure":
            self._air.expect_pressure(value)

    def _check_inflation(self) -> None:
        pressure_pa = self._readings.get_value("pressure")
        margin_pa = max(
            self._settings.axes["pressure"].tolerance, self._readings.get_quantization_error("pressure")
        )
        if not pressure_pa >= self._settings.tire.min_pressure_pa - margin_pa:
            measured = "not known" if math.isnan(pressure_pa) else PRESSURE.format_value(pressure_pa)
            reason = f"The pressure is {measured}, so the tire is not loaded (tire.min_pressure)."
            raise TripError(TripCause.SCRIPT, reason)

    def _request_manual_move(self, name: str, value: float) -> None:
        loop = self._loop
        if not loop.operator.can_answer:
            reason = f"The {name} is set by hand, and there is no terminal or console to ask at."
            raise TripError(TripCause.SCRIPT, reason)
        self._actuator.send_setpoint(name, value)
        with loop.commands.allow_interruptions():  # A pause waits until the axis's position is known.
            loop.run_cycle()
            while name in self._readings.latest.waiting:
                loop.run_cycle()

    def _ramp_setpoint(self, name: str, target: float, *, force: bool = False) -> None:
        """Advance by the duration of the last cycle, so that a slow link does not lengthen the ramp."""
        setpoint = self._actuator.setpoints[name]
        start = self._readings.get_value(name) if math.isnan(setpoint) else setpoint
        value = step_toward(start, target, self._settings.axes[name].ramp * self._loop.cycle_s)
        if force or value != setpoint:
            self._actuator.send_setpoint(name, value)

    def _wait_for_arrival(self, name: str, value: float) -> None:
        deadline_s = self._loop.elapsed_s + self._settings.settling.timeout_s
        while not self._has_arrived(name, value):
            if self._loop.elapsed_s > deadline_s:
                measured, signal = self._readings.get_value(name), self._settings.axes[name].signal
                is_leak = name == "pressure" and measured < value - self._settings.interlocks.leak_pa
                raise TripError(
                    TripCause.LEAK if is_leak else TripCause.SETTLING,
                    f"The {name} stayed at {signal.format_value(measured)} "
                    f"instead of reaching {signal.format_value(value)}.",
                )
            self._loop.run_cycle()

    def _has_arrived(self, name: str, value: float) -> bool:
        """Whether the axis is close enough for the next one to move. Settling is checked afterwards."""
        reading = self._readings.latest
        if name in reading.typed:
            return True
        margin = max(
            self._settings.axes[name].tolerance,
            sum(self._planner.get_band(name, value)) / 2,
            self._readings.get_quantization_error(name),
        )
        if name == "load":
            if not value or reading.retracted:
                return not value and is_lifted(reading, self._settings)
            margin *= _LOAD_ARRIVAL_TOLERANCES
        return abs(self._readings.get_value(name) - value) <= margin

    def _wait_until_settled(self) -> None:
        loop, settling = self._loop, self._settings.settling
        loop.enter_state(State.SETTLING)
        start_s = steady_since_s = loop.elapsed_s
        while True:
            if deviation := self._describe_deviation():
                steady_since_s = loop.elapsed_s
                if steady_since_s - start_s > settling.timeout_s:
                    reason = f"Not settled after {settling.timeout_s:g} s: {deviation}."
                    raise TripError(TripCause.SETTLING, reason)
            elif loop.elapsed_s - steady_since_s >= settling.dwell_s:
                return
            loop.run_cycle()
