"""Writes a frame of evenly sampled signals as UFF 58b or RPC III, in batches. The output is deterministic."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from acquisition.errors import RefusedError
from acquisition.exporting.frames import Batch, Frame

_UNIT_SPELLINGS = str.maketrans({"μ": "u", "°": "deg", "·": "*", "Ω": "Ohm", "ε": "e"})
_UFF_DELIMITER = b"    -1\n"
_RPC_GROUP_POINTS = 2048  # Also of a frame, because some readers misread a partly filled last group.
_RPC_MAX_CHANNELS = 256
_RPC_RECORD_BYTES, _RPC_KEY_BYTES, _RPC_BLOCK_RECORDS = 128, 32, 4


def write_uff(frame: Frame, path: Path) -> None:
    """Write a dataset 58b of float64 for each channel."""
    rate_hz, offsets = _get_rate_hz(frame, "uff"), []
    start_s = float(frame.read_rows(0, 1)[0][0])
    metadata = frame.metadata
    with path.open("wb") as file:
        for number, (name, column) in enumerate(zip(frame.names[1:], frame.columns[1:], strict=True), 1):
            id_lines = [
                name,
                frame.name,
                metadata.get("started", "NONE"),
                f"source: {metadata['source']} | software: {metadata['software']}",
                f"faults: {metadata['faults']}" if "faults" in metadata else "NONE",
            ]
            records = [
                "    -1",
                f"{58:6}b{1:6}{2:6}{11:12}{8 * frame.row_count:12}{0:6}{0:6}{0:12}{0:12}",
                *(_fit_text(line, 80, "utf-8").decode() for line in id_lines),
                f"{1:5}{number:10}{0:5}{0:10} {'NONE':10}{number:10}{0:4} {'NONE':10}{0:10}{0:4}",
                f"{4:10}{frame.row_count:10}{1:10}{start_s:13.5E}{1 / rate_hz:13.6E}{0:13.5E}",
                _format_uff_axis(17, "Time", "s"),
                _format_uff_axis(1, name, column.unit),
                *[_format_uff_axis(0, "NONE", "NONE")] * 2,
            ]
            file.write("".join(f"{record}\n" for record in records).encode())
            offsets.append(file.tell())
            file.seek(8 * frame.row_count, 1)
            file.write(_UFF_DELIMITER)
        for batch in _read_even_batches(frame, rate_hz, 1, "uff"):
            for index, values in enumerate(batch):
                file.seek(offsets[index])
                offsets[index] += file.write(np.ascontiguousarray(values, "<f8").data)


def write_rpc3(frame: Frame, path: Path) -> None:
    """Write float32 values. The last one is repeated to fill the last group, and SAMPLES has their count."""
    rate_hz, channel_count = _get_rate_hz(frame, "rsp"), len(frame.columns) - 1
    if channel_count > _RPC_MAX_CHANNELS:
        raise RefusedError(f"{frame.name} has {channel_count} channels; RPC III holds {_RPC_MAX_CHANNELS}.")
    parameters: dict[str, object] = {
        "FILE_TYPE": "TIME_HISTORY",
        "DATA_TYPE": "FLOATING_POINT",
        "TIME_TYPE": "RESPONSE",
        "DELTA_T": f"{1 / rate_hz:.15E}",
        "CHANNELS": channel_count,
        "PTS_PER_FRAME": _RPC_GROUP_POINTS,
        "PTS_PER_GROUP": _RPC_GROUP_POINTS,
        "FRAMES": -(-frame.row_count // _RPC_GROUP_POINTS),
        "SAMPLES": frame.row_count,
        **dict.fromkeys(("HALF_FRAMES", "REPEATS", "BYPASS_FILTER"), 0),
        "INT_FULL_SCALE": 32752,
        "PARTITIONS": 1,
        "PART.CHAN_1": 1,
        "PART.NCHAN_1": channel_count,
    }
    parameters |= {
        key.upper(): frame.metadata[key] for key in ("source", "software", "faults") if key in frame.metadata
    }
    for number, (name, column) in enumerate(zip(frame.names[1:], frame.columns[1:], strict=True), 1):
        fields = {"DESC": name, "UNITS": _to_ascii(column.unit), "SCALE": 1.0, "MAP": number}
        fields |= {"UPPER_LIMIT": 1.0, "LOWER_LIMIT": -1.0}
        parameters |= {f"{key}.CHAN_{number}": value for key, value in fields.items()}
    record_count = len(parameters) + 3
    block_count = -(-record_count // _RPC_BLOCK_RECORDS)
    leading = {
        "FORMAT": "BINARY_IEEE_LITTLE_END",
        "NUM_HEADER_BLOCKS": block_count,
        "NUM_PARAMS": record_count,
    }
    with path.open("wb") as file:
        for key, value in (leading | parameters).items():
            text = _fit_text(value, _RPC_RECORD_BYTES - _RPC_KEY_BYTES - 1, "latin-1")
            file.write((key.encode().ljust(_RPC_KEY_BYTES, b"\0") + text).ljust(_RPC_RECORD_BYTES, b"\0"))
        file.write(bytes((block_count * _RPC_BLOCK_RECORDS - record_count) * _RPC_RECORD_BYTES))
        for batch in _read_even_batches(frame, rate_hz, _RPC_GROUP_POINTS, "rsp"):
            values = np.pad(np.array(batch, "<f4"), ((0, 0), (0, -len(batch[0]) % _RPC_GROUP_POINTS)), "edge")
            file.write(values.reshape(channel_count, -1, _RPC_GROUP_POINTS).transpose(1, 0, 2).tobytes())


def _get_rate_hz(frame: Frame, format: str) -> float:
    if "rate_hz" not in frame.metadata:
        raise RefusedError(f"--format {format} holds only --what signals. Choose csv, mat or parquet.")
    return float(frame.metadata["rate_hz"])


def _read_even_batches(frame: Frame, rate_hz: float, row_multiple: int, format: str) -> Iterator[Batch]:
    """Yield the channels without the times, which must follow from `rate_hz`."""
    step = max((1 << 20) // len(frame.columns) // row_multiple, 1) * row_multiple
    start_s = frame.read_rows(0, 1)[0][0]
    for start in range(0, frame.row_count, step):
        times_s, *batch = frame.read_rows(start, min(start + step, frame.row_count))
        is_off_grid = np.abs((times_s - start_s) * rate_hz - start - np.arange(len(times_s))) > 0.75
        if is_off_grid.any():
            raise RefusedError(
                f"{frame.name} has a gap or uneven time at {times_s[is_off_grid.argmax()]:g} s, which "
                f"--format {format} cannot hold. Choose csv, mat, mf4 or parquet."
            )
        yield batch


def _format_uff_axis(data_type: int, label: str, unit: str) -> str:
    return f"{data_type:10}{0:5}{0:5}{0:5} {_to_ascii(label):20.20} {_to_ascii(unit) or 'NONE':20.20}"


def _to_ascii(text: str) -> str:
    """These formats state no encoding, so `µm/m` is written as `um/m`."""
    spelled = unicodedata.normalize("NFKC", text.replace("²", "^2").replace("³", "^3"))
    return _fit_text(spelled.translate(_UNIT_SPELLINGS), 80, "ascii").decode()


def _fit_text(value: object, max_bytes: int, encoding: str) -> bytes:
    """Return `value` as one line of whole characters within `max_bytes`."""
    line = " ".join(str(value).split()).encode(encoding, "replace")
    return line[:max_bytes].decode(encoding, "ignore").encode(encoding)
