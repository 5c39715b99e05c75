"""Decides the verdict of each test in a run. An interruption invalidates it; only an operator passes it."""

from collections.abc import Callable

from rig.control.journal_format import JournalWriter
from rig.control.messages import Level
from rig.control.run_record import TireTest, VerdictEntry, find_worst_test
from rig.safety.trips import TripCause, TripError
from rig.scripting.steps import Verdict

FINAL_VERDICTS = ("tire failed", "test invalid")  # Only an amendment after the run replaces these.


class VerdictTracker:
    """Each verdict goes to the journal and to `report_event` from one place, so the two always agree."""

    def __init__(self, journal: JournalWriter, report_event: Callable[[Level, str], None]) -> None:
        self.operator_answer = ""  # the latest, unless the tire has run or a test has begun since
        self._journal, self._report_event = journal, report_event
        self._tests: list[TireTest] = []
        self._invalid_reason = ""

    @property
    def worst_test(self) -> TireTest:
        """The test with the most severe verdict, which is the verdict of the run."""
        return find_worst_test(self._tests)

    def begin_test(self, name: str) -> None:
        self.close(None)
        self._tests.append(TireTest(len(self._tests) + 1, name))
        self._invalid_reason = self.operator_answer = ""
        self._journal.write_test_start(name)

    def invalidate_test(self, reason: str) -> None:
        """Record a deviation from the test method. It has no effect once the test has a verdict."""
        if self._is_test_open and not self._invalid_reason:
            self._invalid_reason = reason
            self._report_event("alarm", f"The test {self._tests[-1].name} is invalid from here on. {reason}")

    def submit_verdict(self, verdict: Verdict, reason: str) -> None:
        """Enter the script's verdict, unless the test's history or the operator's answer contradicts it."""
        answer, self.operator_answer = self.operator_answer, ""
        self._tests = self._tests or [TireTest(1, "")]
        test = self._tests[-1]
        if test.verdict in FINAL_VERDICTS and verdict != "tire failed":
            self._report_event(
                "warning", f"The verdict {verdict!r} is ignored: it is already {test.verdict!r}."
            )
        elif self._invalid_reason and verdict != "tire failed":
            self._add_verdict("test invalid", self._invalid_reason)
        elif verdict == "passed" and answer.casefold() != "passed":
            self._add_verdict("awaiting inspection", "No operator has inspected the tire since it last ran.")
        else:
            self._add_verdict(verdict, reason)

    def close(self, trip: TripError | None) -> None:
        """Give a verdict to the current test if it has none."""
        if not self._is_test_open:
            return
        if self._invalid_reason:
            self._add_verdict("test invalid", self._invalid_reason)
        elif not trip:
            self._add_verdict("awaiting inspection", "The script gave no verdict.")
        elif trip.cause in (TripCause.BURST, TripCause.LEAK):
            self._add_verdict("tire failed", str(trip))
        else:
            self._add_verdict("test invalid", f"It was interrupted: {trip}")

    @property
    def _is_test_open(self) -> bool:
        return bool(self._tests and not self._tests[-1].entries)

    def _add_verdict(self, verdict: Verdict, reason: str) -> None:
        test = self._tests[-1]
        test.entries.append(VerdictEntry(verdict, reason))
        self._journal.write_verdict(test.number, test.entries[-1])
        self._report_event("info", f"Verdict of {test.name or 'the test'}: {verdict}. {reason}".strip())
