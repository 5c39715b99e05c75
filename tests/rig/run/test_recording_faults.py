"""Faults of the DAQ and the disk, at several phases of a run."""

import pytest

from acquisition.campaign import split_contiguous
from acquisition.errors import RefusedError
from tests.rig.rigs import (
    assert_safe_order,
    make_small_settings,
    single_take,
)
from tests.rig.safety.fault_helpers import PHASES, assert_files_verify, at_each_phase


@at_each_phase
def test_an_overrun_is_a_gap_with_its_length_that_no_recording_spans(run, time_s):
    trial = run(single_take, faults=[f"overrun@{time_s}s"])
    (gap,) = trial.run.gaps
    before, after = split_contiguous(trial.campaign.list_recordings())
    assert before[-1].first_sample + before[-1].tracks[0].samples == gap.sample
    assert after[0].first_sample == gap.sample + gap.samples and gap.estimated
    assert gap.sample <= time_s * 1e4 <= gap.sample + gap.samples
    assert [take.trainable for take in trial.takes] == ([False, True] if time_s == PHASES["take"] else [True])


@at_each_phase
@pytest.mark.parametrize("fault", ["unplug", "stall"])
def test_a_lost_daq_stops_the_rig_and_the_slow_readings_go_on(run, fault, time_s):
    trial = run(single_take, faults=[f"{fault}@{time_s}s"], expect="failed")
    log = trial.campaign.list_recordings()[-1]
    with trial.campaign.open_recording(log) as reader:
        assert reader.read_reading_columns()["speed_m_s"][-1] < 0.2
    assert trial.run.trip == "daq" and trial.run.gaps[0].sample == log.first_sample
    assert_safe_order(trial.truth)
    assert_files_verify(trial, time_s)


@at_each_phase
def test_a_full_disk_stops_the_rig_in_order_and_the_files_open(run, time_s):
    trial = run(single_take, faults=[f"disk-full@{time_s}s"], expect="failed")
    assert trial.run.trip == "recording" and "No space left" in trial.run.reason
    assert sum(recording.duration_s for recording in trial.campaign.list_recordings()) >= time_s - 1
    assert_safe_order(trial.truth)


def test_too_little_disk_is_refused_before_the_run(run, tmp_path):
    with pytest.raises(RefusedError, match="MB free"):
        run(single_take, rig=make_small_settings(recording={"reserve_mb": 10**9}))
    assert not (tmp_path / "campaign").exists()


def test_a_disk_that_fills_up_stops_the_run_while_the_stop_can_still_be_recorded(run, mocker):
    free = iter([1e12])
    mocker.patch("shutil.disk_usage", lambda path: mocker.Mock(free=next(free, 5e6)))
    trial = run(single_take, expect="failed")
    assert "nearly full" in trial.run.reason
    assert_files_verify(trial, 0)
