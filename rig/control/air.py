"""The state of the tire's air: whether the supply is open, and which pressure the interlock expects."""

import math
from statistics import median_low

from rig.control.actuator import Actuator
from rig.control.readings import ReadingHistory
from rig.machine.interface import Machine, Reading
from rig.safety.air_interlock import MEDIAN_WINDOW_S, AirState
from rig.scripting import steps
from rig.scripting.steps import Setpoints


class AirSupply:
    """The supply is left as it is found, and counts as capped, until a pressure is requested."""

    def __init__(self, machine: Machine, actuator: Actuator, readings: ReadingHistory) -> None:
        self.is_capped = True
        self.is_cap_requested = False  # by `rig.cap()`, until the script next names a pressure
        self._machine, self._actuator, self._readings = machine, actuator, readings
        self._capped_target_pa: float | None = None
        self._state = AirState()
        self._baseline: list[tuple[float, float, float]] | None = []  # time, pressure and temperature

    def get_state(self) -> AirState:
        setpoint_pa = math.inf if self.is_capped else self._actuator.setpoints["pressure"]
        if setpoint_pa != self._state.setpoint_pa:
            self._state = self._state._replace(setpoint_pa=setpoint_pa)
        return self._state

    def update_baseline(self, reading: Reading, time_s: float) -> None:
        """Capped air is expected to keep the median of its first readings, which no outlier can move."""
        if self._baseline is not None and not math.isnan(reading.pressure_pa):
            self._baseline.append((time_s, reading.pressure_pa, reading.values.get("temperature", math.nan)))
            if time_s - self._baseline[0][0] >= MEDIAN_WINDOW_S:
                _, pressure_pa, temperature_k = map(median_low, zip(*self._baseline, strict=True))
                self._state, self._baseline = AirState(math.inf, pressure_pa, temperature_k), None

    def track_step(self, step: steps.Step) -> None:
        """Call after each of the script's steps, whether executed or replayed."""
        if isinstance(step, steps.Cap):
            self.is_cap_requested = True
        elif isinstance(step, steps.Reach) and "pressure" in step.targets:
            self.is_cap_requested = False

    def drop_capped_target(self, targets: Setpoints) -> Setpoints:
        """Remove a pressure at which the air is already capped, so that it can grow with heat."""
        return {
            name: value
            for name, value in targets.items()
            if (name, value) != ("pressure", self._capped_target_pa)
        }

    def open_supply(self) -> None:
        """Prepare a change of pressure, during which no leak is detected."""
        self.expect_pressure(math.nan)
        if self.is_capped:
            self._actuator.send_command(self._machine.release_axis, "pressure")
            self._actuator.assume_setpoint("pressure", max(self._readings.get_value("pressure"), 0.0))
            self.is_capped, self._capped_target_pa = False, None

    def cap(self, target_pa: float | None) -> None:
        """Shut the supply, which has been regulating to `target_pa`."""
        if not self.is_capped:
            if "pressure" not in self._machine.manual_axes:
                self._actuator.send_command(self._machine.shut_air)
            self.is_capped, self._capped_target_pa, self._baseline = True, target_pa, []

    def expect_pressure(self, pressure_pa: float) -> None:
        """Set the regulated pressure below which there is a leak. NaN suspends the leak interlock."""
        self._state, self._baseline = AirState(expected_pa=pressure_pa), None

    def follow_target(self, target_pa: float) -> None:
        """For a target that keeps moving, expect a lower one at once and a higher one once it is measured."""
        if self.is_capped:
            self.open_supply()
        reached_pa = max(self._readings.get_value("pressure"), self._state.expected_pa)
        self.expect_pressure(min(target_pa, self._actuator.setpoints["pressure"], reached_pa))

    def hold_pressure(self) -> None:
        """Detect leaks again after a change of pressure was interrupted."""
        if not self.is_capped and math.isnan(self._state.expected_pa):
            self.expect_pressure(
                min(self._actuator.setpoints["pressure"], self._readings.get_value("pressure"))
            )
