"""Turns the rows of a text file with a known layout into channels and their times."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TextIO

import numpy as np

from acquisition.errors import RefusedError
from acquisition.importing.block_headers import BlockHeaderParser
from acquisition.importing.body import BodyParser
from acquisition.importing.layout import Layout
from acquisition.importing.lvm import SegmentParser
from acquisition.importing.source import (
    TIME_COLUMN_NOTE,
    Column,
    ReadOptions,
    Source,
    SourceChannel,
    convert_to_seconds,
    get_seconds_per_unit,
    is_time_channel,
    looks_like_time,
)
from acquisition.importing.spool import open_spool
from acquisition.recording import Channel


@contextmanager
def read_text_table(
    file: TextIO, layout: Layout, options: ReadOptions, is_lvm: bool = False
) -> Iterator[Source]:
    """`file` must be positioned at its first line. `is_lvm` is for an LVM file without its header."""
    for _ in range(layout.header_lines):
        file.readline()
    header = layout.header
    segments = SegmentParser(header) if "labview measurement" in header.rows_by_key else None
    is_lvm |= bool(segments)
    source = Source("LabVIEW LVM" if is_lvm else "a text table", simulated=header.simulated)
    for subject, origin in header.origins.items():
        source.note_origin(subject, origin)
    with open_spool(len(layout.kinds), options.scratch_directory) as spool:
        body = BodyParser(layout, spool, segments or BlockHeaderParser(header, layout.kinds[0] != "text"))
        body.read(file)
        times = _find_time_columns(source, body, options, is_lvm)
        _add_signals(source, body, times, segments)
        _add_notes(source, body, times, segments)
        yield source


def _find_time_columns(
    source: Source, body: BodyParser, options: ReadOptions, is_lvm: bool
) -> dict[int, Column]:
    """Return the time columns in seconds, by column index."""
    channels, spool = body.layout.header.channels, body.spool
    lengths = {i: length for i, length in enumerate(spool.filled_lengths) if length}
    columns = {i: spool.get_column(i, length) for i, length in lengths.items() if i not in body.text_columns}
    if is_lvm:
        times = {i: columns[i] for i in columns if i == 0 or channels[i].name == "X_Value"}
        if times:
            source.note_origin("time", "the X column")
        return times
    indices = [i for i in columns if i not in body.timestamp_parsers and is_time_channel(channels[i])]
    # A column named `T` may be a temperature.
    indices = [i for i in indices if channels[i] != Channel("T") or looks_like_time(columns[i], None)]
    # In `time, a, time 2, b` each applies to the next channel; in `time, time 2, a, zeit` the first to all.
    words = {i: _get_first_word(channels[i]) for i in indices}
    indices = [i for i in indices if i - 1 not in indices and words[i] == words[indices[0]]]
    indices = [i for i in indices if i == indices[0] or i < len(channels) - 1]
    if not indices and not body.timestamp_parsers and 0 in columns and len(columns) > 1:
        if get_seconds_per_unit(channels[0].unit):
            indices = [0]
        elif not any(channel.name for channel in channels) and looks_like_time(columns[0], options.rate_hz):
            source.notes.append(TIME_COLUMN_NOTE)
            source.note_origin("time", "the first column")
            return {0: columns[0]}
    if indices:
        return {i: convert_to_seconds(SourceChannel(channels[i], columns[i]), source) for i in indices}
    if body.timestamp_parsers:
        source.note_origin("time", "the timestamps")
    return {i: columns[i] for i in columns if i in body.timestamp_parsers}


def _get_first_word(channel: Channel) -> str:
    return re.split(r"[\W\d_]", channel.name.casefold())[0]


def _add_signals(
    source: Source, body: BodyParser, times: dict[int, Column], segments: SegmentParser | None
) -> None:
    header, spool = body.layout.header, body.spool
    if len(spool) * 8 < len(header.channels) and not any(channel.name for channel in header.channels):
        raise RefusedError("it seems to have a signal in each row. Save it with one in each column.")
    for column, channel in enumerate(header.channels):
        if column in times or column in body.text_columns or column in body.timestamp_parsers:
            continue
        if not spool.filled_lengths[column]:
            if channel.name and channel.name.casefold() not in ("x_value", "comment"):
                source.channels.append(SourceChannel(channel, np.empty(0)))
            continue
        channel = replace(channel, name=channel.name or f"ch{len(source.channels) + 1}")
        time_column = max((i for i in times if i < column), default=min(times, default=-1))
        times_s, rate_hz = times.get(time_column), header.rates_hz[column] or None
        values = spool.get_column(column, int(spool.filled_lengths[column]))
        signal = SourceChannel(channel, values, rate_hz, header.start_s, times_s)
        if segments and (own := segments.apply_own_timing(signal, column, time_column, len(spool))):
            source.channels.append(own)
            continue
        if times_s is None:  # With a rate for each channel, shorter columns are padded with blanks.
            length = len(values) if any(header.rates_hz) else len(spool)
        elif (length := len(times_s)) < len(values):
            raise RefusedError(f"row {length + 1} of its data has values but no time.")
        signal = replace(signal, values=spool.get_column(column, length))
        if segments and not times:
            signal = replace(
                signal, start_s=segments.get_start_s(column), times_s=segments.make_time_column(length)
            )
        source.channels.append(signal)
    if segments and segments.gaps and not times and len({signal.rate_hz for signal in source.channels}) > 1:
        raise RefusedError("it has several rates and breaks between its segments. Save it with X columns.")


def _add_notes(
    source: Source, body: BodyParser, times: dict[int, Column], segments: SegmentParser | None
) -> None:
    names = [channel.name or f"column {i}" for i, channel in enumerate(body.layout.header.channels, 1)]
    omitted_columns = body.text_columns | (body.timestamp_parsers.keys() - times.keys())
    source.note_omitted(
        [names[column] for column in sorted(omitted_columns) if body.layout.kinds[column] != "setting"],
        "being text",
    )
    if body.empty_lines and not segments:
        count, first = len(body.empty_lines), body.empty_lines[0]
        source.notes.append(
            f"Empty lines are skipped at {count} position{'s' * (count > 1)}, first at line {first}."
        )
    if line := body.layout.ambiguous_line:
        source.notes.append(f"Line {line} begins with a word and is taken as header.")
    if body.truncated_line:
        source.notes.append(f"The file is cut short in line {body.truncated_line}, which is left out.")
    if segments and segments.started:
        source.started = segments.started.isoformat()
    elif body.timestamp_parsers:
        source.started = body.timestamp_parsers[min(body.timestamp_parsers)].started
