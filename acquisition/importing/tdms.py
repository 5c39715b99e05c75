"""Reads TDMS files: scaled or DAQmx raw data, in any groups, complete or truncated."""

import io
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile

from acquisition import stored_format
from acquisition.campaign import Campaign, is_campaign
from acquisition.errors import RefusedError
from acquisition.importing.source import (
    Column,
    LazyColumn,
    ReadOptions,
    Source,
    SourceChannel,
    assign_time_columns,
    check_channel_count,
    convert_step_to_rate,
    format_names,
    get_seconds_per_unit,
    truncate_column,
)
from acquisition.importing.tdms_timing import find_intervals, split_at_intervals
from acquisition.recording import Channel, Recording
from acquisition.stored_format import INTERRUPTED_FAULT, SIMULATED, UNKNOWN_OUTCOME_FAULT
from acquisition.tdms.chunks import ChunkIndex
from acquisition.tdms.reader import CompleteSegmentsFile, RecordingReader

_EPOCH = np.datetime64("1904-01-01", "us")
_KNOWN_SCALES = {"Linear", "Polynomial", "RTD", "Strain", "Table", "Thermistor", "Thermocouple"}
_KNOWN_SCALES |= {"Add", "Subtract", "AdvancedAPI"}


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Source]:
    with ExitStack() as stack:
        source = Source("TDMS")
        source.note_origin("names and units", "the channel properties")
        raw: Any
        try:  # Given a path, npTDMS would use a .tdms_index, and a stale one hides data.
            file = TdmsFile.open(raw := stack.enter_context(path.open("rb")))
        except (ValueError, struct.error):
            file = TdmsFile.open(raw := stack.enter_context(complete_segments := CompleteSegmentsFile(path)))
            source.notes.append(
                f"The file is damaged after byte {complete_segments.end:,}. What comes before is kept."
            )
        chunks = ChunkIndex(raw)
        check_channel_count(sum(len(group.channels()) for group in file.groups()))
        if original := stored_format.decode_root_properties(file.properties):
            _add_own_recording(source, path, original, stack)
        else:
            _add_groups(source, file, chunks)
        if file.file_status.incomplete_final_segment or chunks.end < raw.seek(0, io.SEEK_END):
            max_length = max((len(signal.values) for signal in source.channels), default=0)
            source.notes.append(
                f"The file is cut short. Up to {max_length:,} samples a channel are recovered."
            )
        yield source


def _add_own_recording(source: Source, path: Path, original: Recording, stack: ExitStack) -> None:
    """Add a file that tirerig wrote. While it is in its campaign, the journal has the latest description."""
    directory = path.resolve().parent.parent
    campaign = Campaign(directory) if is_campaign(directory) else None
    declared = None
    if campaign and campaign.journal.path.exists():
        recordings = _index_recordings(directory, campaign.journal.path.stat())
        declared = recordings.get((original.name, original.started))
    journal = campaign.journal if campaign and declared else None
    reader = stack.enter_context(RecordingReader(path, original, journal))
    source.original = recovered = reader.recover_lengths()
    if campaign and declared:
        is_interrupted = not declared.checksum or path.stat().st_size != declared.size_bytes
        source.original = replace(declared, faults=declared.faults + (INTERRUPTED_FAULT,) * is_interrupted)
    elif UNKNOWN_OUTCOME_FAULT in original.faults:
        source.notes.append(
            "Version 0.1.0 stored a take's outcome only in the journal, so this one is not trained on unless "
            "it is imported from its campaign's directory or with --assume-good."
        )
    source.simulated, source.started = original.simulated, original.started
    source.readings, source.events = reader.read_reading_columns(), reader.read_events()
    for track in recovered.tracks:
        times_s = (
            LazyColumn(track.samples, partial(reader.read_times_s, track)) if track.time_channel else None
        )
        for channel in track.channels:
            values = LazyColumn(track.samples, partial(reader.read_raw, track, channel.name))
            source.channels.append(SourceChannel(channel, values, track.rate_hz, track.start_s, times_s))


@lru_cache(1)
def _index_recordings(directory: Path, journal_stat: os.stat_result) -> dict[tuple[str, str], Recording]:
    """Return a campaign's recordings by name and start time. `journal_stat` only invalidates the cache."""
    recordings = Campaign(directory).list_declared_recordings()
    return {(recording.name, recording.started): recording for recording in recordings}


