"""The stored keys of a run's journal entries. Every entry of a run is written and parsed here."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from acquisition.campaign import Campaign
from acquisition.journal import JournalEntry
from acquisition.key_map import Codec, KeyMap, make_list_codec
from acquisition.recording import Recording
from acquisition.stored_format import CONDITIONS
from rig.control.journal_lock import get_run_directory
from rig.control.messages import Event, Outcome, Take
from rig.control.run_record import (
    CompletedStep,
    DriveSummary,
    Gap,
    ModelUsed,
    Result,
    Run,
    StoredFile,
    Timing,
    TireTest,
    VerdictEntry,
)
from rig.scripting.steps import Measurements

_RUN_KINDS = ("run", "file", "event", "take", "drive", "gap", "result", "test", "verdict", "guard", "run_end")

_FILE = KeyMap(StoredFile, name="name", source_path="source", stored_path="copy", is_module="module")
_MODEL = KeyMap(ModelUsed, name="name", task="task", identity="identity", estimates="estimates")
_RUN = KeyMap(
    Run,
    run="run",
    protocol="protocol",
    doc="doc",
    parameters="parameters",
    seed="seed",
    fingerprint="fingerprint",
    resumes="resumes",
    typed_values="typed",
    script_path="script",
    files=("files", make_list_codec(_FILE, list)),
    operator="operator",
    tire="tire",
    sensor="sensor",
    machine="machine",
    daq="daq",
    calibrations="calibrations",
    software="software",
    simulated="simulated",
    rate_hz="rate_hz",
    models=("models", make_list_codec(_MODEL, list)),
    planned=("planned", make_list_codec(CONDITIONS, list)),
    planned_s="planned_s",
    checksums="checksums",
    optional=("typed", "script", "files"),
)
_EVENT = KeyMap(Event, number="number", time_s="time_s", sample="sample", level="level", text="text")
_TAKE = KeyMap(
    Take,
    number="number",
    result="result",
    recording="recording",
    conditions=("conditions", CONDITIONS),
    reason="reason",
)
_TIMING = Codec(lambda timing: timing, lambda stored: stored and Timing(*stored))  # median, p99 and maximum
_DRIVE = KeyMap(
    DriveSummary,
    take="take",
    model="model",
    rate_hz="rate_hz",
    cycle_count="cycles",
    missed_count="missed",
    ignored_count="ignored",
    period=("period_s", _TIMING),
    latency=("latency_s", _TIMING),
    limited_s="limited_s",
    table="table",
)
_GAP = KeyMap(
    Gap, sample="sample", samples="samples", seconds="seconds", estimated="estimated", cause="cause"
)
_RESULT = KeyMap(
    Result, name="name", value="value", unit="unit", uncertainty="uncertainty", optional=["uncertainty"]
)
_VERDICT = KeyMap(
    VerdictEntry, verdict="verdict", reason="reason", operator="operator", optional=["operator"]
)
_MEASUREMENTS = KeyMap(Measurements, time_s="time_s", values="values", typed="typed")


class JournalWriter:
    """Appends the entries of one run. With `durable`, those that must survive a power cut are synced."""

    def __init__(self, campaign: Campaign, run: str, *, durable: bool = True) -> None:
        self.campaign, self.run = campaign, run
        self._durable = durable

    def write_run_start(self, run: Run) -> None:
        """Write the first entry. It is on disk when this returns."""
        self.campaign.journal.append("run", durable=True, **_RUN.encode(run))

    def write_run_end(
        self,
        *,
        outcome: Outcome,
        reason: str,
        trip: str,
        trip_s: float | None,
        at_rest: bool,
        duration_s: float,
        checksums: Mapping[str, str],
    ) -> None:
        entry = {
            "outcome": outcome,
            "reason": reason,
            "trip": trip,
            "trip_s": trip_s,
            "at_rest": at_rest,
            "duration_s": duration_s,
            "checksums": checksums,
        }
        self._append_entry("run_end", entry)

    def write_file(self, file: StoredFile, checksum: str) -> None:
        """Enter a file that the script first read after the run had started."""
        self._append_entry("file", _FILE.encode(file) | {"checksum": checksum})

    def write_event(self, event: Event) -> None:
        self._append_entry("event", _EVENT.encode(event), durable=event.level == "alarm")

    def write_take(self, take: Take) -> None:
        self._append_entry("take", _TAKE.encode(take))

    def write_drive(self, drive: DriveSummary) -> None:
        self._append_entry("drive", _DRIVE.encode(drive))

    def write_gap(self, gap: Gap) -> None:
        self._append_entry("gap", _GAP.encode(gap))

    def write_step(self, step: CompletedStep) -> None:
        reply = _MEASUREMENTS.encode(step.reply) if isinstance(step.reply, Measurements) else step.reply
        entry = {"line": step.line, "text": step.identity, "take": step.is_take, "reply": reply}
        self._append_entry("step", entry, durable=step.is_take)

    def write_result(self, result: Result) -> None:
        self._append_entry("result", _RESULT.encode(result))

    def write_test_start(self, name: str) -> None:
        self._append_entry("test", {"name": name})

    def write_verdict(self, test_number: int, verdict: VerdictEntry) -> None:
        self._append_entry("verdict", {"test": test_number} | _VERDICT.encode(verdict))

    def write_guard_report(self, text: str, at_rest: bool) -> None:
        self._append_entry("guard", {"text": text, "at_rest": at_rest})

    def write_rest_confirmation(self, text: str) -> None:
        """Enter that feedback confirmed the machine at rest after the run had ended."""
        self.write_guard_report(text, at_rest=True)

    def declare_recording(self, recording: Recording) -> None:
        self.submit_task(partial(self.campaign.declare_recordings, [recording], durable=self._durable))

    def submit_task(self, task: Callable[[], object]) -> None:
        """Execute a write. A subclass may queue it instead."""
        task()

    def _append_entry(self, kind: str, entry: Mapping[str, Any], *, durable: bool = True) -> None:
        append = self.campaign.journal.append
        self.submit_task(partial(append, kind, durable=durable and self._durable, run=self.run, **entry))


def read_runs(campaign: Campaign, *, with_events: bool = True) -> list[Run]:
    """Return the runs as journaled, oldest first. One without a final entry has no outcome."""
    runs: dict[str, Run] = {}
    kinds = [kind for kind in _RUN_KINDS if with_events or kind != "event"]
    for entry in campaign.journal.read_entries(*kinds):
        if entry["kind"] == "run":
            directory = get_run_directory(campaign.directory, entry["run"])
            runs[entry["run"]] = _RUN.decode(entry, directory=directory, started=entry["time"])
        elif entry.get("run") in runs:
            _apply_entry(runs[entry["run"]], entry)
    return list(runs.values())


def read_steps(campaign: Campaign) -> dict[str, list[CompletedStep]]:
    """Return the completed steps by run name."""
    steps: dict[str, list[CompletedStep]] = {}
    for entry in campaign.journal.read_entries("step"):
        reply = entry["reply"]
        reply = _decode_measurements(reply) if isinstance(reply, list | dict) else reply
        step = CompletedStep(entry["line"], entry["text"], entry["take"], reply)
        steps.setdefault(entry["run"], []).append(step)
    return steps


def _apply_entry(run: Run, entry: JournalEntry) -> None:
    match entry["kind"]:
        case "file":
            run.files.append(_FILE.decode(entry))
            run.checksums[run.files[-1].stored_path] = entry["checksum"]
        case "event":
            run.events.append(_EVENT.decode(entry))
            run.duration_s = max(run.duration_s, entry["time_s"])
        case "take":
            run.takes.append(_TAKE.decode(entry))
        case "drive":
            run.drives.append(_DRIVE.decode(entry))
        case "gap":
            run.gaps.append(_GAP.decode(entry))
        case "result":
            run.results.append(_RESULT.decode(entry))
        case "test":
            run.tests.append(TireTest(len(run.tests) + 1, entry["name"]))
        case "verdict":
            run.tests = run.tests or [TireTest(1, "")]  # A script may give a verdict without `begin_test`.
            test = run.tests[entry.get("test", len(run.tests)) - 1]
            test.entries.append(_VERDICT.decode(entry, time=entry["time"]))
        case "guard":
            run.at_rest = run.at_rest or entry["at_rest"]
            run.reason = f"{run.reason} {entry['text']}".strip()
        case "run_end":
            run.ended, run.outcome, run.reason = entry["time"], entry["outcome"], entry["reason"]
            run.trip, run.trip_s, run.at_rest = entry["trip"], entry["trip_s"], entry["at_rest"]
            run.duration_s, run.checksums = entry["duration_s"], entry["checksums"]


def _decode_measurements(reply: JournalEntry | list[Any]) -> Measurements:
    if isinstance(reply, dict):
        return _MEASUREMENTS.decode(reply)
    time_s, *values, typed = reply  # tirerig 0.1 stored a list, with NaN for a signal that was not measured.
    pairs = zip(("load", "pressure", "speed", "temperature", "travel"), values, strict=True)
    return Measurements(time_s, {name: value for name, value in pairs if not math.isnan(value)}, typed)
