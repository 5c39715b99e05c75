"""Names, units and rates from the rows above a text file's data.

Besides plain headers this covers the keyed rows of LabVIEW (`Y_Unit_Label`, `Delta_X`) and DAQExpress
(`Channel name`, `Unit`, `Interval`), and catman's row of units and its `dt =20 ms`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from acquisition import units
from acquisition.errors import RefusedError
from acquisition.importing.source import convert_step_to_rate, get_seconds_per_unit, is_time_channel
from acquisition.recording import Channel
from acquisition.stored_format import SIMULATED
from acquisition.tables import cells

Row = list[str]

_NAME_KEYS = {"x_value", "channel name", "kanalname"}
_UNIT_KEYS = {"unit", "units", "y_unit_label", "vertical units", "einheit"}
_STEP = r"(?:sampl(?:e|ing)[ _]?)?(?:interval|intervall)|sampl(?:e|ing)[ _]?period|dt|delta[ _]?[xt]"
_RATE = r"(?:sampl(?:e|ing)|scan)[ _]?(?:rate|frequency)|rate|fs|abtastrate|messrate"
_TIMING_KEY = re.compile(
    rf"[#%\s]*(?:(?P<step>{_STEP})|{_RATE})\s*(?:[\[(](?P<unit>[^\])]*)[\])])?[\s:=]*(?P<value>[\d.].*)?",
    re.I,
)
_QUANTITY = re.compile(r"([\d.,]+(?:[eE][-+]?\d+)?)\s*(\D*)")
_VALUE = re.compile(r"[-+]?\d[-+\d.,:/ eET]*|\w+ [-+]?\d+[.,]\d+")  # a number, date or time, or `about 1.5`
_HERTZ_PER_UNIT = {"khz": 1e3, "ks/s": 1e3, "mhz": 1e6, "ms/s": 1e6}
_HERTZ_PER_UNIT |= dict.fromkeys(("", "hz", "s/s", "sps"), 1.0)


@dataclass(frozen=True)
class Header:
    channels: list[Channel]  # for each column; the name is empty where there is none
    rates_hz: list[float]  # 0 where none is stated
    rows_by_key: dict[str, Row]  # the rows by their first cell, in lower case
    simulated: bool
    origins: dict[str, str] = field(default_factory=dict)  # The lines that state names, units and rates.
    defining_rows: list[Row] = field(default_factory=list)  # The rows of names and of units.
    start_s: float = 0.0


def strip_trailing_blanks(row: Row) -> Row:
    return row[: max((index for index, cell in enumerate(row, 1) if cell), default=0)]


def is_key(cell: str) -> bool:
    """Return whether a row that begins with `cell` is metadata."""
    return cell.casefold() in _NAME_KEYS | _UNIT_KEYS | {"x0"} or bool(_TIMING_KEY.fullmatch(cell))


def find_name_row(rows: Sequence[Row], value_columns: Sequence[int]) -> int:
    """Return the index of the header row that names `value_columns`, or -1."""
    scores: dict[int, tuple[int, ...]] = {}
    for index, row in enumerate(rows):
        if row[:1] == ["***End_of_Header***"]:
            scores.clear()
            continue
        row = _strip_comment_mark(row)
        unnamed = [column for column in value_columns if column >= len(row) or not row[column]]
        has_name_key = any(cell.casefold() in _NAME_KEYS for cell in row)
        if has_name_key or (any(row) and unnamed in ([], [0]) and not _is_metadata_row(row)):
            channels = [Channel(*cells.split_name_and_unit(cell)) for cell in row]
            scores[index] = (
                has_name_key,
                index - 1 not in scores or not has_units(row),
                not any(map(_VALUE.fullmatch, row)),
                index + 1 < len(rows) and has_units(rows[index + 1]),
                any(channel.unit or is_time_channel(channel) for channel in channels),
                index,
            )
    name_row_index = max(scores, key=scores.__getitem__, default=-1)
    last = _strip_comment_mark(rows[-1]) if rows else []
    has_several_names = sum(map(bool, last)) > 1 and not any(map(cells.is_number, last))
    if name_row_index < 0 and has_several_names and not _is_metadata_row(last):
        if len(last) > max(value_columns):
            return len(rows) - 1
        raise RefusedError(
            f"line {len(rows)} names {len(last)} columns, but the rows below have {max(value_columns) + 1}. "
            "If commas mark decimals, separate the cells with semicolons."
        )
    return name_row_index


def read_header(rows: Sequence[Row], name_row_index: int, width: int, decimal: str) -> Header:
    rows_by_key = {row[0].casefold(): row for row in rows if row}
    names = _strip_comment_mark(rows[name_row_index]) if name_row_index >= 0 else []
    next_row = rows[name_row_index + 1] if 0 <= name_row_index < len(rows) - 1 else []
    unit_cells = _strip_comment_mark(next_row) if has_units(next_row) else []
    unit_cells = next((row for key, row in rows_by_key.items() if key in _UNIT_KEYS), unit_cells)
    if names and names[0].casefold() in _NAME_KEYS - {"x_value"}:  # DAQExpress has its keys above the times
        names = ["time [s]" if name.casefold() in _NAME_KEYS or not name else name for name in names]
    channels = []
    for header, unit in zip([*names, *[""] * width][:width], [*unit_cells, *[""] * width], strict=False):
        name, header_unit = cells.split_name_and_unit(header)
        row_unit = "" if unit.casefold() in _UNIT_KEYS else _strip_brackets(unit).strip("-")
        channels.append(Channel(name, header_unit or row_unit))
    rates_by_line = {
        line: rates for line, row in enumerate(rows, 1) if (rates := _parse_rates(row, width, decimal))
    }
    stated_rates = list(rates_by_line.values())
    rates_agree = all(abs(other[0] / stated_rates[0][0] - 1) < 0.01 for other in stated_rates)
    rates = stated_rates[0] if stated_rates and rates_agree else [0.0] * width
    titles = (cell for index, row in enumerate(rows) if index != name_row_index for cell in row)
    name_line = name_row_index + 1
    unit_rows = (unit_cells, ["#", *unit_cells], ["%", *unit_cells])
    unit_line = max((line for line, row in enumerate(rows, 1) if any(row) and row in unit_rows), default=0)
    lines = {
        "names": name_line,
        "units": (unit_line or name_line) * any(channel.unit for channel in channels),
        "rate": min(rates_by_line) if any(rates) else 0,
    }
    return Header(
        channels,
        rates,
        rows_by_key,
        any(SIMULATED in cell for cell in titles),
        {subject: f"line {line}" for subject, line in lines.items() if line},
        [strip_trailing_blanks(rows[line - 1]) for line in (name_line, unit_line) if line],
    )


def _strip_comment_mark(row: Row) -> Row:
    if row and row[0] in ("#", "%"):
        return row[1:]
    return [row[0].removeprefix("#").strip(), *row[1:]] if row else row


def _strip_brackets(unit: str) -> str:
    return unit[1:-1].strip() if unit[:1] + unit[-1:] in ("[]", "()") else unit


def _is_metadata_row(row: Row) -> bool:
    timing_match = _TIMING_KEY.fullmatch(row[0])
    if len(row) == 1 and re.match(r"sep=|[^:]+: ", row[0]):
        return True
    is_timing = bool(timing_match and (timing_match["value"] or any(map(cells.is_number, row))))
    return is_timing or row[0].casefold() in _UNIT_KEYS


def has_units(row: Row) -> bool:
    texts = [cell for cell in _strip_comment_mark(row) if cell not in ("", "1")]  # "1" may be a value.
    is_unit = [units.is_common_unit(_strip_brackets(text)) or text[0] + text[-1] == "[]" for text in texts]
    has_time_name = "t" in texts or "time" in map(str.lower, texts)
    return any(is_unit) and 2 * sum(is_unit) >= len(texts) and not has_time_name


def _parse_rates(row: Row, width: int, decimal: str) -> list[float]:
    """Return each column's rate if `row` unambiguously states rates or intervals, else an empty list."""
    timing_match = _TIMING_KEY.fullmatch(row[0]) if row else None
    if not timing_match:
        return []
    after = [cell for cell in row[1:] if cell]
    unit = timing_match["unit"] or (after[-1] if after and units.is_common_unit(after[-1]) else "")
    rates_by_column: dict[int, float] = {}
    for column, cell in enumerate(row):
        cell_match = _TIMING_KEY.fullmatch(cell)
        if quantity := _QUANTITY.fullmatch((cell_match["value"] or "") if cell_match else cell):
            word = (quantity[2] or unit).casefold()
            factor = get_seconds_per_unit(word or "s") if timing_match["step"] else _HERTZ_PER_UNIT.get(word)
            try:
                value = cells.parse_number(quantity[1], decimal) * (factor or 0)
                rates_by_column[column] = convert_step_to_rate(value) if timing_match["step"] else value
            except (ValueError, RefusedError):
                return []
    distinct_rates = set(rates_by_column.values())
    if not distinct_rates or 0 in distinct_rates or (len(distinct_rates) > 1 and not timing_match["step"]):
        return []
    rate_hz = rates_by_column[min(rates_by_column)]
    return [rate_hz := rates_by_column.get(column, rate_hz) for column in range(width)]
