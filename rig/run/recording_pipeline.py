"""A run's path from the DAQ to its recordings, and the checks that it keeps working."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from acquisition.recorder import Recorder, SampleChunk
from rig.capture.acquirer import Acquirer, ChunkConsumer
from rig.capture.router import RecordingRouter
from rig.capture.take_quality import TakeQualityMonitor
from rig.control.operator_channel import OperatorChannel
from rig.control.run_record import Gap
from rig.machine.instruments import Instruments
from rig.run.run_log import RunLog
from rig.safety.trips import TripCause, TripError
from rig.worker import Worker

_RECORDER_BACKLOG_S = 30.0
_MAX_LAG_S = 15.0
_DISK_CHECK_INTERVAL_S = 1.0


class RecordingPipeline:
    """`consumers` also receive every chunk. Without any, the simulator skips samples that are not kept."""

    def __init__(
        self,
        instruments: Instruments,
        operator: OperatorChannel,
        log: RunLog,
        tire: str,
        consumers: Sequence[ChunkConsumer],
    ) -> None:
        self._instruments, self._operator, self._log = instruments, operator, log
        earlier_recordings = log.campaign.list_declared_recordings()
        self.quality_monitor = TakeQualityMonitor(
            instruments.settings, log.declare_recording, earlier_recordings
        )
        backlog = instruments.get_backlog(round(_RECORDER_BACKLOG_S / instruments.block_s))
        self._recorder = Recorder(
            log.campaign, instruments.rate_hz, self.quality_monitor, durable=instruments.needs_durable_writes
        )
        self._writer = Worker("recorder", self._write_chunk, backlog)
        router = RecordingRouter(instruments, log.run, tire)
        self.acquirer = Acquirer(instruments, router, self._writer.submit_item, consumers, self._log_gap)
        self._disk_measured_s = -math.inf

    def describe_write_failure(self) -> str:
        failure = self._writer.failure or self._log.failure
        return f"Recording failed: {failure}." if failure else ""

    def check_health(self) -> None:
        """Trip if a write has failed, the recording lags, or the disk is nearly full."""
        if failure := self.describe_write_failure():
            raise TripError(TripCause.RECORDING, failure)
        lag_s = (self.acquirer.get_current_sample() - self.acquirer.position) / self._instruments.rate_hz
        if lag_s > _MAX_LAG_S:
            reason = "Recording does not keep up: the disk or the DAQ's driver hangs."
            raise TripError(TripCause.RECORDING, reason)
        if time.perf_counter() - self._disk_measured_s > _DISK_CHECK_INTERVAL_S:
            self._disk_measured_s = time.perf_counter()
            self._log.measure_disk()
        if (free_mb := self._log.free_bytes / 1e6) < self._instruments.settings.recording.reserve_mb:
            raise TripError(TripCause.RECORDING, f"The disk is nearly full: {free_mb:.0f} MB are left.")

    def close(self) -> None:
        self.acquirer.close()
        self._writer.close()

    def _write_chunk(self, chunk: SampleChunk) -> None:
        if not self._writer.failure:  # A file is never appended to after a failed write.
            try:
                self._instruments.check_disk()
                self._recorder.push(chunk)
            except Exception:
                self._recorder.abort_recording()
                raise

    def _log_gap(self, sample: int, sample_count: int, cause: str) -> None:
        duration_s = sample_count / self._instruments.rate_hz
        self._log.write_gap(Gap(sample, sample_count, duration_s, True, cause))
        text = f"A gap of about {sample_count} samples ({duration_s:.2f} s): {cause}"
        self._operator.log_event("warning", text)
