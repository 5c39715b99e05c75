"""The calls that observe and command runs, whoever started them."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from rig import settings
from rig.clock import RealClock
from rig.console.run_view import RunView, get_run_key
from rig.control.journal_format import JournalWriter
from rig.control.journal_lock import get_run_directory
from rig.control.messages import Command
from rig.machine import connect
from rig.safety import rest
from rig.telemetry.attach import STATUS_FILE, AttachedRun, attach_to_file, find_active_runs, list_live_files

_SEARCH_PERIOD_S = 1.0


@dataclass(frozen=True)
class LiveSelection:
    channel: str
    span_s: float


class RunRegistry:
    """A run that has ended stays until it is dismissed, which requires a known machine state."""

    def __init__(self, data_directory: Path, rig_file: Path | None) -> None:
        """`rig_file` is that of the console's machine, or None if its runs are simulated."""
        self._directory, self._rig_file = data_directory, rig_file
        self._lock, self._start_lock = threading.Lock(), threading.Lock()
        self._is_stop_requested = False
        self._views: dict[str, RunView] = {}
        self._searched_s = -_SEARCH_PERIOD_S
        self._attach_failed_runs()

    def describe_runs(self, key: str, live: LiveSelection | None) -> dict[str, Any]:
        """Return the run with `key`, or else the newest; with `live`, also its plots."""
        with self._lock:
            if time.monotonic() - self._searched_s > _SEARCH_PERIOD_S:
                self._searched_s = time.monotonic()
                for run in find_active_runs(self._directory):
                    self._attach_run(run)
            view = self._views.get(key) or next(reversed(self._views.values()), None)
            return {
                "runs": list(self._views),
                "run": view and view.describe_status(),
                "live": live
                and {
                    "scope": view and view.compute_scope(live.channel),
                    "trends": view and view.compute_trends(live.span_s),
                },
            }

    def refuse_if_active(self) -> None:
        if find_active_runs(self._directory):
            raise RefusedError("A run is in progress. Wait for it to end, or stop it.")

    def start_run(self, launch_run: Callable[[], AttachedRun]) -> None:
        """Call `launch_run`, unless a run is in progress. A stop that arrives meanwhile is forwarded."""
        with self._start_lock:
            self.refuse_if_active()
            if any(view.is_state_unknown() for view in list(self._views.values())):
                raise RefusedError("The machine's state is unknown. Press “Check the machine” first.")
            self._is_stop_requested = False
            run = launch_run()
            if self._is_stop_requested:
                run.send(Command("stop"))
        with self._lock:
            self._attach_run(run)

    def get_run_record(self, key: str) -> dict[str, Any] | None:
        view = self._get_view(key)
        return view.take_panel.describe_record(status) if (status := view.run.read_status()) else None

    def send_command(self, key: str, command: Command) -> None:
        if (view := self._get_view(key)).has_ended:
            raise RefusedError("The run has ended.")
        view.run.send(command)

    def stop_run(self, key: str) -> None:
        """Stop the run that the page shows. If that one has ended, stop any that has begun since."""
        is_starting, self._is_stop_requested = self._start_lock.locked(), True
        view = self._views.get(key)  # Without the lock, so that a stop never waits.
        runs = [view.run] if view and not view.has_ended else find_active_runs(self._directory)
        if not runs and not is_starting:
            raise RefusedError("There is no run in progress.")
        for run in runs:
            run.send(Command("stop"))

    def confirm_rest(self, key: str, inspected_axes: frozenset[str] = frozenset()) -> list[str]:
        """Ask the run's machine whether it is at rest, and if so enter that in the journal.

        Return the axes without feedback instead, unless the operator has seen them all: `inspected_axes`.
        """
        view = self._get_view(key)
        if not (view.is_state_unknown() and (status := view.run.read_status())):
            return []
        text = "The simulated machine ended with the run's process."
        if not status.uses_virtual_clock:
            manual_axes = self._request_feedback(view.run)
            if manual_axes - inspected_axes:
                return sorted(manual_axes)
            text = "A check from the console found the machine at rest."
            text += "".join(
                f" The {axis} has no feedback, and was confirmed by the operator."
                for axis in sorted(manual_axes)
            )
        JournalWriter(Campaign(view.run.campaign), view.run.run).write_rest_confirmation(text)
        return []

    def dismiss_runs(self) -> None:
        with self._lock:
            self._remove_ended_runs()

    def _request_feedback(self, run: AttachedRun) -> frozenset[str]:
        """Ask at the addresses that the run used. If nothing answers there, the machine has a new address."""
        recorded = settings.load_settings(get_run_directory(run.campaign, run.run) / "rig.toml")
        try:
            return rest.confirm_rest(recorded)
        except RefusedError:
            if not self._rig_file or _is_reachable(recorded):
                raise
        return rest.confirm_rest(settings.load_settings(self._rig_file))

    def _remove_ended_runs(self) -> None:
        self._views = {
            key: view for key, view in self._views.items() if not view.has_ended or view.is_state_unknown()
        }

    def _attach_run(self, run: AttachedRun) -> None:
        if get_run_key(run) not in self._views:
            self._remove_ended_runs()
            self._views[get_run_key(run)] = RunView(run)

    def _attach_failed_runs(self) -> None:
        """Show the last run if it failed, and the last run on a rig if it left the state unknown."""
        paths = sorted(list_live_files(self._directory, STATUS_FILE), key=lambda path: -path.stat().st_mtime)
        for index, path in enumerate(paths):
            view = RunView(attach_to_file(path))
            status = view.run.read_status()
            is_on_rig = not (status and status.uses_virtual_clock)
            is_last_and_failed = index == 0 and status and status.outcome in ("failed", "interrupted")
            if is_last_and_failed or (is_on_rig and view.is_state_unknown()):
                self._views[get_run_key(view.run)] = view
            if is_on_rig:
                return

    def _get_view(self, key: str) -> RunView:
        if not (view := self._views.get(key)):
            raise RefusedError("That run is no longer shown.")
        return view


def _is_reachable(rig_settings: settings.Settings) -> bool:
    try:
        connect(rig_settings, RealClock()).close()
    except RefusedError:
        return False
    return True
