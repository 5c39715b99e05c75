"""Writes a run's samples, readings and events as consecutive recordings, in segments of half a second."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence
from math import nan
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acquisition import stored_format
from acquisition.atomic import sync_directory
from acquisition.blocks import Floats, Readings
from acquisition.campaign import Campaign
from acquisition.daq.interface import Counts
from acquisition.recording import Recording, RecordingEvent
from acquisition.signals import Signal, merge_signals
from acquisition.tdms.writer import RecordingWriter

SEGMENT_S = 0.5  # The maximum that a crash can lose.
_UNSYNCED_LOG_SEGMENT_S = 60.0  # For a simulation that takes under SEGMENT_S of wall time to produce it.


class ReadingRow(NamedTuple):
    """The readings of one control cycle. The mappings are by signal name, in SI, and are not copied."""

    sample: int
    time_s: float  # From the start of the run.
    values: Mapping[str, float]  # An absent signal is stored as NaN.
    setpoints: Mapping[str, float]
    machine_load_n: float  # The machine's own reading, where `values["load"]` may be a load cell's.
    age_s: float


class SampleChunk(NamedTuple):
    """An interval of the run's sample clock, within one recording."""

    start: int
    stop: int
    counts: Counts | None  # None without a DAQ signal.
    rows: Sequence[ReadingRow] = ()
    events: Sequence[RecordingEvent] = ()
    new_recording: Recording | None = None  # It starts at `start`, and closes the previous one.
    ends_recording: bool = False
    after_gap: bool = False


class RecorderObserver(Protocol):
    """Receives what is written, on the recorder's thread."""

    def on_opened(self, recording: Recording) -> None: ...

    def on_written(self, counts: Counts, rows: Floats) -> None:
        """`rows` has the columns of `stored_format.list_reading_columns`."""

    def on_closed(self, recording: Recording) -> None:
        """The file is closed. The observer must declare that in the journal."""


class Recorder:
    def __init__(
        self, campaign: Campaign, rate_hz: float, observer: RecorderObserver, *, durable: bool
    ) -> None:
        """With `durable`, every segment is synced to the disk."""
        self._campaign, self._rate_hz, self._observer, self._durable = campaign, rate_hz, observer, durable
        self._current: tuple[Recording, RecordingWriter] | None = None
        self._chunks: list[SampleChunk] = []
        self._segment_samples = 0
        self._last_write_s = time.monotonic()
        self._column_names: list[str] = []

    def push(self, chunk: SampleChunk) -> None:
        if chunk.new_recording:
            self.close()
            self._open_recording(chunk.new_recording)
        self._chunks.append(chunk)
        if chunk.ends_recording:
            self.close()
        elif self._is_segment_due(chunk.stop - self._chunks[0].start):
            self._write_segment()

    def close(self) -> None:
        if self._current:
            self._write_segment()
            writer, self._current = self._current[1], None
            self._observer.on_closed(writer.close())

    def abort_recording(self) -> None:
        """Release the file after a failed write. It is not declared closed, so it reads as interrupted."""
        if self._current:
            writer, self._current = self._current[1], None
            with contextlib.suppress(OSError):
                writer.close()

    def _open_recording(self, recording: Recording) -> None:
        # The entry precedes the file, so that a crash leaves no file without an entry.
        self._campaign.declare_recordings([recording], durable=self._durable)
        path = self._campaign.get_recording_path(recording)
        self._current = recording, RecordingWriter(path, recording)
        if self._durable:
            sync_directory(path.parent)
        self._observer.on_opened(recording)
        segment_s = SEGMENT_S if self._durable or recording.tracks else _UNSYNCED_LOG_SEGMENT_S
        self._segment_samples = round(segment_s * self._rate_hz)
        self._column_names = list(stored_format.list_reading_columns(recording.signals))

    def _is_segment_due(self, sample_count: int) -> bool:
        is_late = time.monotonic() - self._last_write_s >= SEGMENT_S
        return sample_count >= (round(SEGMENT_S * self._rate_hz) if is_late else self._segment_samples)

    def _write_segment(self) -> None:
        chunks, self._chunks, self._last_write_s = self._chunks, [], time.monotonic()
        if not self._current or not chunks:
            return
        recording, writer = self._current
        columns = _encode_rows([row for chunk in chunks for row in chunk.rows], recording)
        rows = np.array([columns[name] for name in self._column_names], float).T
        events = [
            event._replace(sample=event.sample - recording.first_sample)
            for chunk in chunks
            for event in chunk.events
        ]
        if blocks := [chunk.counts for chunk in chunks if chunk.counts is not None and recording.tracks]:
            counts, track = np.concatenate(blocks, axis=1), recording.tracks[0]
            channels = dict(zip(track.names, counts, strict=True))
            writer.write({track.name: channels}, self._split_columns(rows), events)
            self._observer.on_written(counts, rows)
        else:
            writer.write({}, self._split_columns(self._average_rows(rows)), events)
        if self._durable:
            writer.sync_to_disk()

    def _average_rows(self, rows: Floats) -> Floats:
        """Return the mean of each SEGMENT_S of `rows`, with the sample and time of its first row."""
        if not len(rows):
            return rows
        interval_indices = rows[:, 0] // (SEGMENT_S * self._rate_hz)
        _, first_rows, row_counts = np.unique(interval_indices, return_index=True, return_counts=True)
        means = np.add.reduceat(rows, first_rows) / row_counts[:, None]
        means[:, :2] = rows[first_rows, :2]
        return means

    def _split_columns(self, rows: Floats) -> dict[str, NDArray[Any]]:
        if not len(rows):
            return {}
        columns = dict(zip(self._column_names, np.ascontiguousarray(rows.T), strict=True))
        return columns | {stored_format.SAMPLE_COLUMN: rows[:, 0].astype(np.int64)}


def convert_to_readings(rows: Sequence[ReadingRow], signals: Iterable[Signal]) -> Readings:
    """Return `rows` as a replay of a recording with these `signals` will present them."""
    names = tuple(merge_signals(signals))
    values = np.array([[row.values.get(name, nan) for name in names] for row in rows], float)
    return Readings(np.array([row.sample for row in rows], np.int64), values.reshape(-1, len(names)), names)


def estimate_bytes_per_second(signal_bytes_per_s: float) -> float:
    """Return the disk use of the DAQ's counts together with the readings and headers."""
    return signal_bytes_per_s + (4500 if signal_bytes_per_s >= 20_000 else 1800)


def _encode_rows(rows: Sequence[ReadingRow], recording: Recording) -> dict[str, Sequence[float]]:
    """Return `rows` by stored column, with samples counted from the start of `recording`."""
    samples, times_s, values, setpoints, machine_loads_n, ages_s = (
        zip(*rows, strict=True) if rows else [()] * 6
    )
    columns: dict[str, Sequence[float]] = {
        stored_format.SAMPLE_COLUMN: [sample - recording.first_sample for sample in samples],
        stored_format.TIME_COLUMN: times_s,
        stored_format.MACHINE_LOAD_COLUMN: machine_loads_n,
        stored_format.AGE_COLUMN: ages_s,
    }
    for name, signal in recording.signals_by_name.items():
        columns[stored_format.get_value_column(name)] = [row.get(name, nan) for row in values]
        if signal.is_axis:
            columns[stored_format.get_setpoint_column(name)] = [row.get(name, nan) for row in setpoints]
    return columns
