"""Parses the data rows of a text file into a spool: with pyarrow if they are regular, else line by line."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

import numpy as np

from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from acquisition.importing.block_headers import BlockHeaderParser
from acquisition.importing.layout import (
    COMMENT,
    SPACES,
    Layout,
    Row,
    classify_cell,
    join_quoted_lines,
    split_line,
)
from acquisition.importing.lvm import SegmentParser
from acquisition.importing.spool import Spool
from acquisition.importing.stamps import TimestampParser, is_timestamp
from acquisition.tables import cells

MAX_LINE = 1 << 20  # characters
_CHUNK_CHARACTERS = 1 << 22
_MAX_SLOW_PATH_LINES = 256
_SMALL_CHUNK_CHARACTERS = 1 << 13  # Line by line, this takes less time than importing pyarrow.
_HEADER_AND_FIRST_ROW = re.compile(r"^((?:[\t,; ]*\n)?[A-Za-z*].*\n(?:[A-Za-z*].*\n|[\t,; ]*\n)*.*\n)", re.M)


def read_line(file: TextIO, number: int) -> str:
    return _check_line_length(file.readline(MAX_LINE + 1), number)


def _check_line_length(line: str, number: int) -> str:
    if len(line) > MAX_LINE:
        raise RefusedError(f"line {number} is longer than the limit of {MAX_LINE:,} characters.")
    return line


class BodyParser:
    def __init__(self, layout: Layout, spool: Spool, headers: SegmentParser | BlockHeaderParser) -> None:
        self.layout, self.spool, self._headers = layout, spool, headers
        self.timestamp_parsers = {
            column: TimestampParser() for column, kind in enumerate(layout.kinds) if kind == "stamp"
        }
        self.text_columns = {
            column for column, kind in enumerate(layout.kinds) if kind in ("text", "setting")
        }
        self.empty_lines: list[int] = []  # The first line of each sequence of empty lines between rows.
        self.truncated_line = 0
        self._empty_since = self._row_width = 0

    def read(self, file: TextIO) -> None:
        """Spool the rest of `file`, which must be positioned at the first data row."""
        line = self.layout.header_lines + 1
        while chunk := file.read(_CHUNK_CHARACTERS):
            count = chunk.count("\n")
            rest = read_line(file, line + count)
            self._parse_chunk(chunk + rest, line, count + bool(rest or not chunk.endswith("\n")))
            line += count + 1

    def _parse_chunk(self, chunk: str, line: int, count: int) -> None:
        block = None
        if len(chunk) > _SMALL_CHUNK_CHARACTERS or len(self.spool):
            with suppress(ValueError):
                block = self._parse_with_arrow(chunk, count)
            if block is None and count > _MAX_SLOW_PATH_LINES and '"' not in chunk:
                for part in _subdivide_chunk(chunk, count):
                    part_count = part.count("\n") + (not part.endswith("\n"))
                    self._parse_chunk(part, line, part_count)
                    line += part_count
                return
        if (block := self._parse_line_by_line(chunk, line) if block is None else block).size:
            self.spool.append(block)

    def _parse_with_arrow(self, chunk: str, count: int) -> Floats:
        """Raise ValueError unless every row holds only plain numbers and timestamps."""
        import pyarrow as pa
        import pyarrow.csv

        kinds, separator = self.layout.kinds, self.layout.separator
        width = len(split_line(chunk[: chunk.find("\n")], separator))
        if width > len(kinds) or self._empty_since or self._headers.in_header:
            raise ValueError
        if separator == SPACES:
            if width != len(kinds):
                raise ValueError
            chunk = "\n".join(" ".join(line.split()) for line in chunk.split("\n"))
        string_columns = self.text_columns | set(self.timestamp_parsers)
        table = pyarrow.csv.read_csv(
            pa.py_buffer(chunk.encode()),
            pyarrow.csv.ReadOptions(
                column_names=[str(column) for column in range(width)], block_size=_CHUNK_CHARACTERS // 4
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types={
                    str(i): pa.string() if i in string_columns else pa.float64() for i in range(width)
                },
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=self.layout.decimal,
            ),
        )
        if len(table) != count:  # An unbalanced quote has merged rows.
            raise ValueError
        block = np.full((len(kinds), count), np.nan)
        for column in set(range(width)) - string_columns:
            block[column] = _convert_to_floats(table.column(column))
        if all(column.null_count for column in table.columns) and np.isnan(block).all(axis=0).any():
            raise ValueError
        for column in self.timestamp_parsers.keys() & range(width):
            block[column] = self.timestamp_parsers[column].parse_seconds(
                table.column(column).combine_chunks()
            )
        self._row_width = width
        return block

    def _parse_line_by_line(self, chunk: str, first_line: int) -> Floats:
        kinds = self.layout.kinds
        rows = list(self._split_rows(chunk, first_line))
        block = np.full((len(kinds), len(rows)), np.nan)
        for index, (line, row) in enumerate(rows):
            for column, cell in enumerate(row[: len(kinds)]):
                if cell and column not in self.text_columns:
                    block[column, index] = self._parse_cell(cell, column, line)
        for column, timestamp_parser in self.timestamp_parsers.items():
            import pyarrow as pa

            texts = [
                row[column] if is_timestamp("".join(row[column : column + 1])) else None for _, row in rows
            ]
            block[column] = timestamp_parser.parse_seconds(pa.array(texts, pa.string()))
        return block

    def _split_rows(self, chunk: str, first_line: int) -> Iterator[tuple[int, Row]]:
        width, separator, count = len(self.layout.kinds), self.layout.separator, len(self.spool)
        lines = join_quoted_lines(chunk.split("\n"))
        for line, text in enumerate(lines if lines[-1] else lines[:-1], first_line):
            row = split_line(_check_line_length(text, line), separator)
            if text.startswith(COMMENT) or self._headers.consume_header_row(row, count, line):
                self._empty_since = 0
            elif not any(row) and text != '""':  # CSV writes a single empty cell as "".
                self._empty_since = self._empty_since or line
            elif lines[-1] and line == first_line + len(lines) - 1 and len(row) < self._row_width:
                self.truncated_line = line
            elif any(row[width:]) or (separator == SPACES and len(row) != width):
                raise RefusedError(f"line {line} has {len(row)} cells, but the rows above it have {width}.")
            else:
                if self._empty_since:
                    self.empty_lines.append(self._empty_since)
                self._empty_since, self._row_width, count = 0, len(row), count + 1
                yield line, row

    def _parse_cell(self, cell: str, column: int, line: int) -> float:
        kind = self.layout.kinds[column]
        try:
            if cell.casefold() in cells.MISSING or (kind == "stamp" and is_timestamp(cell)):
                return np.nan
            if kind == "stamp":
                raise ValueError(f"{cell[:40]!r} is not a date and time like those around it")
            return cells.parse_number(
                cell, self.layout.decimal, is_decimal_certain=self.layout.is_decimal_given
            )
        except ValueError as error:
            if kind == "blank" and classify_cell(cell) != "number" and not self.spool.filled_lengths[column]:
                self.text_columns.add(column)  # A comment column whose first rows are empty.
                return np.nan
            name = self.layout.header.channels[column].name or column + 1
            hint = ", or give --decimal comma or --decimal point" * cells.is_number(cell)
            raise RefusedError(f"line {line}, column {name}: {error}{hint}.") from None


def _subdivide_chunk(chunk: str, line_count: int) -> list[str]:
    """Split `chunk` around its repeated headers, or else evenly, since most of its lines may be regular."""
    if len(parts := [*filter(None, _HEADER_AND_FIRST_ROW.split(chunk))]) > 1:
        return parts
    lines, step = io.StringIO(chunk).readlines(), line_count // 16
    return ["".join(lines[start : start + step]) for start in range(0, len(lines), step)]


def _convert_to_floats(column: Any) -> Floats:
    """Convert an Arrow column, with NaN for null. Arrow's own conversion imports pandas, which is slow."""
    array = column.combine_chunks()
    validity, data = array.buffers()
    values = np.frombuffer(data, np.float64, len(array))
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(array), bitorder="little")
    return np.where(valid, values, np.nan)
