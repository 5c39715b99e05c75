"""One run from its first sample to its last journal entry. Every exit path ends in a stop."""

from __future__ import annotations

import contextlib
import time
import traceback
from collections.abc import Callable, Sequence

from rig.capture.acquirer import Acquirer
from rig.control.journal_lock import get_live_directory
from rig.control.loop import ControlLoop
from rig.control.messages import Event, Outcome
from rig.control.operator_channel import OperatorChannel
from rig.control.sequencer import Sequencer
from rig.control.shutdown import Shutdown, StopResult
from rig.control.states import State
from rig.control.verdict_tracker import FINAL_VERDICTS
from rig.machine.instruments import Instruments
from rig.run.drive_support import select_valid_estimates
from rig.run.recording_pipeline import RecordingPipeline
from rig.run.request import RunRequest
from rig.run.run_log import RunLog
from rig.run.time_left import estimate_time_left_s
from rig.safety.guard import Guard
from rig.safety.heartbeat import Heartbeat
from rig.safety.trips import TripCause, TripError
from rig.scripting.executor import Script
from rig.telemetry.live_directory import LiveDirectory
from rig.telemetry.live_model import LiveModel
from rig.telemetry.publisher import EstimateSubscriber, Publisher
from rig.telemetry.status import Status, build_signal_statuses
from rig.worker import freeze_heap

StatusCallback = Callable[[Status], object]


