"""A campaign's runs, read back from its journal."""

from __future__ import annotations

from collections.abc import Sequence

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from rig.control import journal_format
from rig.control.journal_lock import get_live_directory, is_alive
from rig.control.run_record import CompletedStep, Run, VerdictEntry


def runs(campaign: Campaign, *, with_events: bool = True) -> list[Run]:
    """Return every run, oldest first. One whose controller died is `interrupted`, and its test is invalid."""
    # Probe the locks before reading the journal, because a run may end in between.
    live_directories = campaign.directory.glob(get_live_directory("", "*").as_posix())
    alive = {directory.parent.name for directory in live_directories if is_alive(directory)}
    all_runs = journal_format.read_runs(campaign, with_events=with_events)
    for run in all_runs:
        if not run.outcome and run.run not in alive:
            run.outcome = "interrupted"
            run.reason = run.reason or "The controller process or the PC stopped unexpectedly."
            for test in run.tests:
                if not test.entries or test.entries[0].operator:
                    test.entries.insert(0, VerdictEntry("test invalid", "The run was interrupted."))
    return all_runs


def get_run(campaign: Campaign, name: str) -> Run:
    for run in runs(campaign):
        if run.run == name:
            return run
    raise RefusedError(f"{campaign.directory} has no run {name!r}.")


def list_resumed_runs(campaign: Campaign, run: Run) -> list[Run]:
    """Return `run` and then each earlier run that it continues, newest first."""
    runs_by_name, chain = {other.run: other for other in runs(campaign)}, [run]
    while chain[-1].resumes:
        chain.append(runs_by_name[chain[-1].resumes])
    return chain


def read_completed_steps(campaign: Campaign, run: Run) -> list[CompletedStep]:
    """Return the steps that `run` completed, then those up to the last take of the runs that it resumes."""
    steps_by_run = journal_format.read_steps(campaign)
    steps = steps_by_run.get(run.run, [])
    for earlier in list_resumed_runs(campaign, run)[1:]:  # A run may end before it has replayed them all.
        steps += truncate_after_last_take(steps_by_run.get(earlier.run, []))[len(steps) :]
    return steps


def truncate_after_last_take(steps: Sequence[CompletedStep]) -> Sequence[CompletedStep]:
    return steps[: max((index + 1 for index, step in enumerate(steps) if step.is_take), default=0)]


def list_answers(steps: Sequence[CompletedStep]) -> list[str]:
    """Return the answers to the prompts among `steps`, which are the only replies that are text."""
    return [step.reply for step in steps if isinstance(step.reply, str)]
