"""Reads the time responses in a Universal File: datasets 58 (text) and 58b (binary).

pyuff is not used, because it holds the whole file in memory and accepts a truncated dataset.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import RefusedError
from acquisition.importing.source import (
    Column,
    LazyColumn,
    ReadOptions,
    Source,
    SourceChannel,
    check_channel_count,
    get_seconds_per_unit,
)
from acquisition.importing.spool import Spool, open_spool
from acquisition.importing.timing import convert_rounded_step_to_rate
from acquisition.recording import Channel
from acquisition.tables.cells import detect_encoding

_DELIMITER = re.compile(rb"^(?:\xef\xbb\xbf)? *-1 *\r?$", re.M)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?", re.I)
_MAX_LINE_BYTES, _CHUNK_BYTES = 1 << 12, 1 << 20
_GENERAL_FUNCTION, _TIME_RESPONSE, _TIME_ABSCISSA = 0, 1, 17
_REAL_TYPES = {2: "f4", 4: "f8"}
_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
_VALUES_PER_LINE = 6  # at most


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Source]:
    source, omitted_names = Source("UFF 58"), list[str]()
    source.note_origin("names", "ID line 1")
    source.note_origin("units", "record 9")
    source.note_origin("time", "record 7")
    with path.open("rb") as file, open_spool(1, options.scratch_directory) as spool:
        while line := file.readline(_MAX_LINE_BYTES):
            if not _DELIMITER.match(line):
                continue
            words = file.readline(_MAX_LINE_BYTES).lower().split()
            if words[:1] in ([b"58"], [b"58b"]):
                try:
                    omitted_names += _add_function(source, file, words, spool)
                except (ValueError, IndexError, OverflowError) as error:
                    number = len(source.channels) + len(omitted_names) + 1
                    raise RefusedError(f"its function {number} is damaged: {str(error)[:100]}.") from None
                check_channel_count(len(source.channels))
            else:
                for _ in _read_until_delimiter(file):
                    pass
        source.note_omitted(omitted_names, "not being real functions of time")
        yield source


def _add_function(source: Source, file: BinaryIO, type_words: list[bytes], spool: Spool) -> list[str]:
    """Add the dataset at the position of `file`, or return its name if it is not a time response."""
    header = [file.readline(_MAX_LINE_BYTES) for _ in range(11)]
    encoding = detect_encoding(b"".join(header))
    records = [line.decode(encoding, "replace").rstrip("\r\n") for line in header]
    if len(numbers := _NUMBER.findall(records[6][30:])) < 2:
        raise ValueError("record 7 lacks the minimum or the increment")
    data_type, length, is_even = (int(records[6][start : start + 10]) for start in (0, 10, 20))
    point = _format_response_point(records[5])
    name = _get_label(records[0]) or point or _get_label(records[8][26:46]) or f"ch{len(source.channels) + 1}"
    function_type, abscissa_type = int(records[5][:5]), int(records[7][:10].strip() or 0)
    abscissa_unit = _get_label(records[7][47:])
    seconds_per_unit = get_seconds_per_unit(abscissa_unit or "s")
    is_time = function_type == _TIME_RESPONSE or (
        function_type == _GENERAL_FUNCTION and (abscissa_type == _TIME_ABSCISSA or abscissa_unit)
    )
    if not is_time or not seconds_per_unit or data_type not in _REAL_TYPES:
        for _ in _read_until_delimiter(file):
            pass
        return [name]
    if type_words[0] == b"58":
        columns = _spool_text_values(file, length, 1 if is_even else 2, spool)
    else:
        columns = _map_binary_values(file, type_words, length, _REAL_TYPES[data_type], bool(is_even))
    source.apply_export_metadata(
        dict(re.findall(r"(?m)(source|software|faults): ([^|\n]*[^|\s])", "\n".join(records)))
    )
    channel = Channel(name, _get_label(records[8][47:]))
    if is_even:
        start_s, step_s = (float(text) * seconds_per_unit for text in numbers[:2])
        signal = SourceChannel(
            channel, columns[0], convert_rounded_step_to_rate(step_s), start_s, group=point
        )
    else:
        times_s = LazyColumn(
            length, lambda start, stop: columns[0][start:stop].astype(float) * seconds_per_unit
        )
        signal = SourceChannel(channel, columns[1], times_s=times_s, group=point)
    source.channels.append(signal)
    return []


def _get_label(field: str) -> str:
    return "" if field.strip().upper() == "NONE" else field.strip()


def _format_response_point(record: str) -> str:
    """Return the response's entity or node, and its direction, as in `Hub:+Z`."""
    entity = _get_label(record[31:41]) or record[41:51].strip().lstrip("0")
    direction = int(record[51:55].strip() or 0)
    return f"{entity}:{'-' if direction < 0 else '+'}{_DIRECTIONS[abs(direction)]}" if direction else entity


