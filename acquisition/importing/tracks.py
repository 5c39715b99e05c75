"""Groups a file's channels into tracks, and writes them as a recording."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import RefusedError
from acquisition.importing.source import (
    CHUNK_SAMPLES,
    MAX_RATE_HZ,
    Column,
    Source,
    SourceChannel,
    check_channel_count,
    format_names,
)
from acquisition.importing.timing import Clock, infer_clock
from acquisition.names import deduplicate_names
from acquisition.recording import Recording, Track
from acquisition.tdms.writer import RecordingWriter

_SEGMENT_VALUES = 1 << 21


class TrackData(NamedTuple):
    track: Track
    columns: dict[str, Column]


def arrange_tracks(
    source: Source, rate_hz: float | None, *, is_rate_required: bool = True
) -> list[TrackData]:
    """Return the tracks of `source`, fastest first. Gaps and jitter are added to its notes."""
    check_channel_count(len(source.channels))
    source.note_omitted(
        [signal.name for signal in source.channels if not len(signal.values)], "having no values"
    )
    signals = _disambiguate_names([signal for signal in source.channels if len(signal.values)])
    members: defaultdict[tuple[Clock, int], list[SourceChannel]] = defaultdict(list)
    signals, clocks = _find_clocks(signals, source)
    clocks = _apply_given_rate(clocks, rate_hz, source) if rate_hz else clocks
    untimed_names = [signal.name for signal, clock in zip(signals, clocks, strict=True) if clock is None]
    if untimed_names and not any(clocks):
        cause = f"states no rate for {format_names(untimed_names)}. Give one, as in --rate 10kHz."
        if is_rate_required:
            raise RefusedError(" ".join([f"it {cause}", *source.notes]))
        source.notes.append(f"It {cause}")
        clocks = [Clock(0.0)] * len(clocks)
    else:
        source.note_omitted(untimed_names, "having no rate (--rate gives them one)")
    for signal, clock in zip(signals, clocks, strict=True):
        if clock:
            members[clock, len(signal.values)].append(signal)
    if not members:
        raise RefusedError(" ".join(["no signal was found in it.", *source.notes]))
    keys = sorted(members, key=lambda key: (-key[0].rate_hz, -key[1]))
    names = deduplicate_names("signals" if len(keys) == 1 else f"{clock.rate_hz:.6g}Hz" for clock, _ in keys)
    return [
        _make_track_data(name, key[0], members[key], source) for name, key in zip(names, keys, strict=True)
    ]


def write_recording(
    path: Path, recording: Recording, tracks: Sequence[TrackData], source: Source
) -> Recording:
    """Write the recording's file. Missing values are counted in the source's notes."""
    missing_counts: Counter[str] = Counter()
    with ThreadPoolExecutor(1) as hash_executor:
        writer = RecordingWriter(path, recording, hash_executor)
        try:
            for track, columns in tracks:
                step = min(CHUNK_SAMPLES, _SEGMENT_VALUES // len(columns))
                for start in range(0, track.samples, step):
                    chunk = {
                        name: _convert_to_storable(column[start : start + step])
                        for name, column in columns.items()
                    }
                    missing_counts.update({name: _count_missing(values) for name, values in chunk.items()})
                    writer.write({track.name: chunk})
            writer.write({}, source.readings, source.events)
        finally:
            recording = writer.close()
    if counts := [f"{count} in {name}" for name, count in missing_counts.items() if count]:
        source.notes.append(f"Empty or not finite, and not filled in: {format_names(counts)}.")
    return recording


def _disambiguate_names(signals: Sequence[SourceChannel]) -> list[SourceChannel]:
    group_counts = Counter(name for name, _ in {(signal.name, signal.group) for signal in signals})
    names = deduplicate_names(
        f"{signal.group}/{signal.name}" if signal.group and group_counts[signal.name] > 1 else signal.name
        for signal in signals
    )
    return [
        replace(signal, channel=replace(signal.channel, name=name))
        for signal, name in zip(signals, names, strict=True)
    ]


def _find_clocks(
    signals: Sequence[SourceChannel], source: Source
) -> tuple[list[SourceChannel], list[Clock | None]]:
    """Return usable signals and their clocks. A group with invalid times is omitted, unless all are."""
    scanned: dict[int, Clock | RefusedError | None] = {}
    usable, clocks, failures = [], [], defaultdict(list)
    for signal in signals:
        clock: Clock | RefusedError | None = Clock(signal.rate_hz, signal.start_s) if signal.rate_hz else None
        if signal.times_s is not None:
            if id(signal.times_s) not in scanned:
                try:
                    scanned[id(signal.times_s)] = infer_clock(signal.times_s, signal.rate_hz)
                except RefusedError as error:
                    if not signal.group:
                        raise
                    scanned[id(signal.times_s)] = error
            clock = scanned[id(signal.times_s)]
        if isinstance(clock, RefusedError):
            failures[signal.group, str(clock)].append(signal.name)
        else:
            usable.append(signal)
            clocks.append(clock)
    for (group, cause), names in failures.items():
        if not any(clocks):
            raise RefusedError(f"group {group!r} ({format_names(names)}): {cause}")
        source.notes.append(f"Left out, group {group!r} ({format_names(names)}): {cause}")
    return usable, clocks


def _apply_given_rate(clocks: list[Clock | None], given_hz: float, source: Source) -> list[Clock | None]:
    """Use `given_hz` where a rate is missing, where time is a sample count, or where it is within 1%."""
    stated_rates_hz = [clock.rate_hz for clock in clocks if clock]
    matching_rates_hz = [rate_hz for rate_hz in stated_rates_hz if abs(rate_hz / given_hz - 1) < 0.01]
    is_sample_count = all(clocks) and set(stated_rates_hz) == {1} and not matching_rates_hz
    if is_sample_count:
        source.notes.append(f"Its steps of 1 are taken as a count of samples, at the given {given_hz:g} Hz.")
    elif clocks and all(clocks) and not matching_rates_hz:
        raise RefusedError(
            f"it states a rate of {max(stated_rates_hz):g} Hz, but {given_hz:g} Hz was given. "
            "Leave the rate out, or correct the file's times or their unit."
        )
    source.note_origin("rate", "--rate")

    def adjust_clock(clock: Clock | None) -> Clock:
        if clock is None:
            return Clock(given_hz)
        if clock.rate_hz in matching_rates_hz:
            return replace(clock, rate_hz=given_hz)
        if is_sample_count:
            gaps = tuple(replace(gap, missing_s=gap.missing_s / given_hz) for gap in clock.gaps)
            return Clock(given_hz, gaps=gaps)
        return clock

    return [adjust_clock(clock) for clock in clocks]


def _make_track_data(name: str, clock: Clock, signals: Sequence[SourceChannel], source: Source) -> TrackData:
    if not 0 <= clock.rate_hz <= MAX_RATE_HZ:
        raise RefusedError(f"its rate is {clock.rate_hz:g} Hz; rates go up to {MAX_RATE_HZ / 1e6:g} MHz.")
    columns = {signal.name: signal.values for signal in signals}
    names, time_channel = format_names(list(columns)), ""
    if clock.times_s is not None:
        time_channel = deduplicate_names([*columns, "time"])[-1]
        columns[time_channel] = clock.times_s
    if clock.uneven_step_range_s:
        min_step_s, max_step_s = clock.uneven_step_range_s
        source.notes.append(
            f"Uneven time in {names}: steps of {min_step_s:.6g} to {max_step_s:.6g} s. "
            "The times are kept and nothing is resampled."
        )
    if gaps := clock.gaps:
        source.notes.append(
            f"{len(gaps)} gap{'s' * (len(gaps) > 1)} in {names}: {sum(gap.missing_s for gap in gaps):.6g} s "
            f"missing, first before sample {gaps[0].before_sample}."
        )
    channels, samples = tuple(signal.channel for signal in signals), len(signals[0].values)
    return TrackData(
        Track(name, clock.rate_hz, channels, samples, clock.start_s, time_channel, gaps), columns
    )


def _convert_to_storable(values: NDArray[Any]) -> NDArray[Any]:
    stored_code = {"b1": "u1", "f2": "f4"}.get(code := values.dtype.str[1:], code)
    return values.astype(f"<{stored_code}", copy=False)


def _count_missing(values: NDArray[Any]) -> int:
    return len(values) - int(np.count_nonzero(np.isfinite(values))) if values.dtype.kind == "f" else 0
