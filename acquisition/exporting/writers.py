"""Writes a frame as CSV, Parquet, MAT or MDF4, in batches. The output is deterministic."""

import re
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition import VERSION
from acquisition.errors import RefusedError, import_extra
from acquisition.exporting.frames import Frame
from acquisition.exporting.time_histories import write_rpc3, write_uff
from acquisition.names import deduplicate_names
from acquisition.tables.csv_writer import escape_formula

_MDF_HISTORY = (
    "<FHcomment><TX>exported</TX><tool_id>tirerig</tool_id><tool_vendor>tirerig</tool_vendor>"
    f"<tool_version>{VERSION}</tool_version></FHcomment>"
)
_MAX_MAT_ROWS = (1 << 28) - 64  # a variable of a v5 file holds up to 2 GiB


def write_csv(frame: Frame, path: Path, *, decimal_comma: bool = False) -> None:
    """`decimal_comma` is for Excel: it also selects semicolons and a UTF-8 byte-order mark."""
    import pyarrow as pa
    import pyarrow.compute as pc

    separator = ";" if decimal_comma else ","

    def quote_text(text: str) -> str:
        text = escape_formula(text)
        return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text

    def format_column(values: NDArray[Any]) -> Any:
        if values.dtype == object:
            return pa.array(map(quote_text, values), pa.string())
        numbers = pa.array(values, from_pandas=True).cast(pa.string())
        return pc.replace_substring(numbers, ".", ",") if decimal_comma else numbers

    with path.open("wb") as file, ThreadPoolExecutor(pa.cpu_count()) as threads:
        file.write(
            separator.join(map(quote_text, frame.headers)).encode("utf-8-sig" if decimal_comma else "utf-8")
        )
        for batch in frame.read_batches():
            lines = pc.binary_join_element_wise(
                *threads.map(format_column, batch), separator, null_handling="replace"
            )
            file.write(b"\n")
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
        file.write(b"\n")


def write_parquet(frame: Frame, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    metadata = {name: str(value) for name, value in frame.metadata.items()}
    schema = pa.table(frame.read_rows(0, 1), frame.headers, metadata=metadata).schema
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for batch in frame.read_batches():
            writer.write_table(pa.table(batch, schema=schema))


def write_mat(frame: Frame, path: Path) -> None:
    """Write a vector for each column, and the structs `names` and `units` with a field for each."""
    import scipy.io

    if frame.row_count > _MAX_MAT_ROWS:
        raise RefusedError(
            f"{frame.name} has more rows than MATLAB's {_MAX_MAT_ROWS:,}. Choose parquet or mf4."
        )
    metadata_keys = deduplicate_names(map(_make_matlab_identifier, frame.metadata))
    reserved = [*metadata_keys, "names", "units"]
    variables = deduplicate_names([*reserved, *map(_make_matlab_identifier, frame.names)])[len(reserved) :]
    variables_metadata = dict(zip(metadata_keys, frame.metadata.values(), strict=True)) | {
        "names": dict(zip(variables, frame.names, strict=True)),
        "units": {variable: column.unit for variable, column in zip(variables, frame.columns, strict=True)},
    }
    texts: dict[str, list[str]] = {}
    offsets: dict[str, int] = {}
    with path.open("wb") as file:
        scipy.io.savemat(file, variables_metadata, long_field_names=True)
        # SciPy needs each vector in memory, so reserve their space in the file and fill it by batch.
        for variable, values in zip(variables, frame.read_rows(0, 1), strict=True):
            if values.dtype != object:
                offsets[variable] = file.tell() + file.write(_make_vector_header(variable, frame.row_count))
                file.seek(8 * frame.row_count, 1)
        end = file.tell()
        for batch in frame.read_batches():
            for variable, values in zip(variables, batch, strict=True):
                if variable in offsets:
                    file.seek(offsets[variable])
                    offsets[variable] += file.write(values.astype("=f8").data)
                else:
                    texts.setdefault(variable, []).extend(values)
        file.seek(end)
        scipy.io.savemat(
            file, {key: np.array(cells, object) for key, cells in texts.items()}, oned_as="column"
        )
        file.seek(0)
        file.write(
            f"MATLAB 5.0 MAT-file, {frame.metadata['software']}, {frame.metadata['source']}".ljust(
                116
            ).encode()
        )


def _make_matlab_identifier(name: str) -> str:
    word = re.sub(r"\W", "_", name, flags=re.ASCII)
    return (word if word[:1].isalpha() else f"x{word}")[:58]


def _make_vector_header(name: str, rows: int) -> bytes:
    """Return the tags of a v5 matrix of doubles: flags, dimensions, name and data length."""
    padded = name.encode().ljust(-(-len(name) // 8) * 8, b"\0")
    inner = (
        struct.pack("=10I", 6, 8, 6, 0, 5, 8, rows, 1, 1, len(name))
        + padded
        + struct.pack("=2I", 9, 8 * rows)
    )
    return struct.pack("=2I", 14, len(inner) + 8 * rows) + inner


def write_mf4(frame: Frame, path: Path) -> None:
    """Write one channel group, whose master channel is the first column."""
    asammdf = import_extra("asammdf", "formats")
    if frame.columns[0].unit != "s":
        raise RefusedError(
            f"MDF holds only what runs along time, and {frame.name} do not. Choose another format."
        )
    comment = "\n".join(f"{name}: {value}" for name, value in frame.metadata.items())
    with asammdf.MDF(version="4.10", temporary_folder=path.parent) as file:
        started = datetime.fromisoformat(str(frame.recording_metadata.get("started", "1970-01-01")))
        file.header.start_time = started if started.tzinfo else started.replace(tzinfo=UTC)
        file.header.description = comment
        for number, (times, *batch) in enumerate(frame.read_batches()):
            batch = [
                np.char.encode(column.astype(str)).astype("S200") if column.dtype == object else column
                for column in batch
            ]
            if number:
                file.extend(0, [(values, None) for values in (times, *batch)])
                continue
            signals = [
                asammdf.Signal(
                    values, times, column.unit, name, encoding="utf-8" if values.dtype.kind == "S" else None
                )
                for values, column, name in zip(batch, frame.columns[1:], frame.names[1:], strict=True)
            ]
            file.append(
                signals, acq_name=frame.name, comment=str(frame.metadata["source"]), common_timebase=True
            )
        history = asammdf.blocks.v4_blocks.FileHistory()  # asammdf's default has the current time.
        history.time_stamp, history.comment = file.header.start_time, _MDF_HISTORY
        file.file_history.append(history)
        file.save(path, overwrite=True, add_history_block=False)


WRITERS: dict[str, Callable[[Frame, Path], None]] = {
    "csv": write_csv,
    "mat": write_mat,
    "mf4": write_mf4,
    "parquet": write_parquet,
    "uff": write_uff,
    "rsp": write_rpc3,
}
