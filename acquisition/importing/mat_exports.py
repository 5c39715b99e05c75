"""Interprets the variables of the MAT files that catman, Dewesoft and Simcenter Testlab export."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from acquisition.errors import RefusedError
from acquisition.importing.mat_variables import Scope, get_scalar, split_array
from acquisition.importing.source import (
    Column,
    Source,
    SourceChannel,
    assign_time_columns,
    convert_step_to_rate,
    get_seconds_per_unit,
)
from acquisition.recording import Channel

_DEWESOFT_VARIABLE = re.compile(r"(Data\d+)_(time(?:_|$))?(.*)")
_DATENUM_RANGE = (7.2e5, 7.7e5)  # MATLAB's serial days of the years 1971 to 2108
_SI_UNITS = {  # by the exponents of length, mass, time, angle and temperature
    (1, 0, 0, 0, 0): "m",
    (1, 0, -1, 0, 0): "m/s",
    (1, 0, -2, 0, 0): "m/s^2",
    (1, 1, -2, 0, 0): "N",
    (2, 1, -2, 0, 0): "N*m",
    (-1, 1, -2, 0, 0): "Pa",
    (0, 0, 0, 1, 0): "rad",
    (0, 0, -1, 1, 0): "rad/s",
    (0, 0, 0, 0, 1): "K",
}
_DIMENSIONS = ("LENGTH", "MASS", "TIME", "ANGLE", "TEMPERATURE")


def find_export_reader(variables: Scope) -> Callable[[Scope], Source] | None:
    if isinstance(variables.get("Channel_1_Header"), dict):
        return _read_catman
    if any(map(_is_testlab_block, variables.values())):
        return _read_testlab
    if any((match := _DEWESOFT_VARIABLE.fullmatch(name)) and match[2] for name in variables):
        return _read_dewesoft
    return None


def _read_catman(variables: Scope) -> Source:
    """Each `Channel_N_Data` has a `Channel_N_Header`. Each rate has a time channel, unless it is omitted."""
    source, signals = Source("a catman MAT export"), list[SourceChannel]()
    source.note_origin("names and units", "Channel_N_Header")
    for number in sorted(int(name[8:-5]) for name in variables if re.fullmatch(r"Channel_\d+_Data", name)):
        header = variables.get(f"Channel_{number}_Header") or {}
        channel = Channel(_get_text(header, "SignalName") or f"ch{number}", _get_text(header, "Unit"))
        columns = split_array(variables, f"Channel_{number}_Data")
        signals += [replace(signal, channel=channel) for signal in columns]
        source.note_omitted([channel.name] * (not columns), "having no values")
    source.channels = assign_time_columns(signals, source)
    rate = _get_text(variables.get("File_Header") or {}, "SampleFrequency").replace(",", ".")
    lengths = {len(signal.values) for signal in signals}
    if len(source.channels) == len(signals) and len(lengths) == 1 and re.fullmatch(r"\d+\.?\d*", rate):
        source.channels = [replace(signal, rate_hz=float(rate)) for signal in signals]
        source.note_origin("rate", "File_Header.SampleFrequency")
    return source


def _read_dewesoft(variables: Scope) -> Source:
    """`Data1_NAME` has its times in `Data1_time_NAME`, which channels of one rate may share."""
    source = Source("a Dewesoft MAT export")
    source.note_origin("names", "the variables")
    source.note_origin("time", "DataN_time_NAME")
    matches = [match for name in variables if (match := _DEWESOFT_VARIABLE.fullmatch(name))]
    times: dict[tuple[str, str], Column] = {
        (match[1], match[3]): signal.values
        for match in matches
        if match[2]
        for signal in split_array(variables, match[0])
    }
    if any(_DATENUM_RANGE[0] < column[:1][0] < _DATENUM_RANGE[1] for column in times.values()):
        raise RefusedError("its times are dates, too coarse for a rate. Export it with relative time.")
    for match in (match for match in matches if not match[2]):
        signals = split_array(variables, match[0])
        source.note_omitted([match[0]] * (not signals), "not being an array of real numbers")
        for signal in signals:
            candidates = [
                key for key in times if key[0] == match[1] and len(times[key]) == len(signal.values)
            ]
            closest = max(
                candidates,
                key=lambda key: (key[1] == match[3], match[3].startswith(key[1]) * len(key[1])),
                default=None,
            )
            channel = replace(signal.channel, name=signal.name.removeprefix(f"{match[1]}_"))
            times_s = times[closest] if closest else None
            source.channels.append(replace(signal, channel=channel, times_s=times_s, group=match[1]))
    return source


def _is_testlab_block(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(f"{axis}_values"), dict) for axis in "xy")


def _read_testlab(variables: Scope) -> Source:
    """Each struct has the channels of one quantity and rate. The values are in SI, whatever their label."""
    source, omitted_names = Source("a Testlab MAT export"), []
    source.note_origin("names", "function_record")
    source.note_origin("units", "y_values.quantity")
    source.note_origin("time", "x_values")
    for group, block in variables.items():
        if not _is_testlab_block(block):
            continue
        x_values, y_values = block["x_values"], block["y_values"]
        length = get_scalar(x_values.get("number_of_values"))
        signals = split_array(y_values, "values", group, length and int(length))
        if not signals or not get_seconds_per_unit(_get_text(x_values.get("quantity") or {}, "label")):
            omitted_names.append(group)
            continue
        step_s, start_s = (get_scalar(x_values.get(key)) or 0.0 for key in ("increment", "start_value"))
        times_s = next((signal.values for signal in split_array(x_values, "values")), None)
        quantities = _list_structs(y_values.get("quantity")) or [{}]
        for index, name in enumerate(_list_testlab_names(block, group, len(signals))):
            channel = _make_testlab_channel(name, quantities[index if len(quantities) > 1 else 0])
            rate_hz = convert_step_to_rate(step_s) if step_s else None
            source.channels.append(
                SourceChannel(channel, signals[index].values, rate_hz, start_s, times_s, group)
            )
    source.note_omitted(omitted_names, "not being real functions of time")
    return source


def _list_testlab_names(block: Scope, group: str, count: int) -> list[str]:
    records = _list_structs(block.get("function_record"))
    points = [point for record in records for point in _list_structs(record.get("primary_channel"))]
    for structs, key in ((points, "label"), (records, "name")):
        values = [struct.get(key) for struct in structs]
        names = [name for value in values for name in (value if isinstance(value, list) else [value])]
        if len(names) == count and all(name and isinstance(name, str) for name in names):
            return list(map(str, names))
    return [group] if count == 1 else [f"{group}_{number}" for number in range(1, count + 1)]


def _make_testlab_channel(name: str, quantity: Scope) -> Channel:
    """Return the channel in the SI unit that its values have, or else scaled to the unit of its label."""
    transformation = quantity.get("unit_transformation") or {}
    scale = (get_scalar(transformation.get("offset")) or 0.0, get_scalar(transformation.get("factor")) or 1.0)
    if scale == (0, 1):
        return Channel(name, _get_text(quantity, "label"))
    exponents = {
        _get_text(term, "quantity"): numerator / (get_scalar(term.get("den")) or 1)
        for term in _list_structs(quantity.get("quantity_terms"))
        if (numerator := get_scalar(term.get("num")))
    }
    key: Any = tuple(exponents.pop(dimension, 0) for dimension in _DIMENSIONS)
    if key in _SI_UNITS and not exponents:
        return Channel(name, _SI_UNITS[key])
    return Channel(name, _get_text(quantity, "label"), scale=scale)


def _list_structs(value: Any) -> list[Scope]:
    return [value] if isinstance(value, dict) else list(value) if isinstance(value, tuple) else []


def _get_text(scope: Scope, key: str) -> str:
    return value.strip() if isinstance(value := scope.get(key), str) else ""
