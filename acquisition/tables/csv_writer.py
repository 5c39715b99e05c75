"""Writes result tables as CSV, with text escaped against formula injection."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from acquisition.atomic import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


class RowWriter:
    """Appends rows to an open file. NaN and None become empty cells, truth values 1 and 0."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self._csv = csv.writer(file, lineterminator="\n")
        self.write([columns])

    def write(self, rows: Iterable[Iterable[object]]) -> None:
        self._csv.writerows(map(_format_cell, row) for row in rows)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        RowWriter(file, columns).write(rows)


def _format_cell(value: object) -> object:
    if isinstance(value, str):
        return escape_formula(value)
    if isinstance(value, bool):
        return int(value)
    return value if value == value else None
