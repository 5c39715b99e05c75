"""The state that a script has requested, and the limits on it.

The dry run and the control loop both use this module, so the loop refuses whatever the dry run would.
"""

import math
from collections.abc import Iterable

import numpy as np

from acquisition.axes import AXES
from acquisition.errors import RefusedError
from acquisition.signals import PRESSURE
from rig.safety.safe_order import check_further_axis_can_move, get_rest_setpoints, plan_transition
from rig.scripting import steps
from rig.scripting.steps import Setpoints, Step
from rig.settings import Settings

MAX_STEPS = 50_000
MIN_TAKE_S, MAX_TAKE_S = 0.1, 4 * 3600.0
_ROUNDING_ERROR = 1e-9  # relative; a limit typed in one unit admits the same value typed in another


class SetpointRefusedError(RefusedError):
    """The setpoint `value_si` of the axis named `signal` is out of range."""

    def __init__(self, message: str, signal: str = "", value_si: float = 0.0) -> None:
        super().__init__(message)
        self.signal, self.value_si = signal, value_si


class SetpointPlanner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.rest_setpoints = get_rest_setpoints(settings)
        self.targets: Setpoints = dict(self.rest_setpoints)  # has a pressure once the script has named one
        self._bands = {name: (axis.tolerance, axis.tolerance) for name, axis in settings.axes.items()}
        self.surface = self._section = ""
        self.step_count = self.take_count = 0

    def get_band(self, name: str, target: float) -> tuple[float, float]:
        """Return the tolerance below and above `target`. No script changes it for zero load or speed."""
        return self._bands[name] if target or name not in AXES else (self._settings.axes[name].tolerance,) * 2

    def center_targets(self, targets: Setpoints) -> Setpoints:
        """Return the middle of each target's tolerance band, which is the setpoint that is sent."""
        centers = {}
        for name, target in targets.items():
            below, above = self.get_band(name, target)
            center = target + (above - below) / 2
            centers[name] = max(center, 0.0) if name in AXES else center
        return centers

    def admit_step(self, step: Step) -> None:
        """Apply `step` to the targets, or raise `RefusedError`. No value is ever clamped."""
        self.step_count += 1
        if self.step_count > MAX_STEPS:
            raise RefusedError(
                f"the protocol has more than {MAX_STEPS:,} steps, the limit. Does a loop never end?"
            )
        try:
            self._apply_step(step)
        except RefusedError as error:
            error.args = (f"{self._section}{error}",)
            raise

    def admit_model_output(self, requested: Setpoints, output: Setpoints, time_s: float) -> Setpoints:
        """Return a drive's `requested` setpoints updated with `output`, or raise `RefusedError`."""
        try:
            self._check_automatic(output, "a model")
            for name, value in output.items():
                if not math.isfinite(value):
                    raise SetpointRefusedError(f"the {name} is {value}, which is not a finite number.", name)
            self._check_limits(self.targets | requested | output)
            previous_targets = self.targets | self.get_drive_targets(requested)
            plan_transition(previous_targets, self.get_drive_targets(output), self._settings)
        except RefusedError as error:
            error.args = (f"{self._section}at {time_s:.2f} s of the drive, {error}",)
            raise
        return requested | output

    def get_drive_targets(self, requested: Setpoints) -> Setpoints:
        """A load within its tolerance of zero cannot be held, so the tire is lifted."""
        is_too_light = requested.get("load", math.inf) < self._settings.axes["load"].tolerance
        return requested | {"load": 0.0} if is_too_light else requested

    def finish_drive(self, requested: Setpoints) -> Setpoints:
        """Make a model's last setpoints the script's targets, and return them."""
        self.targets |= (final_targets := self.get_drive_targets(requested))
        return final_targets

    def _apply_step(self, step: Step) -> None:
        match step:
            case steps.Section(title):
                self._section = f"{title}: "
            case steps.Reach(targets):
                self.check_holdable(targets)
                self._move_targets(targets)
            case steps.Record():
                self._admit_take(step)
            case steps.Follow():
                self._admit_trace(step)
            case steps.Drive():
                self._admit_take(step.take)
            case steps.Tolerance(bands):
                self._bands |= bands
                self._check_limits(self.targets)
            case steps.Mount(surface):
                self.targets |= self.rest_setpoints
                self.surface = surface

    def _move_targets(self, targets: Setpoints) -> None:
        self._check_limits(self.targets | targets)
        plan_transition(self.targets, targets, self._settings)  # Refuses a move that has no safe order.
        self.targets |= targets

    def _admit_take(self, take: steps.Record) -> None:
        if not MIN_TAKE_S <= take.duration_s <= MAX_TAKE_S:
            raise RefusedError(
                f"a take of {take.duration_s:g} s is outside {MIN_TAKE_S} s to {MAX_TAKE_S / 3600:g} h. "
                "For a long run, use rig.snapshots and rig.hold."
            )
        self.take_count += 1

    def _check_automatic(self, names: Iterable[str], source: str) -> None:
        settings = self._settings
        for name in names:
            if settings.axes[name].is_manual or (
                name == "pressure" and settings.machine.pressure.mode == "capped"
            ):
                raise RefusedError(
                    f"the {name} is set by hand or capped on this rig, so it cannot follow {source}."
                )

    def _admit_trace(self, trace: steps.Follow) -> None:
        self._check_automatic(columns := trace.columns, "a trace")
        minima = {name: float(column.min()) for name, column in columns.items()}
        maxima = {name: float(column.max()) for name, column in columns.items()}
        self._check_limits(self.targets | maxima)
        self._check_limits(self.targets | minima)
        self._check_limits(self.targets | minima | {name: maxima[name] for name in maxima.keys() & {"load"}})
        if minima.get("load") == 0 and maxima["load"] > 0:
            raise RefusedError(
                "the trace's load touches zero, so the tire would land on a turning drum. Keep it above."
            )
        # Other axes may pass through small values, but a load that is too small lifts the tire.
        peaks = {name: max(minima[name], maxima[name], key=abs) for name in columns}
        self.check_holdable(peaks | {name: minima[name] for name in minima.keys() & {"load"}})
        self._move_targets({name: float(column[0]) for name, column in columns.items()})
        speeds_m_s = columns.get("speed", np.full(len(trace.times_s), self.targets["speed"]))
        for name in columns.keys() - set(AXES):
            if (is_moving := np.diff(columns[name]) != 0).any():
                peak_speeds_m_s = np.maximum(speeds_m_s[:-1], speeds_m_s[1:])[is_moving]
                check_further_axis_can_move(name, self.targets["load"], peak_speeds_m_s.min())
        if trace.take:
            self._admit_take(trace.take)
        self.targets |= {name: float(column[-1]) for name, column in columns.items()}

    def check_holdable(self, targets: Setpoints) -> None:
        """A non-zero setpoint within the axis's tolerance of zero is most likely a typing error."""
        for name, value in targets.items():
            axis = self._settings.axes[name]
            # A further axis may be negative, and a computed zero such as sin(pi) is not exact.
            magnitude, zero = (value, 0.0) if name in AXES else (abs(value), axis.tolerance * _ROUNDING_ERROR)
            if zero < magnitude < axis.tolerance * (1 - _ROUNDING_ERROR):
                key = f"settling.{name}" if name in AXES else f"machine.{name}.tolerance"
                signal = axis.signal.displayed
                message = (
                    f"the {name} of {signal.from_si(value):.3g} {signal.unit} is too small for the "
                    f"rig to hold. Give 0, or at least {axis.signal.format_value(axis.tolerance)} ({key})."
                )
                raise SetpointRefusedError(message, name, value)

    def _check_limits(self, targets: Setpoints) -> None:
        centers = self.center_targets(targets)
        for name, target in targets.items():
            self._check_range(name, target, "")
            self._check_range(name, centers[name], ", in the middle of its tolerance,")
        min_pressure_pa = self._settings.tire.min_pressure_pa
        pressure_pa = min(targets.get("pressure", min_pressure_pa), centers.get("pressure", min_pressure_pa))
        if targets["load"] > 0 and pressure_pa < min_pressure_pa * (1 - _ROUNDING_ERROR):
            raise SetpointRefusedError(
                f"a load needs at least {PRESSURE.format_value(min_pressure_pa)} (tire.min_pressure), "
                f"but the pressure is {PRESSURE.format_value(pressure_pa)}.",
                "pressure",
                pressure_pa,
            )

    def _check_range(self, name: str, value: float, qualifier: str) -> None:
        axis = self._settings.axes[name]
        rounding_error, format_value = abs(value) * _ROUNDING_ERROR, axis.signal.format_value
        if axis.min.value - rounding_error <= value <= axis.max.value + rounding_error:
            return
        limit = axis.max if value > axis.max.value else axis.min
        problem = f"past the limit of {format_value(limit.value)} ({limit.key})" if limit.key else "negative"
        raise SetpointRefusedError(
            f"the {name} of {format_value(value)}{qualifier} is {problem}.", name, value
        )
