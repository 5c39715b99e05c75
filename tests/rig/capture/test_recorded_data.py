"""Crashes, truncated files, checksums and snapshots."""

import numpy as np
import pytest

from acquisition.campaign import Campaign
from rig import protocol
from rig import units as u
from rig.control import history
from rig.jobs.verifying import verify
from tests.rig.rigs import KGF, STATE, join_event_texts, make_small_settings, single_take
from tests.support import run_tirerig


def list_trainable_loads_kgf(campaign):
    return [
        round(recording.conditions.load_n / KGF)
        for recording in campaign.list_recordings()
        if recording.trainable
    ]


def test_after_a_crash_the_files_open_and_resume_makes_the_rest(tmp_path):
    out = tmp_path / "out"
    command = ["run", "load_sweep", "--simulate", "--out", out, "--yes"]
    assert run_tirerig(*command, "--set", "dwell=4s", "--fault", "crash@25s").returncode == 1
    recordings = Campaign(out).list_recordings()
    assert recordings[-1].interrupted and sum(recording.duration_s for recording in recordings) >= 24
    assert [run.outcome for run in history.runs(Campaign(out))] == ["interrupted"]
    assert [result.condition for result in verify(out)].count("unclosed") == 1
    resumed = run_tirerig(*command, "--resume")
    assert resumed.returncode == 0, resumed.stderr
    assert list_trainable_loads_kgf(Campaign(out)) == [150, 210, 270, 330, 420]


def test_a_cut_file_loses_under_a_second_and_verify_finds_it(run):
    trial = run(single_take)
    (take,) = trial.takes
    path = trial.campaign.get_recording_path(take)
    with trial.campaign.open_recording(take) as reader:
        whole = reader.read_values(["radial"])
    path.write_bytes(path.read_bytes()[: take.size_bytes * 2 // 3])
    (cut,) = trial.takes
    with trial.campaign.open_recording(cut) as reader:
        left = reader.read_values(["radial"])
    assert 3 <= cut.duration_s <= 4 and not cut.trainable
    assert np.array_equal(left, whole[:, : left.shape[1]])
    checked = run_tirerig("verify", trial.campaign.directory)
    assert checked.returncode == 1 and f"{path.name}  changed" in checked.stdout


def test_verify_finds_a_flipped_bit_a_lost_file_and_an_edited_protocol(run):
    trial = run(single_take)
    changed, lost, _ = map(trial.campaign.get_recording_path, trial.campaign.list_recordings())
    content = bytearray(changed.read_bytes())
    content[-5] ^= 1
    changed.write_bytes(content)
    lost.rename(lost.with_name("renamed.tdms"))
    (trial.run.directory / "protocol.py").write_text("tidied")
    assert {
        result.file.split("/")[-1]: result.condition
        for result in verify(trial.campaign.directory)
        if result.condition != "ok"
    } == {
        changed.name: "changed",
        lost.name: "missing",
        "renamed.tdms": "not in the journal",
        "protocol.py": "changed",
    }


@protocol
def long_run(rig):
    rig.snapshots(4 * u.s, every=2 * u.min)
    rig.reach(**STATE)
    rig.hold(5 * u.min)


def test_a_long_run_rolls_its_logs_and_keeps_snapshots(run):
    campaign = run(long_run, rig=make_small_settings(recording={"roll": "1 min"})).campaign
    recordings = campaign.list_recordings()[1:]  # less the moment before the script's first step
    assert [recording.role for recording in recordings] == ["snapshot", "log", "log"] * 3
    assert [recording.first_sample for recording in recordings[::3]] == [500, 1_200_500, 2_400_500]
    times_s = []
    for recording in recordings:
        with campaign.open_recording(recording) as reader:
            times_s += reader.read_reading_columns()["time_s"].tolist()
    assert np.diff(times_s).max() < 0.6 and times_s[-1] > 320


@pytest.mark.parametrize("fault", ["burst", "unplug"])
def test_the_minute_before_a_trip_is_kept(run, fault):
    campaign = run(long_run, faults=[f"{fault}@150s"], expect="failed").campaign
    (before,) = [recording for recording in campaign.list_recordings() if "before_trip" in recording.name]
    assert 60 <= before.duration_s <= 61.1 and before.details["contacts"] > 380
    assert before.first_sample / 1e4 + before.duration_s == pytest.approx(150, abs=0.6)


def test_in_a_long_run_a_broken_lead_raises_one_alarm_and_the_run_goes_on(run):
    assert join_event_texts(run(long_run, faults=["flat-lead@60s"]), "alarm").count("Check the sensor") == 1


def test_a_long_run_needs_no_accelerometer(run):
    campaign = run(long_run, rig=make_small_settings(daq=None)).campaign
    (log,) = campaign.list_recordings()
    with campaign.open_recording(log) as reader:
        assert np.median(reader.read_reading_columns()["load_n"]) == pytest.approx(300 * KGF, rel=0.01)
