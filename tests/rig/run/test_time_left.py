import pytest

from rig.jobs import running
from rig.run.time_left import estimate_time_left_s
from tests.rig.rigs import three_takes


def test_the_time_left_of_a_resumed_run_leaves_out_the_completed_takes(run):
    campaign = run(three_takes, commands={30: "stop"}, expect="stopped").campaign
    plan = running.check_resume(campaign.directory, protocol=three_takes)
    first_index = plan.remaining_indices[0]
    assert plan.remaining_s < plan.duration_s - 4
    assert estimate_time_left_s(plan, 0, 0) == pytest.approx(plan.remaining_s)
    assert estimate_time_left_s(plan, first_index, 1) == pytest.approx(plan.remaining_s - 1)
    assert estimate_time_left_s(plan, len(plan.steps) - 1, 1e9) == pytest.approx(0)
