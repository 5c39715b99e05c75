"""Reads a table of setpoints over time for `Rig.follow`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from acquisition import units
from acquisition.blocks import Floats
from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from acquisition.signals import Signal
from acquisition.tables.reader import Table, read_table

_ALIASES = {"force": "load", "fz": "load", "velocity": "speed"}
TIME = Signal("time", "s")


def get_column_aliases(axes: Mapping[str, Signal], further_aliases: Mapping[str, str]) -> dict[str, str]:
    """Return other headers for the built-in columns, without those that name an axis of this rig."""
    return {alias: name for alias, name in {**_ALIASES, **further_aliases}.items() if alias not in axes}


def list_unused_quantities(table: Table, known_names: Collection[str]) -> list[str]:
    """Return the headers of the other columns that have a unit. Those without one are remarks."""
    other_names = [name for name in table.columns if name not in known_names]
    return [f"{name} [{unit}]" for name in other_names if (unit := table.find_unit(name))]


def read_trace(
    trace: PathInput | Mapping[str, Any], axes: Mapping[str, Signal], read_file: Callable[[PathInput], bytes]
) -> tuple[Floats, dict[str, Floats], list[str]]:
    """Return the times from zero and each axis's setpoints, in SI, and the headers of unused quantities."""
    unused_headers: list[str] = []
    if isinstance(trace, Mapping):
        columns = {name: _convert_column(name, values, axes) for name, values in trace.items()}
        source, row_numbers = "The trace", list(range(1, max(map(len, columns.values()), default=0) + 1))
    else:
        source = str(trace)
        columns, row_numbers, unused_headers = _read_columns(trace, read_file(trace), axes)
    times_s = columns.pop("time", np.empty(0))
    if not columns or len(times_s) < 2 or any(len(column) != len(times_s) for column in columns.values()):
        raise RefusedError(f"{source} needs two or more rows, each with a time and any of {', '.join(axes)}.")
    if len(indices := np.flatnonzero(np.diff(times_s) <= 0)):
        row_number = row_numbers[indices[0] + 1]
        raise RefusedError(f"{source}, row {row_number}: its time is not after that of the row before.")
    return times_s - times_s[0], columns, unused_headers


def _convert_column(name: str, values: Any, axes: Mapping[str, Signal]) -> Floats:
    if name != "time" and name not in axes:
        raise RefusedError(f"The trace has a column {name!r}. It may have time, {', '.join(axes)}.")
    signal, parameter = axes.get(name, TIME), f"The trace's {name}"
    if not units.is_quantity(values):
        return np.array([signal.parse_value(value, parameter) for value in values])
    scale = signal.parse_value(type(values)(1, values.units), parameter, is_difference=True)
    offset = signal.parse_value(type(values)(0, values.units), parameter)
    column = np.asarray(values.magnitude, float).ravel() * scale + offset
    if not np.isfinite(column).all():
        raise RefusedError(f"{parameter} has a value that is not a finite number.")
    return column


def _read_columns(
    path: PathInput, content: bytes, axes: Mapping[str, Signal]
) -> tuple[dict[str, Floats], list[int], list[str]]:
    table = read_table(path, ["time"], list(axes), get_column_aliases(axes, {"t": "time"}), content=content)
    columns = {"time": np.array([row.get_si_value("time", "duration", "s") for row in table.rows])}
    for name, signal in axes.items():
        if name in table.columns:
            columns[name] = np.array([row.get_signal(name, signal) for row in table.rows])
    return columns, [row.line for row in table.rows], list_unused_quantities(table, columns)
