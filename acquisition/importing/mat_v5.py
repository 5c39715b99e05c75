"""Loads a MAT v5 file in bounded memory, which SciPy alone cannot do.

The file is a tree of elements, each a type, a size and a payload. SciPy gets a copy of the tree in which a
placeholder replaces each large array, and those arrays are then read from the file in chunks.
"""

import io
import math
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from acquisition.atomic import translate_write_errors
from acquisition.errors import RefusedError

_HEADER_BYTES = 128
_MAX_COPIED_ARRAY_BYTES = 1 << 18
_MAX_COPY_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20
_MAX_READ_VALUES = 1 << 21
_MAX_DEPTH = 100
_INT32, _UINT32, _UINT64, _MATRIX, _COMPRESSED = 5, 6, 13, 14, 15
_DTYPE_CODES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_CHAR_CLASS, _DOUBLE_CLASS, _UINT64_CLASS = 4, 6, 15  # Sparse is 5, and the numeric classes are 6 to 15.
_COMPLEX_FLAG = 0x800
_FIRST_PLACEHOLDER = 0xD1CE_5EED_0000_0001  # An odd uint64 that no double equals.


@dataclass(eq=False)
class StoredArray:
    """A column-major array in a file. It supports `[a:b]`, `[a:b, column]` and `[row, a:b]`."""

    file: IO[bytes]
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    _last_read: tuple[tuple[int, int], NDArray[Any]] | None = None  # The rows are read one after the other.

    def __post_init__(self) -> None:
        self.size, self.ndim = math.prod(self.shape), len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NDArray[Any]:
        (rows, columns), height = key if isinstance(key, tuple) else (key, 0), len(self)
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(height)
            return self._read_values(columns * height + start, stop - start)
        start, stop, _ = columns.indices(self.shape[1])
        step, parts = max(_MAX_READ_VALUES // height, 1), []
        for first in range(start, stop, step):
            interval = (first * height, min(step, stop - first) * height)
            if not self._last_read or self._last_read[0] != interval:
                self._last_read = (interval, self._read_values(*interval))
            parts.append(self._last_read[1][rows::height].copy())
        return np.concatenate(parts)

    def _read_values(self, start: int, count: int) -> NDArray[Any]:
        self.file.seek(self.offset + start * self.dtype.itemsize)
        return np.frombuffer(self.file.read(count * self.dtype.itemsize), self.dtype)


@dataclass
class MatV5Loader:
    """`scratch_file` receives the compressed variables, unpacked."""

    scratch_file: IO[bytes]
    scratch_directory: Path
    _byte_order: str = "<"
    _copied_bytes: int = 0
    _arrays: list[StoredArray | None] = field(default_factory=list)

    def load_variables(self, file: IO[bytes]) -> dict[str, Any]:
        import scipy.io

        end = file.seek(0, io.SEEK_END)
        file.seek(0)
        header = file.read(_HEADER_BYTES)
        self._byte_order = "<" if header.endswith(b"IM") else ">"
        return scipy.io.loadmat(io.BytesIO(header + self._copy_elements(file, end, 0)), simplify_cells=True)

    def resolve_placeholder(self, value: Any) -> Any:
        """Return the array that `value` replaces (None unless it is of real numbers), or else `value`."""
        is_placeholder = isinstance(value, int) and 0 <= value - _FIRST_PLACEHOLDER < len(self._arrays)
        return self._arrays[value - _FIRST_PLACEHOLDER] if is_placeholder else value

    def _copy_elements(self, file: IO[bytes], end: int, depth: int) -> bytes:
        if depth > _MAX_DEPTH:
            raise RefusedError(f"its structs are nested deeper than the limit of {_MAX_DEPTH}.")
        parts = []
        while (start := file.tell()) < end:
            kind, size = self._read_tag(file, end)
            stop = file.tell() + size
            if kind == _COMPRESSED and file is not self.scratch_file:
                parts.append(self._copy_elements(self.scratch_file, self._decompress(file, stop), depth))
            elif kind == _MATRIX and size > _MAX_COPIED_ARRAY_BYTES:
                parts.append(self._pack_element(_MATRIX, self._copy_large_matrix(file, stop, depth)))
            else:
                self._copied_bytes += stop - start
                if self._copied_bytes > _MAX_COPY_BYTES:
                    raise RefusedError(
                        f"its small variables exceed the limit of {_MAX_COPY_BYTES >> 20} MiB."
                    )
                stop = min(stop + (start - stop) % 8, end)
                file.seek(start)
                parts.append(file.read(stop - start))
            file.seek(stop)
        return b"".join(parts)

    def _copy_large_matrix(self, file: IO[bytes], end: int, depth: int) -> bytes:
        """Return the payload of a struct or a cell array without its large arrays, or else a placeholder."""
        start = file.tell()
        flags = int.from_bytes(
            self._read_payload(file, end)[:4], "little" if self._byte_order == "<" else "big"
        )
        if not _CHAR_CLASS <= flags & 0xFF <= _UINT64_CLASS:
            file.seek(start)
            return self._copy_elements(file, end, depth + 1)
        dimensions = self._read_payload(file, end)
        shape = struct.unpack_from(f"{self._byte_order}{len(dimensions) // 4}I", dimensions)
        name = self._read_payload(file, end)
        kind, size = self._read_tag(file, end)
        array = None
        if flags & 0xFF >= _DOUBLE_CLASS and not flags & _COMPLEX_FLAG and math.prod(shape) > 1:
            dtype = np.dtype(self._byte_order + _DTYPE_CODES.get(kind, "V1"))
            array = StoredArray(file, file.tell(), dtype, tuple(length for length in shape if length != 1))
            if array.size * dtype.itemsize != size or kind not in _DTYPE_CODES:
                raise RefusedError(f"it is damaged: {size:,} bytes do not hold an array of shape {shape}.")
        self._arrays.append(array)
        number = _FIRST_PLACEHOLDER + len(self._arrays) - 1
        return b"".join(
            [
                self._pack_element(_UINT32, struct.pack(f"{self._byte_order}2I", _UINT64_CLASS, 0)),
                self._pack_element(_INT32, struct.pack(f"{self._byte_order}2i", 1, 1)),
                self._pack_element(1, name),
                self._pack_element(_UINT64, struct.pack(f"{self._byte_order}Q", number)),
            ]
        )

    def _decompress(self, file: IO[bytes], stop: int) -> int:
        """Append the unpacked element to the scratch file, seek to its start, and return its end."""
        start, decompressor = self.scratch_file.seek(0, io.SEEK_END), zlib.decompressobj()
        try:
            while not decompressor.eof:
                packed = decompressor.unconsumed_tail or file.read(min(_CHUNK_BYTES, stop - file.tell()))
                if not (unpacked := decompressor.decompress(packed, 4 * _CHUNK_BYTES)) and not packed:
                    break
                with translate_write_errors(self.scratch_directory):
                    self.scratch_file.write(unpacked)
        except zlib.error as error:
            raise RefusedError(f"a compressed variable is damaged ({error}).") from None
        end = self.scratch_file.tell()
        self.scratch_file.seek(start)
        return end

    def _read_tag(self, file: IO[bytes], end: int) -> tuple[int, int]:
        """Return an element's type and size. Up to four bytes of payload share the tag's eight."""
        kind, size = struct.unpack(f"{self._byte_order}2I", file.read(8).ljust(8, b"\xff"))
        if kind >> 16:
            kind, size = kind & 0xFFFF, kind >> 16
            file.seek(-4, io.SEEK_CUR)
        if file.tell() + size > end:
            raise RefusedError(
                f"it is truncated or damaged: an element of {size:,} bytes does not fit in it."
            )
        return kind, size

    def _read_payload(self, file: IO[bytes], end: int) -> bytes:
        start, (_, size) = file.tell(), self._read_tag(file, end)
        payload = file.read(min(size, _CHUNK_BYTES))
        file.seek((start - file.tell()) % 8, io.SEEK_CUR)
        return payload

    def _pack_element(self, kind: int, payload: bytes) -> bytes:
        return struct.pack(f"{self._byte_order}2I", kind, len(payload)) + payload + bytes(-len(payload) % 8)
