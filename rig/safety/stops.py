"""The stop sequences. Each step is repeated until feedback confirms it, and none can delay another."""

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from rig.clock import Clock
from rig.machine.interface import Machine, MachineError, Reading
from rig.safety.rest import CONFIRMATION_COUNT, STOPPED_AXES, has_feedback, is_lifted, is_still
from rig.safety.safe_order import list_further_axes, step_toward
from rig.settings import Settings
from rig.settings.signals import AxisSpec

_TIMEOUT_MARGIN_S = 5.0  # added to the duration of a ramp


@dataclass
class _Step:
    name: str
    axis: str
    send_command: Callable[[], None]
    is_reached: Callable[[Reading], bool]
    timeout_s: float
    is_accepted: bool = False  # The machine has accepted the command at least once.
    error: str = ""  # of the latest attempt to send the command
    confirmation_count: int = 0
    confirmed_s: float = 0.0  # The timeout counts from the start, or from the last full confirmation.
    has_timed_out: bool = False


class StopSequence:
    """Used by the control loop and by the guard.

    Args:
        read_next: waits for one cycle and returns the machine's reading.
        raise_alarm: reports a step that has timed out.
        initial_values: upper bounds of load and speed at the start, from which the timeouts follow.
    """

    def __init__(
        self,
        machine: Machine,
        settings: Settings,
        clock: Clock,
        read_next: Callable[[], Reading],
        raise_alarm: Callable[[str], None],
        initial_values: Mapping[str, float],
    ) -> None:
        self._machine, self._settings, self._clock = machine, settings, clock
        self._read_next, self._raise_alarm = read_next, raise_alarm
        self._is_lifted = partial(is_lifted, settings=settings)
        self._is_still = partial(is_still, settings=settings)
        ramp_s = {name: initial_values[name] / settings.axes[name].ramp for name in STOPPED_AXES}
        self._unload_timeout_s = ramp_s["load"] + _TIMEOUT_MARGIN_S
        self._brake_timeout_s = ramp_s["speed"] + 2 * _TIMEOUT_MARGIN_S

    def ramp_down(self) -> None:
        """Unload and slow down at the machine's own rate. Return at the first failure."""
        if self._machine.manual_axes.isdisjoint(STOPPED_AXES):  # An operator's alarm must not wait.
            zero_load, zero_speed = (partial(self._machine.send_setpoint, name, 0.0) for name in STOPPED_AXES)
            steps = [
                _Step("unload", "load", zero_load, self._is_lifted, self._unload_timeout_s),
                _Step("slow the drum", "speed", zero_speed, self._is_still, self._brake_timeout_s),
            ]
            self._run_steps(steps, abort_on_failure=True)

    def latch_axes(self, *, shut_air: bool, manual_timeout_s: float) -> list[str]:
        """Retract and brake at full rate. Return those of the two steps that feedback did not confirm."""
        machine = self._machine
        steps = [
            _Step("retract", "load", machine.retract_tire, self._is_lifted, _TIMEOUT_MARGIN_S),
            _Step("brake", "speed", machine.brake_drum, self._is_still, self._brake_timeout_s),
        ]
        if shut_air:
            steps.insert(1, _Step("shut the air", "pressure", machine.shut_air, _is_shut, _TIMEOUT_MARGIN_S))
        for step in steps:
            if step.axis in machine.manual_axes:
                step.timeout_s = manual_timeout_s
        self._run_steps(steps)
        return [step.name for step in steps if step.axis in STOPPED_AXES and not step.confirmation_count]

    def rest_further_axes(self, reading: Reading) -> None:
        """Ramp each further axis to its resting value, if the tire is lifted and motion is allowed."""
        if reading.emergency_stop or reading.local or not self._is_lifted(reading):
            return
        steps = []
        for axis in list_further_axes(self._settings):
            value = reading.get_fresh(axis.name, self._settings.interlocks.stale_s)
            name = f"return {axis.name} to {axis.signal.format_value(axis.rest)}"
            if axis.is_manual or math.isnan(value):
                if not abs(value - axis.rest) <= axis.tolerance:
                    self._raise_alarm(f"The stop cannot {name}. Do that at the machine.")
                continue
            send_command = partial(self._ramp_to_rest, axis, value, self._clock.get_time_s())
            timeout_s = abs(value - axis.rest) / axis.ramp + _TIMEOUT_MARGIN_S
            steps.append(_Step(name, axis.name, send_command, partial(_is_resting, axis), timeout_s))
        self._run_steps(steps)
        for step in steps:
            if step.confirmation_count:  # The ramp ended within the tolerance, not exactly at rest.
                with contextlib.suppress(MachineError):
                    self._machine.send_setpoint(step.axis, self._settings.axes[step.axis].rest)

    def _ramp_to_rest(self, axis: AxisSpec, initial_value: float, start_s: float) -> None:
        max_change = axis.ramp * (self._clock.get_time_s() - start_s)
        self._machine.send_setpoint(axis.name, step_toward(initial_value, axis.rest, max_change))

    def _run_steps(self, steps: list[_Step], *, abort_on_failure: bool = False) -> None:
        """Return when every step is confirmed or has timed out, all in the same cycle.

        A command is sent again in each cycle in which feedback does not show its effect, which
        overrides an earlier command that is delivered late.
        """
        start_s = self._clock.get_time_s()
        for step in steps:
            step.confirmed_s = start_s
        while not all(step.confirmation_count >= CONFIRMATION_COUNT or _has_failed(step) for step in steps):
            for step in steps:
                if not (step.is_accepted and step.confirmation_count):
                    _send_command(step)
            if abort_on_failure and any(step.error for step in steps):
                return
            reading = self._read_next()
            for step in steps:
                self._update_step(step, reading, start_s)
            if abort_on_failure and any(step.has_timed_out for step in steps):
                return

    def _update_step(self, step: _Step, reading: Reading, start_s: float) -> None:
        time_s = self._clock.get_time_s()
        max_age_s = min(self._settings.interlocks.stale_s, time_s - start_s)
        if step.axis == "pressure" and reading.supply_shut is None and step.axis not in reading.waiting:
            is_reached = step.is_accepted  # The valve has no feedback.
        else:
            is_reached = has_feedback(reading, step.axis, max_age_s) and step.is_reached(reading)
        step.confirmation_count = step.confirmation_count + 1 if is_reached else 0
        if step.confirmation_count >= CONFIRMATION_COUNT:
            step.confirmed_s, step.has_timed_out = time_s, False
        elif not is_reached and not step.has_timed_out and time_s - step.confirmed_s > step.timeout_s:
            step.has_timed_out = True
            text = f"Not confirmed within {step.timeout_s:.0f} s: {step.name}. {step.error}"
            self._raise_alarm(text.strip())


def _send_command(step: _Step) -> None:
    try:
        step.send_command()
        step.is_accepted, step.error = True, ""
    except MachineError as error:
        step.error = str(error)


def _has_failed(step: _Step) -> bool:
    return step.has_timed_out and not step.confirmation_count


def _is_resting(axis: AxisSpec, reading: Reading) -> bool:
    return abs(reading.values[axis.name] - axis.rest) <= axis.tolerance


def _is_shut(reading: Reading) -> bool:
    return bool(reading.supply_shut)
