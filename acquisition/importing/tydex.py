"""Reads TYDEX tire measurements: the sections **MEASURCHANNELS and **MEASURDATA."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import TextIO

import numpy as np

from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from acquisition.importing.body import read_line
from acquisition.importing.source import (
    ReadOptions,
    Source,
    SourceChannel,
    assign_time_columns,
    check_channel_count,
)
from acquisition.importing.spool import Spool, open_spool
from acquisition.recording import Channel

_MISSING_VALUE = 1e99
_CHUNK_CHARACTERS = 1 << 21
_MIN_ARROW_LINES = 2000  # Fewer take less time than importing pyarrow.


@contextmanager
def read(file: TextIO, options: ReadOptions) -> Iterator[Source]:
    channels: list[Channel] = []
    section = ""
    for number, line in _read_lines(file):
        if line.startswith("**"):
            if (section := line.split()[0].upper()) == "**MEASURDATA":
                break
        elif section == "**MEASURCHANNELS":
            channels.append(_parse_channel(line, number))
            check_channel_count(len(channels))
    if section != "**MEASURDATA" or not channels:
        raise RefusedError("it is a TYDEX file without **MEASURCHANNELS followed by **MEASURDATA.")
    source = Source("TYDEX")
    source.note_origin("names, units and factors", "**MEASURCHANNELS")
    with open_spool(len(channels), options.scratch_directory) as spool:
        _spool_samples(file, number + 1, len(channels), spool)
        signals = [SourceChannel(item, spool.get_column(i, len(spool))) for i, item in enumerate(channels)]
        source.channels = assign_time_columns(signals, source) if len(spool) else []
        yield source


def _read_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Yield each line that is neither empty nor a comment, with its number."""
    for number in count(1):
        if not (line := read_line(file, number)):
            return
        if line.strip() and not line.lstrip().startswith("!"):
            yield number, line.rstrip()


def _parse_channel(line: str, number: int) -> Channel:
    """Columns 41-50 hold the unit. Then follow a, b and c of: physical = a * (measured + b) + c."""
    if "\t" in line:
        name, _, unit, *texts = [*re.split(r" *\t\s*", line), "", ""]
    else:
        name, unit = line.split()[0], line[40:50].strip()
        texts = [line[i : i + 10].strip() for i in (50, 60, 70)]
        if [*filter(None, texts)] != line[50:].split():
            texts = line[50:].split()  # The factors are not aligned to their fields.
    try:
        a, b, c = (
            float(text.replace(",", ".") or default)
            for text, default in zip([*texts, "", "", ""], (1, 0, 0), strict=False)
        )
        if " " in unit or not np.isfinite([a, b, c]).all():
            raise ValueError
    except ValueError:
        raise RefusedError(
            f"line {number} must have the unit of {name} in columns 41-50, and its factors in 51-80."
        ) from None
    return Channel(name, unit.strip("-"), scale=() if (a, b, c) == (1, 0, 0) else (a * b + c, a))


def _spool_samples(file: TextIO, first_number: int, width: int, spool: Spool) -> None:
    """`file` is at line `first_number`, the first of **MEASURDATA."""
    pending: list[float] = []  # The start of a sample that continues in the next chunk.
    while chunk := file.read(_CHUNK_CHARACTERS):
        lines = (chunk + read_line(file, first_number + chunk.count("\n"))).replace(",", ".").splitlines()
        end = next((index for index, line in enumerate(lines) if line[:2] == "**"), None)
        values = _parse_values(lines[:end], first_number, width, pending)
        complete_count = len(values) - len(values) % width
        block, pending = values[:complete_count].reshape(-1, width).T, values[complete_count:].tolist()
        spool.append(np.where(block == _MISSING_VALUE, np.nan, block))
        if end is not None:
            if pending:
                break
            return
        first_number += len(lines)
    raise RefusedError("it is truncated: **MEASURDATA does not end with a complete sample and **END.")


def _parse_values(lines: list[str], first_number: int, width: int, pending: list[float]) -> Floats:
    """A sample begins on a new line, and may continue on further lines."""
    if not pending and len(lines) >= _MIN_ARROW_LINES:
        import pyarrow as pa
        import pyarrow.compute as pc

        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pa.array(lines)))
        if pc.unique(rows.value_lengths()).to_pylist() == [width]:
            with suppress(ValueError):  # The loop below is five times slower, but names the line.
                return rows.flatten().cast(pa.float64()).to_numpy()
    values = list(pending)
    for number, line in enumerate(lines, first_number):
        words = line.partition("!")[0].split()
        if len(values) % width + len(words) > width:
            raise RefusedError(f"the sample that ends in line {number} does not have {width} values.")
        try:
            values += map(float, words)
        except ValueError as error:
            raise RefusedError(f"line {number}: {str(error)[:80]}.") from None
    return np.array(values)
