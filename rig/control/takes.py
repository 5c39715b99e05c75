"""Records each take, evaluates it at once, and repeats a bad one. Every attempt is kept."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

from acquisition.blocks import Conditions
from rig.capture.acquirer import get_axis_age_s
from rig.capture.take_quality import TakeEvaluation, TakeQualityMonitor
from rig.control.commands import InterruptionError
from rig.control.journal_format import JournalWriter
from rig.control.loop import ControlLoop
from rig.control.messages import Action, Take, TakeResult
from rig.control.motion import Motion
from rig.control.states import State
from rig.safety.trips import TripCause, TripError
from rig.scripting import steps
from rig.scripting.setpoint_planner import SetpointPlanner

RECENT_TAKE_COUNT = 100


class Follower(NamedTuple):
    """Moves the setpoints during a take."""

    possible_axes: Collection[str] = ()  # The take has no stated condition for these.
    moved_axes: Collection[str] = ()  # Their tolerance is not checked. It may grow during an attempt.
    open_attempt: Callable[[], AbstractContextManager[Callable[[float], None] | None]] = nullcontext
    """Gives the function to call before each cycle, with the time into the take."""


class TakeExecutor:
    def __init__(
        self,
        loop: ControlLoop,
        motion: Motion,
        planner: SetpointPlanner,
        quality_monitor: TakeQualityMonitor,
        journal: JournalWriter,
    ) -> None:
        self.recent: deque[Take] = deque(maxlen=RECENT_TAKE_COUNT)
        self.counts: Counter[str] = Counter()  # of attempts, by result
        self.failed_take_numbers: list[int] = []  # the takes without a good attempt
        self._loop, self._motion, self._planner = loop, motion, planner
        self._quality_monitor, self._journal = quality_monitor, journal
        self._evaluation: TakeEvaluation | None = None  # of the current attempt, once it is recorded
        self._is_attempt_open = False
        self._is_sensor_alarm_active = False

    def record_take(
        self, take: steps.Record, follower: Follower, return_to_start: Callable[[], None]
    ) -> bool:
        """Return False if no attempt was good and the operator did not skip the take."""
        remaining_redos = self._loop.instruments.settings.takes.redos
        while True:
            try:
                evaluation = self._record_attempt(take, follower)
            except InterruptionError as interruption:
                if interruption.action == "pause":
                    raise
                if interruption.action == "skip":
                    return True
            else:
                if not (faults := evaluation.recording.faults):
                    return True
                if evaluation.is_sensor_fault and (evaluation.is_sensor_dead or not remaining_redos):
                    raise TripError(TripCause.SENSOR, f"Check the sensor and its leads: {faults[0]}.")
                if not remaining_redos:
                    number = self._planner.take_count
                    self.failed_take_numbers.append(number)
                    self._loop.operator.raise_alarm(
                        f"Take {number} has no good attempt. The run goes on with the next."
                    )
                    return False
                remaining_redos -= 1
            return_to_start()

    def collect_evaluations(self) -> None:
        """Fetch the recorder's evaluations. A bad snapshot raises an alarm, and the run continues."""
        while not self._quality_monitor.evaluations.empty():
            evaluation = self._quality_monitor.evaluations.get()
            if evaluation.recording.role != "snapshot":
                self._evaluation = evaluation
            elif self._loop.state not in (State.AT_REST, State.UNKNOWN):
                if evaluation.is_sensor_fault and not self._is_sensor_alarm_active:
                    fault = evaluation.recording.faults[0]
                    self._loop.operator.raise_alarm(f"Check the sensor: {fault}. The run goes on.")
                self._is_sensor_alarm_active = evaluation.is_sensor_fault

    def finish(self, reason: str) -> None:
        """Reject the attempt, if any, that the end of the run has interrupted."""
        self.collect_evaluations()
        if self._is_attempt_open and self._evaluation:
            self._declare_attempt(self._evaluation, [f"the run ended: {reason.rstrip('.')}"], "rejected")

    def _record_attempt(self, take: steps.Record, follower: Follower) -> TakeEvaluation:
        loop = self._loop
        faults: list[str] = []
        self._evaluation, self._is_attempt_open = None, True
        loop.enter_state(State.RECORDING)
        loop.acquirer.begin_take(take.duration_s, self._build_metadata(take, follower.possible_axes))
        try:
            with loop.commands.allow_interruptions("pause", "skip", "redo"), follower.open_attempt() as move:
                evaluation = self._run_until_evaluated(take, move, follower.moved_axes, faults)
        except InterruptionError as interruption:
            with loop.commands.allow_interruptions():
                self._cancel_attempt(interruption.action)
            raise
        tracks = evaluation.recording.tracks
        if tracks and tracks[0].samples < round(take.duration_s * tracks[0].rate_hz):
            faults.insert(0, "a gap in the signal cut it short")
        loop.enter_state(State.HOLDING)
        result: TakeResult = "rejected" if faults or evaluation.recording.faults else "done"
        return self._declare_attempt(evaluation, faults, result)

    def _run_until_evaluated(
        self,
        take: steps.Record,
        move_setpoints: Callable[[float], None] | None,
        moved_axes: Collection[str],
        faults: list[str],
    ) -> TakeEvaluation:
        """Append the first deviation of the machine to `faults`."""
        loop, start_s = self._loop, self._loop.elapsed_s
        obstacles = deque(take.obstacles)
        max_age_s = loop.instruments.settings.interlocks.stale_s / 2
        while not self._evaluation:
            time_s = loop.elapsed_s - start_s
            if move_setpoints:
                move_setpoints(time_s)
            while obstacles and time_s >= obstacles[0][0]:
                trigger_obstacle(loop, obstacles.popleft()[1])
            loop.run_cycle()
            if not faults and (deviation := self._motion.check_tolerance(moved_axes)):
                faults.append(f"out of tolerance at {time_s:.1f} s: {deviation}")
            if not faults and get_axis_age_s(loop.readings.latest) > max_age_s:
                faults.append(f"the machine's readings stalled at {time_s:.1f} s")
            self.collect_evaluations()
        return self._evaluation

    def _cancel_attempt(self, action: Action) -> None:
        result: TakeResult = "skipped" if action == "skip" else "rejected"
        reason = f"the operator asked for a {action}"
        if self._loop.acquirer.cancel_take():
            while not self._evaluation:
                self._loop.run_cycle()
                self.collect_evaluations()
            self._declare_attempt(self._evaluation, [reason], result)
        else:
            self._log_attempt(Take(self._planner.take_count, result, reason=reason))
        self._loop.enter_state(State.HOLDING)

    def _build_metadata(self, take: steps.Record, moving_axes: Collection[str]) -> dict[str, Any]:
        planner = self._planner
        steady_targets = {name: value for name, value in planner.targets.items() if name not in moving_axes}
        surface_tag = {"surface": planner.surface} if planner.surface and take.label != "" else {}
        return {
            "role": "check" if take.check else "take",
            "conditions": Conditions.from_mapping(steady_targets),
            "label": planner.surface if take.label is None else take.label,
            "tags": surface_tag | take.tags,
            "details": {
                "take": planner.take_count,
                "typed": sorted(self._loop.readings.latest.typed),
                "capped": self._loop.air.is_capped,
            },
        }

    def _declare_attempt(
        self, evaluation: TakeEvaluation, faults: list[str], result: TakeResult
    ) -> TakeEvaluation:
        signal_faults = evaluation.recording.faults
        all_faults = (*signal_faults, *faults) if evaluation.is_sensor_fault else (*faults, *signal_faults)
        recording = replace(evaluation.recording, faults=all_faults)
        self._journal.declare_recording(recording)
        number = self._planner.take_count
        self._log_attempt(Take(number, result, recording.name, recording.conditions, "; ".join(all_faults)))
        return evaluation._replace(recording=recording)

    def _log_attempt(self, take: Take) -> None:
        self._is_attempt_open = False
        self.recent.append(take)
        self.counts[take.result] += 1
        self._journal.write_take(take)
        text = f"Take {take.number} {take.result}{': ' * bool(take.reason)}{take.reason}."
        self._loop.operator.log_event("warning" if take.result == "rejected" else "info", text)


def trigger_obstacle(loop: ControlLoop, kind: str) -> None:
    """Mark an obstacle in the recording. On hardware the event is the operator's cue."""
    loop.instruments.strike_obstacle(kind)
    loop.operator.log_event("info", f"obstacle: {kind}", obstacle=kind)