def _read_until_delimiter(file: BinaryIO) -> Iterator[bytes]:
    """Yield the rest of a dataset in whole lines, and leave `file` after its closing `-1`."""
    size = _MAX_LINE_BYTES
    while chunk := file.read(size) + file.readline(_MAX_LINE_BYTES):
        # The end of binary data is not followed by a line break.
        if end := re.search(rb"    -1 *\r?(?:\n|\Z)", chunk):
            file.seek(end.end() - len(chunk), io.SEEK_CUR)
            yield chunk[: end.start()]
            return
        yield chunk
        size = min(2 * size, _CHUNK_BYTES)
    raise RefusedError("it is truncated: its last dataset does not end with -1.")


def _spool_text_values(file: BinaryIO, length: int, width: int, spool: Spool) -> list[Column]:
    first = len(spool)
    for chunk in _read_until_delimiter(file):
        # A negative value may fill its field, so that no blank precedes it.
        words = chunk.upper().replace(b"D", b"E").replace(b"-", b" -").replace(b"E -", b"E-").split()
        spool.append(np.fromiter(map(float, words), float, len(words))[None])
    if not 0 <= (value_count := len(spool) - first) - length * width < _VALUES_PER_LINE or length < 0:
        raise ValueError(f"it has {value_count:,} values, but record 7 states {length * width:,}")
    values = spool.get_column(0, len(spool))

    def read_column(index: int, start: int, stop: int) -> NDArray[Any]:
        return values[first + start * width : first + stop * width][index::width]

    return [LazyColumn(length, partial(read_column, index)) for index in range(width)]


def _map_binary_values(
    file: BinaryIO, type_words: list[bytes], length: int, code: str, is_even: bool
) -> list[Column]:
    byte_order, number_format = map(int, type_words[1:3])
    if byte_order not in (1, 2) or number_format != 2:
        raise RefusedError("its binary values are not in IEEE 754 format. Export it as text (dataset 58).")
    offset, file_size = file.tell(), file.seek(0, io.SEEK_END)
    # An uneven abscissa has single precision by the specification, but some programs write it as the values.
    for codes in [[code]] if is_even else [["f4", code], [code, code]]:
        dtype = np.dtype([("", "<>"[byte_order - 1] + field_code) for field_code in codes])
        file.seek(end := min(offset + max(length, 0) * dtype.itemsize, file_size))
        if delimiter := re.match(rb"\s+-1 *\r?(?:\n|\Z)", file.read(100)):
            file.seek(end + delimiter.end())
            break
    else:
        raise ValueError(f"it does not end after the {length:,} values that record 7 states")

    def read_column(index: int, start: int, stop: int) -> NDArray[Any]:
        file.seek(offset + start * dtype.itemsize)
        return np.frombuffer(file.read((stop - start) * dtype.itemsize), dtype)[f"f{index}"]

    return [LazyColumn(max(length, 0), partial(read_column, index)) for index in range(len(codes))]