class Controller:
    def __init__(
        self,
        request: RunRequest,
        instruments: Instruments,
        operator: OperatorChannel,
        log: RunLog,
        models: Sequence[LiveModel],
        estimate_subscribers: Sequence[EstimateSubscriber],
        guard: Guard | None,
    ) -> None:
        self._request, self._instruments, self._operator = request, instruments, operator
        self._log, self._guard = log, guard
        self._publisher = Publisher(
            models, self.get_status, lambda: self._acquirer.get_current_sample(), estimate_subscribers
        )
        consumers = [self._publisher.push_chunk] if models else []
        self._pipeline = RecordingPipeline(instruments, operator, log, request.tire, consumers)
        acquirer = self._pipeline.acquirer
        self._acquirer: Acquirer = acquirer
        watchdog_s = instruments.settings.interlocks.watchdog_s
        heartbeat = Heartbeat(instruments.machine, instruments.clock, watchdog_s, guard)
        self._loop = loop = ControlLoop(instruments, operator, acquirer, heartbeat, self._check_health)
        self._shutdown = Shutdown(loop, heartbeat)
        self._sequencer = Sequencer(
            loop,
            self._pipeline.quality_monitor,
            log,
            request.replay,
            lambda: select_valid_estimates(self._publisher.get_readouts(acquirer.get_current_sample())),
        )
        operator.attach_run(
            lambda text, obstacle: (loop.elapsed_s, acquirer.log_event(text, obstacle)), self._store_event
        )
        self._outcome: Outcome | None = None
        self._reason = ""

    def run(self, script: Script, on_status: StatusCallback | None) -> Status:
        """Return the final status. A failure of the run is reported there, and not raised."""
        instruments = self._instruments
        directory = get_live_directory(self._log.campaign.directory, self._log.run)
        live_directory = LiveDirectory(directory, self._operator, self._acquirer, instruments.track)
        with freeze_heap(), contextlib.closing(self._publisher):
            self._publisher.subscribe_to_status(live_directory.update)
            if on_status:
                self._publisher.subscribe_to_status(on_status, wake_on_estimate=not instruments.is_unpaced)
            trip = self._execute_script(script)
            trip_s = self._loop.elapsed_s if trip else None
            self._finish_run(self._shutdown.stop_machine(trip), trip_s)
        return self.get_status()

    def get_status(self) -> Status:
        """Any thread may call this."""
        request, loop, sequencer, operator = self._request, self._loop, self._sequencer, self._operator
        instruments, plan, counts = self._instruments, request.plan, sequencer.takes.counts
        sample = self._acquirer.get_current_sample()
        is_ending = loop.state in (State.STOPPING, State.AT_REST, State.UNKNOWN)
        targets = sequencer.motion.targets | (sequencer.planner.rest_setpoints if is_ending else {})
        step_index = max(sequencer.planner.step_count - 1, 0)
        step = plan.steps[min(step_index, len(plan.steps) - 1)]
        step_elapsed_s = loop.elapsed_s - sequencer.step_start_s
        return Status(
            run=self._log.run,
            campaign=str(self._log.campaign.directory),
            protocol=plan.protocol.name,
            operator=request.operator,
            tire=request.tire,
            simulated=instruments.simulated,
            state=loop.state,
            step=sequencer.step_text,
            step_index=step_index,
            step_elapsed_s=step_elapsed_s,
            elapsed_s=loop.elapsed_s,
            left_s=0.0 if self._outcome else estimate_time_left_s(plan, step_index, step_elapsed_s),
            sample=sample,
            signals=build_signal_statuses(
                instruments.settings, loop.readings.latest, targets, loop.actuator.setpoints
            ),
            take=sequencer.planner.take_count + (not step.take and loop.state is not State.RECORDING),
            takes_planned=plan.take_count,
            takes_done=counts["done"],
            takes_rejected=counts["rejected"],
            takes_skipped=counts["skipped"],
            takes=list(sequencer.takes.recent.copy()),
            prompt=None if self._outcome else operator.prompt,
            alarm=operator.last_alarm,
            events=list(operator.events.copy()),
            readouts=self._publisher.get_readouts(sample),
            allowed_actions=() if is_ending else loop.commands.list_allowed_actions(),
            fault_kinds=instruments.fault_kinds,
            uses_virtual_clock=instruments.uses_virtual_clock,
            outcome=self._outcome,
            reason=self._reason,
            verdict=sequencer.verdicts.worst_test.verdict,
            ticket=request.ticket,
            written=time.time(),
        )

    def _execute_script(self, script: Script) -> TripError | None:
        try:
            self._acquirer.start()
            self._loop.take_control()
            self._sequencer.execute_script(script)
            return None
        except TripError as error:
            trip = error
        except BaseException as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            trip = TripError(TripCause.ERROR, f"{type(error).__name__} in {frame.name}: {error}")
        self._shutdown.begin_urgent_stop(trip)
        with contextlib.suppress(Exception):  # The stop follows, whatever else has failed.
            self._operator.withdraw_prompts()
            self._operator.log_event("note" if trip.cause is TripCause.OPERATOR else "alarm", str(trip))
            self._acquirer.cancel_take()
            self._acquirer.resume_full_recording()
        return trip

    def _finish_run(self, stop: StopResult, trip_s: float | None) -> None:
        log, sequencer, (trip, unconfirmed_steps) = self._log, self._sequencer, stop
        problems = []
        if unconfirmed_steps:
            step_names = ", ".join(unconfirmed_steps)
            problems.append(f"STOP NOT CONFIRMED ({step_names}). Go and make the machine safe.")
            self._operator.raise_alarm(problems[0])
        else:
            self._operator.log_event("info", "The machine is at rest.")
        if self._instruments.machine.late_write_possible:
            text = "An unanswered command may still arrive, so the watchdog and the guard stay active."
            self._operator.log_event("warning", text)
        self._pipeline.close()
        self._publisher.close_estimates()
        self._log_publisher_warnings()
        sequencer.takes.finish(str(trip))
        sequencer.verdicts.close(trip)
        log.flush()
        reason = " ".join(filter(None, problems + self._list_problems(trip)))
        is_stopped = trip and trip.cause is TripCause.OPERATOR and not unconfirmed_steps
        outcome: Outcome = "stopped" if is_stopped else "failed" if reason else "done"
        with contextlib.suppress(OSError):
            log.write_run_end(
                outcome=outcome,
                reason=reason,
                trip=trip.cause.value if trip else "",
                trip_s=trip_s,
                at_rest=not unconfirmed_steps,
                duration_s=self._loop.elapsed_s,
                checksums=log.compute_checksums(),
            )
        summary = reason or sequencer.verdicts.worst_test.verdict
        log.send_notification("end", f"{self._request.plan.protocol.name} {outcome}. {summary}".strip())
        log.close()
        self._reason, self._outcome = reason, outcome

    def _list_problems(self, trip: TripError | None) -> list[str]:
        problems = [str(trip) if trip else self._pipeline.describe_write_failure()]
        if numbers := self._sequencer.takes.failed_take_numbers:
            problems.append(f"No good attempt at take {', '.join(map(str, numbers))}; --resume tries again.")
        test = self._sequencer.verdicts.worst_test
        if test.verdict in FINAL_VERDICTS:
            problems += [f"Verdict: {test.verdict}.", "" if trip else test.reason]
        return problems

    def _check_health(self) -> None:
        self._pipeline.check_health()
        if self._guard and not self._guard.is_alive:
            reason = "The guard process has ended, so nothing would stop the machine if the controller died."
            raise TripError(TripCause.GUARD, reason)
        self._log_publisher_warnings()
        self._sequencer.takes.collect_evaluations()

    def _log_publisher_warnings(self) -> None:
        for text in self._publisher.pop_warnings():
            self._operator.log_event("warning", text)

    def _store_event(self, event: Event) -> None:
        self._log.write_event(event)
        if event.level == "alarm":
            self._log.send_notification("alarm", event.text)
