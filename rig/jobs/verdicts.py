"""Enters or amends the verdict of a test after its run has ended."""

import getpass

from acquisition.campaign import Campaign, PathInput
from acquisition.errors import RefusedError
from rig.control import history
from rig.control.journal_format import JournalWriter
from rig.control.run_record import Run, TireTest, VerdictEntry
from rig.scripting.steps import Verdict

_VERDICTS_BY_FINDING: dict[str, Verdict] = {
    "passed": "passed",
    "failed": "tire failed",
    "tire failed": "tire failed",
    "invalid": "test invalid",
    "test invalid": "test invalid",
    "awaiting inspection": "awaiting inspection",
}


def inspect(
    campaign: PathInput,
    finding: str,
    *,
    run: str | None = None,
    test: str | int | None = None,
    operator: str | None = None,
    note: str = "",
) -> Run:
    """Give the verdict of a test that awaits inspection, or amend any other. Earlier verdicts are kept.

    Args:
        finding: `passed`, `failed`, `invalid` or `awaiting inspection`.
        run: the run's name, needed if several runs have a test that could be meant.
        test: the test's name or its number from 1, needed if the run has several.
        note: what was found. An amendment needs it as its reason.
    """
    opened = Campaign(campaign)
    if not (verdict := _VERDICTS_BY_FINDING.get(finding.strip().casefold())):
        raise RefusedError(f"The finding is {finding!r}. Write passed, failed or invalid.")
    record, selected = _select_test(opened, run, test)
    operator = operator or getpass.getuser()
    if selected.verdict == "awaiting inspection":
        reason = f"By the inspection of {operator}, after the run. {note}".strip()
    elif note.strip():
        reason = f"Amended from {selected.verdict!r} by {operator}: {note}"
    else:
        raise RefusedError(
            f"No test awaits inspection: {_describe_test(record, selected)}. "
            "To amend that verdict, give the reason with --note."
        )
    JournalWriter(opened, record.run).write_verdict(selected.number, VerdictEntry(verdict, reason, operator))
    return history.get_run(opened, record.run)


def _select_test(campaign: Campaign, run_name: str | None, test: str | int | None) -> tuple[Run, TireTest]:
    """Return the only matching test that awaits inspection, or else the only matching test."""
    matches = [
        (run, candidate)
        for run in history.runs(campaign)
        for candidate in run.tests
        if run.outcome
        and run_name in (None, run.run)
        and (test is None or str(test) in (candidate.name, str(candidate.number)))
    ]
    matches = [match for match in matches if match[1].verdict == "awaiting inspection"] or matches
    if not matches:
        raise RefusedError(
            f"No test{f' {test!r}' if test else ''} has ended in {run_name or campaign.directory}."
        )
    if len(matches) > 1:
        descriptions = "; ".join(_describe_test(*match) for match in matches)
        raise RefusedError(f"Several tests match: {descriptions}. Select one with --run and --test.")
    return matches[0]


def _describe_test(run: Run, test: TireTest) -> str:
    return f"{run.run}, test {test.number} ({test.name}) is {test.verdict!r}"
