"""A summary of each run in a journal, and a disposable cache of the summaries of unchanged journals."""

import contextlib
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from acquisition import VERSION
from acquisition.atomic import atomic_write
from acquisition.campaign import Campaign
from acquisition.errors import WriteError
from acquisition.recording import Recording
from acquisition.stored_format import JOURNAL_FILE, MARKER_FILE
from rig.control import history

_MIN_CACHED_CAMPAIGN_COUNT = 20


class FoundRun(NamedTuple):
    """A run, or the imported recordings of one tire and sensor in a campaign, whose `run` is empty."""

    campaign: Path
    started: datetime | None  # in local time
    run: str
    tire: str
    sensor: str
    operator: str
    protocol: str
    state: str  # the run's outcome, "running" or "imported"
    verdict: str
    conditions: Sequence[Sequence[float | None]]  # of each good take: load, pressure and speed in SI
    simulated: bool


class SummaryCache:
    """An entry is used only while its campaign's journal and marker have the same size and times."""

    def __init__(self, directory: Path) -> None:
        key = hashlib.sha256(os.fsencode(f"{VERSION} {FoundRun._fields} {directory.resolve()}")).hexdigest()
        self._path = platformdirs.user_cache_path("tirerig", appauthor=False) / f"runs-{key[:24]}.json"
        self._stored: dict[str, Any] = {}
        self._current: dict[str, Any] = {}
        with contextlib.suppress(OSError, ValueError):
            self._stored = json.loads(self._path.read_bytes())

    def read_runs(self, directory: Path) -> list[FoundRun]:
        key, stamp = str(directory), []
        for name in (MARKER_FILE, JOURNAL_FILE):  # Before reading, so that a later append is noticed.
            with contextlib.suppress(FileNotFoundError):
                status = (directory / name).stat()
                stamp += [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        entry = self._stored.get(key)
        if not entry or entry[0] != stamp:
            entry = [stamp, list(_summarize_runs(Campaign(directory)))]
        runs = [FoundRun(directory, _parse_time(started), *fields) for started, *fields in entry[1]]
        if all(run.state != "running" for run in runs):  # Its process may die without a journal entry.
            self._current[key] = entry
        return runs

    def save_entries(self) -> None:
        if len(self._current) >= _MIN_CACHED_CAMPAIGN_COUNT and self._current != self._stored:
            with contextlib.suppress(WriteError), atomic_write(self._path, sync=False) as temporary:
                temporary.write_text(json.dumps(self._current), encoding="utf-8")


def _summarize_runs(campaign: Campaign) -> Iterator[list[object]]:
    """Yield the fields of `FoundRun` from `started` on, as JSON values."""
    for run in history.runs(campaign, with_events=False):
        conditions = [take.conditions.to_tuple() for take in run.takes if take.result == "done"]
        names = run.run, run.tire, run.sensor, run.operator, run.protocol
        yield [run.started, *names, run.outcome or "running", run.verdict, conditions, run.simulated]
    imports: dict[tuple[str, str], list[Recording]] = defaultdict(list)
    for recording in campaign.list_imported_recordings():
        imports[recording.tire, recording.sensor].append(recording)
    for (tire, sensor), recordings in imports.items():
        started = min((recording.started for recording in recordings if recording.started), default="")
        conditions = [
            item.conditions.to_tuple() for item in recordings if item.has_outcome and not item.faults
        ]
        simulated = any(recording.simulated for recording in recordings)
        yield [started, "", tire, sensor, "", "", "imported", "", conditions, simulated]


def _parse_time(text: str) -> datetime | None:
    return datetime.fromisoformat(text).astimezone() if text else None
