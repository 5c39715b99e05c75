from types import SimpleNamespace

import pytest

from acquisition.blocks import Conditions
from rig.control.messages import Take
from rig.report.take_states import list_take_states


def make_run(attempts, outcome=None, trip="", resumes="", planned_count=3):
    takes = [Take(number, result) for number, result in attempts]
    return SimpleNamespace(
        takes=takes, outcome=outcome, trip=trip, resumes=resumes, planned=[Conditions()] * planned_count
    )


@pytest.mark.parametrize(
    ("run", "current_number", "expected"),
    [
        (make_run([(1, "rejected")]), 1, "current pending pending"),
        (make_run([(1, "rejected"), (1, "rejected")]), 2, "given-up current pending"),
        (make_run([(1, "done"), (2, "rejected")], "stopped", "operator"), 0, "done pending pending"),
        (make_run([(1, "done"), (2, "done"), (3, "rejected")], "failed"), 0, "done done given-up"),
        (make_run([(3, "done")], "done", resumes="earlier"), 0, "skipped done done"),
        (make_run([(1, "done")], "done"), 0, "done"),
        (make_run([(1, "done"), (2, "done")], "done", planned_count=1), 0, "done done"),
    ],
)
def test_each_take_has_one_state(run, current_number, expected):
    runs = {"earlier": make_run([(1, "skipped"), (2, "done"), (3, "rejected")], "stopped", "operator")}
    states = list_take_states(run, runs, current_number=current_number)
    assert " ".join(take.state.replace(" ", "-") for take in states) == expected
