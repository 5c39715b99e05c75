"""Reads MTS RPC III time histories.

The header is a sequence of 128-byte records, each a 32-byte key and its value, in blocks of 512 bytes.
The data is a sequence of groups, each with PTS_PER_GROUP samples of one channel after the other.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import RefusedError
from acquisition.importing.source import LazyColumn, ReadOptions, Source, SourceChannel, check_channel_count
from acquisition.importing.timing import convert_rounded_step_to_rate
from acquisition.recording import Channel

_RECORD_BYTES, _KEY_BYTES, _BLOCK_BYTES = 128, 32, 512
_MAX_RECORD_COUNT = 1 << 16
_BYTE_ORDERS = {"BINARY": "<", "BINARY_IEEE_LITTLE_END": "<", "BINARY_IEEE_BIG_END": ">"}
_DATA_TYPES = {"SHORT_INTEGER": "i2", "FLOATING_POINT": "f4"}


class _Header(dict[str, str]):
    def read_records(self, file: BinaryIO, record_count: int) -> None:
        for _ in range(record_count):
            record = file.read(_RECORD_BYTES).decode("latin-1")
            key, value = (
                part.partition("\0")[0].strip() for part in (record[:_KEY_BYTES], record[_KEY_BYTES:])
            )
            self[key.upper()] = value

    def get_number(self, key: str) -> float:
        try:
            if math.isfinite(number := float(self.get(key, "").replace(",", "."))):
                return number
        except ValueError:
            pass
        raise RefusedError(f"its RPC III header has {key} = {self.get(key)!r}, but a number is required.")

    def get_count(self, key: str, max_count: int = 1 << 40) -> int:
        if not (number := self.get_number(key)).is_integer() or not 0 < number <= max_count:
            raise RefusedError(f"its RPC III header has {key} = {self[key]}, outside 1 to {max_count:,}.")
        return int(number)

    def get_choice(self, key: str, choices: dict[str, str], default: str = "") -> str:
        if (value := self.get(key, default).upper()) not in choices:
            raise RefusedError(f"its RPC III {key} is {value!r}. Only {' or '.join(choices)} is read.")
        return choices[value]


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Source]:
    with path.open("rb") as file:
        header = _Header()
        header.read_records(file, 3)
        data_offset = header.get_count("NUM_HEADER_BLOCKS", _MAX_RECORD_COUNT // 4) * _BLOCK_BYTES
        header.read_records(file, header.get_count("NUM_PARAMS", data_offset // _RECORD_BYTES) - 3)
        header.get_choice("FILE_TYPE", {"TIME_HISTORY": ""}, "TIME_HISTORY")
        dtype = np.dtype(
            header.get_choice("FORMAT", _BYTE_ORDERS)
            + header.get_choice("DATA_TYPE", _DATA_TYPES, "SHORT_INTEGER")
        )
        check_channel_count(channel_count := header.get_count("CHANNELS"))
        group_length = header.get_count("PTS_PER_GROUP")
        length = header.get_count("FRAMES") * header.get_count("PTS_PER_FRAME")
        length = header.get_count("SAMPLES", length) if "SAMPLES" in header else length
        rate_hz = convert_rounded_step_to_rate(header.get_number("DELTA_T"))

        def get_offset(index: int, sample: int) -> int:
            group, within_group = divmod(sample, group_length)
            return (
                data_offset + ((group * channel_count + index) * group_length + within_group) * dtype.itemsize
            )

        def read_channel(index: int, start: int, stop: int) -> NDArray[Any]:
            values, sample = np.empty(stop - start, dtype), start
            while sample < stop:
                file.seek(get_offset(index, sample))
                part = values[sample - start :][: group_length - sample % group_length]
                file.readinto(part.view("u1").data)
                sample += len(part)
            return values

        if (end := get_offset(channel_count - 1, length - 1) + dtype.itemsize) > path.stat().st_size:
            raise RefusedError(f"it is truncated: its header requires {end:,} bytes.")
        source = Source("RPC III")
        source.note_origin("names, units and scales", "DESC, UNITS and SCALE")
        source.note_origin("rate", "DELTA_T")
        source.apply_export_metadata({key.lower(): value for key, value in header.items()})
        for number in range(1, channel_count + 1):
            channel = Channel(
                header.get(f"DESC.CHAN_{number}") or f"ch{number}",
                header.get(f"UNITS.CHAN_{number}", ""),
                scale=(0.0, header.get_number(f"SCALE.CHAN_{number}")) if dtype.kind == "i" else (),
            )
            column = LazyColumn(length, partial(read_channel, number - 1))
            source.channels.append(SourceChannel(channel, column, rate_hz))
        yield source