def _add_groups(source: Source, file: Any, chunks: ChunkIndex) -> None:
    marks = [file.properties.get("source", ""), *(group.name for group in file.groups())]
    source.simulated = SIMULATED in (str(mark).upper() for mark in marks)
    channels = [channel for group in file.groups() for channel in group.channels()]
    own_properties = {channel.path: _get_initial_properties(channel, chunks) for channel in channels}
    start_times = map(_get_start_time, own_properties.values())
    first = min((time for time in start_times if time is not None), default=None)
    source.started = "" if first is None else f"{first}+00:00"
    non_numeric = [channel for channel in channels if len(channel) and channel.dtype.kind not in "biufM"]
    source.note_omitted([channel.name for channel in non_numeric], "not being real numbers")
    source.note_omitted([channel.name for channel in channels if not len(channel)], "having no values")
    for group in file.groups():
        numeric = [channel for channel in group.channels() if len(channel) and channel.dtype.kind in "biufM"]
        inherited = file.properties | group.properties
        properties = [inherited | own_properties[item.path] for item in numeric]
        signals = [
            _make_source_channel(item, chunks, merged, first)
            for item, merged in zip(numeric, properties, strict=True)
        ]
        signals = _equalize_lengths(signals) if file.file_status.incomplete_final_segment else signals
        parts = []
        for item, merged, signal in zip(numeric, properties, signals, strict=True):
            intervals = find_intervals(
                chunks.timing_changes[item.path], len(signal.values), _get_x_unit_s(item, merged)
            )
            split = split_at_intervals(signal, intervals) if len(intervals) > 1 else [signal]
            if len(split) > 1:
                starts = [f"{part.rate_hz:g} Hz from {part.start_s:g} s" for part in split]
                source.notes.append(f"{item.name} is split where its timing changes: {format_names(starts)}.")
            if signal.rate_hz:
                source.note_origin("rate", "wf_increment")
            parts += split
        source.channels += assign_time_columns(parts, source)


def _get_initial_properties(channel: Any, chunks: ChunkIndex) -> dict[str, Any]:
    """Return the channel's properties, with the first start time and offset that its segments state."""
    changes = [
        timing for sample, timing in chunks.timing_changes[channel.path].items() if sample < len(channel)
    ]
    properties = dict(channel.properties)
    for timing in reversed(changes) if len(changes) > 1 else ():
        properties["wf_start_offset"] = timing.get("wf_start_offset", properties.get("wf_start_offset"))
        if "wf_start_time" in timing:
            properties["wf_start_time"] = _EPOCH + np.timedelta64(
                round(timing["wf_start_time"] * 10**6), "us"
            )
    return properties


def _get_x_unit_s(channel: Any, properties: dict[str, Any]) -> float:
    if seconds_per_unit := get_seconds_per_unit(str(properties.get("wf_xunit_string") or "s")):
        return seconds_per_unit
    raise RefusedError(f"{channel.name} runs along {properties['wf_xunit_string']}, not along time.")


def _get_start_time(properties: dict[str, Any]) -> np.datetime64 | None:
    time = properties.get("wf_start_time")
    return time if isinstance(time, np.datetime64) and time > np.datetime64("1971") else None


def _make_source_channel(
    channel: Any, chunks: ChunkIndex, properties: dict[str, Any], first: np.datetime64 | None
) -> SourceChannel:
    per_s = _get_x_unit_s(channel, properties)
    step_s = float(properties.get("wf_increment") or 0) * per_s
    start_s = float(properties.get("wf_start_offset") or 0) * per_s
    if first is not None and (start_time := _get_start_time(properties)) is not None:
        late_s = float((start_time - first) / np.timedelta64(1, "s"))
        start_s += late_s if late_s >= step_s / 2 else 0.0
    unit = properties.get("unit_string") or properties.get("NI_UnitDescription") or properties.get("unit", "")
    scale, values = (
        ((), channel) if channel.dtype.kind == "M" else _separate_scale(channel, chunks, properties)
    )
    rate_hz = convert_step_to_rate(step_s) if step_s else None
    described = Channel(channel.name, str(unit).strip(), scale=scale)
    return SourceChannel(described, values, rate_hz, start_s, group=channel.group_name)


def _separate_scale(
    channel: Any, chunks: ChunkIndex, properties: dict[str, Any]
) -> tuple[tuple[float, ...], Column]:
    """Return a polynomial and raw counts if they are equivalent, as they take a quarter of the space."""
    counts = LazyColumn(len(channel), partial(chunks.read_unscaled, channel))
    scales = {key[:-10]: kind for key, kind in properties.items() if key.endswith("]_Scale_Type")}
    if properties.get("NI_Scaling_Status") == "scaled" or not scales:
        return (), channel if channel.scaler_data_types else counts
    if unknown := set(scales.values()) - _KNOWN_SCALES:  # npTDMS would return the unscaled values.
        raise RefusedError(f"{channel.name} has a scale of type {min(unknown)}, which cannot be applied.")
    (prefix, kind), *others = scales.items()
    if others or len(channel.scaler_data_types or ()) > 1 or kind not in ("Linear", "Polynomial"):
        return (), channel
    if kind == "Linear":
        keys = [f"{prefix}Linear_Y_Intercept", f"{prefix}Linear_Slope"]
    else:
        size = properties.get(f"{prefix}Polynomial_Coefficients_Size", 4)
        keys = [f"{prefix}Polynomial_Coefficients[{i}]" for i in range(size)]
    scale = tuple(float(properties[key]) for key in keys)
    return (scale, counts) if counts[:1].dtype.kind in "iu" else ((), channel)


def _equalize_lengths(signals: Sequence[SourceChannel]) -> list[SourceChannel]:
    """Trim a truncated file's channels of one rate to one length, unless that discards over half."""
    equalized = []
    for signal in signals:
        lengths = [len(other.values) for other in signals if other.rate_hz == signal.rate_hz]
        are_lengths_similar = 2 * min(lengths) >= max(lengths)
        equalized.append(
            replace(signal, values=truncate_column(signal.values, min(lengths)))
            if are_lengths_similar
            else signal
        )
    return equalized
