"""Detects a text file's separator, decimal mark and first data row from its first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, takewhile, zip_longest
from typing import Literal

from acquisition import units
from acquisition.errors import RefusedError
from acquisition.importing.header import Header, find_name_row, has_units, is_key, read_header
from acquisition.importing.source import check_channel_count, is_time_channel
from acquisition.importing.stamps import is_timestamp
from acquisition.recording import Channel
from acquisition.tables import cells

HEAD_LINES = 1000
SPACES = " "  # As a separator, any sequence of whitespace.
COMMENT = "# "
CellKind = Literal["number", "stamp", "text", "blank", "setting"]  # A setting is header beside the data.
Row = list[str]

_SAMPLE_ROWS = 40
_WORD = re.compile(r'"[^"]*"|\S+(?: [\[(][^\s\])]*[\])])?')
_CHANNEL_RANGE = re.compile(r"(\S+/[a-z]+)(\d{1,3}):(\d{1,3}) *(?:[\[(].*[\])])?")
_TRAILING_NUMBER = re.compile(r"(?:^|\s)[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?$")
_OPEN_QUOTE = re.compile(r'(?:^|[\t;,|] *)"(?:[^"]|"")*$')
_MALFORMED_NUMBER = re.compile(r"\(?[-+<>~]?\d[\d,]*\.?[\d,]*(?:[eE][-+]?\d+)?[-)]?\s*(.*)")


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    is_decimal_given: bool  # the user gave the decimal mark
    header_lines: int
    kinds: list[CellKind]
    header: Header
    ambiguous_line: int  # The header's last line if it may be a malformed data row, else 0.


def join_quoted_lines(lines: Sequence[str]) -> list[str]:
    """Join the lines of a multi-line quoted cell. Comment lines are inserted to keep the line numbers."""
    lines = list(lines)
    for first, line in enumerate(lines):
        if line.count('"') % 2 and _OPEN_QUOTE.search(line):
            ends = (
                i for i, later in enumerate(lines[first + 1 : first + 9], first + 1) if later.count('"') % 2
            )
            last = next(ends, first)
            lines[first : last + 1] = [" ".join(lines[first : last + 1]), *[COMMENT] * (last - first)]
    return lines


def split_line(line: str, separator: str) -> Row:
    if separator == SPACES:
        return [word.strip('"') for word in _WORD.findall(line)]
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise RefusedError(f"it is not a table of signals ({error}).") from None
    return [cells.normalize_text(cell) for cell in row]


def classify_cell(cell: str) -> CellKind:
    if cells.is_number(cell):
        return "number"
    if cell.casefold() in cells.MISSING:
        return "blank"
    if is_timestamp(cell):
        return "stamp"
    # A malformed number must be refused by the parser, not omitted as a text column.
    near_number = _MALFORMED_NUMBER.fullmatch(cells.to_ascii_number(cell))
    is_malformed_number = cells.is_spreadsheet_error(cell) or (
        near_number and (not near_number[1] or units.is_common_unit(near_number[1]))
    )
    return "number" if is_malformed_number else "text"


def find_layout(lines: Sequence[str], decimal: str = "") -> Layout:
    """Return the layout of a file that begins with `lines`. `decimal` overrides the detected mark."""
    check_channel_count(max(map(lines[-1].count, cells.SEPARATORS)))
    lines = join_quoted_lines(lines)
    separator = _detect_separator(lines, decimal)
    rows = [split_line(line, separator) for line in lines]
    kinds = _classify_columns(sample := _sample_data_rows(rows))
    value_columns = [column for column, kind in enumerate(kinds) if kind in ("number", "stamp")]
    if not value_columns:
        raise RefusedError(f"no rows of numbers were found in its first {HEAD_LINES} lines.")
    first_full_index = _find_first_data_row(rows, kinds, len(value_columns))
    relisted = {
        index: names
        for index, line in enumerate(lines[:first_full_index])
        if (names := _split_listed_names(line, separator, value_columns[-1] + 1))
    }
    rows = [relisted.get(index, row) for index, row in enumerate(rows)]
    name_row_index = find_name_row(rows[:first_full_index], value_columns)
    if separator == SPACES and name_row_index >= 0 and name_row_index not in relisted:
        rows[name_row_index] = _split_spaced_names(lines[name_row_index], name_row_index, len(kinds))
    candidates = range(name_row_index + 1, first_full_index)
    start = next((i for i in candidates if _count_values(rows[i], kinds)), first_full_index)
    lines_below_names = range(start, name_row_index + 1, -1) if name_row_index >= 0 else ()
    line = next((number for number in lines_below_names if any(rows[number - 1])), 0)
    last = rows[line - 1] if line else []
    numeric = any(map(_TRAILING_NUMBER.search, last))
    is_ambiguous = any(last) and (numeric or len(kinds) == 1) and not (is_key(last[0]) or has_units(last))
    if is_ambiguous and numeric and len(kinds) == 1:  # A malformed first value is refused like any other.
        start, is_ambiguous = line - 1, False
    sample = rows[start : start + _SAMPLE_ROWS] + sample
    kinds = _classify_columns([row for row in sample if _count_values(row, kinds)])
    kinds += ["blank"] * (len(rows[name_row_index]) - len(kinds) if name_row_index >= 0 else 0)
    mark = decimal or cells.detect_decimal_mark((cell for row in sample for cell in row), separator)
    header = read_header(rows[:start], name_row_index, len(kinds), mark)
    return Layout(separator, mark, bool(decimal), start, kinds, header, line * is_ambiguous)


def _find_first_data_row(rows: Sequence[Row], kinds: Sequence[CellKind], width: int) -> int:
    """Return the index of the first data row, skipping a short settings table above an empty line."""
    counts = [_count_values(row, kinds) for row in rows[:_SAMPLE_ROWS]]
    for index in range(len(counts) - 2, 1, -1):
        is_name_row = not counts[index] and [*map(classify_cell, rows[index])].count("text") >= width > 1
        follows_settings = not any(rows[index - 1]) and sum(map(bool, counts[:index])) < 3
        if is_name_row and follows_settings and counts[index + 1]:
            return index + 1
    full_rows = (index for index, row in enumerate(rows) if 2 * _count_values(row, kinds) > width)
    partial_rows = (index for index, row in enumerate(rows) if _count_values(row, kinds))
    return next(chain(full_rows, partial_rows), len(rows))


def _split_listed_names(line: str, separator: str, width: int) -> Row:
    """Return the `width` names of a header line that has another separator than the data, or []."""
    line = line.strip().lstrip("#% ")
    for mark in "|;," if separator == SPACES else "|".replace(separator, ""):
        if mark in line:
            names = [name for cell in split_line(line, mark) if cell for name in _expand_channel_range(cell)]
            if len(names) == width:
                return names
            if mark == "|" and "|" in line.split():  # The names cannot be assigned; a bar is not one.
                time_names = [
                    name for name in names[:1] if is_time_channel(Channel(*cells.split_name_and_unit(name)))
                ]
                return time_names + [f"ch{number + 1}" for number in range(width - len(time_names))]
    return []


def _expand_channel_range(name: str) -> Row:
    """Expand NI's `Mod3/ai0:2` to three names. A remark in parentheses is dropped, unless it is a unit."""
    if not (match := _CHANNEL_RANGE.fullmatch(name)):
        return [name]
    first, last = int(match[2]), int(match[3])
    unit = cells.split_name_and_unit(name)[1]
    numbers = range(first, last + 1) if first <= last else range(first, last - 1, -1)
    return [f"{match[1]}{number}" + f" [{unit}]" * bool(unit) for number in numbers]


