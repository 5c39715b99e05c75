"""Values exchanged between a run and its operator: commands, events, prompts and take results."""

from dataclasses import dataclass, field
from typing import Literal

from acquisition.blocks import Conditions

Outcome = Literal["done", "stopped", "failed", "interrupted"]
"""`stopped`: by the operator or by a process signal. `interrupted`: the controller process died."""
Level = Literal["info", "note", "warning", "alarm"]
Action = Literal["pause", "continue", "skip", "redo", "note", "answer", "stop", "fault"]
TakeResult = Literal["done", "rejected", "skipped"]


@dataclass(frozen=True)
class Command:
    action: Action
    text: str = ""  # the note, the answer, or the fault to inject into the simulator
    prompt: int = 0  # for an answer, the number of its prompt


@dataclass(frozen=True)
class Event:
    number: int
    time_s: float  # from the start of the run
    sample: int  # on the run's sample clock
    level: Level
    text: str


@dataclass(frozen=True)
class Prompt:
    number: int
    text: str
    choices: tuple[str, ...] = ()  # empty if any text is accepted


@dataclass(frozen=True)
class Take:
    """One attempt at one of the protocol's takes."""

    number: int  # from 1, in protocol order; all attempts at a take have the same number
    result: TakeResult
    recording: str = ""
    conditions: Conditions = field(default_factory=Conditions)
    reason: str = ""
