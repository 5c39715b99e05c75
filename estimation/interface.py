"""The interface of every task: training, a stream of estimates, and an evaluation."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast, runtime_checkable

from acquisition.blocks import Block
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from acquisition.recording import Track
from learning.model_file import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

TASKS = ("force", "surface", "anomaly", "fatigue", "maneuver")
IDENTITY_CONFLICT = "other tire or sensor"  # the status for a recording to which a model does not apply


class ForceEstimate(NamedTuple):
    """One revolution. The force, its bounds and the smoothed force are NaN unless the status is `ok`."""

    sample: int
    force_kgf: float
    low_kgf: float
    high_kgf: float
    status: str
    smoothed_kgf: float
    measured_kgf: float  # the load cell or the machine's reading at this contact; never a model input
    warning: str
    withheld_kgf: float = math.nan  # the estimate, if a load cell or the linear model contradicts it

    @classmethod
    def without_force(
        cls,
        sample: int,
        status: str,
        measured_kgf: float = math.nan,
        warning: str = "",
        withheld_kgf: float = math.nan,
    ) -> ForceEstimate:
        nan = math.nan
        return cls(
            sample, nan, nan, nan, status, nan, round(measured_kgf, 3), warning, round(withheld_kgf, 3)
        )

    @property
    def scored_kgf(self) -> float:
        """The force that scores must use: omitting the withheld estimates would bias them."""
        return self.withheld_kgf if math.isnan(self.force_kgf) else self.force_kgf


class ClassEstimate(NamedTuple):
    """One window or event. The label is `unknown` for input unlike the training data."""

    start_sample: int
    end_sample: int
    label: str
    confidence: float
    time_s: float  # of the event's peak or the window's middle, from the start of the recording
    position: str  # where the log has one


class DamageEstimate(NamedTuple):
    """One window of one strain channel, and the sum up to it."""

    start_sample: int
    end_sample: int
    channel: str
    damage: float
    low: float
    high: float
    status: str
    total: float
    total_low: float
    total_high: float


Estimate = ForceEstimate | ClassEstimate | DamageEstimate


class Stream(Protocol):
    """Converts blocks to estimates. The estimates do not depend on the block boundaries."""

    @property
    def channels(self) -> Sequence[str]:
        """The channels that each block must have, in this order."""

    def push(self, block: Block) -> Sequence[Any]:
        """Return the estimates that `block` completes, on the blocks' sample clock."""

    def finish(self) -> Sequence[Any]:
        """Return the pending estimates at the end of the signal."""


@runtime_checkable
class SplittableStream(Stream, Protocol):
    """A picklable stream that forgets its past, so that `estimation.spans` can start it late."""

    warm_up_samples: int  # after which its state seldom depends on whether earlier blocks were skipped

    def skip_block(self, block: Block) -> None:
        """Advance over `block` without estimating."""

    def digest_state(self) -> str:
        """Return a hash of all the state in which skipping differs from pushing."""


@dataclass(frozen=True)
class Options:
    """The options of `tirerig train`."""

    method: str
    channels: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    window_s: float | None = None
    seed: int = 0
    checkpoint: Path | None = None  # path from which a long training derives its checkpoint file
    settings: Mapping[str, str] = field(default_factory=dict)  # by the names in the task's SETTINGS


@dataclass(frozen=True)
class Evaluation:
    about: str  # describes the data that was scored
    scores: dict[str, float]
    tables: dict[str, DataFrame]
    figures: dict[str, Figure]


class Task(Protocol):
    """The module `estimation.<name>.task`. Importing it must not import torch or scikit-learn."""

    METHODS: Sequence[str]  # the default first
    SETTINGS: Mapping[str, str]  # help text of each name that `--set` accepts
    ESTIMATE: type[Estimate]

    def train(self, campaign: Campaign, options: Options, progress: Progress) -> Model: ...

    def open_stream(self, model: Model, tracks: Sequence[Track]) -> Stream:
        """Open a stream for a source with these tracks. Raise RefusedError if they do not fit `model`."""

    def summarise_estimates(self, model: Model, estimates: Iterable[Any]) -> Sequence[Any]:
        """Aggregate one recording's estimates, for `--per-recording`."""

    def evaluate(self, campaign: Campaign, model: Model, progress: Progress) -> Evaluation: ...


def task(name: str) -> Task:
    if name not in TASKS:
        raise RefusedError(f"There is no task {name!r}. Choose from {', '.join(TASKS)}.")
    return cast(Task, importlib.import_module(f"estimation.{name}.task"))
