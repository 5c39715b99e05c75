"""Reads intervals of a TDMS channel directly from their file offsets.

npTDMS reads a whole chunk for any interval of it. A file saved in one call is one chunk, so each interval
would cost the whole channel's time and memory. npTDMS does not publish offsets, so they are computed here
from the segment headers, as NI's "TDMS File Format Internal Structure" describes them.
"""

import io
import struct
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_LEAD_IN_BYTES = 28
_HAS_METADATA, _NEW_OBJECT_LIST, _INTERLEAVED, _BIG_ENDIAN = 1 << 1, 1 << 2, 1 << 5, 1 << 6
_NO_DATA, _SAME_LAYOUT, _NEW_LAYOUTS = 0xFFFFFFFF, 0, (20, 28)
_DAQMX_SCALER_BYTES = {0x1269: 20, 0x126A: 17, 0x1369: 17}  # By raw data index.
_TIMESTAMP_TYPE = 0x44
_TIMING_PROPERTIES = (b"wf_increment", b"wf_start_offset", b"wf_start_time")
_FLOAT_CODES = {0x09: "f", 0x0A: "d", 0x19: "f", 0x1A: "d"}
_STRING_TYPE = 0x20
_NUMERIC_TYPES = {
    **dict(enumerate(("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"), 0x01)),
    0x19: "f4",
    0x1A: "f8",
    0x21: "?",
}
_TYPE_BYTES = {
    **dict.fromkeys((0x01, 0x05, 0x21), 1),
    **dict.fromkeys((0x02, 0x06), 2),
    **dict.fromkeys((0x03, 0x07, 0x09, 0x19), 4),
    **dict.fromkeys((0x04, 0x08, 0x0A, 0x1A, 0x08000C), 8),
    **dict.fromkeys((0x44, 0x10000D), 16),
}


class _Segment(NamedTuple):
    flags: int
    metadata: bytes
    data_start: int
    data_stop: int
    is_truncated: bool


class _Layout(NamedTuple):
    """One channel's part of a chunk."""

    value_count: int
    value_bytes: int  # 0 for strings
    total_bytes: int
    is_daqmx: bool = False  # Then `total_bytes` is the whole chunk, which the channels share.
    dtype: str = ""  # empty unless the values are plain numbers


Timing = dict[str, float | Fraction]  # Waveform properties; `wf_start_time` is in seconds since 1904.


