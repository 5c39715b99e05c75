"""Writes one recording as append-only TDMS that plain npTDMS opens and scales."""

import contextlib
import hashlib
import io
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter
from numpy.typing import NDArray

from acquisition import stored_format
from acquisition.atomic import translate_write_errors
from acquisition.recording import Channel, Recording, RecordingEvent, Track
from acquisition.stored_format import EVENTS_GROUP, READINGS_GROUP

_MAX_PENDING_HASH_UPDATES = 16
_MAX_CACHED_HEADERS = 64
_HASH_CHUNK_BYTES = 1 << 20

Columns = Mapping[str, NDArray[Any]]


class _ChannelData(NamedTuple):
    group: str
    name: str
    values: NDArray[Any]
    properties: Mapping[str, Any] | None


class _HashingFile(io.BufferedWriter):
    """A new file that hashes what is written to it, so that the checksum needs no second read."""

    def __init__(self, path: Path, hash_executor: Executor | None) -> None:
        super().__init__(io.FileIO(path, "xb"))
        self._digest, self._hash_executor = hashlib.sha256(), hash_executor
        self._pending_updates: deque[Future[None]] = deque()

    def write(self, data: Any, /) -> int:
        if self._hash_executor:
            self._pending_updates.append(self._hash_executor.submit(self._digest.update, data))
            self._wait_for_updates(_MAX_PENDING_HASH_UPDATES)
        else:
            self._digest.update(data)
        return super().write(data)

    def get_checksum(self) -> str:
        self._wait_for_updates(0)
        return self._digest.hexdigest()

    def _wait_for_updates(self, max_pending_count: int) -> None:
        while len(self._pending_updates) > max_pending_count:
            self._pending_updates.popleft().result()


class RecordingWriter:
    """Each `write` is one flushed segment, so a crash loses only data that was not yet passed to it."""

    def __init__(self, path: Path, recording: Recording, hash_executor: Executor | None = None) -> None:
        """A single-threaded `hash_executor` hashes concurrently; written arrays must then stay unchanged."""
        self._path, self._recording = path, recording
        self._sample_counts = {track.name: 0 for track in recording.tracks}
        self._described_channels: set[tuple[str, str]] = set()
        self._headers: dict[object, bytes] = {}
        self._reading_properties = stored_format.encode_reading_properties(recording.signals)
        with translate_write_errors(path):
            self._file = _HashingFile(path, hash_executor)
        self._tdms = TdmsWriter(self._file)
        self._tdms.open()
        root = RootObject(stored_format.encode_root_properties(recording, is_final=not recording.run))
        self._append_segment([root, *(GroupObject(track.name) for track in recording.tracks)])

    def write(
        self,
        track_columns: Mapping[str, Columns],
        readings: Columns | None = None,
        events: Sequence[RecordingEvent] = (),
    ) -> None:
        """Append raw values, by track and channel. Sample indices count from the recording's start."""
        channels: list[_ChannelData] = []
        for track in self._recording.tracks:
            if columns := track_columns.get(track.name):
                channels += self._list_channel_data(track, columns)
                self._sample_counts[track.name] += len(columns[track.channels[0].name])
        for name, values in (readings or {}).items():
            properties = self._reading_properties.pop(name, None)
            channels.append(_ChannelData(READINGS_GROUP, name, np.ascontiguousarray(values), properties))
        if events or any(channel.properties for channel in channels):
            event_columns = stored_format.encode_events(events) if events else {}
            self._append_segment(
                [ChannelObject(*channel) for channel in channels]
                + [ChannelObject(EVENTS_GROUP, name, values) for name, values in event_columns.items()]
            )
        elif channels:
            self._append_values(channels)

    def sync_to_disk(self) -> None:
        with translate_write_errors(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> Recording:
        """Close the file and return the recording with its final lengths, size and checksum."""
        with translate_write_errors(self._path):
            self._file.close()
            size = self._path.stat().st_size
        tracks = (replace(track, samples=self._sample_counts[track.name]) for track in self._recording.tracks)
        return replace(
            self._recording, tracks=tuple(tracks), size_bytes=size, checksum=self._file.get_checksum()
        )

    def _append_segment(self, objects: list[Any]) -> None:
        with translate_write_errors(self._path):
            self._tdms.write_segment(objects)
            self._file.flush()

    def _append_values(self, channels: Sequence[_ChannelData]) -> None:
        """Append a segment without properties. Its header is costly to encode, so it is reused."""
        layout = tuple((group, name, values.dtype, len(values)) for group, name, values, _ in channels)
        with translate_write_errors(self._path):
            if header := self._headers.get(layout):
                self._file.write(header)
                for channel in channels:
                    self._file.write(channel.values.data)
                self._file.flush()
                return
            start = self._file.tell()
            self._append_segment([ChannelObject(*channel) for channel in channels])
            is_numeric = all(channel.values.dtype.kind in "iuf" for channel in channels)
            if is_numeric and len(self._headers) < _MAX_CACHED_HEADERS:
                data_start = self._file.tell() - sum(channel.values.nbytes for channel in channels)
                with self._path.open("rb") as file:
                    file.seek(start)
                    self._headers[layout] = file.read(data_start - start)

    def _list_channel_data(self, track: Track, columns: Columns) -> Iterator[_ChannelData]:
        time_channels = (Channel(track.time_channel, "s"),) if track.time_channel else ()
        for channel in time_channels + track.channels:
            key, values = (track.name, channel.name), np.ascontiguousarray(columns[channel.name])
            properties = None
            if key not in self._described_channels:
                started = self._recording.started
                properties = stored_format.encode_channel_properties(track, channel, started, len(values))
                self._described_channels.add(key)
            yield _ChannelData(*key, values, properties)


def append_outcome(path: Path, recording: Recording, *, sync: bool) -> Recording:
    """Append a segment with the final description to a closed file, and return its new size and checksum.

    If the file no longer matches `recording.checksum`, or cannot be extended, both stay unchanged. The
    journal entry must still be written then, and a file without an outcome is never imported as good.
    """
    segment = io.BytesIO()
    with TdmsWriter(segment) as tdms:
        tdms.write_segment([RootObject(stored_format.encode_root_properties(recording, is_final=True))])
    with contextlib.suppress(OSError), path.open("r+b", buffering=0) as file:
        digest = hashlib.sha256()
        while chunk := file.read(min(_HASH_CHUNK_BYTES, recording.size_bytes - file.tell())):
            digest.update(chunk)
        if digest.hexdigest() != recording.checksum:
            return recording
        digest.update(file.read() + segment.getvalue())  # An earlier outcome may follow the closed file.
        size = file.tell()
        if file.write(segment.getvalue()) < segment.tell():
            file.truncate(size)
            return recording
        recording = replace(recording, size_bytes=file.tell(), checksum=digest.hexdigest())
        if sync:
            os.fsync(file.fileno())
    return recording


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
