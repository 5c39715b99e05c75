"""A recording's contents as tables that are read in batches, independent of the output format."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition import stored_format
from acquisition.axes import AXES
from acquisition.campaign import Campaign
from acquisition.names import deduplicate_names
from acquisition.recording import Channel, Recording, Track
from acquisition.signals import LOAD, Signal
from acquisition.tdms.reader import RecordingReader

Batch = list[NDArray[Any]]  # An array for each column; text has the dtype `object`.
Metadata = dict[str, str | float]

_BATCH_VALUES = 1 << 20
_MEASURED_IN_SI = ("temperature", "travel")  # Version 0.1.0 exported these measurements in K and m.


@dataclass(frozen=True)
class Frame:
    name: str
    columns: Sequence[Channel]
    row_count: int
    read_rows: Callable[[int, int], Batch]
    simulated: bool
    recording_metadata: Mapping[str, str | float] = field(default_factory=dict)

    @classmethod
    def from_columns(
        cls, name: str, columns: Mapping[Channel, Any], simulated: bool, metadata: Metadata | None = None
    ) -> Frame:
        arrays = [np.asarray(values) for values in columns.values()]
        # Adding uint8 zero turns booleans into integers and leaves other numbers as they are.
        arrays = [
            array.astype(object) if array.dtype.kind in "UO" else array + np.uint8(0) for array in arrays
        ]

        def read_rows(start: int, stop: int) -> Batch:
            return [array[start:stop] for array in arrays]

        return cls(name, list(columns), len(arrays[0]), read_rows, simulated, metadata or {})

    @property
    def names(self) -> list[str]:
        return deduplicate_names(column.name for column in self.columns)

    @property
    def headers(self) -> list[str]:
        units = (column.unit for column in self.columns)
        return [f"{name} [{unit}]" if unit else name for name, unit in zip(self.names, units, strict=True)]

    @property
    def metadata(self) -> Metadata:
        source = stored_format.SIMULATED if self.simulated else "measured"
        return {"source": source, "software": stored_format.SOFTWARE, **self.recording_metadata}

    def read_batches(self) -> Iterator[Batch]:
        step = max(_BATCH_VALUES // len(self.columns), 1)
        return (
            self.read_rows(start, min(start + step, self.row_count))
            for start in range(0, self.row_count, step)
        )


TIME = Channel("time", "s")


def get_metadata(recording: Recording) -> Metadata:
    """Return the recording's description for the formats that have metadata, with keys like `load_kgf`."""
    metadata: Metadata = {"recording": recording.name, "started": recording.started, "label": recording.label}
    signals = recording.signals_by_name
    for name, value in recording.conditions.to_mapping().items():
        if signal := signals.get(name):
            unit = re.sub(r"\W", "", signal.unit.replace("°", "deg").replace("%", "percent")).lower()
            metadata[f"{name}_{unit}".rstrip("_")] = float(_convert_to_file_unit(signal, value))
    metadata |= {"tire": recording.tire, "sensor": recording.sensor, "faults": _format_faults(recording)}
    return {key: value for key, value in metadata.items() if value != ""}


