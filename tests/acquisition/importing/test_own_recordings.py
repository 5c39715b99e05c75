"""A run's takes keep their outcome, obstacles and signals when they leave their campaign."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from nptdms import TdmsFile

from acquisition.campaign import Campaign
from acquisition.recording import RecordingEvent
from acquisition.stored_format import UNKNOWN_OUTCOME_FAULT
from rig.jobs.export import export
from rig.jobs.files import import_files
from rig.jobs.verifying import verify
from tests.support import ROOT


def import_copy(path, tmp_path, **options):
    copy = shutil.copy(path, tmp_path / f"copy{path.suffix}")
    return import_files(copy, tmp_path / "imported", **options)[0].recording


def list_obstacles(directory, name):
    campaign = Campaign(directory)
    with campaign.open_recording(campaign.find_recording(name)) as reader:
        return [event.value for event in reader.read_events() if event.kind == "obstacle"]


@pytest.mark.parametrize(("faults", "outcome"), [((), "good"), (("a gap",), "failed")])
def test_the_file_carries_the_outcome(record_take, tmp_path, faults, outcome):
    campaign, take = record_take(faults=faults)
    path = campaign.get_recording_path(take)
    assert TdmsFile.read(path).properties["outcome"] == outcome
    assert [finding.condition for finding in verify(campaign.directory)] == ["ok"]
    imported = import_copy(path, tmp_path)
    assert (imported.faults, imported.trainable) == (faults, not faults)
    assert (imported.signals, imported.conditions, imported.tire) == (take.signals, take.conditions, "T-1")


def test_a_later_amendment_of_the_outcome_reaches_the_file(record_take, tmp_path):
    campaign, take = record_take()
    campaign.declare_recordings([replace(take, faults=("loose sensor",))])
    assert [finding.condition for finding in verify(campaign.directory)] == ["ok"]
    assert import_copy(campaign.get_recording_path(take), tmp_path).faults == ("loose sensor",)


def test_an_amendment_does_not_conceal_a_changed_file(record_take):
    campaign, take = record_take()
    path = campaign.get_recording_path(take)
    path.write_bytes(path.read_bytes().replace(b"T-1", b"T-2"))
    campaign.declare_recordings([take])
    assert [finding.condition for finding in verify(campaign.directory)] == ["changed"]


def test_a_take_without_its_last_segment_is_not_trainable(record_take, tmp_path):
    campaign, take = record_take()
    path = campaign.get_recording_path(take)
    os.truncate(path, path.read_bytes().rindex(b"TDSm"))
    assert import_copy(path, tmp_path, assume_good=True).faults == ("it was interrupted",)


@pytest.mark.parametrize("format", ["csv", "mat", "mf4", "parquet"])
def test_an_exported_failed_take_is_not_trainable(record_take, tmp_path, format):
    campaign, _ = record_take(faults=("a gap",))
    (path,) = export(campaign.directory, tmp_path / "to", format)
    assert path.name == f"take_FAILED-TAKE.{format}"
    path = path if format == "csv" else path.rename(path.with_stem("renamed"))
    assert not import_files(path, tmp_path / "imported")[0].recording.trainable


def test_a_note_is_no_obstacle(record_take, tmp_path):
    events = [RecordingEvent(1, "obstacle: none seen"), RecordingEvent.for_obstacle(2, "cleat")]
    campaign, take = record_take(events=events)
    import_copy(campaign.get_recording_path(take), tmp_path)
    assert (
        list_obstacles(campaign.directory, "take")
        == list_obstacles(tmp_path / "imported", "copy")
        == ["cleat"]
    )


@pytest.fixture
def released_take(tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/format-1.zip", tmp_path)
    (path,) = tmp_path.glob("campaign/recordings/run001_*take*")
    return path


def test_a_released_take_is_trusted_only_from_its_campaign_or_on_request(released_take, tmp_path):
    assert import_files(released_take, tmp_path / "direct")[0].recording.trainable
    assert import_copy(released_take, tmp_path).faults == (UNKNOWN_OUTCOME_FAULT,)
    assert import_copy(released_take, tmp_path, assume_good=True).trainable


@pytest.mark.parametrize(("level", "expected"), [("info", ["cleat"]), ("note", [])])
def test_the_journal_tells_a_released_obstacle_from_a_note(released_take, tmp_path, level, expected):
    journal, text = tmp_path / "campaign/journal.jsonl", '"text": "obstacle: cleat"'
    journal.write_text(journal.read_text().replace(f'"level": "info", {text}', f'"level": "{level}", {text}'))
    import_files(released_take, tmp_path / "imported")
    assert list_obstacles(tmp_path / "campaign", released_take.stem) == expected
    assert list_obstacles(tmp_path / "imported", released_take.stem) == expected


def test_a_released_take_gives_its_temperature_by_name(released_take, tmp_path):
    campaign = Campaign(tmp_path / "campaign")
    with campaign.open_recording(campaign.find_recording(released_take.stem)) as reader:
        expected = TdmsFile.read(released_take)["readings"]["temperature_k"][:]
        np.testing.assert_array_equal(reader.load_readings().get_column("temperature"), expected)
