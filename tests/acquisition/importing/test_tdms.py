import shutil
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsFile, TdmsWriter

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.importing import tracks
from acquisition.recording import Channel, Gap
from rig.jobs.files import import_files
from tests.support import add_recording

WAVE = {"wf_increment": 9.999999999999999e-05, "unit_string": "V"}
LINEAR = {
    "NI_Scale[0]_Scale_Type": "Linear",
    "NI_Scale[0]_Linear_Slope": 0.1,
    "NI_Scale[0]_Linear_Y_Intercept": 3.0,
}


@pytest.fixture
def write_tdms(tmp_path):
    def write_tdms(*segments):
        with TdmsWriter(str(tmp_path / "a.tdms"), index_file=True) as writer:
            for segment in segments:
                writer.write_segment([ChannelObject(*channel) for channel in segment])
        return tmp_path / "a.tdms"

    return write_tdms


def write_three_segments(write_tdms):
    values = np.arange(30.0)
    return write_tdms(*([("g", "a", part, WAVE), ("g", "b", -part, WAVE)] for part in np.split(values, 3)))


def test_counts_stay_counts_and_scale_as_nptdms_does(import_single, write_tdms):
    path = write_tdms([("g", "a", np.arange(-50, 50, dtype="i2"), WAVE | LINEAR)])
    result, expected = import_single(path), TdmsFile.read(path)["g"]["a"][:]
    assert (result["a"].tolist(), result.track.rate_hz) == (expected.tolist(), 10_000)
    stored = TdmsFile.read(result.campaign.get_recording_path(result.recording))["signals"]["a"]
    assert (stored.raw_data.dtype, stored[:].tolist()) == (np.int16, expected.tolist())


def test_a_scale_that_cannot_be_applied_is_refused(import_single, write_tdms):
    with pytest.raises(RefusedError, match="scale of type Reciprocal"):
        import_single(write_tdms([("g", "a", np.ones(3), WAVE | {"NI_Scale[0]_Scale_Type": "Reciprocal"})]))


def test_groups_rates_starts_and_time_channels(import_single, write_tdms):
    start = np.datetime64("2020-01-01T00:00:00", "us")
    second = np.timedelta64(1, "s")
    segment = [
        ("run 1", "az", np.ones(4), WAVE | {"wf_start_time": start}),
        ("run 2", "az", np.ones(4), WAVE | {"wf_start_time": start + 5 * second}),
        ("readings", "Time", np.array([0, 0.5, 1])),
        ("readings", "load", np.array([True, False, True])),
        ("log", "when", start + np.arange(2) * 4 * second),
        ("log", "heat", np.array([20, 21], "f4")),
        ("log", "note", ["a", "b"]),
    ]
    result = import_single(write_tdms(segment))
    found = {track.names[0]: (track.rate_hz, track.start_s) for track in result.recording.tracks}
    assert found == {"run 1/az": (1e4, 0), "run 2/az": (1e4, 5), "load": (2, 0), "heat": (0.25, 0)}
    assert (result["load"].tolist(), result.recording.started[:19]) == ([1, 0, 1], "2020-01-01T00:00:00")
    assert "note" in result.notes


def test_a_file_truncated_anywhere_gives_its_complete_segments_or_a_refusal(import_single, write_tdms):
    content = write_three_segments(write_tdms).read_bytes()
    ends = [content.index(b"TDSm", 1), content.rindex(b"TDSm"), len(content)]
    for length in range(4, len(content), 13):
        complete_count = 10 * sum(end <= length for end in ends)
        try:
            result = import_single(content[:length], "cut.tdms")
        except RefusedError:
            assert not complete_count
            continue
        assert result["a"].tolist() == list(range(len(result["a"])))
        assert len(result["a"]) >= complete_count
        assert not complete_count or result["b"].tolist() == (-result["a"]).tolist()
        assert length in ends or "cut short" in result.notes


def test_a_tail_of_zeros_and_a_stale_index_hide_nothing(import_single, write_tdms):
    path = write_three_segments(write_tdms)
    index = path.with_suffix(".tdms_index")
    index.write_bytes(index.read_bytes().rpartition(b"TDSh")[0])
    assert len(import_single(path)["a"]) == 30
    result = import_single(path.read_bytes() + bytes(500), "zeros.tdms")
    assert (len(result["b"]), "damaged after byte" in result.notes) == (30, True)
    with pytest.raises(RefusedError, match="only the index"):
        import_single(index)


