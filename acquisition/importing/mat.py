"""Reads MATLAB files, v5 and v7.3: vectors and matrices, at the top level or in structs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from acquisition.importing.mat_exports import find_export_reader
from acquisition.importing.mat_variables import Scope, get_scalar, open_variables, split_array
from acquisition.importing.source import (
    TIME_COLUMN_NOTE,
    Column,
    ReadOptions,
    Source,
    SourceChannel,
    check_channel_count,
    convert_step_to_rate,
    convert_to_seconds,
    is_time_channel,
    looks_like_time,
)
from acquisition.recording import Channel

_MIN_SIGNAL_LENGTH = 16  # an array with fewer values, and no times, is a setting and not a signal
_RATE = re.compile(r"fs|(?:sampl(?:e|ing)_?)?rate(?:_?hz)?|sampl(?:e|ing)_?freq(?:uency)?", re.I)
_STEP = re.compile(r"dt|ts|sampl(?:e|ing)_?(?:interval|period|time)", re.I)


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Source]:
    with open_variables(path, options.scratch_directory) as variables:
        if read_export := find_export_reader(variables):
            yield read_export(variables)
            return
        source, omitted_names = Source("MAT"), list[str]()
        source.note_origin("names and units", "the variables")
        source.apply_export_metadata(variables)
        _add_scope(source, variables, "", {}, None, options, omitted_names)
        source.note_omitted(omitted_names, f"not being arrays of {_MIN_SIGNAL_LENGTH} or more real numbers")
        yield source


def _add_scope(
    source: Source,
    scope: Scope,
    group: str,
    times: dict[int, Column],
    rate_hz: float | None,
    options: ReadOptions,
    omitted_names: list[str],
) -> None:
    """Add the signals of a struct. Nested structs inherit its times and rate."""
    rate_hz = _find_rate(scope, source) or rate_hz
    signals_by_variable = {
        name: split_array(scope, name, group) for name, value in scope.items() if hasattr(value, "shape")
    }
    scope_times: dict[int, Column] = {}
    for name, signals in list(signals_by_variable.items()):
        is_time = len(signals) == 1 and is_time_channel(signals[0].channel)
        if is_time and (length := len(signals[0].values)) not in scope_times:
            scope_times[length] = convert_to_seconds(signals_by_variable.pop(name)[0], source)
    times = times | scope_times
    for name, value in scope.items():
        signals = signals_by_variable.get(name, [])
        length = len(signals[0].values) if signals else 0
        if isinstance(value, dict):
            _add_scope(source, value, f"{group}.{name}".lstrip("."), times, rate_hz, options, omitted_names)
        elif length >= _MIN_SIGNAL_LENGTH or length in times:
            times_s = times.get(length)
            if times_s is None and _starts_with_time(signals, rate_hz or options.rate_hz):
                time_channel = Channel("", signals[0].channel.unit or "s")
                times_s = convert_to_seconds(replace(signals[0], channel=time_channel), source)
                source.notes.append(f"{name}: {TIME_COLUMN_NOTE}")
                signals = signals[1:]
            source.channels += [replace(signal, rate_hz=rate_hz, times_s=times_s) for signal in signals]
            check_channel_count(len(source.channels))
        elif value is None or isinstance(value, tuple) or (name in signals_by_variable and value.size > 1):
            omitted_names.append(name)


def _starts_with_time(signals: list[SourceChannel], rate_hz: float | None) -> bool:
    return len(signals) > 1 and (
        is_time_channel(signals[0].channel) or looks_like_time(signals[0].values, rate_hz)
    )


def _find_rate(scope: Scope, source: Source) -> float | None:
    for name, value in scope.items():
        if (number := get_scalar(value) or 0) > 0 and (_RATE.fullmatch(name) or _STEP.fullmatch(name)):
            source.note_origin("rate", repr(name))
            return number if _RATE.fullmatch(name) else convert_step_to_rate(number)
    return None
