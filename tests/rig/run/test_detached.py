"""A run in its own process."""

import time

import pytest

from acquisition.errors import RefusedError
from rig.jobs import detached, running


def test_a_checked_plan_is_started_although_its_script_has_been_edited(script, tmp_path):
    plan = running.check(script("rig.note('checked')"))
    script("rig.note('edited')")
    attached, deadline_s = detached.start(plan, tmp_path / "out", simulate=True), time.monotonic() + 60
    while not attached.read_status().outcome and time.monotonic() < deadline_s:
        time.sleep(0.05)
    assert attached.read_status().outcome == "done"
    assert [event.text for event in attached.read_status().events if event.level == "note"] == ["checked"]


def test_a_refusal_is_raised_in_the_caller(tmp_path):
    with pytest.raises(RefusedError, match="400 km/h"):
        detached.start("load_sweep", tmp_path / "out", simulate=True, values={"speed": "400 km/h"})