def _split_spaced_names(line: str, index: int, width: int) -> Row:
    """Split a whitespace-separated header whose names may contain spaces."""
    line = line.strip().lstrip("#% ")
    for names in (split_line(line, SPACES), re.split(r"\s{2,}|(?<=[\])])\s+", line)):
        if len(names) == width:
            return names
    raise RefusedError(f"the names in line {index + 1} do not match the {width} columns. Put each in quotes.")


def _detect_separator(lines: Sequence[str], decimal: str) -> str:
    filled = [line for line in lines if line.strip()]
    tail = [line.strip() for line in filled[-_SAMPLE_ROWS:] if any(map(str.isdigit, line))]
    tail = tail[len(tail) // 2 :]  # Excludes a short file's header.
    is_single_column = 2 * sum(map(cells.is_number, tail)) > len(tail)
    if is_single_column and not any(mark in line for line in filled[-_SAMPLE_ROWS:] for mark in "\t;"):
        return _detect_number_separator(filled, decimal)

    def score_separator(separator: str) -> tuple[bool, float]:
        rows = _sample_data_rows([split_line(line, separator) for line in filled[-_SAMPLE_ROWS:]])
        lengths = [(classify_cell(cell), len(cell) + 1) for row in rows for cell in row]
        value_length = sum(length for kind, length in lengths if kind != "text")
        splits_majority = 2 * sum(len(row) > 1 for row in rows) > len(rows)
        return splits_majority, round(value_length / (sum(length for _, length in lengths) or 1), 2)

    present = [mark for mark in cells.SEPARATORS if any(mark in line for line in filled[-_SAMPLE_ROWS:])]
    scores = {separator: score_separator(separator) for separator in (*present, ",", SPACES)}
    # Spaces also occur in text and beside other separators; accept them only if all cells are values.
    decimal_commas = present == [","] and not any(", " in line for line in tail)
    if not decimal_commas and scores[SPACES] < (True, 1) and any(scores[mark][0] for mark in present):
        del scores[SPACES]
    return max(scores, key=scores.__getitem__)


def _detect_number_separator(lines: Sequence[str], decimal: str) -> str:
    """Decide whether lines like `12,5` are one column with decimal commas or two columns of integers."""
    numbers = [line.strip() for line in lines if cells.is_number(line.strip())]
    above = reversed([*takewhile(lambda line: line.strip() != numbers[0], lines)])
    header = next((line for line in above if "text" in map(classify_cell, split_line(line, ","))), None)
    for separator in (",", SPACES):
        names = [cell for cell in split_line(header or "", separator) if not cells.is_number(cell)]
        if len(names) > 1 and 2 * sum(separator in line for line in numbers) > len(numbers):
            return separator
    if header is None and all("," in line[:-1] for line in numbers) and not decimal:
        raise RefusedError(
            f"{numbers[0]!r} could be one number or two. Name the columns in a first line, "
            "or give --decimal comma or --decimal point."
        )
    return "," if decimal == "." else "\t"


def _sample_data_rows(rows: Sequence[Row]) -> list[Row]:
    """Return up to _SAMPLE_ROWS data rows from the end of `rows`, stopping at the header."""
    sample: list[Row] = []
    for row in reversed(rows):
        if any(classify_cell(cell) in ("number", "stamp") for cell in row) and not is_key(row[0]):
            sample.append(row)
        elif sample and "text" in map(classify_cell, row):
            break
        if len(sample) == _SAMPLE_ROWS:
            break
    # A block's title may hold a number, such as its time, in a column that the data does not have.
    value_rows = [row for row in sample if classify_cell(row[0]) != "text"]
    return value_rows if 2 * len(value_rows) > len(sample) else sample


def _classify_columns(rows: Sequence[Row]) -> list[CellKind]:
    """Return the most frequent kind of cell in each column."""
    kinds: list[CellKind] = []
    for column in zip_longest(*rows, fillvalue=""):
        cell_kinds: list[CellKind] = [kind for kind in map(classify_cell, column) if kind != "blank"]
        choices: tuple[CellKind, ...] = ("number", "stamp", "text")
        kinds.append(max(choices, key=cell_kinds.count) if cell_kinds else "blank")
    return kinds


def _count_values(row: Row, kinds: Sequence[CellKind]) -> int:
    """Count the cells of `row` that match their column's kind. A row that begins with a word has none."""
    if not row or is_key(row[0]):
        return 0
    if kinds[0] != "text" and classify_cell(row[0]) == "text" and not any(map(str.isdigit, row[0])):
        return 0
    return sum(
        kind != "text"
        and bool(cell)
        and (classify_cell(cell) == kind or cell.casefold() in cells.MISSING - {"-", "--"})
        for cell, kind in zip(row, kinds, strict=False)
    )
