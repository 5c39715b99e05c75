"""Reads user-written tables: CSV in any common dialect, or .xlsx."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from acquisition import units
from acquisition.errors import RefusedError
from acquisition.signals import BUILT_IN_KINDS, Signal
from acquisition.tables import cells
from acquisition.tables.sheets import read_sheets
from acquisition.tables.spelling import is_misspelling

MAX_BYTES = 64 << 20
MAX_ROWS = 1 << 20
_MAX_HEADER_ROW = 100  # rows
_WITH_UNIT = re.compile(r"([-+]?[\d.,' ]*\d(?:[eE][-+]?\d+)?)\s*([^\d\s.,].*)")
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_TRUE_WORDS = {"1", "1.0", "1,0", "yes", "y", "true", "ja", "wahr"}
_FALSE_WORDS = {"0", "0.0", "0,0", "no", "n", "false", "nein", "falsch"}


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, str]  # The unit or "", by the column's name in snake case.
    decimal: str
    grouped_columns: set[str]  # Columns where a number like 3,000.5 shows that 2,000 is two thousand.
    rows: list[Row] = field(default_factory=list, repr=False)  # Empty rows are omitted.
    spellings: dict[tuple[str, str], str] = field(default_factory=dict, repr=False)

    def find_unit(self, column: str) -> str:
        """Return the unit of a column of numbers, from its header or else its cells; "" for any other."""
        texts = [cells.to_ascii_number(row.get_text(column)) for row in self.rows if row.has_value(column)]
        matches = [None if cells.is_number(text) else _WITH_UNIT.fullmatch(text) for text in texts]
        if self.columns[column]:
            return self.columns[column] if any(matches) or any(map(cells.is_number, texts)) else ""
        cell_units = [match[2] if match and units.is_common_unit(match[2]) else "" for match in matches]
        is_ambiguous = all(len(unit) == 1 for unit in cell_units)  # As in the specimens 1A, 2A and 1C.
        return cell_units[0] if all(cell_units) and not is_ambiguous else ""


@dataclass(frozen=True, slots=True)
class Row:
    """Only `get_text` and `get_label` accept an empty cell; for an optional one, check `has_value`."""

    table: Table = field(repr=False, compare=False)
    line: int  # Counted from 1, as in an editor or spreadsheet.
    cells: dict[str, str]

    def make_error(self, cause: str) -> RefusedError:
        """Return an error that names the file and this row."""
        return RefusedError(f"{self.table.path}, row {self.line}: {cause}")

    def has_value(self, column: str) -> bool:
        return bool(self.get_text(column))

    def get_text(self, column: str) -> str:
        """Return the cell, or "" if it is empty or the column is absent."""
        return self.cells.get(column, "")

    def get_label(self, column: str) -> str:
        """Return the cell in the first spelling read from `column`, so `Wet` and `wet` are equal."""
        text = self.get_text(column)
        return self.table.spellings.setdefault((column, unicodedata.normalize("NFKC", text).casefold()), text)

    def get_number(self, column: str) -> float:
        """Return the cell as a finite number."""
        return self._parse_number(column, self.get_text(column))

    def get_integer(self, column: str) -> int:
        if not (value := self.get_number(column)).is_integer():
            raise self.make_error(f"{column} is {self.get_text(column)}, which is not a whole number.")
        return int(value)

    def get_boolean(self, column: str) -> bool:
        if (word := self.get_text(column).casefold()) not in _TRUE_WORDS | _FALSE_WORDS:
            raise self.make_error(f"{column} is {self.get_text(column)!r}. Write 1 or 0, or yes or no.")
        return word in _TRUE_WORDS

    def get_si_value(self, column: str, kind: units.Kind, unit: str = "") -> float:
        """Return the cell in SI. The unit comes from the cell, else the header, else `unit`."""
        if kind == "duration" and (clock := _CLOCK.fullmatch(cells.to_ascii_number(self.get_text(column)))):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
        value, unit = self._read_quantity(column, unit, units.get_example(kind).partition(" ")[2])
        try:
            if kind == "temperature":
                return units.to_si(units.get_registry().Quantity(value, units.parse_unit(unit, kind)), kind)
            return value * units.get_si_factor(unit, kind)
        except RefusedError as error:
            raise self.make_error(f"{column}: {error}") from None

    def get_signal(self, column: str, signal: Signal) -> float:
        """Return the cell as a value of `signal`, in SI. The unit is in the cell, or else in the header."""
        if signal.name in BUILT_IN_KINDS:
            return self.get_si_value(column, BUILT_IN_KINDS[signal.name])
        value, unit = self._read_quantity(column, "", signal.unit)
        if unit == signal.unit:
            return signal.to_si(value)
        try:
            return signal.parse_value(units.get_registry().Quantity(value, units.parse_unit(unit)), column)
        except RefusedError as error:
            raise self.make_error(str(error)) from None

    def _read_quantity(self, column: str, default_unit: str, example_unit: str) -> tuple[float, str]:
        text, unit = (
            cells.to_ascii_number(self.get_text(column)),
            self.table.columns.get(column) or default_unit,
        )
        if not cells.is_number(text) and ":" not in text and (typed := _WITH_UNIT.fullmatch(text)):
            text, unit = typed.groups()
        value = self._parse_number(column, text)
        if example_unit and not unit:
            raise self.make_error(
                f"{column} has no unit. Put one in the header, as in `{column} [{example_unit}]`."
            )
        return value, unit

    def _parse_number(self, column: str, text: str) -> float:
        if not text:
            raise self.make_error(f"{column} is empty.")
        try:
            value = cells.parse_number(
                text, self.table.decimal, is_decimal_certain=column in self.table.grouped_columns
            )
        except ValueError as error:
            raise self.make_error(f"{column}: {error}.") from None
        if not math.isfinite(value):
            raise self.make_error(f"{column} is {text}, which is not a finite number.")
        return value


class _Header(NamedTuple):
    known_count: int  # The number of expected columns that it names.
    line: int
    columns: list[tuple[str, str]]


def read_table(
    path: str | PathLike[str],
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    *,
    content: bytes | None = None,
) -> Table:
    """Read a table that has the `required` columns and at least one row.

    Names are in snake case; `aliases` maps further names to them. Other columns are kept, unless one
    is a misspelling of an absent required or optional column.
    If `content` is given it is parsed instead of the file, and `path` only names it in messages.
    """
    path = Path(path)
    names = {name: name for name in (*required, *optional)} | dict(aliases or {})
    try:
        header, separator, rows = _choose_interpretation(
            _read_content(path) if content is None else content, names
        )
        _check_columns(header.columns, required, optional)
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from error
    except (RefusedError, csv.Error) as error:
        raise RefusedError(f"{path}: {error}") from error
    body = [(line, row) for line, row in enumerate(rows, 1) if line > header.line and any(row)]
    columns = header.columns
    if body and (below := _parse_unit_row(columns, body[0][1])):
        columns, body = below, body[1:]
    if not body:
        raise RefusedError(f"{path} has no rows below its header.")
    sample = (cell for _, row in body[:1000] for cell in row)
    decimal = cells.detect_decimal_mark(sample, separator)
    named = (pair for _, row in body[:1000] for pair in zip(columns, row, strict=False))
    grouped = {name for (name, _), cell in named if cells.has_thousands_separator(cell, decimal)}
    table = Table(path, {name: unit for name, unit in columns if name}, decimal, grouped)
    for line, row in body:
        table.rows.append(
            Row(table, line, {n: cell for (n, _), cell in zip(columns, row, strict=False) if n})
        )
        if any(row[max(i for i, (name, _) in enumerate(columns, 1) if name) :]):
            raise table.rows[-1].make_error(
                "it has more cells than the header has names. Put a cell in quotes if it holds the separator."
            )
    if cells.is_summary_row(body[-1][1]):
        raise table.rows[-1].make_error("it is a summary row. Delete it.")
    return table


def _read_content(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)


def _list_interpretations(content: bytes) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Yield each candidate split of `content` into rows: one per sheet or per separator."""
    if len(content) > MAX_BYTES:
        raise RefusedError(f"a table may have up to {MAX_BYTES >> 20} MiB.")
    if content.startswith(b"PK\x03\x04"):
        yield from (("", rows) for rows in read_sheets(io.BytesIO(content)))
    elif content.startswith(b"\xd0\xcf\x11\xe0"):
        raise RefusedError("it is an old or protected Excel file. Save it as .xlsx or CSV.")
    else:
        text = content.decode(cells.detect_encoding(content), "replace")
        for separator in cells.SEPARATORS:
            yield separator, _split_rows(text, separator)


