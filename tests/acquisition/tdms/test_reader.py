import numpy as np
import pytest
from nptdms import TdmsFile

from acquisition.blocks import Conditions
from acquisition.campaign import Campaign
from acquisition.recording import Channel, Gap, Recording, RecordingEvent, Track
from acquisition.tdms.writer import RecordingWriter
from tests.support import add_recording

COUNTS = np.arange(-200, 200, dtype=np.int16)
CHANNELS = (Channel("a", "g", scale=(1.0, 0.5)), Channel("b", "V"))


def write_four_segments(directory, gaps=()):
    campaign = Campaign.open_or_create(directory)
    recording = Recording("take", (Track("signals", 1000.0, CHANNELS, gaps=gaps),))
    campaign.declare_recordings([recording])
    writer = RecordingWriter(campaign.get_recording_path(recording), recording)
    for start in range(0, 400, 100):
        part, level = COUNTS[start : start + 100], np.array([float(start)])
        readings = {"sample": np.array([start]), "load_n": level, "pressure_pa": level, "speed_m_s": level}
        writer.write({"signals": {"a": part, "b": -part}}, readings, [RecordingEvent(start, f"at {start}")])
    campaign.declare_recordings([writer.close()])
    return campaign


def test_plain_nptdms_reads_a_recording_scaled_and_timed(tmp_path):
    campaign = write_four_segments(tmp_path)
    file = TdmsFile.read(campaign.get_recording_path(campaign.find_recording("take")))
    np.testing.assert_array_equal(file["signals"]["a"][:], 1 + COUNTS / 2)
    assert file["signals"]["a"].time_track()[-1] == pytest.approx(0.399)
    assert list(file["events"]["text"][:]) == ["at 0", "at 100", "at 200", "at 300"]


@pytest.mark.parametrize("tail", [b"", bytes(4096)])
def test_a_truncated_file_opens_with_its_complete_segments(tmp_path, tail):
    campaign = write_four_segments(tmp_path)
    path = campaign.get_recording_path(campaign.find_recording("take"))
    content, lengths = path.read_bytes(), set()
    starts = [at for at in range(len(content)) if content.startswith(b"TDSm", at)]
    for cut in starts if tail else range(0, len(content), 7):
        path.write_bytes(content[:cut] + tail)
        found = campaign.find_recording("take")
        assert found.interrupted
        assert not found.trainable
        with campaign.open_recording(found) as reader:
            np.testing.assert_array_equal(reader.read_values(["b"])[0], -COUNTS[: found.tracks[0].samples])
        lengths.add(found.tracks[0].samples)
    assert lengths == {0, 100, 200, 300}


def test_blocks_end_at_a_gap_and_carry_the_current_readings(tmp_path):
    campaign = write_four_segments(tmp_path, gaps=(Gap(170, 2.0),))
    with campaign.open_recording(campaign.find_recording("take")) as reader:
        blocks = list(reader.read_blocks(["a"], size=150, offset=1000))
    assert [(b.start, b.starts_recording, b.after_gap) for b in blocks] == [
        (1000, True, False),
        (1150, False, False),
        (1170, False, True),
        (1320, False, False),
    ]
    assert [blocks[2].readings.get_main_axes(sample)[0] for sample in (1170, 1199, 1200, 1319)] == [
        100,
        100,
        200,
        300,
    ]


def test_a_recording_without_readings_has_its_stated_conditions(tmp_path):
    recording = add_recording(tmp_path, "one", 100.0, {"a": np.zeros(5)}, conditions=Conditions(speed_m_s=3))
    with Campaign(tmp_path).open_recording(recording) as reader:
        np.testing.assert_array_equal(reader.load_readings().get_main_axes(2), [np.nan, np.nan, 3])