@dataclass(frozen=True, eq=False)
class _ChunkLayout:
    """The channels of a chunk or, if they are interleaved, of a row."""

    size_bytes: int
    offsets: dict[str, tuple[int, _Layout]]  # by path
    is_interleaved: bool
    stride_sign: int  # negative for big-endian values

    def list_extents(self, path: str, start: int, stop: int) -> list[tuple[int, int, int]]:
        """Return the sample count, position and stride of each run of `path` between two file offsets."""
        offset, layout = self.offsets[path]
        if self.is_interleaved:
            return [((stop - start) // self.size_bytes, start + offset, self.stride_sign * self.size_bytes)]
        count, value_bytes = layout.value_count, layout.value_bytes
        return [
            (min(count, (stop - position) // value_bytes), position, self.stride_sign * value_bytes)
            for position in range(start + offset, stop, self.size_bytes)
        ]

    def find_span(self, paths: Collection[str]) -> tuple[int, int, list[tuple[str, slice]]]:
        """Return the offset and size of the bytes that hold `paths`, and each one's slice of those."""
        bounds = [
            (offset, offset + layout.total_bytes, path)
            for path, (offset, layout) in self.offsets.items()
            if path in paths
        ]
        first, last = (bounds[0][0], bounds[-1][1]) if bounds else (0, 0)
        return (
            first,
            last - first,
            [(path, slice(start - first, stop - first)) for start, stop, path in bounds],
        )


class _ChannelExtents:
    """The file offsets of one channel's values."""

    def __init__(self) -> None:
        self.segment_count = 0  # that have been searched for them
        self.first_samples = array("q", [0])  # The first sample of each extent, then the total count.
        self.positions = array("q")
        self.strides = array("l")  # negative for big-endian values


class ChunkIndex:
    """Indexes the segments up to the first irregular one. npTDMS reads whatever lies beyond it."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.end = 0  # The file offset after the last segment.
        self.is_regular = True  # Every segment is indexed.
        # The waveform properties that segments state, by channel path and the index of the next sample.
        self.timing_changes: defaultdict[str, dict[int, Timing]] = defaultdict(dict)
        self._segments: list[tuple[_ChunkLayout, int, int]] = []  # each with its data's start and stop
        self._extents: defaultdict[str, _ChannelExtents] = defaultdict(_ChannelExtents)
        self._daqmx_sample_counts: defaultdict[str, int] = defaultdict(int)
        self._layouts: dict[str, _Layout] = {}
        self._has_data: dict[str, bool] = {}  # The current object list, in the order of its data.
        for segment in _read_segments(file):
            self.end = segment.data_stop
            if self.is_regular:
                self.is_regular = self._update_objects(segment) and self._index_segment(segment)

    def read_unscaled(self, channel: Any, start: int, stop: int) -> NDArray[Any]:
        """Return the raw values of a numeric npTDMS `channel` from `start` up to `stop`."""
        extents = self._get_extents(channel.path)
        if stop <= extents.first_samples[-1]:
            return self._read_extents(extents, np.dtype(channel.data_type.nptype), start, stop)
        values = channel.read_data(start, stop - start, scaled=False)
        return next(iter(values.values())) if isinstance(values, dict) else values  # DAQmx: by scaler.

    def read_indexed(self, path: str, start: int, stop: int) -> NDArray[Any] | None:
        """Return the raw values of the channel at `path`, or None if only npTDMS can read them."""
        extents = self._get_extents(path)
        if stop > extents.first_samples[-1] or not (dtype := self._layouts[path].dtype):
            return None
        return self._read_extents(extents, np.dtype(dtype), start, stop)

    def read_group(self, group_path: str) -> dict[str, NDArray[Any]] | None:
        """Return each channel of a group whole, by path, or None if only npTDMS can read them.

        One read serves all of them in a chunk, which suits many short channels.
        """
        parts = {path: bytearray() for path in self._layouts if path.startswith(f"{group_path}/")}
        if not (self.is_regular and all(self._layouts[path].dtype for path in parts)):
            return None
        spans = {chunk: chunk.find_span(parts) for chunk in {chunk for chunk, _, _ in self._segments}}
        for chunk, start, stop in self._segments:
            if chunk.is_interleaved or chunk.stride_sign < 0 or (stop - start) % chunk.size_bytes:
                return None
            offset, size_bytes, slices = spans[chunk]
            for position in range(start + offset, stop, chunk.size_bytes):
                self._file.seek(position)
                data = self._file.read(size_bytes)
                for path, channel_slice in slices:
                    parts[path] += data[channel_slice]
        return {path: np.frombuffer(data, self._layouts[path].dtype) for path, data in parts.items()}

    def _get_extents(self, path: str) -> _ChannelExtents:
        """Extents are listed on demand, because most callers read few of a file's channels."""
        extents = self._extents[path]
        for chunk, start, stop in self._segments[extents.segment_count :]:
            if path in chunk.offsets:
                for sample_count, position, stride in chunk.list_extents(path, start, stop):
                    extents.first_samples.append(extents.first_samples[-1] + sample_count)
                    extents.positions.append(position)
                    extents.strides.append(stride)
        extents.segment_count = len(self._segments)
        return extents

    def _update_objects(self, segment: _Segment) -> bool:
        if not segment.flags & _HAS_METADATA:
            return True
        try:
            has_data, layouts, timings = _parse_metadata(segment.metadata, _get_byte_order(segment.flags))
        except (KeyError, ValueError, struct.error):
            return False
        for path, timing in timings.items():
            sample = self._get_extents(path).first_samples[-1] + self._daqmx_sample_counts.get(path, 0)
            self.timing_changes[path].setdefault(sample, {}).update(timing)
        self._has_data = has_data if segment.flags & _NEW_OBJECT_LIST else self._has_data | has_data
        self._layouts |= layouts
        return True

    def _index_segment(self, segment: _Segment) -> bool:
        paths = tuple(compress(self._has_data, self._has_data.values()))
        try:
            layouts = tuple(map(self._layouts.__getitem__, paths))
        except KeyError:  # A channel refers to an earlier layout, and has none.
            return False
        chunk_bytes, chunk = _arrange_chunk(paths, layouts, segment.flags)
        data_bytes = segment.data_stop - segment.data_start
        if not chunk_bytes or data_bytes <= 0:
            return True
        if not chunk or not self._daqmx_sample_counts.keys().isdisjoint(paths):
            for path, layout in zip(paths, layouts, strict=True):  # Only counted; npTDMS reads them.
                self._daqmx_sample_counts[path] += (
                    data_bytes * layout.value_count // max(layout.total_bytes, 1)
                )
            return all(layout.is_daqmx for layout in layouts)
        if data_bytes % chunk_bytes and not segment.is_truncated:
            return False
        self._segments.append((chunk, segment.data_start, segment.data_stop))
        return True

    def _read_extents(
        self, extents: _ChannelExtents, dtype: np.dtype[Any], start: int, stop: int
    ) -> NDArray[Any]:
        values, sample = np.empty(stop - start, dtype), start
        while sample < stop:
            index = bisect_right(extents.first_samples, sample) - 1
            part, stride = (
                values[sample - start : extents.first_samples[index + 1] - start],
                extents.strides[index],
            )
            self._file.seek(extents.positions[index] + (sample - extents.first_samples[index]) * abs(stride))
            if stride != dtype.itemsize:
                data = self._file.read((len(part) - 1) * abs(stride) + dtype.itemsize)
                stored = dtype.newbyteorder(">" if stride < 0 else "<")
                part[:] = np.ndarray(len(part), stored, data, strides=abs(stride))
            elif self._file.readinto(part.data) != part.nbytes:
                raise EOFError("the file was truncated during the read")
            sample += len(part)
        return values


@lru_cache(16)  # Most segments of a file repeat the same few headers.
def _arrange_chunk(
    paths: tuple[str, ...], layouts: tuple[_Layout, ...], flags: int
) -> tuple[int, _ChunkLayout | None]:
    """Return a chunk's size, and its layout unless it has DAQmx data or interleaved strings."""
    chunk_bytes, is_interleaved = sum(layout.total_bytes for layout in layouts), bool(flags & _INTERLEAVED)
    if any(layout.is_daqmx or (is_interleaved and not layout.value_bytes) for layout in layouts):
        return chunk_bytes, None
    offsets, offset = {}, 0
    for path, layout in zip(paths, layouts, strict=True):
        if layout.value_bytes:
            offsets[path] = offset, layout
        offset += layout.value_bytes if is_interleaved else layout.total_bytes
    return chunk_bytes, _ChunkLayout(offset, offsets, is_interleaved, -1 if flags & _BIG_ENDIAN else 1)


def _get_byte_order(flags: int) -> str:
    return ">" if flags & _BIG_ENDIAN else "<"


def _read_segments(file: io.BufferedReader) -> Iterator[_Segment]:
    file_size, position = file.seek(0, io.SEEK_END), 0
    while position + _LEAD_IN_BYTES <= file_size:
        file.seek(position)
        lead_in = file.read(_LEAD_IN_BYTES)
        tag, flags = struct.unpack_from("<4sI", lead_in)
        segment_bytes, metadata_bytes = struct.unpack_from(f"{_get_byte_order(flags)}QQ", lead_in, 12)
        data_start, data_stop = (position + _LEAD_IN_BYTES + size for size in (metadata_bytes, segment_bytes))
        if tag != b"TDSm" or data_start > file_size:
            return
        position = min(data_stop, file_size)
        yield _Segment(flags, file.read(metadata_bytes), data_start, position, data_stop > file_size)


@lru_cache(16)
def _parse_metadata(
    metadata: bytes, byte_order: str
) -> tuple[dict[str, bool], dict[str, _Layout], dict[str, Timing]]:
    """Return by path whether each object has data, the layouts that are new, and the stated timings."""
    stream = io.BytesIO(metadata)

    def read_integer(code: str = "I") -> int:
        return int(struct.unpack(byte_order + code, stream.read(struct.calcsize(code)))[0])

    has_data, layouts, timings = {}, {}, {}
    for _ in range(read_integer()):
        path, index = stream.read(read_integer()).decode(), read_integer()
        has_data[path] = index != _NO_DATA
        if index in _NEW_LAYOUTS:
            data_type, _dimension, value_count = read_integer(), read_integer(), read_integer("Q")
            value_bytes = 0 if data_type == _STRING_TYPE else _TYPE_BYTES[data_type]
            total_bytes = value_count * value_bytes if value_bytes else read_integer("Q")
            layouts[path] = _Layout(
                value_count, value_bytes, total_bytes, dtype=_NUMERIC_TYPES.get(data_type, "")
            )
        elif index in _DAQMX_SCALER_BYTES:
            _data_type, _dimension, value_count = read_integer(), read_integer(), read_integer("Q")
            stream.seek(read_integer() * _DAQMX_SCALER_BYTES[index], io.SEEK_CUR)
            row_bytes = sum(read_integer() for _ in range(read_integer()))
            layouts[path] = _Layout(value_count, 0, value_count * row_bytes, is_daqmx=True)
        elif index not in (_NO_DATA, _SAME_LAYOUT):
            raise ValueError(f"unsupported raw data index {index:#x}")
        timing: Timing = {}
        for _ in range(read_integer()):
            name, data_type = stream.read(read_integer()), read_integer()
            value = stream.read(read_integer() if data_type == _STRING_TYPE else _TYPE_BYTES[data_type])
            if name in _TIMING_PROPERTIES and data_type == _TIMESTAMP_TYPE:
                fixed_point = int.from_bytes(value, "big" if byte_order == ">" else "little", signed=True)
                timing[name.decode()] = Fraction(fixed_point, 1 << 64)
            elif name in _TIMING_PROPERTIES and data_type in _FLOAT_CODES:
                (timing[name.decode()],) = struct.unpack(byte_order + _FLOAT_CODES[data_type], value)
        if timing:
            timings[path] = timing
    return has_data, layouts, timings
