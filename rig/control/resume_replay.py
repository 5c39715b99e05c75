"""Decides which steps of an interrupted run are replayed from the journal and which are executed again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rig.control.run_record import CompletedStep
from rig.scripting.step_identity import is_timed_step


@dataclass(frozen=True)
class Replay:
    """The default is that of a run which resumes nothing."""

    steps: Sequence[CompletedStep] = ()  # up to the last completed take
    completed_step_count: int = 0  # including those after the last completed take
    conditioning_indices: frozenset[int] = frozenset()  # of the steps whose motion is repeated
    skipped_takes: frozenset[int] = frozenset()  # take numbers
    tags: Mapping[str, str] = field(default_factory=dict)  # added to every new take


def needs_retry(step: CompletedStep) -> bool:
    """Whether `step` is a take that had no good attempt."""
    return step.is_take and step.reply is False


def select_conditioning(
    completed: Sequence[CompletedStep], upcoming: Sequence[CompletedStep]
) -> frozenset[int]:
    """Return the indices in `completed` to execute again, so that the tire is as the script intended.

    A block is the steps between two takes, and `upcoming` is the block before the first new take. Each block
    with a hold, a wait or a trace is repeated, unless all of those occur again before the next take that is
    made. So a warm-up is repeated once, and a hold before every take of a loop is not repeated at all.
    """
    selected: set[int] = set()
    covered, block_stop = _collect_timed_steps(upcoming), len(completed)
    take_indices = [index for index, step in enumerate(completed) if step.is_take]
    for take_index in reversed([-1, *take_indices]):
        timed_steps = _collect_timed_steps(completed[take_index + 1 : block_stop])
        if not timed_steps <= covered:
            selected.update(range(take_index + 1, block_stop))
            covered |= timed_steps
        if take_index >= 0 and needs_retry(completed[take_index]):
            covered = set()
        block_stop = take_index
    return frozenset(selected)


def _collect_timed_steps(block: Sequence[CompletedStep]) -> set[tuple[int, str]]:
    return {(step.line, step.identity) for step in block if is_timed_step(step.identity)}
