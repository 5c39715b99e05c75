"""Faults of the sensors: which reject a take, and which end the run."""

import pytest

from rig import protocol
from rig import units as u
from tests.rig.rigs import (
    STATE,
    assert_safe_order,
    make_small_settings,
    single_take,
)
from tests.rig.safety.fault_helpers import assert_files_verify

before_and_in_the_take = pytest.mark.parametrize("time_s", [0, 10, 16.5])


@before_and_in_the_take
@pytest.mark.parametrize("fault", ["flat-lead", "railed-lead", "floating-lead", "load-cell-offset"])
def test_a_sensor_fault_halts_a_campaign(run, fault, time_s):
    trial = run(single_take, faults=[f"{fault}@{time_s}s"], expect="failed")
    assert trial.run.trip == "sensor"
    assert_safe_order(trial.truth)
    assert_files_verify(trial, time_s)


@before_and_in_the_take
@pytest.mark.parametrize(
    ("fault", "cause"), [("dropout", "clean contacts"), ("hum", "hum"), ("clipping", "clips")]
)
def test_a_bad_take_is_kept_marked_and_redone(run, fault, cause, time_s):
    trial = run(single_take, faults=[f"{fault}@{time_s}s+{22 - time_s}s"])
    bad, good = trial.takes
    assert cause in "".join(bad.faults) and not bad.trainable and bad.duration_s == 6
    assert good.trainable


@before_and_in_the_take
@pytest.mark.parametrize("fault", ["arcing", "loose-sensor"])
def test_faults_that_corrupt_single_revolutions_cause_no_machine_trip(run, fault, time_s):
    trial = run(single_take, faults=[f"{fault}@{time_s}s"], expect=None)
    assert trial.run.trip in ("", "sensor") and trial.takes[0].duration_s == 6
    assert_safe_order(trial.truth)


def test_a_take_is_redone_a_set_number_of_times_and_the_run_reports_it(run):
    trial = run(
        single_take, rig=make_small_settings(takes={"redos": 1}), faults=["dropout@0s"], expect="failed"
    )
    assert [take.result for take in trial.run.takes] == ["rejected"] * 2
    assert "No good attempt at take 1" in trial.run.reason


@pytest.mark.parametrize("speed_kmh", [20, 75, 94, 150, 250])
def test_a_healthy_take_passes_at_speeds_that_beat_with_the_mains_or_the_loop(run, speed_kmh):
    @protocol
    def at_speed(rig):
        rig.reach(**STATE | {"speed": speed_kmh * u.kph})
        rig.record(10 * u.s)

    assert [take.result for take in run(at_speed).run.takes] == ["done"]
