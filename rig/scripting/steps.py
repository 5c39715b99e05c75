"""The requests that a script can make of the control loop. They hold SI values and can be pickled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from acquisition.blocks import Floats

Verdict = Literal["passed", "tire failed", "test invalid", "awaiting inspection"]

Setpoints = dict[str, float]  # by axis name


def format_duration(seconds: float) -> str:
    """This text is part of a step's stored identity, so it must not change."""
    if seconds < 120:
        return f"{round(seconds, 2 if seconds < 20 else 0):g} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h{f' {minutes} min' * bool(minutes)}" if hours else f"{round(seconds / 60, 1):g} min"


class Measurements(NamedTuple):
    """The reply to `Read`."""

    time_s: float
    values: Mapping[str, float]  # by the name of each signal that the rig measures
    typed: Sequence[str]  # the signals whose value the operator entered


@dataclass(frozen=True)
class Reach:
    targets: Setpoints


@dataclass(frozen=True)
class Hold:
    duration_s: float
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # by signal: min and max


@dataclass(frozen=True)
class Record:
    duration_s: float
    label: str | None = None  # None: the mounted surface
    tags: dict[str, str] = field(default_factory=dict)
    check: bool = False
    obstacles: tuple[tuple[float, str], ...] = ()


@dataclass(frozen=True)
class Follow:
    times_s: Floats  # from zero
    columns: dict[str, Floats]  # by axis name
    take: Record | None
    unused_headers: Sequence[str] = ()  # of the table's quantities that are not axes

    def get_row(self, index: int) -> Setpoints:
        return {axis: float(column[index]) for axis, column in self.columns.items()}


@dataclass(frozen=True)
class Drive:
    """The script gets a `ModelReset` before each attempt and then a `ModelInput` for each cycle.

    It answers each with a `ModelOutput`, until the reply is of another type.
    """

    model_name: str
    take: Record
    rate_hz: float
    timeout_s: float
    is_external: bool

    @property
    def cycle_count(self) -> int:
        return max(round(self.take.duration_s * self.rate_hz), 1)


@dataclass(frozen=True)
class ModelReset:
    pass


class ModelInput(NamedTuple):
    time_s: float  # since the start of the attempt
    values: Mapping[str, float]  # NaN if stale
    typed: Sequence[str]
    estimates: Mapping[str, float | str]  # by task, only those that are valid; a force is in N


class ModelOutput(NamedTuple):
    setpoints: Setpoints | None  # None if an outside simulator has sent nothing
    is_late: bool = False  # They answer an earlier input.
    ignored_count: int = 0  # of messages, since the start of the attempt


@dataclass(frozen=True)
class Read:
    pass


@dataclass(frozen=True)
class Wait:
    """The script gets `Measurements` and sends whether its condition is met, until the reply is a bool."""

    timeout_s: float
    required: bool


@dataclass(frozen=True)
class Ask:
    text: str
    choices: tuple[str, ...] = ()
    unattended: str | None = None

    @property
    def default_answer(self) -> str:
        """The answer of the dry run and of an unattended simulation."""
        return next(iter(self.choices), "") if self.unattended is None else self.unattended


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Section:
    title: str


@dataclass(frozen=True)
class Result:
    name: str
    value: float
    unit: str
    uncertainty: float | None = None


@dataclass(frozen=True)
class Tolerance:
    bands: dict[str, tuple[float, float]]  # by axis name: the allowed deviation below and above


@dataclass(frozen=True)
class Cap:
    pass


@dataclass(frozen=True)
class Mount:
    surface: str


@dataclass(frozen=True)
class Obstacle:
    kind: str


@dataclass(frozen=True)
class Snapshots:
    length_s: float
    interval_s: float


@dataclass(frozen=True)
class BeginTest:
    name: str


@dataclass(frozen=True)
class SubmitVerdict:
    verdict: Verdict
    reason: str


Step = (
    Reach | Hold | Record | Follow | Drive | Read | Wait | Ask | Note | Section | Result
    | Tolerance | Cap | Mount | Obstacle | Snapshots | BeginTest | SubmitVerdict
)  # fmt: skip
