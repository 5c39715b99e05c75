"""Reduces a run's readings and waveform to what a plot can show, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from acquisition.blocks import Floats
from acquisition.campaign import Campaign
from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from acquisition.recording import Recording
from acquisition.stored_format import TIME_COLUMN, get_setpoint_column, get_value_column
from acquisition.tdms.reader import BLOCK_SAMPLES, RecordingReader
from rig.control.run_record import Run

WAVEFORM_COLUMN = "DAQ waveform"  # No column of the readings has a space in its name.
_BEFORE_STOP_S, _AFTER_STOP_S = 60.0, 30.0
_MAX_BIN_COUNT = 900
_ROW_PERIOD_S, _LOG_ROW_PERIOD_S = 0.05, 0.5


@dataclass
class Envelope:
    """The minimum and maximum of each column in time bins, so that no excursion is lost."""

    edges_s: Floats
    bounds: dict[str, Floats] = field(default_factory=dict)  # two rows per column; NaN in an empty bin

    @classmethod
    def from_interval(cls, start_s: float, end_s: float, row_period_s: float) -> "Envelope":
        """Each bin spans at least two rows, so an empty bin means missing data."""
        bin_count = int(np.clip((end_s - start_s) / (2 * row_period_s), 1, _MAX_BIN_COUNT))
        return cls(np.linspace(start_s, end_s, bin_count + 1))

    def add_values(self, column: str, times_s: Floats, values: Floats) -> None:
        bins = self.edges_s.searchsorted(times_s) - 1
        is_inside = (bins >= 0) & (bins < len(self.edges_s) - 1)
        low, high = self._get_bounds(column)
        np.fmin.at(low, bins[is_inside], values[is_inside])
        np.fmax.at(high, bins[is_inside], values[is_inside])

    def merge_bounds(self, other: "Envelope") -> None:
        for column, (other_low, other_high) in other.bounds.items():
            low, high = self._get_bounds(column)
            np.fmin(low, other_low, out=low)
            np.fmax(high, other_high, out=high)

    def _get_bounds(self, column: str) -> Floats:
        return self.bounds.setdefault(column, np.full((2, len(self.edges_s) - 1), np.nan))


@dataclass
class Timeline:
    duration_s: float
    stop_s: float | None  # when a trip's stop began, or when the data of an interrupted run ends
    whole_run: Envelope
    around_stop: Envelope | None
    means: dict[str, dict[str, float]] = field(default_factory=dict)  # SI, by take's recording and signal
    waveform_label: str = ""  # the name and unit of the channel in `around_stop`

    def copy_empty(self) -> "Timeline":
        around_stop = self.around_stop and Envelope(self.around_stop.edges_s)
        return replace(self, whole_run=Envelope(self.whole_run.edges_s), around_stop=around_stop, means={})


def read_timeline(
    campaign: Campaign, run: Run, recordings: Sequence[Recording], progress: Progress
) -> Timeline:
    recordings = [recording for recording in recordings if campaign.get_recording_path(recording).exists()]
    # Only a run that ended in order has its duration in the journal.
    duration_s = run.duration_s if run.ended else max(run.duration_s, _read_end_s(campaign, run, recordings))
    stop_s = duration_s if run.outcome == "interrupted" else run.trip_s
    period_s = (
        _LOG_ROW_PERIOD_S if any(recording.role == "log" for recording in recordings) else _ROW_PERIOD_S
    )
    end_s, around_stop = max(duration_s, 1.0), None
    if stop_s is not None:
        around_stop = Envelope.from_interval(
            max(stop_s - _BEFORE_STOP_S, 0), min(stop_s + _AFTER_STOP_S, end_s), period_s
        )
    timeline = Timeline(duration_s, stop_s, Envelope.from_interval(0, end_s, period_s), around_stop)
    read_part = partial(_read_recording, campaign, run.rate_hz, timeline.copy_empty())
    for part in parallel_map(read_part, recordings, f"Reading {run.run}", progress):
        timeline.whole_run.merge_bounds(part.whole_run)
        if timeline.around_stop and part.around_stop:
            timeline.around_stop.merge_bounds(part.around_stop)
        timeline.means |= part.means
        timeline.waveform_label = part.waveform_label or timeline.waveform_label
    return timeline


def _read_end_s(campaign: Campaign, run: Run, recordings: Sequence[Recording]) -> float:
    """Return the time of the last stored sample or reading. A log has readings but no samples."""
    ends_s = [recording.first_sample / run.rate_hz + recording.duration_s for recording in recordings]
    for recording in sorted(recordings, key=lambda recording: -recording.first_sample):
        with campaign.open_recording(recording) as reader:
            times_s = reader.read_reading_columns().get(TIME_COLUMN, np.empty(0))
        if len(times_s):
            return max(*ends_s, float(times_s[-1]))
    return max(ends_s, default=0.0)


def _read_recording(campaign: Campaign, clock_hz: float, empty: Timeline, recording: Recording) -> Timeline:
    part = empty.copy_empty()
    with campaign.open_recording(recording) as reader:
        columns = reader.read_reading_columns()
        if part.around_stop and recording.tracks:
            part.waveform_label = _add_waveform(part.around_stop, reader, recording.first_sample / clock_hz)
    for name in recording.signals_by_name if columns else ():
        for column in {get_value_column(name), get_setpoint_column(name)} & columns.keys():
            for envelope in filter(None, (part.whole_run, part.around_stop)):
                envelope.add_values(column, columns[TIME_COLUMN], columns[column])
        values = columns[get_value_column(name)]
        if recording.role in ("take", "check") and np.isfinite(values).any():
            part.means.setdefault(recording.name, {})[name] = float(np.nanmean(values))
    return part


def _add_waveform(envelope: Envelope, reader: RecordingReader, start_s: float) -> str:
    """Add the radial channel, or else the first. Return its label if any of it is within `envelope`."""
    track = reader.recording.find_track()
    channel = next((channel for channel in track.channels if channel.role == "radial"), track.channels[0])
    first, last = ((envelope.edges_s[[0, -1]] - start_s) * track.rate_hz).clip(0, track.samples).astype(int)
    for start in range(first, last, BLOCK_SAMPLES):
        stop = min(start + BLOCK_SAMPLES, last)
        values = reader.read_values([channel.name], start, stop)[0]
        envelope.add_values(WAVEFORM_COLUMN, start_s + reader.read_times_s(track, start, stop), values)
    return f"{channel.name}\n[{channel.unit}]" if last > first else ""
