"""Executes a script's steps one at a time on the control loop, after replaying those of a resumed run."""

from __future__ import annotations

import time
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from acquisition.errors import RefusedError
from rig.capture.take_quality import TakeQualityMonitor
from rig.control.commands import InterruptionError
from rig.control.drive import DriveExecutor, GetEstimates
from rig.control.journal_format import JournalWriter
from rig.control.loop import ControlLoop
from rig.control.motion import Motion
from rig.control.resume_replay import Replay, needs_retry
from rig.control.run_record import CompletedStep, Result
from rig.control.states import State
from rig.control.takes import Follower, TakeExecutor, trigger_obstacle
from rig.control.verdict_tracker import VerdictTracker
from rig.safety.trips import TripCause, TripError
from rig.scripting import steps
from rig.scripting.executor import Script, ScriptEnd, StepRequest, add_source_location
from rig.scripting.ideal_machine import FINAL_STEP_TEXT
from rig.scripting.setpoint_planner import SetpointPlanner
from rig.scripting.step_identity import get_step_identity
from rig.scripting.step_text import format_step
from rig.scripting.steps import Measurements, Setpoints, Step

_CONDITION_INTERVAL_S = 0.5
_RESUMED_TEST_REASON = "The run was interrupted and resumed."
_TimedStep = steps.Hold | steps.Wait | steps.Follow
_MotionStep = _TimedStep | steps.Reach | steps.Record | steps.Drive | steps.Mount | steps.Obstacle
_UnloggedStep = steps.Read | steps.Obstacle | steps.Note | steps.SubmitVerdict  # or logged in their own form


