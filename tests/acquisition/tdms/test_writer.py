import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nptdms import TdmsFile

from acquisition.recording import Channel, Recording, RecordingEvent, Track
from acquisition.tdms.writer import RecordingWriter, compute_checksum

TDMS_UINT32 = 7


@pytest.mark.parametrize(
    ("started", "expected"),
    [
        ("2026-03-01T10:00:00.250+02:00", "2026-03-01T08:00:00.250"),
        ("2026-03-01T10:00:00", "1904-01-01"),
        ("", "1904-01-01"),
    ],
)
def test_a_channel_has_the_waveform_properties_that_nis_tools_expect(tmp_path, started, expected):
    track, path = Track("signals", 100.0, (Channel("a", "g", scale=(0.0, 0.5)),)), tmp_path / "take.tdms"
    writer = RecordingWriter(path, Recording("take", (track,), started=started))
    for _ in range(2):
        writer.write({"signals": {"a": np.arange(50, dtype=np.int32) << 17}})
    writer.close()
    channel = TdmsFile.read(path)["signals"]["a"]
    assert [channel.properties[f"wf_{key}"] for key in ("samples", "xname", "xunit_string")] == [
        50,
        "Time",
        "s",
    ]
    assert channel.time_track(absolute_time=True)[0] == np.datetime64(expected)
    assert channel[-1] == 49 << 16
    assert b"NI_Number_Of_Scales" + struct.pack("<II", TDMS_UINT32, 1) in path.read_bytes()


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 2), st.booleans()), min_size=1, max_size=12))
def test_segments_of_repeating_layouts_read_back_with_the_declared_checksum(tmp_path_factory, segments):
    path = tmp_path_factory.mktemp("segments") / "take.tdms"
    track = Track("signals", 100.0, (Channel("a"), Channel("b")))
    writer, values, rows = RecordingWriter(path, Recording("take", (track,))), [], []
    for sample_count, row_count, has_event in segments:
        counts = np.arange(len(values), len(values) + sample_count, dtype=np.int32)
        loads = np.arange(len(rows), len(rows) + row_count, dtype=float)
        events = [RecordingEvent(len(values), "event")] * has_event
        writer.write({"signals": {"a": counts, "b": -counts}}, {"load_n": loads} if row_count else {}, events)
        values, rows = [*values, *counts], [*rows, *loads]
    assert writer.close().checksum == compute_checksum(path)
    file = TdmsFile.read(path)
    assert list(file["signals"]["a"][:]) == list(-file["signals"]["b"][:]) == values
    assert not rows or list(file["readings"]["load_n"][:]) == rows
