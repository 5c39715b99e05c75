"""Signals that the code does not know are recorded, replayed, exported and described under their names."""

import math
from unittest.mock import Mock

import pytest
from nptdms import TdmsFile

from acquisition import recorder
from acquisition.campaign import Campaign
from acquisition.dataset import Dataset
from acquisition.recorder import ReadingRow, Recorder, SampleChunk
from acquisition.recording import Recording
from rig.jobs.info import info


def test_plain_nptdms_reads_further_signals_in_si(record_take):
    campaign, take = record_take()
    readings = TdmsFile.read(campaign.get_recording_path(take))["readings"]
    assert (readings["oil"][:].tolist(), readings["oil"].properties["unit_string"]) == ([313.15, 315.15], "K")
    assert readings["camber_set"][0] == math.radians(2)


def test_a_replay_has_every_signal_by_name(record_take):
    campaign, take = record_take()
    with campaign.open_recording(take) as reader:
        (block,) = reader.read_blocks(["az"])
    assert [block.readings.get_value("oil", sample) for sample in (0, 4, 5)] == [313.15, 313.15, 315.15]
    assert block.readings.get_main_axes(0).tolist() == [980.665, 2e5, 10]
    assert math.isnan(block.readings.get_value("ambient", 0))


def test_tables_show_further_signals_in_their_units(record_take):
    campaign, _ = record_take()
    data = Dataset(campaign.directory)
    readings, state = data.readings("take"), data.states().iloc[0]
    assert readings[["oil [degC]", "camber_set [deg]"]].to_numpy().tolist() == [[40, 2], [42, 2]]
    columns = ["camber [deg]", "camber_mean [deg]", "oil_mean [degC]", "oil_sd [degC]"]
    assert state[columns].tolist() == pytest.approx([2, 1.9, 41, 1])
    assert (data.frame("take").attrs["camber_deg"], state["tire"]) == (2, "T-1")
    recordings, _, signals = info(campaign.directory).tables
    assert recordings.rows[0][recordings.columns.index("camber [deg]")] == pytest.approx(2)
    assert signals.rows == [["camber", "deg", "axis", 1], ["oil", "degC", "signal", 1]]


@pytest.mark.parametrize(("wall_time_s", "row_count"), [(0.0, 0), (0.5, 1)])
def test_an_unsynced_log_is_written_after_half_a_second_of_wall_time(
    out, monkeypatch, wall_time_s, row_count
):
    monkeypatch.setattr(recorder, "time", clock := Mock(monotonic=Mock(return_value=0.0)))
    log_recorder = Recorder(Campaign.open_or_create(out), 10.0, Mock(), durable=False)
    clock.monotonic.return_value = wall_time_s
    rows = [ReadingRow(0, 0.0, {}, {}, 0.0, 0.0)]
    log_recorder.push(SampleChunk(0, 5, None, rows, new_recording=Recording("log", (), "log")))
    assert len(Dataset(out).readings("log")) == row_count
    log_recorder.close()