class Sequencer:
    def __init__(
        self,
        loop: ControlLoop,
        quality_monitor: TakeQualityMonitor,
        journal: JournalWriter,
        replay: Replay,
        get_estimates: GetEstimates,
    ) -> None:
        self.planner = SetpointPlanner(loop.instruments.settings)
        self.motion = Motion(loop, self.planner)
        self.takes = TakeExecutor(loop, self.motion, self.planner, quality_monitor, journal)
        self._drives = DriveExecutor(loop, self.motion, self.planner, self.takes, journal, get_estimates)
        self.verdicts = VerdictTracker(journal, loop.operator.log_event)
        self.step_text, self.step_start_s = "", loop.elapsed_s
        self._loop, self._journal, self._replay = loop, journal, replay
        self._needs_restore = False  # The machine is not in the state that the script has requested.
        self._mounted_surface = ""
        self._replayed_test: steps.BeginTest | None = None  # not yet entered in this run's record
        self._is_replayed_test_open = False
        self._conditioning = "none"  # or "repeated" or "skipped"; a tag of a resumed run's takes
        self._line = 0
        self._remaining_s = 0.0  # of the current hold or wait

    def execute_script(self, script: Script) -> None:
        """Execute the script to its end, and come to rest. Any other outcome raises `TripError`."""
        self._script = script
        script.send_reply(None)
        while isinstance(request := self.wait_for_message(), StepRequest):
            self._line = request.line
            try:
                script.send_reply(self._process_step(request.step))
            except RefusedError as error:
                raise self._make_script_trip(error) from None
        self.step_text = FINAL_STEP_TEXT
        self.motion.move_to_rest()

    def send_reply(self, value: object) -> None:
        self._script.send_reply(value)

    def poll_message(self, timeout_s: float) -> StepRequest | ScriptEnd | None:
        message = self._script.receive_message(timeout_s)
        if isinstance(message, ScriptEnd) and message.error:
            raise TripError(TripCause.SCRIPT, message.error)
        return message

    def wait_for_message(self, timeout_s: float | None = None) -> StepRequest | ScriptEnd:
        """The loop runs while the script computes, except on an unpaced clock, which must be repeatable."""
        loop, start_s = self._loop, time.perf_counter()
        key = "timeout" if timeout_s else "interlocks.script_timeout"
        timeout_s = timeout_s or loop.instruments.settings.interlocks.script_timeout_s
        with loop.commands.allow_interruptions():
            while not (message := self.poll_message(loop.get_idle_time_s())):
                if not loop.instruments.is_unpaced or not loop.operator.commands.empty():
                    loop.run_cycle()
                if time.perf_counter() - start_s > timeout_s:
                    raise self._make_script_trip(
                        f"after this line, the script was silent for {timeout_s:g} s ({key})."
                    )
            if not loop.get_idle_time_s():  # A burst of instant steps must not delay the interlocks.
                loop.run_cycle()
        return message

    def _make_script_trip(self, problem: object) -> TripError:
        return TripError(TripCause.SCRIPT, add_source_location(self._script.snapshot, self._line, problem))

    def _process_step(self, step: Step) -> Any:
        previous_targets, index = dict(self.planner.targets), self.planner.step_count
        take_count, identity = self.planner.take_count, get_step_identity(step)
        self.planner.admit_step(step)
        self.step_text = format_step(step, self._loop.instruments.settings)
        self.step_start_s = self._loop.elapsed_s
        if index >= len(self._replay.steps):
            self._reopen_replayed_test(step)
            reply = self._execute_with_pauses(step, previous_targets)
        else:
            reply = self._replay_step(step, index, identity, previous_targets)
        self._loop.air.track_step(step)
        if isinstance(step, steps.Drive) and reply:  # A replayed drive leaves its recorded last setpoints.
            self._loop.air.track_step(steps.Reach(self.planner.finish_drive(dict(reply.values))))
        self._journal.write_step(
            CompletedStep(self._line, identity, self.planner.take_count > take_count, reply)
        )
        return reply

    def _replay_step(self, step: Step, index: int, identity: str, previous_targets: Setpoints) -> Any:
        """Return the recorded reply. Only conditioning, and a take that had no good attempt, are executed."""
        completed = self._replay.steps[index]
        if identity != completed.identity:
            raise RefusedError(
                f"the step is now {identity!r}, but was {completed.identity!r} before the resume."
            )
        if needs_retry(completed):
            return self._execute_with_pauses(step, previous_targets)
        is_conditioning = index in self._replay.conditioning_indices
        if is_conditioning and isinstance(step, _TimedStep | steps.Reach | steps.Cap):
            self._execute_with_pauses(step, previous_targets)
        elif isinstance(step, _MotionStep | steps.Cap | steps.Tolerance):
            self._needs_restore = True
        elif isinstance(step, steps.Snapshots):
            self._execute_instant_step(step)
        elif isinstance(step, steps.BeginTest):
            self._replayed_test, self._is_replayed_test_open = step, True
        elif isinstance(step, steps.SubmitVerdict):
            self._is_replayed_test_open = False
        if completed.is_take:
            is_skipped = self.planner.take_count in self._replay.skipped_takes
            self.takes.counts["skipped" if is_skipped else "done"] += 1
        return completed.reply

    def _reopen_replayed_test(self, step: Step) -> None:
        """A test that continues after the replay is invalid. One that had ended keeps its earlier verdict."""
        if self._replayed_test and (self._is_replayed_test_open or isinstance(step, steps.SubmitVerdict)):
            self.verdicts.begin_test(self._replayed_test.name)
            self.verdicts.invalidate_test(_RESUMED_TEST_REASON)
            self._replayed_test = None

    def _execute_with_pauses(self, step: Step, previous_targets: Setpoints) -> Any:
        loop = self._loop
        if not isinstance(step, _UnloggedStep):
            loop.operator.log_event("info", f"Line {self._line}: {self.step_text}")
        if isinstance(step, _MotionStep):
            self.verdicts.operator_answer = ""
        if isinstance(step, steps.Hold | steps.Wait):
            self._remaining_s = step.duration_s if isinstance(step, steps.Hold) else step.timeout_s
        while True:
            try:
                with loop.commands.allow_interruptions("pause"):
                    if self._needs_restore and isinstance(step, _MotionStep | steps.Read | steps.Cap):
                        sets_state = isinstance(step, steps.Reach | steps.Mount)
                        self._restore_state(self.planner.targets if sets_state else previous_targets)
                    reply = self._execute_step(step)
            except InterruptionError as interruption:
                self.verdicts.invalidate_test(f"The operator asked for a {interruption.action}.")
                if interruption.action == "skip":
                    loop.operator.log_event("note", f"The operator skipped: {self.step_text}")
                    self._track_conditioning(step, "skipped")
                    return False
                self._pause_run()
            else:
                self._track_conditioning(step, "repeated")
                return reply

    def _track_conditioning(self, step: Step, result: str) -> None:
        is_conditioning = isinstance(step, _TimedStep) and not getattr(step, "take", None)
        if is_conditioning and not self.takes.recent and self._conditioning != "skipped":
            self._conditioning = result

    def _restore_state(self, targets: Setpoints) -> None:
        self._mount_surface()
        self.motion.restore_state(targets)
        self._needs_restore = False

    def _pause_run(self) -> None:
        loop, self._needs_restore = self._loop, True
        loop.operator.withdraw_prompts()
        loop.operator.log_event("note", "Pausing: the load comes off and the drum stops.")
        self.motion.move_to_rest()
        loop.enter_state(State.PAUSED)
        while loop.commands.pause_requested:
            loop.run_cycle()
        loop.enter_state(State.MOVING)
        loop.operator.log_event("note", "The operator continued the run.")

    def _execute_step(self, step: Step) -> Any:
        match step:
            case steps.Reach(targets):
                self.motion.execute_reach(targets)
            case steps.Hold():
                self._hold_state(step)
            case steps.Record():
                return self.takes.record_take(
                    self._add_resume_tags(step), Follower(), lambda: self.motion.reach({})
                )
            case steps.Follow():
                return self._follow_trace(step)
            case steps.Drive():
                return self._drive_by_model(step)
            case steps.Read():
                return self._measure_signals()
            case steps.Wait():
                return self._wait_for_condition(step)
            case steps.Ask():
                return self._ask_operator(step)
            case steps.Mount():
                self._mounted_surface = ""
                self._mount_surface()
            case _:
                self._execute_instant_step(step)
        return None

    def _execute_instant_step(self, step: Step) -> None:
        loop = self._loop
        match step:
            case steps.Note(text):
                loop.operator.log_event("note", text)
            case steps.Result(name, value, unit, uncertainty):
                self._journal.write_result(Result(name, value, unit, uncertainty))
            case steps.Cap():
                self.motion.cap_air()
            case steps.Obstacle(kind):
                trigger_obstacle(loop, kind)
            case steps.Snapshots(length_s, interval_s):
                loop.acquirer.start_snapshots(length_s, interval_s)
            case steps.BeginTest(name):
                self._replayed_test = None
                self.verdicts.begin_test(name)
                if self.planner.step_count <= self._replay.completed_step_count:  # It had begun before.
                    self.verdicts.invalidate_test(_RESUMED_TEST_REASON)
            case steps.SubmitVerdict(verdict, reason):
                self.verdicts.submit_verdict(verdict, reason)

    def _add_resume_tags(self, take: steps.Record) -> steps.Record:
        if not self._replay.tags:
            return take
        return replace(take, tags={**self._replay.tags, "conditioning": self._conditioning, **take.tags})

    def _measure_signals(self) -> Measurements:
        loop = self._loop
        averages = loop.readings.get_averages(loop.instruments.settings.signals)
        return Measurements(loop.elapsed_s, averages, sorted(loop.readings.latest.typed))

    def _hold_state(self, hold: steps.Hold) -> None:
        loop, end_s, is_reported = self._loop, self._loop.elapsed_s + self._remaining_s, False
        with loop.commands.allow_interruptions("pause", "skip"):
            while self._remaining_s > 1e-6:
                loop.run_cycle()
                self._remaining_s = end_s - loop.elapsed_s
                if not is_reported and (deviation := self.motion.check_tolerance(ranges=hold.ranges)):
                    loop.operator.log_event("warning", f"Out of tolerance: {deviation}.")
                    self.verdicts.invalidate_test(f"Out of tolerance: {deviation}.")
                    is_reported = True

    def _follow_trace(self, trace: steps.Follow) -> bool:
        loop, is_complete = self._loop, True
        self.motion.reach(trace.get_row(0))
        if trace.take:
            take = self._add_resume_tags(trace.take)
            follower = Follower(
                trace.columns, trace.columns, lambda: nullcontext(self.motion.make_trace_follower(trace))
            )
            is_complete = self.takes.record_take(take, follower, lambda: self.motion.reach(trace.get_row(0)))
        else:
            move_setpoints, start_s = self.motion.make_trace_follower(trace), loop.elapsed_s
            while (time_s := loop.elapsed_s - start_s) < trace.times_s[-1]:
                move_setpoints(time_s)
                loop.run_cycle()
        with loop.commands.allow_interruptions():  # A pause from here on must not repeat the trace.
            self.motion.reach(trace.get_row(-1), settle=False)
        return is_complete

    def _drive_by_model(self, drive: steps.Drive) -> Measurements | bool:
        """The reply has the model's last setpoints, for a resumed run. It is False without a good attempt."""
        targets = self._drives.execute_drive(replace(drive, take=self._add_resume_tags(drive.take)), self)
        return targets is not None and Measurements(self._loop.elapsed_s, targets, ())

    def _wait_for_condition(self, wait: steps.Wait) -> bool:
        loop, end_s = self._loop, self._loop.elapsed_s + self._remaining_s
        while True:
            self._script.send_reply(self._measure_signals())
            if isinstance(request := self.wait_for_message(), ScriptEnd):
                raise RefusedError("the script ended inside the condition of wait_until.")
            if request.step is True:
                return True
            if self._remaining_s <= 0 and wait.required:
                raise RefusedError(
                    f"the condition was not met within {steps.format_duration(wait.timeout_s)}."
                )
            if self._remaining_s <= 0:
                return False
            next_check_s = loop.elapsed_s + _CONDITION_INTERVAL_S - 1e-6
            with loop.commands.allow_interruptions("pause", "skip"):
                while loop.elapsed_s < next_check_s:
                    loop.run_cycle()
                    self._remaining_s = end_s - loop.elapsed_s

    def _ask_operator(self, ask: steps.Ask) -> str:
        loop, answers = self._loop, list[str]()
        self.verdicts.operator_answer = ""
        if not loop.operator.can_answer:
            if ask.unattended is None:
                raise RefusedError(f"there is no terminal or console at which to ask: {ask.text}")
            return ask.unattended
        loop.enter_state(State.ASKING)
        loop.operator.ask("script", ask.text, answers.append, ask.choices, ask.default_answer)
        while not answers:
            loop.run_cycle()
        loop.enter_state(State.HOLDING)
        self.verdicts.operator_answer = "" if loop.operator.automatic else answers[0]
        return answers[0]

    def _mount_surface(self) -> None:
        loop, surface = self._loop, self.planner.surface
        if surface == self._mounted_surface:
            return
        self.motion.move_to_rest(settle=True)
        with loop.commands.allow_interruptions(), loop.actuator.latch_axes():
            if not loop.instruments.mount_surface(surface):
                text = f"Lock the drum out, mount the {surface} surface, and confirm when clear."
                self._ask_operator(steps.Ask(text))
        self._mounted_surface = surface