def _split_rows(text: str, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    unpaired = text.count('"') % 2
    for line, row in enumerate(reader, 1):
        if unpaired and row and "\n" in row[-1]:  # The open quote has absorbed the following rows.
            raise RefusedError(f"row {line} opens a quote that is never closed.")
        yield row


def _choose_interpretation(content: bytes, names: Mapping[str, str]) -> tuple[_Header, str, list[list[str]]]:
    best: tuple[_Header, str, list[list[str]]] = (_Header(0, 0, []), "", [])
    for separator, raw in _list_interpretations(content):
        rows = ([cells.normalize_text(cell) for cell in row] for row in raw)
        head = list(islice(rows, _MAX_HEADER_ROW))
        headers = [_parse_header(line, row, names) for line, row in enumerate(head, 1)]
        header = max(headers, key=lambda candidate: candidate.known_count, default=best[0])
        if header.known_count > best[0].known_count:
            best = (header, separator, [*head, *islice(rows, MAX_ROWS)])
            if len(best[2]) > MAX_ROWS:
                raise RefusedError(f"a table may have up to {MAX_ROWS:,} rows.")
    if not best[0].known_count:
        raise RefusedError(f"no row names its columns, such as {', '.join(dict.fromkeys(names.values()))}.")
    return best


def _parse_header(line: int, row: list[str], names: Mapping[str, str]) -> _Header:
    columns = [_parse_column_name(cell, names) for cell in row]
    return _Header(len({name for name, _ in columns if name in names}), line, columns)


def _parse_column_name(header: str, names: Mapping[str, str]) -> tuple[str, str]:
    name, unit = cells.split_name_and_unit(header)
    words = re.findall(r"(?:[^\W_]|[°%])+", cells.to_ascii_number(name))
    key = "_".join(words).casefold()
    for count in range(1, min(len(words), 4)) if key not in names and not unit else ():
        start = "_".join(words[:count]).casefold()  # as in load_kgf, or speed in km/h
        rest = "/".join(word for word in words[count:] if word != "in")
        if start in names and units.is_common_unit(rest):
            return names[start], rest
    return names.get(key, key), unit


def _check_columns(
    columns: Sequence[tuple[str, str]], required: Sequence[str], optional: Sequence[str]
) -> None:
    names = [name for name, _ in columns if name]
    absent_names = [name for name in (*required, *optional) if name not in names]
    for name, unit in columns:
        if names.count(name) > 1:
            raise RefusedError(f"two columns are named {name!r}.")
        for expected in absent_names if name not in (*required, *optional) else ():
            if is_misspelling(name, unit, expected):
                raise RefusedError(
                    f"there is a column {name!r}. Did you mean {expected!r}? If not, rename it."
                )
    for name in required:
        if name not in names:
            raise RefusedError(f"there is no column {name!r}, only {', '.join(names)}.")


def _parse_unit_row(columns: list[tuple[str, str]], row: list[str]) -> list[tuple[str, str]] | None:
    """Return `columns` with the units in `row`, or None if `row` is not a row of units."""
    unit_cells = [cell.strip("[]() ") for cell in row] + [""] * len(columns)
    if any(map(cells.is_number, unit_cells)) or 2 * sum(map(units.is_common_unit, unit_cells)) <= sum(
        map(bool, unit_cells)
    ):
        return None
    return [
        (name, unit or below.strip("-")) for (name, unit), below in zip(columns, unit_cells, strict=False)
    ]
