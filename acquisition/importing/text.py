"""Opens a text file or an .xlsx workbook, and selects its reader from the first lines."""

import csv
import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO, cast

import numpy as np

from acquisition.errors import RefusedError
from acquisition.importing import tydex, vbox
from acquisition.importing.body import MAX_LINE, read_line
from acquisition.importing.layout import HEAD_LINES, find_layout
from acquisition.importing.scopes import find_scope_layout
from acquisition.importing.source import (
    ReadOptions,
    Source,
)
from acquisition.importing.text_table import read_text_table
from acquisition.tables import cells
from acquisition.tables.sheets import read_sheets

_HEAD_BYTES = 1 << 16
_BINARY_EXPORTS = {  # By extension, the export to ask for.
    ".bin": "If it is from catman, export it as MAT, MDF 4 or ASCII with channel information",
    **dict.fromkeys((".d7d", ".d7z", ".dxd", ".dxz"), "Export it from Dewesoft as MAT, UFF or RPC III"),
    ".ldsf": "Export it from Testlab as MAT or UFF",
    **dict.fromkeys((".wfm", ".isf", ".trc"), "Save the waveform on the oscilloscope as CSV"),
}
_DEFAULT_EXPORT = "Export it from its program as TDMS, MDF, MAT, UFF 58, RPC III or CSV"


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Source]:
    with io.BufferedReader(io.FileIO(path), _HEAD_BYTES) as raw:
        try:
            file = io.TextIOWrapper(raw, cells.detect_encoding(raw.peek()), errors="replace")
        except RefusedError:
            file = None
        if file is None or "\0" in file.readline(_HEAD_BYTES):
            export = _BINARY_EXPORTS.get(path.suffix.lower(), _DEFAULT_EXPORT)
            raise RefusedError(f"it is in an unsupported binary format. {export}.")
        file.seek(0)
        with _parse_text(file, options, path.suffix.lower() == ".lvm") as source:
            yield source


@contextmanager
def read_workbook(path: Path, options: ReadOptions) -> Iterator[Source]:
    """Read the sheet that has the most numbers in its first rows."""
    with (
        TemporaryFile("w+", encoding="utf-8", dir=options.scratch_directory) as file,
        path.open("rb") as workbook,
    ):
        counts = []
        for rows in read_sheets(workbook):
            head = list(islice(rows, HEAD_LINES))
            counts.append(sum(cells.is_number(cell) for row in head for cell in row))
            if counts[-1] > max(counts[:-1], default=0):
                file.seek(0)
                file.truncate()
                single_line_rows = ([cell.replace("\n", " ") for cell in row] for row in chain(head, rows))
                csv.writer(file, delimiter="\t", lineterminator="\n").writerows(single_line_rows)
        file.seek(0)
        with _parse_text(cast(TextIO, file), options, False) as source:
            source.format_name = "an Excel workbook"
            if sum(map(bool, counts)) > 1:
                source.notes.append(f"Only sheet {np.argmax(counts) + 1} is read. Others have numbers too.")
            yield source


def _parse_text(file: TextIO, options: ReadOptions, is_lvm: bool) -> AbstractContextManager[Source]:
    lines = _read_head_lines(file)
    file.seek(0)
    if any(line.upper().startswith(("**HEADER", "**MEASURCHANNELS")) for line in lines):
        return tydex.read(file, options)
    if any(line.strip().lower() == "[column names]" for line in lines):
        return vbox.read(file, lines, options)
    layout = find_scope_layout(lines, options.decimal) or find_layout(lines, options.decimal)
    return read_text_table(file, layout, options, is_lvm)


def _read_head_lines(file: TextIO) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < HEAD_LINES and size < 4 * MAX_LINE and (line := read_line(file, len(lines) + 1)):
        lines.append(line.rstrip("\n"))
        size += len(line)
    if not any(map(str.strip, lines)):
        raise RefusedError("it is empty.")
    return lines
