"""Reads a stored recording up to its last complete segment, so a truncated file needs no repair."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile
from nptdms.common import ObjectPath
from numpy.typing import NDArray

from acquisition import stored_format
from acquisition.blocks import Block, Floats, Readings
from acquisition.errors import FailedError
from acquisition.journal import Journal
from acquisition.recording import Recording, RecordingEvent, Track
from acquisition.stored_format import EVENTS_GROUP, READINGS_GROUP
from acquisition.tdms.chunks import ChunkIndex

BLOCK_SAMPLES = 1 << 16  # Larger temporaries are memory-mapped anew each time, which is slower.
_LEAD_IN = struct.Struct("<4s8xQ8x")  # The tag, and the segment's length after these 28 bytes.


class CompleteSegmentsFile(io.BufferedReader):
    """A TDMS file that appears to end after its last complete segment."""

    def __init__(self, path: Path) -> None:
        raw = _TruncatedFileView(path)
        super().__init__(raw)  # Buffered, because npTDMS reads a few bytes at a time.
        self.end = raw.end


class _TruncatedFileView(io.FileIO):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        size, self.end = path.stat().st_size, 0
        while self.end + _LEAD_IN.size <= size:
            super().seek(self.end)
            tag, length = _LEAD_IN.unpack(super().read(_LEAD_IN.size))
            if tag != b"TDSm" or not 0 < length <= size - self.end - _LEAD_IN.size:
                break
            self.end += _LEAD_IN.size + length
        super().seek(0)

    def readinto(self, buffer: Any, /) -> int:
        return super().readinto(memoryview(buffer)[: max(self.end - self.tell(), 0)])

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return super().seek(self.end + offset) if whence == io.SEEK_END else super().seek(offset, whence)


class RecordingReader(AbstractContextManager["RecordingReader"]):
    """An open recording. Memory use depends on the requested interval, not on the file's size."""

    def __init__(self, path: Path, recording: Recording, journal: Journal | None = None) -> None:
        """`journal` tells the obstacles of a file from version 0.1.0 from notes that resemble them."""
        self.recording, self._journal = recording, journal
        try:
            self._file = CompleteSegmentsFile(path)
        except OSError as error:
            raise FailedError(
                f"Recording {recording.name} cannot be read: {path}: {error.strerror}."
            ) from error
        self._chunks = ChunkIndex(self._file)
        if not self._chunks.is_regular:
            self._groups  # noqa: B018  It raises now if the file is damaged.

    @cached_property
    def _groups(self) -> dict[str, dict[str, Any]]:
        """npTDMS's channels, by group and name. It parses the headers three times as slowly as the index."""
        try:
            self._file.seek(0)
            groups = TdmsFile.open(self._file).groups() if self._file.end else []
        except (ValueError, KeyError, struct.error) as error:
            self._file.close()
            cause = f"{self._file.name}: {error}"
            raise FailedError(f"Recording {self.recording.name} is damaged: {cause}") from error
        return {group.name: {channel.name: channel for channel in group.channels()} for group in groups}

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def recover_lengths(self) -> Recording:
        """Return the recording, marked as interrupted, with the track lengths that the file holds."""
        tracks = tuple(
            replace(track, samples=min(map(len, self._groups.get(track.name, {}).values()), default=0))
            for track in self.recording.tracks
        )
        return replace(self.recording, tracks=tracks, interrupted=True)

    def read_raw(self, track: Track, name: str, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """Return channel `name` as it is stored: in counts, if it has a scale."""
        stop = track.samples if stop is None else min(stop, track.samples)
        if stop <= start:
            return np.empty(0)
        if (values := self._chunks.read_indexed(str(ObjectPath(track.name, name)), start, stop)) is not None:
            return values
        return self._chunks.read_unscaled(self._groups[track.name][name], start, stop)

    def read_values(self, names: Sequence[str], start: int = 0, stop: int | None = None) -> Floats:
        """Return a row for each channel in `names`, in the channel's unit."""
        track = self.recording.find_track(names)
        return np.stack(
            [track.get_channel(name).apply_scale(self.read_raw(track, name, start, stop)) for name in names]
        )

    def read_times_s(self, track: Track, start: int = 0, stop: int | None = None) -> Floats:
        if track.time_channel:
            return self.read_raw(track, track.time_channel, start, stop)
        stop = track.samples if stop is None else min(stop, track.samples)
        return track.start_s + np.arange(start, stop) / track.rate_hz

    def read_reading_columns(self) -> dict[str, NDArray[Any]]:
        """Return the stored setpoints and measured values by column; none for another program's file."""
        if (columns := self._chunks.read_group(str(ObjectPath(READINGS_GROUP)))) is not None:
            return {ObjectPath.from_string(path).channel: values for path, values in columns.items()}
        channels = self._groups.get(READINGS_GROUP, {})
        return {
            name: self._chunks.read_unscaled(channel, 0, len(channel)) for name, channel in channels.items()
        }

    def read_events(self) -> list[RecordingEvent]:
        columns = {name: channel[:].tolist() for name, channel in self._groups.get(EVENTS_GROUP, {}).items()}
        journal_entries = self._journal.read_entries() if self._journal else ()
        return stored_format.decode_events(columns, self.recording, journal_entries)

    def load_readings(self) -> Readings:
        """Return the measured values that a run stored, and the stated value of any other signal."""
        stored, conditions = self.read_reading_columns(), self.recording.conditions
        samples = stored.get(stored_format.SAMPLE_COLUMN, np.empty(0))
        if not len(samples):
            return Readings.steady(conditions)
        signals, columns = self.recording.signals_by_name, []
        for name, signal in signals.items():
            column = stored.get(stored_format.get_value_column(name), np.full(len(samples), np.nan))
            if name in conditions.signals and not signal.is_axis and np.isnan(column).all():
                column = np.full(len(samples), conditions.signals[name])
            columns.append(column)
        return Readings(samples, np.column_stack(columns), tuple(signals))

    def read_blocks(
        self, names: Sequence[str], size: int = BLOCK_SAMPLES, offset: int = 0
    ) -> Iterator[Block]:
        """Yield the channels `names` in blocks that end at every gap, with samples counted from `offset`."""
        track, readings = self.recording.find_track(names), self.load_readings()
        readings = readings._replace(sample=readings.sample + offset)
        gap_samples = {gap.before_sample for gap in track.gaps if gap.before_sample < track.samples}
        for interval_start, interval_stop in pairwise(sorted({0, *gap_samples, track.samples})):
            for start in range(interval_start, interval_stop, size):
                stop = min(start + size, interval_stop)
                yield Block(
                    offset + start,
                    self.read_values(names, start, stop),
                    readings.select_interval(offset + start, offset + stop),
                    starts_recording=start == 0,
                    after_gap=start in gap_samples,
                )
