"""Layouts of oscilloscope CSV files whose settings stand beside the data or the column names."""

import re
from collections.abc import Sequence

from acquisition.errors import RefusedError
from acquisition.importing.header import Header, Row
from acquisition.importing.layout import CellKind, Layout, split_line
from acquisition.importing.source import convert_step_to_rate, get_seconds_per_unit
from acquisition.recording import Channel
from acquisition.tables import cells

_SEARCHED_LINE_COUNT = 40
_TEKTRONIX_KEY = "record length"
_RIGOL_SETTING = re.compile(r"(t0|tinc) *= *(\S+?) *s?", re.I)


def find_scope_layout(lines: Sequence[str], decimal: str) -> Layout | None:
    """Return the layout of a Tektronix or Rigol export that begins with `lines`, or None for other text."""
    lines = lines[:_SEARCHED_LINE_COUNT]
    for index, line in enumerate(lines):
        if re.search(r"record length|increment|tinc", line, re.I):
            separator = max("\t;,", key=lambda mark: mark in line)
            rows = [split_line(later, separator) for later in lines[index:]]
            mark = decimal or cells.detect_decimal_mark((cell for row in rows for cell in row), separator)
            if found := _parse_tektronix(rows, mark) or _parse_rigol(rows, mark):
                name, header_row_count, channels, rate_hz, start_s = found
                kinds: list[CellKind] = ["number" if channel.name else "setting" for channel in channels]
                header = Header(
                    channels,
                    [rate_hz] * len(channels),
                    {},
                    False,
                    {"names, units and rate": name},
                    start_s=start_s,
                )
                return Layout(separator, mark, bool(decimal), index + header_row_count, kinds, header, 0)
    return None


_ScopeHeader = tuple[str, int, list[Channel], float, float]  # Origin, row count, columns, rate and start.


def _parse_setting(text: str, decimal: str) -> float:
    try:
        return cells.parse_number(text, decimal)
    except ValueError as error:
        raise RefusedError(f"the start or the interval in its header: {error}.") from None


def _parse_tektronix(rows: Sequence[Row], decimal: str) -> _ScopeHeader | None:
    """Each channel has five columns: a setting's key, value and unit, then the time and the sample."""
    first_row = [*rows[0], "", "", "", ""]
    offsets = [
        column
        for column, cell in enumerate(rows[0])
        if cell.casefold() == _TEKTRONIX_KEY and all(map(cells.is_number, first_row[column + 3 : column + 5]))
    ]
    if not offsets:
        return None
    channels, step_s = [Channel("")] * max(map(len, rows)), 0.0
    for number, offset in enumerate(offsets, 1):
        settings = {row[offset].casefold(): row[offset + 1] for row in rows if len(row) > offset + 1}
        time_unit = settings.get("horizontal units") or "s"
        if not (seconds_per_unit := get_seconds_per_unit(time_unit)):
            raise RefusedError(f"its Horizontal Units are {time_unit!r}, so it holds no signal along time.")
        step_s = _parse_setting(settings.get("sample interval") or "0", decimal) * seconds_per_unit
        signal = Channel(settings.get("source") or f"ch{number}", settings.get("vertical units", ""))
        channels[offset + 3 : offset + 5] = [Channel("time", time_unit), signal]
    return "the Tektronix settings beside the data", 0, channels, step_s and convert_step_to_rate(step_s), 0.0


def _parse_rigol(rows: Sequence[Row], decimal: str) -> _ScopeHeader | None:
    """`Start` and `Increment` follow the names, with their values below; or `t0 =` and `tInc =` do."""
    names, keys = rows[0], [cell.casefold() for cell in rows[0]]
    if "start" in keys and "increment" in keys and len(rows) > 1:
        row_count, signal_count = 2, keys.index("start")
        units = [*rows[1], *[""] * len(names)]
        start, step = units[signal_count], units[keys.index("increment")]
        if cells.is_number(units[0]):  # They are ordinary columns.
            return None
    else:
        matches = {column: _RIGOL_SETTING.fullmatch(cell) for column, cell in enumerate(names)}
        settings = {match[1].casefold(): match[2] for match in matches.values() if match}
        if len(settings) < 2:
            return None
        row_count, signal_count = 1, min(column for column, match in matches.items() if match)
        units, start, step = [""] * len(names), settings["t0"], settings["tinc"]
    start_s, step_s = (_parse_setting(text, decimal) for text in (start, step))
    channels = []
    for header, unit in zip(names[:signal_count], units, strict=False):
        name, header_unit = cells.split_name_and_unit(header)
        if unit.casefold() == "sequence" or (name == "X" and not unit):
            channels.append(Channel("time", "s", scale=(start_s, step_s)))
        else:
            channels.append(Channel(name, header_unit or unit))
    channels += [Channel("")] * (len(names) - signal_count)
    return "the Rigol header", row_count, channels, convert_step_to_rate(step_s), start_s
