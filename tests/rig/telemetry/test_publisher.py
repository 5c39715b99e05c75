import math
import time
from types import SimpleNamespace

from estimation.force.statuses import LOAD_CELL_MISMATCH, OK
from estimation.interface import ForceEstimate
from rig.jobs import running
from rig.simulator import Simulation
from rig.telemetry.live_model import EstimateRecord
from rig.telemetry.publisher import Publisher
from tests.rig.rigs import make_small_settings, single_take


def make_model():
    return SimpleNamespace(name="m", failure=None, dropped_sample_count=0, close=lambda: None)


def make_record(time_s, status=OK):
    estimate = ForceEstimate(0, *[math.nan] * 3, status, math.nan, 300.0, "41 kgf apart" * (status != OK))
    return EstimateRecord("m", "force", "take", estimate, time_s, simulated=True)


def test_a_failing_estimate_subscriber_is_reported_once_and_affects_no_other(mocker):
    failing, working, model = mocker.Mock(), mocker.Mock(), make_model()
    failing.name, failing.write_estimates.side_effect = "the table", OSError("disk full")
    publisher = Publisher([model], lambda: None, lambda: 0, [failing, working])
    for time_s in range(3):
        model.publish([make_record(time_s)])
    publisher.close_estimates()
    assert (failing.write_estimates.call_count, working.write_estimates.call_count) == (1, 3)
    assert working.close.call_count == failing.close.call_count == 1
    assert list(publisher.pop_warnings()) == [
        "Writing to the table failed (disk full). The recording is not affected."
    ]
    assert not list(publisher.pop_warnings())


def test_each_interval_of_load_cell_mismatches_gives_two_warnings():
    model = make_model()
    publisher = Publisher([model], lambda: None, lambda: 0)
    for time_s in range(30):
        model.publish([make_record(time_s, LOAD_CELL_MISMATCH if time_s in (3, 4, 6, 28) else OK)])
    publisher.close_estimates()
    first_start, first_end, _, last_end = publisher.pop_warnings()
    assert "41 kgf apart" in first_start
    assert "from 3.0 s to 6.0 s. Estimates withheld: 3." in first_end
    assert "from 28.0 s to 28.0 s. Estimates withheld: 1." in last_end


def test_a_status_subscriber_that_hangs_or_fails_does_not_disturb_the_run(tmp_path):
    def hang_and_fail(status):
        time.sleep(0.3)
        raise RuntimeError

    run = running.run(
        single_take, tmp_path / "out", simulate=Simulation(make_small_settings()), watch=hang_and_fail
    )
    assert run.outcome == "done"
