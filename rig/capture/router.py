"""Assigns each sample of a run to a recording."""

from dataclasses import replace
from typing import Any

from acquisition.journal import get_timestamp
from acquisition.recording import Recording, Role
from acquisition.signals import LOAD, PRESSURE, SPEED
from rig.machine.instruments import Instruments


class RecordingRouter:
    """Opens the scheduled takes and, between them, transitions or (in snapshot mode) logs and snapshots."""

    def __init__(
        self, instruments: Instruments, run: str, tire: str = "", roll_s: float | None = None
    ) -> None:
        """`roll_s` is the longest duration of a transition or log; by default, `recording.roll`."""
        settings = instruments.settings
        self.track = instruments.track  # None without a signal
        self.end = 0  # of the open recording
        self.current: Recording | None = None
        self._template = Recording(
            "",
            (),
            simulated=instruments.simulated,
            run=run,
            tire=tire,
            sensor=settings.sensor.identity,
            signals=tuple(spec.signal for spec in settings.signals.values()),
        )
        self._rate_hz = instruments.rate_hz
        self._roll_samples = round((roll_s or settings.recording.roll_s) * self._rate_hz)
        self._recording_count = 0
        self._pending_take: tuple[int, int, dict[str, Any]] | None = None  # start, length and metadata
        self._snapshot_timing: tuple[int, int] | None = None  # length and interval, in samples
        self._snapshot_due = 0

    @property
    def is_snapshot_mode(self) -> bool:
        return self._snapshot_timing is not None

    def schedule_take(self, start: int, sample_count: int, metadata: dict[str, Any]) -> None:
        self._pending_take = (start, sample_count, metadata)
        self.end_recording_at(start)

    def cancel_take(self, sample: int) -> bool:
        """End the take at `sample`. Return False if it had not begun."""
        if self._pending_take:  # The reader has not reached its start yet.
            start, sample_count, metadata = self._pending_take
            self._pending_take = (
                (start, min(sample_count, sample - start), metadata) if sample > start else None
            )
            return self._pending_take is not None
        if self.current and self.current.role in ("take", "check"):
            self.end_recording_at(sample)
        return True

    def schedule_snapshots(self, sample: int, timing_s: tuple[float, float] | None) -> None:
        self._snapshot_timing = timing_s and (
            round(timing_s[0] * self._rate_hz),
            round(timing_s[1] * self._rate_hz),
        )
        self._snapshot_due = sample
        if self.track:
            self.end_recording_at(sample)

    def end_recording_at(self, sample: int) -> None:
        self.end = min(self.end, sample)

    def open_next(self, sample: int) -> Recording:
        if self._pending_take and sample >= self._pending_take[0]:
            (_, sample_count, metadata), self._pending_take = self._pending_take, None
            self.current, self.end = self.describe_recording(sample, **metadata), sample + sample_count
            return self.current
        role: Role = "transition" if self.track else "log"
        self.end = sample + self._roll_samples
        if self.track and self._snapshot_timing:
            if sample >= self._snapshot_due:
                role, self.end = "snapshot", sample + self._snapshot_timing[0]
                self._snapshot_due = sample + self._snapshot_timing[1]
            else:
                role, self.end = "log", min(self.end, self._snapshot_due)
        if self._pending_take:
            self.end_recording_at(self._pending_take[0])
        self.current = self.describe_recording(sample, role)
        return self.current

    def describe_recording(self, sample: int, role: Role, title: str = "", **metadata: Any) -> Recording:
        """Return the description of the run's next recording. Names sort chronologically."""
        self._recording_count += 1
        tracks = (self.track,) if self.track and role != "log" else ()
        details = metadata.pop("details", {}) | {"clock_hz": self._rate_hz}
        recording = replace(
            self._template, tracks=tracks, role=role, first_sample=sample, details=details, **metadata
        )
        words = [
            f"{signal.from_si(value):.0f}{signal.unit.replace('/', '')}"
            for signal, value in zip((LOAD, PRESSURE, SPEED), recording.conditions.to_tuple(), strict=True)
            if value is not None
        ]
        name = "_".join([recording.run, f"{self._recording_count:04}", title or role, *words])
        return replace(recording, name=name, started=get_timestamp())
