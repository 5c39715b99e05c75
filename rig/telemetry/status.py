"""The status that a run publishes. Values are SI, and NaN means unknown."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from acquisition.signals import Signal
from rig.control.messages import Action, Event, Outcome, Prompt, Take
from rig.control.states import State

if TYPE_CHECKING:
    from rig.machine.interface import Reading
    from rig.settings import Settings


@dataclass(frozen=True)
class SignalStatus:
    signal: Signal
    measured: float  # the last finite value
    stale: bool  # `measured` is older than `interlocks.stale`
    typed: bool  # the operator entered `measured`
    limits: tuple[float, float]  # min and max; infinite where there is none
    setpoint: float = math.nan  # of an axis: the current value of its ramp
    target: float = math.nan  # of an axis: the end value of its ramp


def build_signal_statuses(
    settings: Settings, reading: Reading, targets: Mapping[str, float], setpoints: Mapping[str, float]
) -> dict[str, SignalStatus]:
    """Return the status of each of the rig's axes and signals, by name."""
    return {
        name: SignalStatus(
            spec.signal,
            reading.values[name],
            stale=reading.ages_s[name] > settings.interlocks.stale_s,
            typed=name in reading.typed,
            limits=(spec.min.value, spec.max.value),
            setpoint=setpoints.get(name, math.nan),
            target=targets.get(name, math.nan),
        )
        for name, spec in settings.signals.items()
    }


@dataclass(frozen=True)
class Readout:
    """One model's latest estimates, each as a mapping from column name to value."""

    model: str
    task: str
    text: str  # a one-line summary
    stale: bool
    latest: dict[str, Any]  # if `stale`, it has only the status "stale"
    recent: list[dict[str, Any]]  # oldest first
    last_valid: list[dict[str, Any]]  # the last not withheld, however old; for fatigue, one per gauge


@dataclass(frozen=True, kw_only=True)
class Status:
    run: str
    campaign: str
    protocol: str
    operator: str
    tire: str
    simulated: bool
    state: State
    step: str
    step_index: int = 0
    step_elapsed_s: float = 0.0
    elapsed_s: float
    left_s: float  # by the dry run, which assumed the answers to the prompts
    sample: int
    signals: dict[str, SignalStatus] = field(default_factory=dict)  # axes included
    take: int  # the number of the take that is being recorded or approached
    takes_planned: int
    takes_done: int
    takes_rejected: int
    takes_skipped: int
    takes: list[Take]  # the latest attempts; the journal has all
    prompt: Prompt | None
    alarm: str  # the latest
    events: list[Event]  # the latest
    readouts: list[Readout]
    allowed_actions: tuple[Action, ...] = ()  # those of pause, continue, skip and redo that would act now
    fault_kinds: tuple[str, ...] = ()  # the faults that a command can inject
    uses_virtual_clock: bool = False  # the instruments exist only within the run's process
    outcome: Outcome | None = None  # None while the run is in progress
    reason: str = ""
    verdict: str = ""
    ticket: str = ""
    written: float = 0.0  # seconds since the epoch; an old value means that the controller is frozen

    @property
    def takes_pending(self) -> int:
        return max(self.takes_planned - self.takes_done - self.takes_skipped, 0)