def make_raw_segment(columns, order, interleaved, chunks):
    """A segment as LabVIEW may write it, which npTDMS's writer cannot."""
    meta = struct.pack(f"{order}I", len(columns))
    for name, values in columns.items():
        path, kind = f"/'g'/'{name}'".encode(), {"i2": 2, "f4": 9, "f8": 10}[values.dtype.str[1:]]
        index = struct.pack(f"{order}IIIQI", 20, kind, 1, len(values) // chunks, 0)
        meta += struct.pack(f"{order}I", len(path)) + path + index
    slices = [
        np.split(values.astype(values.dtype.newbyteorder(order)), len(values) if interleaved else chunks)
        for values in columns.values()
    ]
    data = b"".join(values.tobytes() for row in zip(*slices, strict=True) for values in row)
    flags = 0b1110 | interleaved << 5 | (order == ">") << 6
    return (
        b"TDSm"
        + struct.pack("<I", flags)
        + struct.pack(f"{order}IQQ", 4713, len(meta + data), len(meta))
        + meta
        + data
    )


@settings(max_examples=60)
@given(
    shapes=st.lists(
        st.tuples(st.sampled_from("<>"), st.booleans(), st.integers(1, 3)), min_size=1, max_size=3
    ),
    cut=st.integers(0, 30),
)
def test_any_layout_of_segments_reads_as_nptdms_reads_it(import_single, monkeypatch, tmp_path, shapes, cut):
    monkeypatch.setattr(tracks, "CHUNK_SAMPLES", 7)
    random, content = np.random.default_rng(cut), b""
    for shape in shapes:
        content += make_raw_segment(
            {kind: random.normal(0, 99, 12).astype(kind) for kind in ("i2", "f8", "f4")}, *shape
        )
    result = import_single(content[: len(content) - cut], "a.tdms", rate="1kHz")
    expected = TdmsFile.read(tmp_path / "a.tdms")["g"]
    for name in result.units:
        assert result[name].tolist() == expected[name][: len(result[name])].tolist()
        assert len(result[name]) >= min(len(channel) for channel in expected.channels())


def test_a_tirerig_recording_keeps_its_metadata(import_single, tmp_path):
    channel = Channel("radial", "g", "radial", (1.0, 0.5))
    signals = {channel: np.arange(9, dtype="i2")}
    own = add_recording(tmp_path / "own", "take", 100, signals, simulated=True, role="check", label="wet")
    result = import_single(Campaign(tmp_path / "own").get_recording_path(own))
    assert (result.recording.simulated, result.recording.role, result.recording.label) == (
        True,
        "check",
        "wet",
    )
    assert (result.track.channels, result["radial"][-1]) == ((channel,), 5)


def test_a_failed_take_stays_failed_in_another_campaign(simulated_rig, tmp_path):
    values = {"loads": "300 kgf", "dwell": "20 s"}
    trial = simulated_rig.run("load_sweep", values=values, commands={30: "redo"})
    paths = [trial.campaign.get_recording_path(take) for take in trial.takes]
    imported = [result.recording for result in import_files(paths, tmp_path / "other")]
    assert [take.faults for take in imported] == [("the operator asked for a redo",), ()]
    assert [(take.trainable, take.source_run) for take in imported] == [(False, "run001"), (True, "run001")]

    (loose,) = import_files(shutil.copy(paths[0], tmp_path), tmp_path / "third")
    assert loose.recording.faults == imported[0].faults


def write_stamped_segments(write_tdms, starts_ms, steps_s):
    """Write ten samples for each start, which is in milliseconds."""
    stamps = np.datetime64("2024-01-01", "us") + np.array(starts_ms, "m8[ms]")
    properties = [
        {"wf_start_time": stamp, "wf_increment": step} for stamp, step in zip(stamps, steps_s, strict=True)
    ]
    return write_tdms(*([("g", "a", np.arange(10.0) + 10 * i, item)] for i, item in enumerate(properties)))


def test_a_pause_is_a_gap_but_jitter_of_the_start_times_is_not(import_single, write_tdms):
    result = import_single(write_stamped_segments(write_tdms, [0, 108, 199, 5300], [0.01] * 4))
    assert (result.track.rate_hz, result.track.gaps) == (100, (Gap(30, 5.0),))
    assert result.recording.started == "2024-01-01T00:00:00.000000+00:00"


def test_a_change_of_rate_splits_the_channel(import_single, write_tdms):
    result = import_single(write_stamped_segments(write_tdms, [0, 0, 1000], [0.01, 0.01, 0.05]))
    assert [(track.rate_hz, track.samples, track.start_s) for track in result.recording.tracks] == [
        (100, 20, 0),
        (20, 10, 1),
    ]
    assert result["a_2"].tolist() == list(range(20, 30)) and "20 Hz from 1 s" in result.notes
