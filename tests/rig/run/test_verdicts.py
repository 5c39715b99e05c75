"""Verdicts during a run, and their amendment afterwards."""

import pytest

from acquisition.errors import RefusedError
from rig import protocol
from rig import units as u
from rig.jobs import verdicts
from tests.rig.rigs import STATE, make_small_settings
from tests.support import run_tirerig


@pytest.fixture
def run_test(run):
    return lambda function, **options: run(
        function, rig=make_small_settings(daq=None), expect=None, **options
    )


def list_verdicts(record):
    return [(test.name, test.verdict) for test in record.tests]


def test_software_alone_never_passes_a_tire(run_test):
    @protocol
    def ask_and_pass(rig):
        rig.begin_test("A")
        rig.verdict(rig.ask("Verdict?", ["passed"]))

    assert run_test(ask_and_pass).run.verdict == "awaiting inspection"


def test_an_answer_passes_only_its_own_test_and_only_if_the_tire_has_not_run_since(run_test):
    @protocol
    def three_tests(rig):
        rig.begin_test("inspected")
        rig.verdict(rig.ask("Verdict?", ["passed"]))
        rig.begin_test("not inspected")
        rig.verdict("passed")
        rig.begin_test("inspected before it ran")
        rig.ask("Verdict?", unattended="passed")
        rig.reach(**STATE)
        rig.verdict("passed")

    record = run_test(three_tests, answers=["passed", "passed"]).run
    assert [test.verdict for test in record.tests] == ["passed", *["awaiting inspection"] * 2]
    assert record.verdict == "awaiting inspection"


@protocol
def failed_then_passed(rig):
    rig.begin_test("A")
    rig.verdict("tire failed", "It lost air.")
    rig.verdict(rig.ask("Verdict?", ["passed"]))
    rig.begin_test("B")
    rig.begin_test("C")
    rig.verdict(rig.ask("Verdict?", ["passed"]))


def test_a_failed_test_is_replaced_neither_by_a_later_verdict_nor_by_the_next_test(run_test):
    record = run_test(failed_then_passed, answers=["passed", "passed"]).run
    assert list_verdicts(record) == [("A", "tire failed"), ("B", "awaiting inspection"), ("C", "passed")]
    assert (record.outcome, record.test, record.verdict) == ("failed", "A", "tire failed")


def test_an_invalid_test_raises_an_alarm_and_the_events_give_the_journals_verdict(run_test):
    @protocol
    def hold_in_test(rig):
        rig.begin_test("A")
        rig.hold(10 * u.s)
        rig.verdict("awaiting inspection")

    record = run_test(hold_in_test, commands={2: "skip"}).run
    assert record.verdict == "test invalid"
    assert [event.time_s < 3 for event in record.events if event.level == "alarm"] == [True]
    texts = " ".join(event.text for event in record.events)
    assert "Verdict of A: test invalid" in texts and "awaiting inspection" not in texts


def test_a_resumed_test_is_invalid_but_one_that_had_ended_is_not_repeated(run_test):
    @protocol
    def two_tests(rig):
        rig.begin_test("A")
        rig.verdict("awaiting inspection")
        rig.record(1 * u.s)
        rig.begin_test("B")
        rig.hold(10 * u.s)
        rig.verdict("awaiting inspection")

    first = run_test(two_tests, commands={5: "stop"}).run
    assert list_verdicts(first) == [("A", "awaiting inspection"), ("B", "test invalid")]
    assert list_verdicts(run_test(two_tests, resume=True).run) == [("B", "test invalid")]


def test_any_verdict_is_amended_with_a_reason_and_the_original_stays(run_test):
    campaign = run_test(failed_then_passed, answers=["passed", "passed"]).campaign.directory
    assert list_verdicts(verdicts.inspect(campaign, "Failed"))[1] == ("B", "tire failed")
    with pytest.raises(RefusedError, match="Several tests"):
        verdicts.inspect(campaign, "passed", note="The gauge was faulty.")
    with pytest.raises(RefusedError, match="give the reason with --note"):
        verdicts.inspect(campaign, "invalid", test="A")
    completed = run_tirerig(
        "verdict", campaign, "invalid", "--test=3", "--operator=Shift B", "--note=Wrong load"
    )
    assert "C (SIMULATED): test invalid" in completed.stdout
    test = verdicts.inspect(
        campaign, "passed", test="C", operator="Shift A", note="The load was right."
    ).tests[2]
    assert [(entry.verdict, entry.operator) for entry in test.entries] == [
        ("passed", ""),
        ("test invalid", "Shift B"),
        ("passed", "Shift A"),
    ]
    assert test.reason.endswith("The load was right.")
