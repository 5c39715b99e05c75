"""The physics of the simulated machine: servos, air and heat, stepped on a fixed grid."""

from collections.abc import Collection, Mapping
from math import copysign, exp, isfinite

from acquisition.axes import AXES
from acquisition.signals import BUILT_IN_SIGNALS
from acquisition.units import M_S_PER_KMH, N_PER_KGF
from rig.settings import Settings
from rig.settings.signals import AxisSpec, SignalSpec
from rig.simulator.motion import STEP_S
from rig.simulator.tire import Tire

_AMBIENT_K, _ATMOSPHERE_PA, _INITIAL_PA = 296.15, 101_325.0, 180e3
_RETRACTED_M, _RIM_M, _RIM_N_M = -0.02, 0.07, 3e6
_REVERSE_M_S = -80 * M_S_PER_KMH
# The default capacity and maximum rate of each axis. A rig file that needs more gets more.
_DEFAULT_CAPACITIES = {"load": 1500 * N_PER_KGF, "pressure": 400e3, "speed": 250 * M_S_PER_KMH}
_DEFAULT_RATES = {"load": 300 * N_PER_KGF, "pressure": 30e3, "speed": 15 * M_S_PER_KMH}
_RATE_MARGIN = 1.5
_DRIFT_TIME_S = 10.0  # For a drifting signal to reach its maximum.
# The fraction of the error that one step removes.
_LOAD_GAIN, _AIR_GAIN, _DRUM_GAIN, _HEAT_GAIN, _CUSTOM_GAIN = (
    1 - exp(-STEP_S / lag_s) for lag_s in (0.3, 0.6, 0.5, 600, 0.2)
)
# The fraction that remains after one step.
_BURST_DECAY, _LEAK_DECAY, _COAST_DECAY = (exp(-STEP_S / lag_s) for lag_s in (0.15, 200, 4))
_CREEP_STEP_M, _RETRACT_STEP_M = 0.02 * STEP_S, 0.15 * STEP_S