def get_times_s(reader: RecordingReader, track: Track, samples: NDArray[Any]) -> NDArray[Any]:
    """Return the times of ascending `samples`. A run's recordings share one clock, so gaps are visible."""
    if not track.time_channel:
        return track.start_s + (reader.recording.first_sample + samples) / track.rate_hz
    samples = np.minimum(samples, track.samples - 1)
    batches = np.split(samples, np.flatnonzero(np.diff(samples // _BATCH_VALUES)) + 1)
    times_s = [
        reader.read_times_s(track, batch.min(), batch.max() + 1)[batch - batch.min()]
        for batch in batches
        if len(batch)
    ]
    return np.concatenate([np.empty(0), *times_s])


def make_signal_frames(reader: RecordingReader) -> Iterator[Frame]:
    """Yield a frame for each track: the time, then each channel in its own unit."""
    recording = reader.recording

    def read_rows(track: Track, start: int, stop: int) -> Batch:
        batch = [get_times_s(reader, track, np.arange(start, stop))]
        for channel in track.channels:
            raw = reader.read_raw(track, channel.name, start, stop)
            batch.append(raw if raw.dtype.kind in "iu" and not channel.scale else channel.apply_scale(raw))
        return batch

    for track in recording.tracks:
        name = recording.name if len(recording.tracks) == 1 else f"{recording.name}_{track.name}"
        metadata = get_metadata(recording) | {"rate_hz": track.rate_hz}
        columns = [TIME, *track.channels]
        yield Frame(name, columns, track.samples, partial(read_rows, track), recording.simulated, metadata)


def make_reading_frames(reader: RecordingReader) -> Iterator[Frame]:
    """Yield one frame of a run's setpoints and measured values, or none for another program's file."""
    recording, stored = reader.recording, reader.read_reading_columns()
    if not stored:
        return
    exported = {
        stored_format.MACHINE_LOAD_COLUMN: ("machine_load", LOAD),
        stored_format.AGE_COLUMN: ("age", None),
    }
    for name, signal in recording.signals_by_name.items():
        exported[stored_format.get_value_column(name)] = (name, None if name in _MEASURED_IN_SI else signal)
        exported[stored_format.get_setpoint_column(name)] = (f"{name}_set", signal)
    samples = stored.pop(stored_format.SAMPLE_COLUMN)
    times_s = stored.pop(stored_format.TIME_COLUMN, samples * np.nan)
    columns = {
        TIME: get_times_s(reader, recording.find_track(), samples) if recording.tracks else times_s,
        Channel("sample"): samples,
    }
    si_units = stored_format.list_reading_columns(recording.signals)
    for key, values in stored.items():
        name, exported_signal = exported.get(key, (key, None))
        if exported_signal:
            columns[Channel(name, exported_signal.unit)] = _convert_to_file_unit(exported_signal, values)
        else:
            columns[Channel(name, si_units.get(key, ""))] = values
    yield Frame.from_columns(
        f"{recording.name}_readings", columns, recording.simulated, get_metadata(recording)
    )


def make_states_frame(
    campaign: Campaign,
    recordings: Sequence[Recording],
    identities: Mapping[str, Mapping[str, str]] | None = None,
) -> Frame:
    """Return a row for each take and check: its setpoints, and each signal's mean and standard deviation."""
    takes = [recording for recording in recordings if recording.has_outcome]
    summaries = [_summarize_signals(campaign, take) for take in takes]
    signal_columns = dict.fromkeys(column for summary in summaries for column in summary)
    columns: dict[Channel, Any] = {
        Channel("recording"): [take.name for take in takes],
        Channel("role"): [take.role for take in takes],
        Channel("started"): [take.started for take in takes],
        Channel("duration", "s"): [take.duration_s for take in takes],
        **{column: [summary.get(column, np.nan) for summary in summaries] for column in signal_columns},
        Channel("label"): [take.label for take in takes],
        Channel("group"): [take.group for take in takes],
        Channel("faults"): [_format_faults(take) for take in takes],
        Channel("simulated"): [stored_format.SIMULATED * take.simulated for take in takes],
        Channel("tire"): [take.tire for take in takes],
        Channel("sensor"): [take.sensor for take in takes],
    }
    if identities:
        for key in ("operator", "calibration"):
            columns[Channel(key)] = [identities[take.name][key] for take in takes]
    return Frame.from_columns("states", columns, any(take.simulated for take in takes))


def _summarize_signals(campaign: Campaign, take: Recording) -> dict[Channel, float]:
    stored = {}
    if take.duration_s:
        with campaign.open_recording(take) as reader:
            stored = reader.read_reading_columns()
    stated, summary = take.conditions.to_mapping(), {}
    for name, signal in take.signals_by_name.items():
        if signal.is_axis or name in stated:
            summary[Channel(name, signal.unit)] = _convert_to_file_unit(signal, stated.get(name, np.nan))
        values = stored.get(stored_format.get_value_column(name), np.empty(0))
        values = values[np.isfinite(values)]
        if len(values) or name in (*AXES, "temperature"):
            mean, deviation = (values.mean(), values.std()) if len(values) else (np.nan, np.nan)
            unit = signal.si_unit if name in _MEASURED_IN_SI else signal.unit
            if name not in _MEASURED_IN_SI:
                mean, deviation = _convert_to_file_unit(signal, mean), signal.difference_from_si(deviation)
            summary |= {Channel(f"{name}_mean", unit): mean, Channel(f"{name}_sd", unit): deviation}
    return summary


def _convert_to_file_unit(signal: Signal, si_values: Any) -> Any:
    return np.round(signal.from_si(si_values), 9)  # Or 150 kgf would return from N as 149.99999999999997.


def _format_faults(recording: Recording) -> str:
    return "; ".join([*recording.faults, *["interrupted"] * recording.interrupted])
