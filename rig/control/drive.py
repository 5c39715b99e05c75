"""Executes `rig.drive`: in each cycle it gives the model a reading, and ramps to the model's setpoints."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Protocol

from acquisition.errors import RefusedError
from rig.clock import RealClock
from rig.control.drive_log import DriveCycle, DriveLog
from rig.control.journal_format import JournalWriter
from rig.control.loop import ControlLoop
from rig.control.motion import Motion
from rig.control.states import State
from rig.control.takes import Follower, TakeExecutor
from rig.machine.instruments import CYCLE_S
from rig.safety.safe_order import find_waypoint, hold_back_targets
from rig.scripting import steps
from rig.scripting.executor import ScriptEnd, StepRequest
from rig.scripting.setpoint_planner import SetpointPlanner
from rig.scripting.steps import ModelInput, ModelOutput, Setpoints
from rig.worker import reduce_interpreter_pauses

_MIN_WAIT_S = 0.002  # After a slow reading, a quick model's answer need not wait for the next one.

GetEstimates = Callable[[], Mapping[str, float | str]]


class ScriptChannel(Protocol):
    def send_reply(self, value: object) -> None: ...

    def poll_message(self, timeout_s: float) -> StepRequest | ScriptEnd | None:
        """Wait without running the control loop."""

    def wait_for_message(self, timeout_s: float | None = None) -> StepRequest | ScriptEnd:
        """Wait while running the control loop."""


class DriveExecutor:
    """Owns the exchange with the script's model, which has at most one unanswered input."""

    def __init__(
        self,
        loop: ControlLoop,
        motion: Motion,
        planner: SetpointPlanner,
        takes: TakeExecutor,
        journal: JournalWriter,
        get_estimates: GetEstimates,
    ) -> None:
        self._loop, self._motion, self._planner, self._takes = loop, motion, planner, takes
        self._journal, self._get_estimates = journal, get_estimates
        self._input_read_s: float | None = None  # `perf_counter` at the reading of the unanswered input
        self._attempt_count = 0
        self._requested: Setpoints = {}  # the latest value of each axis that the model has named
        self._moved_axes: set[str] = set()

    def execute_drive(self, drive: steps.Drive, script: ScriptChannel) -> Setpoints | None:
        """Return the model's last setpoints, or None if no attempt was good."""
        self._drive, self._script = drive, script
        start_targets = dict(self._planner.targets)

        def restart_drive() -> None:
            self._motion.restore_state(start_targets)
            self._reset_model()

        self._motion.reach({}, settle=False)
        self._reset_model()
        follower = Follower(self._loop.instruments.settings.axes, self._moved_axes, self._open_attempt)
        is_complete = self._takes.record_take(drive.take, follower, restart_drive)
        self._discard_late_output()
        final_targets = self._planner.finish_drive(self._requested)
        with self._loop.commands.allow_interruptions():  # A pause from here on must not repeat the drive.
            self._motion.reach(self._get_targets(), settle=False)
        return final_targets if is_complete else None

    def _reset_model(self) -> None:
        self._discard_late_output()
        self._script.send_reply(steps.ModelReset())
        _extract_output(self._script.wait_for_message())
        self._requested = {}
        self._moved_axes.clear()

    def _discard_late_output(self) -> None:
        if self._input_read_s is not None:
            _extract_output(self._script.wait_for_message(self._drive.timeout_s))
            self._input_read_s = None

    @contextmanager
    def _open_attempt(self) -> Iterator[Callable[[float], None]]:
        """The control loop runs at a multiple of the drive's rate, and never slower than usual."""
        loop, drive = self._loop, self._drive
        self._attempt_count += 1
        self._log = DriveLog(
            self._journal, loop.instruments, drive, self._planner.take_count, self._attempt_count
        )
        self._cycles_per_period = math.ceil(round(1 / drive.rate_hz / CYCLE_S, 6))
        self._cycle_index, self._is_sequencing = 0, False
        self._start_s = self._silent_since_s = math.nan
        self._answered_reads_s: list[float] = []  # of the answers whose setpoints are not yet sent
        self._wall_clock = RealClock()
        with ExitStack() as stack:
            stack.callback(self._log.close)
            if not loop.instruments.uses_virtual_clock:
                stack.enter_context(reduce_interpreter_pauses())
            period_s = 1 / drive.rate_hz / self._cycles_per_period
            stack.enter_context(loop.call_each_cycle(self._run_cycle, period_s))
            yield lambda time_s: self._pass_waypoint()
        if problems := self._log.describe_problems():
            loop.operator.log_event("warning", f"In the drive, {problems}.")

    def _run_cycle(self) -> None:
        loop, drive = self._loop, self._drive
        if not self._cycle_index:
            self._start_s = loop.due_s
        phase, scheduled_s = self._cycle_index % self._cycles_per_period, loop.due_s - self._start_s
        period_index = math.floor(scheduled_s * drive.rate_hz + 1e-3)  # It skips those that a stall has cost.
        if not phase and period_index >= drive.cycle_count:
            return
        self._cycle_index += 1
        if not phase:
            self._begin_period(period_index)
        is_lockstep = loop.instruments.is_unpaced and not drive.is_external  # This makes it repeatable.
        wait_s = max(loop.get_idle_time_s(), _MIN_WAIT_S)
        self._receive_output(drive.timeout_s if is_lockstep else wait_s)
        targets = self._planner.center_targets(self._get_targets())
        if not self._is_sequencing:
            self._motion.ramp_together(
                hold_back_targets(loop.actuator.setpoints, targets, loop.instruments.settings)
            )
        cycle, is_last_phase = self._cycle, phase == self._cycles_per_period - 1
        while self._answered_reads_s:
            read_s = self._answered_reads_s.pop(0)
            cycle.latencies_s.append(time.perf_counter() - read_s)
            cycle.is_on_time = read_s == cycle.read_s and bool(loop.get_idle_time_s() or not is_last_phase)
        self._motion.targets |= self._requested
        if is_last_phase:
            centers = self._planner.center_targets(self._requested)
            cycle.requested, cycle.setpoints = self._requested, loop.actuator.setpoints
            cycle.limited_axes = [name for name, value in centers.items() if cycle.setpoints[name] != value]
            self._log.add_cycle(cycle)
        if time.perf_counter() - self._silent_since_s >= drive.timeout_s:
            raise RefusedError(
                f"the model {drive.model_name} gave no answer for {drive.timeout_s:g} s (timeout)."
            )
        if drive.is_external and loop.instruments.uses_virtual_clock:  # The other program is in real time.
            self._wall_clock.sleep_until(scheduled_s + loop.get_idle_time_s())

    def _begin_period(self, period_index: int) -> None:
        loop, reading = self._loop, self._loop.readings.latest
        stale_s = loop.instruments.settings.interlocks.stale_s
        model_input = ModelInput(
            round(loop.due_s - self._start_s, 9),
            {name: reading.get_fresh(name, stale_s) for name in loop.instruments.settings.signals},
            sorted(reading.typed),
            self._get_estimates(),
        )
        self._cycle = DriveCycle(
            period_index, loop.acquirer.get_current_sample(), loop.read_began_s, model_input
        )
        self._receive_output(0.0)
        if self._input_read_s is None:
            self._script.send_reply(model_input)
            self._input_read_s = loop.read_began_s
            if math.isnan(self._silent_since_s):
                self._silent_since_s = time.perf_counter()

    def _receive_output(self, timeout_s: float) -> None:
        """Admit the model's answer, if one arrives within `timeout_s`."""
        if self._input_read_s is None or not (message := self._script.poll_message(timeout_s)):
            return
        read_s, self._input_read_s = self._input_read_s, None
        output = _extract_output(message)
        self._log.ignored_count = output.ignored_count
        if output.setpoints is None:
            return
        self._silent_since_s = math.nan
        time_s = self._cycle.model_input.time_s
        self._requested = self._planner.admit_model_output(self._requested, output.setpoints, time_s)
        self._moved_axes.update(output.setpoints)
        if not output.is_late:
            self._answered_reads_s.append(read_s)

    def _get_targets(self) -> Setpoints:
        """Load and speed are always included, because a landing moves both."""
        steady_targets = {name: self._planner.targets[name] for name in ("load", "speed")}
        return steady_targets | self._planner.get_drive_targets(self._requested)

    def _pass_waypoint(self) -> None:
        """Land or lift the tire as `reach` does. The model is still called in each cycle."""
        loop = self._loop
        if waypoint := find_waypoint(loop.actuator.setpoints, self._get_targets(), loop.instruments.settings):
            self._moved_axes.update(waypoint)
            self._is_sequencing = True
            self._motion.reach(waypoint, settle=False)
            self._is_sequencing = False
            loop.enter_state(State.RECORDING)


def _extract_output(message: StepRequest | ScriptEnd) -> ModelOutput:
    if not (isinstance(message, StepRequest) and isinstance(message.step, ModelOutput)):
        raise RefusedError("the script exited inside its model.")
    return message.step
