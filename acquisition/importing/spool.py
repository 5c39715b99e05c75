"""Columns of float64 in a scratch file, for formats that can be read only row by row."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np

from acquisition.atomic import translate_write_errors
from acquisition.blocks import Floats
from acquisition.importing.source import Column, LazyColumn

_IN_MEMORY_BYTES = 16 << 20


class Spool:
    def __init__(self, file: "SpooledTemporaryFile[bytes]", width: int, directory: Path) -> None:
        self._file, self._width, self._directory = file, width, directory
        self._starts = [0]
        self.filled_lengths = np.zeros(width, dtype=int)  # Each column's length without trailing NaNs.

    def __len__(self) -> int:
        return self._starts[-1]

    def append(self, block: Floats) -> None:
        """Append `block`, which has a row for each column. All appends must precede the first read."""
        is_present = ~np.isnan(block)
        if is_present.any():
            ends = len(self) + block.shape[1] - is_present[:, ::-1].argmax(axis=1)
            self.filled_lengths = np.where(is_present.any(axis=1), ends, self.filled_lengths)
        with translate_write_errors(self._directory):
            self._file.write(np.ascontiguousarray(block).data)
        self._starts.append(len(self) + block.shape[1])

    def get_column(self, index: int, length: int) -> Column:
        def read(start: int, stop: int) -> Floats:
            values, position = np.empty(stop - start), start
            while position < stop:
                block = bisect_right(self._starts, position)
                first, last = self._starts[block - 1 : block + 1]
                self._file.seek(8 * (first * self._width + index * (last - first) + position - first))
                self._file.readinto(values[position - start : min(last, stop) - start].data)
                position = last
            return values

        return LazyColumn(length, read)


@contextmanager
def open_spool(width: int, scratch_directory: Path | None) -> Iterator[Spool]:
    with SpooledTemporaryFile(
        _IN_MEMORY_BYTES, dir=str(scratch_directory) if scratch_directory else None
    ) as file:
        yield Spool(file, width, scratch_directory or Path(gettempdir()))
