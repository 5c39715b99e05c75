"""Reads the DAQ, keeps the run's sample clock, and dispatches chunks with their readings and events."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from acquisition.daq.interface import Counts, DaqLostError, DaqOverrunError
from acquisition.recorder import SEGMENT_S, ReadingRow, SampleChunk
from acquisition.recording import RecordingEvent
from rig.capture.router import RecordingRouter
from rig.machine.instruments import CYCLE_S, Instruments
from rig.machine.interface import Reading

BEFORE_TRIP_S = 60.0
RECENT_S = 2.0
_MIN_OBSERVED_S = 0.02  # over which a signal that the DAQ measures is averaged, however short the reads
_MAX_CLOCK_DRIFT = 2e-4  # relative rate by which the DAQ's clock may lag the PC's
_JOIN_TIMEOUT_S = 15.0

ChunkConsumer = Callable[[SampleChunk], object]
_DeferredCounts = Callable[[], Counts]


def get_axis_age_s(reading: Reading) -> float:
    """Return the age of the oldest of load, pressure and speed."""
    ages_s = reading.ages_s
    load_s, pressure_s, speed_s = ages_s["load"], ages_s["pressure"], ages_s["speed"]
    return load_s if load_s == pressure_s == speed_s else max(load_s, pressure_s, speed_s)  # `max` is slow.


class Acquirer:
    """Reads on its own thread with a real clock. With a virtual clock, the control loop drives it."""

    def __init__(
        self,
        instruments: Instruments,
        router: RecordingRouter,
        record: ChunkConsumer,
        consumers: Sequence[ChunkConsumer],
        on_gap: Callable[[int, int, str], None],
    ) -> None:
        """`on_gap` gets the first missing sample, their count as the PC's clock gives it, and the cause."""
        self.position = 0  # All samples before it have been dispatched.
        self.loss_reason = ""  # set when the DAQ is lost for the rest of the run
        self.recent: deque[tuple[int, Counts]] = deque()  # each chunk with its first sample
        self._instruments, self._router = instruments, router
        self._record, self._consumers, self._on_gap = record, consumers, on_gap
        self._daq, self._rate_hz = instruments.daq, instruments.rate_hz
        self._now = instruments.clock.get_time_s
        self._is_threaded = not instruments.uses_virtual_clock
        self._has_daq_signals = any(spec.channel for spec in instruments.settings.signals.values())
        self._may_defer_reads = instruments.is_unpaced and not (self._has_daq_signals or consumers)
        virtual_block_s = SEGMENT_S if instruments.is_unpaced else CYCLE_S
        block_s = instruments.block_s if self._is_threaded else virtual_block_s
        self._block_samples = max(round(block_s * self._rate_hz), 1)
        self._unobserved: deque[Counts] = deque(maxlen=max(round(_MIN_OBSERVED_S / block_s), 1))
        self._lock = threading.Lock()  # never held during a read
        self._read_stop = 0  # No recording can end before this end of the read in progress.
        self._clock_offset = -self._now() * self._rate_hz  # the sample index at the clock's zero
        self._rows: deque[ReadingRow] = deque()
        self._last_row: ReadingRow | None = None
        self._events: deque[RecordingEvent] = deque()
        self._pre_trip_buffer: deque[tuple[SampleChunk, _DeferredCounts]] = deque()
        self._after_gap = False
        self._end = math.inf
        self._loss_sample = 0
        self._thread = threading.Thread(target=self._run_reader, name="DAQ reader", daemon=True)

    def start(self) -> None:
        if self._daq:
            self._daq.start()
        self._clock_offset = self.position - self._now() * self._rate_hz
        if self._is_threaded:
            self._thread.start()

    def get_current_sample(self) -> int:
        """Return the index of the sample that is being measured now."""
        sample = int(self._now() * self._rate_hz + self._clock_offset + 1e-6)
        return sample if sample > self.position else self.position

    def log_reading(self, time_s: float, reading: Reading, setpoints: Mapping[str, float]) -> None:
        """Queue one control cycle's row at the current sample. The mappings are not copied."""
        age_s = get_axis_age_s(reading)
        with self._lock:
            rows, sample = self._rows, self.get_current_sample()
            if rows and sample < rows[-1].sample:
                sample = rows[-1].sample
            rows.append(ReadingRow(sample, time_s, reading.values, setpoints, reading.machine_load_n, age_s))

    def log_event(self, text: str, obstacle: str = "") -> int:
        """Queue an event at the current sample, and return that sample. `obstacle` is an obstacle's type."""
        with self._lock:
            sample = self.get_current_sample()
            self._events.append(RecordingEvent(sample, text, "obstacle" if obstacle else "message", obstacle))
        return sample

    def begin_take(self, duration_s: float, metadata: dict[str, Any]) -> None:
        sample_count = round(duration_s * self._rate_hz)
        with self._lock:
            self._router.schedule_take(self._get_first_free_sample(), sample_count, metadata)

    def cancel_take(self) -> bool:
        """End the take now. Return False if it had not begun, in which case it leaves no recording."""
        self._read_due_samples(all_due=True)
        with self._lock:
            return self._router.cancel_take(self._get_first_free_sample())

    def start_snapshots(self, length_s: float, every_s: float) -> None:
        with self._lock:
            self._router.schedule_snapshots(self._get_first_free_sample(), (length_s, every_s))

    def resume_full_recording(self) -> None:
        """Leave snapshot mode after a trip: store the minute before the trip, and all of the stop."""
        with self._lock:
            if self._router.is_snapshot_mode:
                self._router.schedule_snapshots(self._read_stop, None)

    def serve_cycle(self) -> None:
        """Call before each machine reading, to pass the latest samples to signals that the DAQ measures."""
        self._read_due_samples(all_due=self._has_daq_signals)
        if self._has_daq_signals and self._unobserved and self._instruments.track:
            counts = np.concatenate(
                [self._unobserved.popleft() for _ in range(len(self._unobserved))], axis=1
            )
            self._instruments.machine.observe_samples(self._instruments.track, counts)

    def close(self) -> None:
        self._end = self.get_current_sample()
        if self._thread.is_alive():
            self._thread.join(_JOIN_TIMEOUT_S)
        self._read_due_samples(all_due=True)
        if self._daq:
            self._daq.stop()
        if self.loss_reason:
            self._on_gap(self._loss_sample, self.get_current_sample() - self._loss_sample, self.loss_reason)
        rows, events = list(self._rows), list(self._events)
        self._record(SampleChunk(self.position, self.position, None, rows, events, ends_recording=True))

    def _get_first_free_sample(self) -> int:
        """Return the earliest sample at which a recording can begin or end."""
        return max(self.get_current_sample(), self._read_stop)

    def _read_due_samples(self, *, all_due: bool) -> None:
        """With a virtual clock, acquire the samples whose time has passed."""
        if not self._is_threaded:
            while (due := self.get_current_sample() - self.position) and (
                all_due or due >= self._block_samples or due >= self._router.end - self.position
            ):
                self._acquire_chunk(min(due, self._block_samples))

    def _run_reader(self) -> None:
        """Read until the end of the run. A reader that has fallen behind catches up in larger reads."""
        max_count = round(SEGMENT_S * self._rate_hz)
        while self.position < self._end:
            self._acquire_chunk(
                max(self._block_samples, min(self.get_current_sample() - self.position, max_count))
            )

    def _acquire_chunk(self, max_count: int) -> None:
        start = self.position
        if self._pre_trip_buffer and not self._router.is_snapshot_mode and start >= self._router.end:
            self._store_pre_trip_buffer()
        with self._lock:
            new_recording = self._router.open_next(start) if start >= self._router.end else None
            self._read_stop = min(start + max_count, self._router.end)
        try:
            counts, get_counts = self._read_counts(self._read_stop - start)
        except Exception as error:  # Whatever a driver raises, the slow readings must still be recorded.
            self._dispatch_chunk(SampleChunk(start, start, None, new_recording=new_recording), None)
            self._handle_read_error(error)
        else:
            stop = self._read_stop if counts is None else start + counts.shape[1]
            self._dispatch_chunk(SampleChunk(start, stop, counts, new_recording=new_recording), get_counts)

    def _read_counts(self, sample_count: int) -> tuple[Counts | None, _DeferredCounts | None]:
        """Return the next samples and a function that gives them. Only the latter, if they are not stored."""
        if not self._daq:
            if self._is_threaded:
                self._instruments.clock.sleep_until((self._read_stop - self._clock_offset) / self._rate_hz)
            return None, None
        if self._may_defer_reads and self._router.current and not self._router.current.tracks:
            return None, self._instruments.read_daq_deferred(sample_count)
        counts = self._daq.read(sample_count)
        if self._is_threaded:  # The read with the lowest latency gives the most accurate offset.
            measured_offset = self.position + counts.shape[1] - self._now() * self._rate_hz
            self._clock_offset = max(self._clock_offset - _MAX_CLOCK_DRIFT * sample_count, measured_offset)
        return counts, lambda: counts

    def _dispatch_chunk(self, chunk: SampleChunk, get_counts: _DeferredCounts | None) -> None:
        with self._lock:
            self.position = chunk.stop
            rows, events = _pop_before(self._rows, chunk.stop), _pop_before(self._events, chunk.stop)
            ends_recording = chunk.stop >= self._router.end
        if chunk.new_recording and self._last_row:  # Each file needs the readings at its first sample.
            rows.insert(0, self._last_row)
        if rows and rows[0].sample < chunk.start:
            rows = [row._replace(sample=max(row.sample, chunk.start)) for row in rows]
        self._last_row = rows[-1] if rows else self._last_row
        events = [event._replace(sample=max(event.sample, chunk.start)) for event in events]
        chunk = SampleChunk(*chunk[:3], rows, events, chunk.new_recording, ends_recording, self._after_gap)
        self._after_gap = False
        self._record(chunk)
        for consumer in self._consumers:
            consumer(chunk)
        if chunk.counts is not None:
            self._unobserved.append(chunk.counts)
            self.recent.append((chunk.start, chunk.counts))
            while self.recent[0][0] < chunk.start - RECENT_S * self._rate_hz:
                self.recent.popleft()
        if get_counts and (self._pre_trip_buffer or self._router.is_snapshot_mode):
            self._pre_trip_buffer.append((chunk, get_counts))
            while self._pre_trip_buffer[0][0].stop < chunk.stop - BEFORE_TRIP_S * self._rate_hz:
                self._pre_trip_buffer.popleft()

    def _store_pre_trip_buffer(self) -> None:
        """Store the minute before a trip as a snapshot, which overlaps the logs of that minute."""
        for index, (chunk, get_counts) in enumerate(self._pre_trip_buffer):
            recording = (
                None if index else self._router.describe_recording(chunk.start, "snapshot", "before_trip")
            )
            self._record(
                SampleChunk(chunk.start, chunk.stop, get_counts(), chunk.rows, chunk.events, recording)
            )
        self._pre_trip_buffer.clear()

    def _handle_read_error(self, error: Exception) -> None:
        """End the recording at the gap. Restart the DAQ after an overrun; otherwise go on without it."""
        first = self.position
        assert self._daq
        self._daq.stop()
        self.recent.clear()
        if isinstance(error, DaqOverrunError):
            try:
                self._daq.start()
            except DaqLostError as restart_error:
                error = restart_error
            else:
                resumed = max(self.get_current_sample(), first + 1)
                with self._lock:
                    self._router.end_recording_at(first)
                    self.position = self._read_stop = resumed
                    self._clock_offset = resumed - self._now() * self._rate_hz
                self._pre_trip_buffer.clear()
                self._after_gap = True
                self._on_gap(first, resumed - first, str(error))
                return
        self._store_pre_trip_buffer()
        with self._lock:
            self._router.end_recording_at(first)
            self._daq = self._router.track = None
        self.loss_reason, self._loss_sample = str(error) or type(error).__name__, first


def _pop_before(queue: deque[Any], stop: int) -> list[Any]:
    popped = []
    while queue and queue[0][0] < stop:
        popped.append(queue.popleft())
    return popped
