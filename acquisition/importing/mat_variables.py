"""Loads the variables of a MATLAB file, v5 or v7.3, in one form, and splits arrays into channels."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np

from acquisition.errors import import_extra
from acquisition.importing.mat_v5 import MatV5Loader, StoredArray
from acquisition.importing.source import (
    Column,
    LazyColumn,
    SourceChannel,
    check_channel_count,
    is_time_channel,
)
from acquisition.recording import Channel

# By name: a scope, a tuple of scopes, an array (perhaps still in its file), text, a list of texts, or None.
Scope = Mapping[str, Any]

_NAME_KEYS = ("names", "channel_names", "channels", "labels", "name", "label")
_NUMERIC = re.compile(rb"double|single|logical|u?int\d+")


@contextmanager
def open_variables(path: Path, scratch_directory: Path | None) -> Iterator[Scope]:
    import scipy.io

    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            with import_extra("h5py", "formats").File(file) as root:
                yield _convert_hdf5_node(root)
        else:
            with TemporaryFile(dir=scratch_directory) as scratch_file:
                loader = MatV5Loader(scratch_file, scratch_directory or Path(gettempdir()))
                yield _convert_v5_value(loader.load_variables(file), loader)


def get_scalar(value: Any) -> float | None:
    return float(np.ravel(value[()])[0]) if getattr(value, "size", 0) == 1 else None


def _convert_v5_value(value: Any, loader: MatV5Loader) -> Any:
    if isinstance(value := loader.resolve_placeholder(value), StoredArray):
        return value
    if isinstance(value, dict):
        return {
            name: _convert_v5_value(inner, loader)
            for name, inner in value.items()
            if not name.startswith("__")
        }
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return tuple(_convert_v5_value(item, loader) for item in value)
    if isinstance(value, np.ndarray | int | float) and (array := np.asarray(value)).dtype.kind in "biuf":
        return array
    if isinstance(value, np.ndarray) and all(
        isinstance(item, str) or not np.size(item) for item in value.flat
    ):
        return [item.strip() if isinstance(item, str) else "" for item in value.flat] or ""
    return value if isinstance(value, str) else None


def _convert_hdf5_node(node: Any) -> Any:
    kind = node.attrs.get("MATLAB_class", b"")
    kind = kind.encode() if isinstance(kind, str) else kind
    if hasattr(node, "keys"):
        inner = {} if "MATLAB_sparse" in node.attrs else node
        return {name: _convert_hdf5_node(inner[name]) for name in inner if not name.startswith("#")}
    if node.attrs.get("MATLAB_empty"):
        return ""
    if kind == b"char":
        return node[()].astype("<u2").tobytes().decode("utf-16-le", "replace")
    if kind == b"cell":
        cells = [node.file[reference] for reference in node[()].flat]
        is_text = all(cell.attrs.get("MATLAB_class") == b"char" for cell in cells)
        return [_convert_hdf5_node(cell) for cell in cells] if is_text else None
    return node if node.dtype.kind in "biuf" and (not kind or _NUMERIC.fullmatch(kind)) else None


def split_array(scope: Scope, name: str, group: str = "", length: float | None = None) -> list[SourceChannel]:
    """Return a vector as one channel, or a matrix as channels along `length` or its longer dimension."""
    array: Any = scope.get(name)
    if getattr(array, "size", 0) < 2 or array.ndim > 2:
        return []
    sample_count = int(length) if length and length in array.shape else max(array.shape)
    check_channel_count(count := array.size // sample_count)
    along_rows = array.shape[0] == sample_count

    def make_column(index: int) -> Column:
        if array.ndim == 1:
            return array
        return LazyColumn(sample_count, lambda a, b: array[a:b, index] if along_rows else array[index, a:b])

    names = _find_column_texts(scope, name, _NAME_KEYS, count)
    units = _find_column_texts(scope, name, ("units", "unit"), count)
    default = [name] if count == 1 else [f"{name}_{i}" for i in range(1, count + 1)]
    channels = [Channel(names[i] or default[i], units[i]) for i in range(count)]
    return [SourceChannel(channel, make_column(i), group=group) for i, channel in enumerate(channels)]


def _find_column_texts(scope: Scope, name: str, keys: tuple[str, ...], count: int) -> list[str]:
    """Return a text for each column of array `name`, from `x_unit`, `units.x`, `units` or a list."""
    lower = {key.lower(): value for key, value in scope.items()}
    if count == 1 and "unit" in keys and (unit := _find_listed_unit(scope, name)):
        return [unit]
    arrays = [key for key, value in scope.items() if getattr(value, "size", 0) > 1]
    is_unambiguous = count > 1 or [key for key in arrays if not is_time_channel(Channel(key))] == [name]
    for key in keys:
        shared = lower.get(key)
        shared = shared.get(name) if isinstance(shared, dict) else shared if is_unambiguous else None
        for candidate in (lower.get(f"{name.lower()}_{key}"), shared):
            if isinstance(candidate, list) and len(candidate) == count:
                return candidate
            if isinstance(candidate, str) and (count == 1 or key.startswith("unit")):
                return [candidate] * count
    return [""] * count


def _find_listed_unit(scope: Scope, name: str) -> str:
    """Return the unit of `name` from parallel lists, such as `channel.name` and `channel.units`."""
    for table in (scope, *(value for value in scope.values() if isinstance(value, dict))):
        lists = {
            key.lower().removesuffix("s"): value for key, value in table.items() if isinstance(value, list)
        }
        names, units = lists.get("name", []), lists.get("unit", [])
        if len(names) == len(units) and name in names:
            return units[names.index(name)]
    return ""
