"""Runs a model on the live signal. Its estimates are published, and never reach an interlock."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from acquisition.blocks import Block
from acquisition.errors import RefusedError
from acquisition.recorder import ReadingRow, SampleChunk, convert_to_readings
from estimation.interface import Stream, task
from estimation.replay import locate_estimate
from learning.model_file import Model
from rig.machine.instruments import Instruments
from rig.telemetry.readouts import MAX_AGE_S, ReadoutBuffer
from rig.telemetry.status import Readout
from rig.worker import Worker

_BACKLOG_S = 1.0


class EstimateRecord(NamedTuple):
    """One estimate as it is published."""

    model: str  # the model's display name
    task: str
    recording: str
    estimate: Any  # the task's estimate, with sample numbers relative to the start of `recording`
    time_s: float  # of its first sample, from the start of the run
    simulated: bool
    is_late: bool = False  # computed from samples that were already older than `MAX_AGE_S`


class LiveModel:
    """In real time, a model that falls behind drops samples, so that the recorder never waits for it."""

    def __init__(self, name: str, model: Model, instruments: Instruments) -> None:
        if not instruments.track:
            raise RefusedError(f"The model {name} needs a signal, and this rig has no [daq].")
        self.name, self.model = name, model
        self.publish: Callable[[list[EstimateRecord]], object] = lambda records: None  # set by `Publisher`
        self.get_current_sample: Callable[[], int] = lambda: 0  # likewise
        self.dropped_sample_count = 0
        self._track, self._task = instruments.track, task(model.card.task)
        try:
            self._stream: Stream = self._task.open_stream(model, [self._track])
        except RefusedError as error:
            raise RefusedError(f"The model {name} does not fit this rig: {error}") from None
        signals = {name: spec.signal for name, spec in instruments.settings.signals.items()}
        self._signals = list(signals.values())
        self._is_simulated = instruments.simulated or model.card.simulated
        self._channel_indices = [self._track.names.index(channel) for channel in self._stream.channels]
        self._buffer = ReadoutBuffer(name, model.card.task, self._track.rate_hz, signals["load"])
        self._recording_names: list[str] = []
        self._recording_starts: list[int] = []
        self._last_row = ReadingRow(0, 0.0, {}, {}, np.nan, np.nan)
        self._processed_sample = 0
        self._has_gap = False
        backlog = instruments.get_backlog(round(_BACKLOG_S / instruments.block_s))
        self._worker = Worker(f"model {name}", self._process_chunk, backlog)

    @property
    def failure(self) -> Exception | None:
        return self._worker.failure

    def push_chunk(self, chunk: SampleChunk) -> None:
        if chunk.new_recording:
            self._recording_names.append(chunk.new_recording.name)
            self._recording_starts.append(chunk.start)
        self._has_gap |= chunk.after_gap
        if chunk.counts is None or self.failure:
            return
        self._has_gap = not self._worker.submit_item(chunk._replace(after_gap=self._has_gap), wait=False)
        if self._has_gap:
            self.dropped_sample_count += chunk.stop - chunk.start

    def close(self) -> None:
        self._worker.submit_item(SampleChunk(0, 0, None))
        self._worker.close()

    def get_readout(self, sample: int) -> Readout:
        """Return what to display while `sample` is being acquired."""
        return self._buffer.get_readout(sample, self._processed_sample, self.failure)

    def _process_chunk(self, chunk: SampleChunk) -> None:
        if chunk.counts is None or chunk.after_gap:
            self._publish_estimates(self._stream.finish())
            if chunk.counts is None:
                return
            self._stream = self._task.open_stream(self.model, [self._track])  # A replay does the same.
        rows = [self._last_row, *chunk.rows]
        self._last_row = rows[-1]
        readings = convert_to_readings(rows, self._signals).select_interval(chunk.start, chunk.stop)
        channels = self._track.channels
        values = np.stack(
            [channels[index].apply_scale(chunk.counts[index]) for index in self._channel_indices]
        )
        block = Block(chunk.start, values, readings, chunk.new_recording is not None)
        estimates = self._stream.push(block)
        self._processed_sample = chunk.stop
        self._publish_estimates(estimates)

    def _publish_estimates(self, estimates: Sequence[Any]) -> None:
        if estimates:
            self._buffer.add_estimates(estimates)
            self.publish(list(map(self._make_record, estimates)))

    def _make_record(self, estimate: Any) -> EstimateRecord:
        index, relative = locate_estimate(estimate, self._recording_starts)
        time_s = estimate[0] / self._track.rate_hz
        return EstimateRecord(
            self.name,
            self.model.card.task,
            self._recording_names[index],
            relative,
            time_s,
            self._is_simulated,
            self.get_current_sample() - self._processed_sample > MAX_AGE_S * self._track.rate_hz,
        )