class Dynamics:
    """The true state in SI, which each call of `advance_step` moves by `STEP_S`."""

    def __init__(self, settings: Settings, tire: Tire) -> None:
        axes, limits = settings.axes, settings.limits
        self._tire = tire
        # Both are linear, and a call to the tire at each step would take a sixth of the step's time.
        self._carcass_n_m = tire.stiffness_at(0.0)
        self._stiffness_per_pa = (tire.stiffness_at(1e5) - self._carcass_n_m) / 1e5
        self._circumference_m = 1 / tire.turns_per_s(1.0, 0.0)
        self._circumference_per_m = (1 / tire.turns_per_s(1.0, 0.01) - self._circumference_m) / 0.01
        self._custom_specs = [spec for spec in settings.signals.values() if spec.name not in BUILT_IN_SIGNALS]
        self.ranges = {name: (axis.min.value, axis.max.value) for name, axis in axes.items()}
        maxima = limits.max_load_n, limits.max_pressure_pa, limits.max_speed_m_s
        for (name, default), maximum in zip(_DEFAULT_CAPACITIES.items(), maxima, strict=True):
            self.ranges[name] = 0.0, max(maximum, default)
        self._max_steps = max_steps = {
            name: STEP_S * max(_DEFAULT_RATES.get(name, 0.0), _RATE_MARGIN * axis.ramp)
            for name, axis in axes.items()
        }
        self._max_load_step, self._max_air_step, self._max_speed_step = (max_steps[name] for name in AXES)
        self.pressure_pa = min(max(_INITIAL_PA, settings.tire.min_pressure_pa), axes["pressure"].max.value)
        self.load_n = self.speed_m_s = self.belt_m_s = 0.0
        self.travel_m, self.temperature_k, self.turns = _RETRACTED_M, _AMBIENT_K, 0.25
        self.custom_values = {spec.name: _get_nominal_value(spec) for spec in self._custom_specs}
        self.setpoints = {name: axis.rest for name, axis in axes.items()} | {"pressure": self.pressure_pa}
        self.latched: set[str] = set()
        self.is_reversing = False  # Until the drum is braked.

    def advance_step(self, faults: Collection[str]) -> tuple[float, ...]:
        """Return the new row: the columns of `Motion.steps`, and then each custom signal."""
        self._step_air(faults)
        self._step_carriage(faults)
        self._step_drum(faults)
        row = self.turns, self.belt_m_s, self.load_n, self.pressure_pa, self.speed_m_s, self.temperature_k
        if self._custom_specs:  # A new dictionary each time, since a `State` keeps the old one.
            self.custom_values = {spec.name: self._step_custom(spec, faults) for spec in self._custom_specs}
            return (*row, *self.custom_values.values())
        return row

    def start_reversing(self, *, is_immediate: bool) -> None:
        self.is_reversing = True
        if is_immediate:
            self.speed_m_s = _REVERSE_M_S

    def jump_to(self, axis: str, value: float) -> None:
        """Put an axis at `value` at once."""
        if axis == "load":
            self.load_n = value
            self.travel_m = value / self._tire.stiffness_at(self.pressure_pa) if value else _RETRACTED_M
        elif axis == "pressure":
            self.pressure_pa = value
        elif axis == "speed":
            self.speed_m_s = value
        else:
            self.custom_values = self.custom_values | {axis: value}

    def _step_air(self, faults: Collection[str]) -> None:
        pressure = self.pressure_pa
        # Rolling resistance heats the tire, a soft one more, and its air follows the gas law.
        final_k = _AMBIENT_K + 2e-4 * self.load_n * self.belt_m_s * (220e3 / (pressure + 20e3)) ** 0.5
        rise_k = (final_k - self.temperature_k) * _HEAT_GAIN
        if faults and "overheat" in faults:
            rise_k += 4 * STEP_S
        pressure += (pressure + _ATMOSPHERE_PA) * rise_k / self.temperature_k
        self.temperature_k += rise_k
        if "pressure" not in self.latched:
            change, max_step = (self.setpoints["pressure"] - pressure) * _AIR_GAIN, self._max_air_step
            pressure += change if -max_step < change < max_step else copysign(max_step, change)
        if faults:
            pressure *= _BURST_DECAY if "burst" in faults else _LEAK_DECAY if "leak" in faults else 1
        self.pressure_pa = pressure if pressure > 0.0 else 0.0

    def _step_carriage(self, faults: Collection[str]) -> None:
        travel, setpoint, max_step = self.travel_m, self.setpoints["load"], self._max_load_step
        stiffness = self._carcass_n_m + self._stiffness_per_pa * self.pressure_pa
        if faults and "jam" in faults:
            pass
        elif "load" in self.latched:
            travel -= _RETRACT_STEP_M
        elif faults and "overload" in faults and setpoint:
            travel += max_step / stiffness if self.load_n < self.ranges["load"][1] else 0
        elif travel < 0.0 or (not setpoint and self.load_n < max_step):
            travel = min(travel + _CREEP_STEP_M, 0.0) if setpoint else travel - _CREEP_STEP_M
        else:
            # After a burst the force loop drives on until the rim takes the load.
            change_n = (setpoint - self.load_n) * _LOAD_GAIN
            change_n = change_n if -max_step < change_n < max_step else copysign(max_step, change_n)
            travel += change_n / (stiffness + _RIM_N_M if travel > _RIM_M else stiffness)
        self.travel_m = travel if travel > _RETRACTED_M else _RETRACTED_M
        self.load_n = stiffness * travel if travel > 0.0 else 0.0
        if travel > _RIM_M:
            self.load_n += _RIM_N_M * (travel - _RIM_M)

    def _step_drum(self, faults: Collection[str]) -> None:
        speed, setpoint, max_step = self.speed_m_s, self.setpoints["speed"], self._max_speed_step
        if self.is_reversing and "reverse" in faults:
            speed += _clamp_step(_REVERSE_M_S - speed, max_step)
        elif "speed" in self.latched or "drum-stall" in faults:
            speed -= _clamp_step(speed, 2 * max_step)
        elif faults or not -1e-9 < setpoint - speed < 1e-9:
            if "overspeed" in faults and setpoint:
                setpoint = self.ranges["speed"][1]
            speed += _clamp_step((setpoint - speed) * _DRUM_GAIN, max_step)
            if not setpoint and -0.05 < speed < 0.05:
                speed = 0.0  # Friction.
        self.speed_m_s = speed
        if self.travel_m > 0.0:
            self.belt_m_s = abs(speed)
            circumference_m = self._circumference_m + self._circumference_per_m * self.travel_m
            self.turns += STEP_S * self.belt_m_s / circumference_m
        elif self.belt_m_s:
            self.belt_m_s = max(self.belt_m_s * _COAST_DECAY - 0.005, 0.0)
            self.turns += STEP_S * self.belt_m_s / self._circumference_m

    def _step_custom(self, spec: SignalSpec, faults: Collection[str]) -> float:
        name, value = spec.name, self.custom_values[spec.name]
        if faults and f"drift:{name}" in faults:
            margin = spec.max.value - _get_nominal_value(spec)
            return value + STEP_S / _DRIFT_TIME_S * (margin if 0 < margin < 1e300 else _get_unit_size(spec))
        if name == "spindle_force" and spec.signal.si_unit == "N" and name not in self.setpoints:
            ambient_k = self.custom_values.get("ambient", _AMBIENT_K)
            return self._tire.compute_spindle_force_n(
                self.load_n, self.pressure_pa, self.speed_m_s, ambient_k
            )
        if name not in self.setpoints or (faults and f"jam:{name}" in faults):
            return value
        return value + _clamp_step((self.setpoints[name] - value) * _CUSTOM_GAIN, self._max_steps[name])


def get_full_scales(ranges: Mapping[str, tuple[float, float]], settings: Settings) -> dict[str, float]:
    """Return a size for each signal's measuring range, which an outlier may reach."""
    scales = {"temperature": 200.0, "travel": 0.1} | {
        name: high - low for name, (low, high) in ranges.items()
    }
    for name, spec in settings.signals.items():
        span = 2 * (spec.max.value - _get_nominal_value(spec))
        scales.setdefault(name, span if isfinite(span) else 100 * _get_unit_size(spec))
    return scales


def _get_nominal_value(spec: SignalSpec) -> float:
    """Return the initial value of a custom signal, which is inside its limits."""
    if isinstance(spec, AxisSpec):
        return spec.rest
    low, high = spec.min.value, spec.max.value
    if spec.signal.si_unit == "K" and low < _AMBIENT_K < high:
        return _AMBIENT_K
    if isfinite(low) and isfinite(high):
        return (low + high) / 2
    zero = spec.signal.to_si(0.0)
    if isfinite(high):
        return high - (abs(high - zero) / 2 or _get_unit_size(spec))
    return low + (abs(low - zero) / 2 or _get_unit_size(spec)) if isfinite(low) else spec.signal.to_si(1.0)


def _get_unit_size(spec: SignalSpec) -> float:
    return spec.signal.difference_to_si(1.0)


def _clamp_step(change: float, max_change: float) -> float:
    return max_change if change > max_change else -max_change if change < -max_change else change
