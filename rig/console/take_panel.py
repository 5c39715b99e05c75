"""The Run view's list of takes and its event log."""

import math
import threading
import time
from contextlib import suppress
from typing import Any

from acquisition.campaign import Campaign
from acquisition.display_units import get_display_units
from acquisition.errors import TirerigError
from rig.control import history
from rig.control.messages import Event
from rig.control.run_record import Run
from rig.control.states import State
from rig.jobs import running
from rig.report.drive_table import tabulate_drives
from rig.report.formatting import format_conditions
from rig.report.take_states import count_take_states, list_take_states
from rig.run.time_left import estimate_time_left_s
from rig.scripting.dry_run import Plan
from rig.telemetry.status import Status

_MAX_EVENT_COUNT = 500
_JOURNAL_DELAY_S = 0.5  # The run writes its journal on another thread than its status.


class TakePanel:
    """The journal has all takes and events. It is read again only when the status shows a change."""

    def __init__(self) -> None:
        self._events: dict[int, Event] = {}
        self._runs: dict[str, Run] = {}
        self._journal_revision: object = None
        self._updated_plan: Plan | None = None
        self._replanned_note = self._requested_note = 0  # event numbers
        self._replanner: threading.Thread | None = None

    def get_revision(self, status: Status) -> object:
        """Return a value that changes whenever `describe_record` would."""
        self._replan_after_answer(status)
        last_event = status.events[-1].number if status.events else 0
        return [
            status.takes[-1:],
            status.take,
            status.state,
            status.outcome,
            last_event,
            self._replanned_note,
            get_display_units(),
        ]

    def get_time_left_s(self, status: Status) -> float:
        """Return the run's own estimate, unless an answer has changed the plan's duration."""
        plan, run = self._updated_plan, self._runs.get(status.run)
        if plan and run and not math.isclose(plan.duration_s, run.planned_s):
            return estimate_time_left_s(plan, status.step_index, status.step_elapsed_s)
        return status.left_s

    def describe_record(self, status: Status) -> dict[str, Any]:
        has_missed_events = status.events and status.events[0].number > max(self._events, default=0) + 1
        if has_missed_events or self._journal_revision != (status.takes[-1:], status.outcome):
            self._read_journal(status)
        events = sorted((self._events | {event.number: event for event in status.events}).items())
        self._events = dict(events[-_MAX_EVENT_COUNT:])
        takes = []
        if run := self._runs.get(status.run):
            is_working = not status.outcome and status.state is not State.STOPPING
            plan = self._updated_plan
            planned = [step.conditions for step in plan.steps if step.take] if plan else None
            takes = list_take_states(run, self._runs, planned, status.take if is_working else 0)
        signals = {name: item.signal for name, item in status.signals.items()}
        return {
            "takes": [
                vars(take) | {"conditions": format_conditions(take.conditions, signals)} for take in takes
            ],
            "counts": count_take_states(takes),
            "drives": tabulate_drives(run.drives if run else []),
            "events": list(self._events.values()),
        }

    def _read_journal(self, status: Status) -> None:
        runs = {run.run: run for run in history.runs(Campaign(status.campaign))}
        if run := runs.get(status.run):
            run.takes += [take for take in status.takes if take not in run.takes]  # not journalled yet
            self._runs, self._events = runs, {event.number: event for event in run.events}
            self._journal_revision = (status.takes[-1:], status.outcome)

    def _replan_after_answer(self, status: Status) -> None:
        """Repeat the dry run, which assumed the prompts' answers. Each answer is logged as a note."""
        notes = (event.number for event in reversed(status.events) if event.level == "note")
        last_note = next(notes, self._requested_note)
        is_busy = self._replanner and self._replanner.is_alive()
        if last_note != self._requested_note and not status.outcome and not is_busy:
            self._requested_note = last_note
            self._replanner = threading.Thread(target=self._replan_run, args=(status, last_note), daemon=True)
            self._replanner.start()

    def _replan_run(self, status: Status, note_number: int) -> None:
        time.sleep(_JOURNAL_DELAY_S)
        with suppress(TirerigError):  # The run itself reports a script that fails with these answers.
            self._updated_plan = running.compute_updated_plan(status.campaign, status.run)
            self._replanned_note = note_number
