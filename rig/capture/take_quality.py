"""Evaluates each take and snapshot while it is written: contacts, clipping, hum, sensor and load cell."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from acquisition import stored_format, units
from acquisition.blocks import Block, Floats
from acquisition.daq import quality
from acquisition.daq.interface import Counts
from acquisition.errors import RefusedError
from acquisition.recording import Recording
from acquisition.signals import LOAD, SPEED
from labeling.contacts import RECORD, Contact, UntrackedInterval
from labeling.finder import Finder
from labeling.sensor_health import SignatureMeter
from rig.capture.load_cell_check import LoadCellCheck
from rig.capture.sensor_check import SensorCheck
from rig.settings import Settings

_MIN_ROLLING_SPEED_M_S = 15 * units.M_S_PER_KMH  # below this, noise may hide a contact
_MIN_REVOLUTION_COUNT = 8  # with fewer, the ends of the take dominate the count


class TakeEvaluation(NamedTuple):
    recording: Recording  # with its faults, and the quality figures in its details
    is_sensor_fault: bool  # the cause is in a sensor, so the next take will fail too if a redo does
    is_sensor_dead: bool = False  # the radial signal is flat or railed, so a redo is pointless


class TakeQualityMonitor:
    """The recorder's inspector. Takes and checks are queued for the control loop, which declares them."""

    def __init__(
        self,
        settings: Settings,
        declare: Callable[[Recording], None],
        earlier_recordings: Iterable[Recording] = (),
    ) -> None:
        """`earlier_recordings` are those of the campaign, with which the sensor is compared."""
        self.evaluations: SimpleQueue[TakeEvaluation] = SimpleQueue()
        self._settings, self._declare = settings, declare
        self._sensor_check = SensorCheck(earlier_recordings)
        self._statistics: _TakeStatistics | None = None

    def on_opened(self, recording: Recording) -> None:
        is_evaluated = recording.tracks and recording.role != "transition"
        self._statistics = _TakeStatistics(recording, self._settings) if is_evaluated else None

    def on_written(self, counts: Counts, rows: Floats) -> None:
        if self._statistics:
            self._statistics.add_chunk(counts, rows)

    def on_closed(self, recording: Recording) -> None:
        result = TakeEvaluation(recording, False)
        if self._statistics:
            result = self._statistics.evaluate_take(recording, self._sensor_check)
        if recording.role not in ("take", "check"):
            self._declare(result.recording)
        if recording.role not in ("transition", "log"):
            self.evaluations.put(result)


