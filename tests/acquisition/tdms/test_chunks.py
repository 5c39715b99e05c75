"""The chunk index against npTDMS's own reading of the same files."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nptdms import TdmsFile
from nptdms.common import ObjectPath

from acquisition.tdms.chunks import ChunkIndex
from tests.support import ROOT

TDMS_TYPES = {"i2": 2, "i4": 3, "f8": 10}
DATA = ROOT.parent / "shared" / "data"
SAMPLE_FILES = sorted([*DATA.glob("formats/**/*.tdms"), *DATA.glob("inner-liner/*.tdms")])


def encode_segment(generator, byte_order, is_interleaved, chunk_count, header, segment_index):
    """`header` is "new" for a full object list, "same" for reused layouts, and "none" for no metadata."""
    metadata = struct.pack(f"{byte_order}I", len(TDMS_TYPES))
    for name, data_type in TDMS_TYPES.items():
        path = f"/'group'/'{name}'".encode()
        metadata += struct.pack(f"{byte_order}I", len(path)) + path
        is_new = header == "new" or not segment_index
        metadata += struct.pack(f"{byte_order}IIIQ", 20, data_type, 1, 5) if is_new else bytes(4)
        metadata += struct.pack(f"{byte_order}II1sII2s", 1, 1, b"p", 0x20, 2, b"ab")
    metadata = b"" if header == "none" and segment_index else metadata
    shapes = [(name, byte_order + name, () if is_interleaved else (5,)) for name in TDMS_TYPES]
    values = np.zeros(chunk_count * (5 if is_interleaved else 1), shapes)
    for name in TDMS_TYPES:
        values[name] = generator.integers(-30_000, 30_000, values[name].shape)
    flags = 8 | 2 * bool(metadata) | 4 * (header == "new") | 32 * is_interleaved | 64 * (byte_order == ">")
    sizes = struct.pack(f"{byte_order}IQQ", 4713, len(metadata) + values.nbytes, len(metadata))
    return b"TDSm" + struct.pack("<I", flags) + sizes + metadata + values.tobytes()


def assert_index_matches_nptdms(content, start_fraction):
    file = io.BufferedReader(io.BytesIO(content))
    tdms, index = TdmsFile.open(file), ChunkIndex(file)
    for group in TdmsFile.read(io.BytesIO(content)).groups():
        for channel in group.channels():
            if len(channel) and channel.dtype.kind in "iuf":
                start = int(start_fraction * len(channel))
                values = index.read_unscaled(tdms[group.name][channel.name], start, len(channel))
                np.testing.assert_array_equal(values, channel.raw_data[start:])
                if (indexed := index.read_indexed(channel.path, start, len(channel))) is not None:
                    np.testing.assert_array_equal(indexed, values, strict=True)
        for path, values in (index.read_group(group.path) or {}).items():
            np.testing.assert_array_equal(values, group[ObjectPath.from_string(path).channel].raw_data)


@given(
    st.sampled_from("<>"),
    st.lists(
        st.tuples(st.booleans(), st.integers(1, 3), st.sampled_from(["new", "same", "none"])),
        min_size=1,
        max_size=4,
    ),
    st.integers(0, 60),
    st.floats(0, 0.99),
)
def test_any_layout_reads_as_in_nptdms_even_if_truncated(byte_order, segments, cut_bytes, start_fraction):
    generator = np.random.default_rng(0)
    content = b"".join(
        encode_segment(generator, byte_order, *segment, index) for index, segment in enumerate(segments)
    )
    assert_index_matches_nptdms(content[: len(content) - cut_bytes], start_fraction)


def test_a_regular_file_is_read_without_loading_a_chunk(mocker):
    file = io.BufferedReader(io.BytesIO(encode_segment(np.random.default_rng(0), "<", False, 2, "new", 0)))
    channel = TdmsFile.open(file)["group"]["i4"]
    expected, read_data = channel[3:8], mocker.spy(channel, "read_data")
    np.testing.assert_array_equal(ChunkIndex(file).read_unscaled(channel, 3, 8), expected)
    read_data.assert_not_called()
    np.testing.assert_array_equal(ChunkIndex(file).read_indexed(channel.path, 3, 8), expected)
    np.testing.assert_array_equal(ChunkIndex(file).read_group("/'group'")[channel.path][3:8], expected)


@pytest.mark.parametrize("path", SAMPLE_FILES, ids=lambda path: path.name)
def test_other_programs_files_read_as_in_nptdms(path):
    assert_index_matches_nptdms(path.read_bytes(), 0.3)
