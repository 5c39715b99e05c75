"""The state of each take of a run and of the runs that it resumes, for the console and the report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from acquisition.blocks import Conditions
from rig.control.messages import Take
from rig.control.run_record import Run

TakeProgress = Literal["done", "skipped", "given up", "current", "pending"]


@dataclass(frozen=True)
class TakeState:
    number: int
    state: TakeProgress
    conditions: Conditions
    rejected_count: int  # of its attempts
    reason: str  # of its last attempt


def list_take_states(
    run: Run, runs: Mapping[str, Run], planned: Sequence[Conditions] | None = None, current_number: int = 0
) -> list[TakeState]:
    """Return one state per take, in order.

    `planned` replaces `run.planned`. A plan is only a forecast, because answers and measurements can change
    what a script does: attempts override it, and it is ignored once the script has run to its end.
    """
    attempts: dict[int, list[Take]] = defaultdict(list)
    for attempt in _list_attempts(run, runs):
        attempts[attempt.number].append(attempt)
    is_complete = run.outcome in ("done", "failed") and not run.trip
    forecast = {} if is_complete else dict(enumerate(run.planned if planned is None else planned, 1))
    last_number = max([*attempts, current_number])
    states = []
    for number in sorted(attempts.keys() | forecast.keys()):
        results = [attempt.result for attempt in attempts[number]]
        state: TakeProgress
        if "done" in results:
            state = "done"
        elif results[-1:] == ["skipped"]:
            state = "skipped"
        elif number == current_number:
            state = "current"
        else:
            state = "given up" if results and (is_complete or number < last_number) else "pending"
        known = [attempt.conditions for attempt in attempts[number] if attempt.conditions.to_mapping()]
        conditions = known[-1] if known else forecast.get(number, Conditions())
        reason = attempts[number][-1].reason if results else ""
        states.append(TakeState(number, state, conditions, results.count("rejected"), reason))
    return states


def count_take_states(takes: Sequence[TakeState]) -> dict[str, int]:
    """Count the takes in each state, with the current one as pending, and the `rejected` attempts."""
    states = ["pending" if take.state == "current" else take.state for take in takes]
    counts = {state: states.count(state) for state in ("done", "skipped", "given up", "pending")}
    return counts | {"rejected": sum(take.rejected_count for take in takes)}


def format_take_total(counts: Mapping[str, int]) -> str:
    """Return the number of done takes, of all takes, such as `3 of 5`."""
    return f"{counts['done']} of {sum(counts.values()) - counts['rejected']}"


def _list_attempts(run: Run, runs: Mapping[str, Run]) -> list[Take]:
    attempts, earlier = list(run.takes), runs.get(run.resumes)
    while earlier:
        attempts, earlier = earlier.takes + attempts, runs.get(earlier.resumes)
    return attempts