class _TakeStatistics:
    def __init__(self, recording: Recording, settings: Settings) -> None:
        self._track, self._settings = recording.tracks[0], settings
        self._mains_hz = settings.daq.mains_hz if settings.daq else math.nan
        columns = list(stored_format.list_reading_columns(recording.signals))
        self._load_column = columns.index(stored_format.get_value_column(LOAD.name))
        self._speed_column = columns.index(stored_format.get_value_column(SPEED.name))
        self._machine_load_column = columns.index(stored_format.MACHINE_LOAD_COLUMN)
        roles = [channel.role for channel in self._track.channels]
        self._radial_index = roles.index("radial") if "radial" in roles else None
        self._cell_index: int | None = None
        with suppress(ValueError, RefusedError):  # There is no load cell, or its unit is not a force.
            self._newtons_per_unit = units.get_si_factor(
                self._track.channels[roles.index("load")].unit, "load"
            )
            self._cell_index = roles.index("load")
        self._cell_check = LoadCellCheck(settings.takes.load_cell_offset_n)
        self._finder, self._signature_meter = Finder(self._track.rate_hz), SignatureMeter()
        self._sample_count = self._contact_count = self._flat_sample_count = self._rolling_sample_count = 0
        self._revolution_count = self._hum_energy = self._signal_energy = 0.0
        self._clipped_sample_counts = np.zeros(len(roles))

    def add_chunk(self, counts: Counts, rows: Floats) -> None:
        sample_count, rate_hz = counts.shape[1], self._track.rate_hz
        self._clipped_sample_counts += [
            sample_count * quality.measure_clipped_fraction(row, channel)
            for row, channel in zip(counts, self._track.channels, strict=True)
        ]
        load_n, speed_m_s = rows[:, self._load_column], rows[:, self._speed_column]
        distance_m = np.nan_to_num(np.median(speed_m_s)) * sample_count / rate_hz if len(rows) else 0.0
        revolution_count = distance_m / (math.pi * self._settings.tire.diameter_m)
        if self._cell_index is not None:
            cell = self._track.channels[self._cell_index].apply_scale(counts[self._cell_index])
            machine_n = rows[:, self._machine_load_column]
            machine_n = np.where(np.isfinite(machine_n), machine_n, load_n)
            self._cell_check.add_chunk(cell * self._newtons_per_unit, machine_n, revolution_count)
        if self._radial_index is not None:
            radial, channel = counts[self._radial_index], self._track.channels[self._radial_index]
            self._add_contacts(
                self._finder.push(Block(self._sample_count, channel.apply_scale(radial)[None]))
            )
            is_loaded = len(rows) and load_n.min() > self._settings.ramps.touch_load_n / 2
            if is_loaded and speed_m_s.min() >= _MIN_ROLLING_SPEED_M_S * 0.95:
                self._revolution_count += revolution_count
                measured = quality.measure_quality(radial, channel, rate_hz, self._mains_hz)
                self._add_rolling_chunk(sample_count, measured)
        self._sample_count += sample_count

    def evaluate_take(self, recording: Recording, sensor_check: SensorCheck) -> TakeEvaluation:
        self._add_contacts(self._finder.finish())
        limits = self._settings.takes
        fractions = (self._clipped_sample_counts / max(self._sample_count, 1)).tolist()
        clipped = dict(zip(self._track.names, fractions, strict=True))
        details: dict[str, Any] = {"clipped": clipped}
        faults = [
            f"{name} clips in {fraction:.1%} of its samples"
            for name, fraction in clipped.items()
            if fraction > limits.max_clipped
        ]
        if math.isfinite(self._cell_check.median_offset_n):
            details["load_cell_offset_n"] = self._cell_check.median_offset_n
        is_flat = has_no_contact = False
        if self._rolling_sample_count:
            expected_count = round(self._revolution_count)
            hum = math.sqrt(self._hum_energy / (self._signal_energy or 1))
            details |= {"contacts": self._contact_count, "contacts_expected": expected_count, "hum": hum}
            is_countable = expected_count >= _MIN_REVOLUTION_COUNT
            is_flat = self._flat_sample_count > self._rolling_sample_count / 2
            has_no_contact = is_countable and not self._contact_count
            if is_flat:
                faults.insert(0, "sensor fault: the radial signal is flat or railed")
            elif is_countable and self._contact_count < limits.min_contacts * expected_count - 1:
                faults.append(f"{self._contact_count} clean contacts in {expected_count} revolutions")
            if hum > limits.max_hum and not is_flat:
                faults.append(f"mains hum is {hum:.0%} of the radial signal")
        signatures = self._signature_meter.get_signatures()
        gain_fault, signature_details = sensor_check.check_take(recording, signatures, is_clean=not faults)
        sensor_faults = list(filter(None, (gain_fault, self._describe_load_cell_fault())))
        faults = faults + sensor_faults if is_flat or has_no_contact else sensor_faults + faults
        recording = replace(
            recording, faults=tuple(faults), details=recording.details | details | signature_details
        )
        return TakeEvaluation(recording, bool(is_flat or has_no_contact or sensor_faults), is_flat)

    def _describe_load_cell_fault(self) -> str:
        check, max_offset_n = self._cell_check, self._settings.takes.load_cell_offset_n
        if 0 < check.excess_sample_count < 0.9 * self._sample_count:
            offset_n = check.peak_offset_n
            duration = f" for {check.excess_sample_count / self._track.rate_hz:.1f} s"
        elif check.excess_sample_count or abs(check.median_offset_n) > max_offset_n:
            offset_n, duration = check.median_offset_n, ""
        else:
            return ""
        return f"the load cell is {LOAD.format_value(offset_n)} off the machine's own reading{duration}"

    def _add_contacts(self, events: list[Contact | UntrackedInterval]) -> None:
        if contacts := [event for event in events if isinstance(event, Contact) and not event.fault]:
            self._contact_count += len(contacts)
            self._signature_meter.add_contacts(np.array(contacts, RECORD))

    def _add_rolling_chunk(self, sample_count: int, radial: quality.ChannelQuality) -> None:
        self._rolling_sample_count += sample_count
        self._flat_sample_count += sample_count * radial.flat
        if math.isfinite(radial.hum):
            self._hum_energy += sample_count * radial.hum**2
            self._signal_energy += sample_count * radial.noise**2
