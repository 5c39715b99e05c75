"""The audit record of a run, as `rig.control.history` reads it from the journal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from acquisition.blocks import Conditions
from rig.control.messages import Event, Outcome, Take
from rig.scripting.steps import Verdict

_VERDICTS_BY_SEVERITY = ("passed", "", "awaiting inspection", "test invalid", "tire failed")


@dataclass(frozen=True)
class Gap:
    sample: int  # the first missing one, on the run's sample clock
    samples: int
    seconds: float
    estimated: bool  # from the PC's clock, across a restart of the DAQ
    cause: str


@dataclass(frozen=True)
class Result:
    name: str
    value: float
    unit: str
    uncertainty: float | None = None  # standard, in `unit`


class Timing(NamedTuple):
    median_s: float
    p99_s: float
    max_s: float


@dataclass(frozen=True)
class DriveSummary:
    """One attempt at a `rig.drive`."""

    take: int
    model: str
    rate_hz: float
    cycle_count: int
    missed_count: int  # cycles whose reading caused no setpoint before the next was due
    ignored_count: int  # malformed, repeated and out-of-order messages of an outside simulator
    period: Timing | None  # between two readings; None if there were fewer
    latency: Timing | None  # from the request of a reading until its setpoints are confirmed
    limited_s: dict[str, float]  # by axis: how long a ramp or the safe order held its setpoint back
    table: str  # the path of the table of its cycles, relative to the run's directory


@dataclass(frozen=True)
class ModelUsed:
    name: str
    task: str
    identity: str
    estimates: str  # the table's path, relative to the run's directory


@dataclass(frozen=True)
class StoredFile:
    """A local module or an input file of the script, copied into the run's directory."""

    name: str  # the module's import name, or the path by which the script opens the input file
    source_path: str  # absolute, where it was read
    stored_path: str  # relative to the run's directory
    is_module: bool


class CompletedStep(NamedTuple):
    line: int
    identity: str  # see `rig.scripting.step_identity`
    is_take: bool
    reply: Any


@dataclass(frozen=True)
class VerdictEntry:
    verdict: Verdict
    reason: str
    operator: str = ""  # who entered it after the run; empty if the run gave it
    time: str = ""


@dataclass
class TireTest:
    """One `rig.begin_test` with all its verdicts, oldest first. The last one applies."""

    number: int  # from 1, within its run
    name: str
    entries: list[VerdictEntry] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return self.entries[-1].verdict if self.entries else ""

    @property
    def reason(self) -> str:
        return self.entries[-1].reason if self.entries else ""


def find_worst_test(tests: Sequence[TireTest]) -> TireTest:
    """Return the first test with the most severe verdict, or an empty test if there is none."""
    return max(tests, key=lambda test: _VERDICTS_BY_SEVERITY.index(test.verdict), default=TireTest(0, ""))


@dataclass
class Run:
    """Everything that the journal holds about a run. The files that it executed are in `directory`."""

    run: str
    directory: Path
    started: str
    protocol: str  # the function's name
    doc: str
    parameters: dict[str, str]
    seed: int
    fingerprint: str  # of the script's text, parameters, input files and planned steps
    operator: str
    tire: str
    sensor: str
    machine: str
    daq: str
    calibrations: dict[str, str]  # by channel
    software: str
    simulated: bool
    rate_hz: float  # of the sample clock
    models: list[ModelUsed]
    planned: list[Conditions]  # of each take
    planned_s: float
    resumes: str = ""  # the name of the run that this one continues
    typed_values: dict[str, str] = field(default_factory=dict)  # `parameters` as typed, without rounding
    script_path: str = ""  # where the script was read; tirerig 0.1 did not record it
    files: list[StoredFile] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    takes: list[Take] = field(default_factory=list)  # every attempt
    drives: list[DriveSummary] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    tests: list[TireTest] = field(default_factory=list)
    outcome: Outcome | None = None  # None while it is in progress
    reason: str = ""
    trip: str = ""  # the cause, such as `burst`
    trip_s: float | None = None  # when the stop for the trip began
    at_rest: bool = False  # confirmed by feedback
    ended: str = ""
    duration_s: float = 0.0
    checksums: dict[str, str] = field(default_factory=dict)  # of the files in `directory`

    @property
    def test(self) -> str:
        """The name of the test with the most severe verdict, which is the verdict of the run."""
        return find_worst_test(self.tests).name

    @property
    def verdict(self) -> str:
        return find_worst_test(self.tests).verdict

    @property
    def verdict_reason(self) -> str:
        return find_worst_test(self.tests).reason
