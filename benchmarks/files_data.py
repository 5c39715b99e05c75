"""Files of eight channels at 10 kHz in each importable format, of about `size` bytes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.io
import soundfile
from nptdms import ChannelObject, TdmsWriter

RATE_HZ = 10_000
CHANNELS = [f"a{number}" for number in range(1, 9)]
_BLOCK_ROWS = 100_000
_SCALED = {
    "NI_Scaling_Status": "unscaled",
    "NI_Number_Of_Scales": 1,
    "NI_Scale[0]_Scale_Type": "Linear",
    "NI_Scale[0]_Linear_Slope": 5 / 32768,
    "NI_Scale[0]_Linear_Y_Intercept": 0.0,
}


def _make_noise(shape: tuple[int, ...], dtype: str = "float64") -> np.ndarray:
    return np.resize(np.random.default_rng(1).normal(0, 3000, 99_991).round(4).astype(dtype), shape)


def _write_text(
    path: Path,
    size: float,
    header: str,
    delimiter: str,
    *,
    block_header: str = "",
    footer: str = "",
    block_rows: int = _BLOCK_ROWS,
    format_time: Callable[[np.ndarray], np.ndarray] = lambda samples: samples / RATE_HZ,
) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
    values, first = _make_noise((8, block_rows)), 0
    with path.open("wb") as file:
        file.write(header.encode())
        while file.tell() < size:
            file.write(block_header.encode())
            columns = [format_time(np.arange(first, first := first + block_rows)), *values]
            pyarrow.csv.write_csv(pa.table(columns, ["time", *CHANNELS]), file, options)
        file.write(footer.encode())


def make_csv(path: Path, size: float) -> None:
    _write_text(path, size, ",".join(["time [s]", *(f"{name} [g]" for name in CHANNELS)]) + "\n", ",")


def make_rigol(path: Path, size: float) -> None:
    header = f"X,{','.join(CHANNELS)},Start,Increment,\nSequence,{'Volt,' * 8}0.0,{1 / RATE_HZ}\n"
    _write_text(path, size, header, ",", format_time=lambda samples: samples)


def make_mts(path: Path, size: float) -> None:
    """The header is repeated after each second."""
    rows = ["", "Data Acquisition\t\tTime:\t1.5\tSec", "\t".join(["Time", *CHANNELS]), "Sec" + "\tN" * 8, ""]
    _write_text(path, size, "MTS793|MPT|ENU\n", "\t", block_header="\n".join(rows), block_rows=RATE_HZ)


def make_tydex(path: Path, size: float) -> None:
    channels = "".join(
        f"{name:40}{'s' if name == 'RUNTIME' else 'N':10}1\n" for name in ["RUNTIME", *CHANNELS]
    )
    _write_text(path, size, f"**HEADER\n**MEASURCHANNELS\n{channels}**MEASURDATA\n", " ", footer="**END\n")


def make_vbox(path: Path, size: float) -> None:
    def format_time(samples: np.ndarray) -> np.ndarray:
        minutes, remainder = np.divmod(samples, 60 * RATE_HZ)
        return (minutes // 60 * 10_000 + minutes % 60 * 100 + remainder / RATE_HZ).round(4)

    _write_text(
        path, size, f"[column names]\ntime {' '.join(CHANNELS)}\n[data]\n", " ", format_time=format_time
    )


def make_uff_text(path: Path, size: float) -> None:
    block = "".join(
        "".join(f"{value:13.5E}" for value in row) + "\n" for row in _make_noise((10_000, 6))
    ).encode()
    block_count = round(size / 8 / len(block))
    with path.open("wb") as file:
        for name in CHANNELS:
            records = ["    -1", "    58", name, *["NONE"] * 4]
            records.append(f"{1:5}{0:10}{0:5}{0:10}" + f" {'NONE':10}{0:10}{0:4}" * 2)
            records.append(f"{2:10}{60_000 * block_count:10}{1:10}{0:13.5E}{1 / RATE_HZ:13.5E}{0:13.5E}")
            records += [
                f"{17:10}{0:5}{0:5}{0:5} {'NONE':20} {unit:20}" for unit in ("s", "g", "NONE", "NONE")
            ]
            file.writelines(["\n".join([*records, ""]).encode(), *[block] * block_count, b"    -1\n"])


def make_tdms(path: Path, size: float, dtype: str = "float64", rows: int = RATE_HZ) -> None:
    """Segments of `rows` samples. Counts have a scale."""
    values = _make_noise((8, rows), dtype)
    properties = {"wf_increment": 1 / RATE_HZ, "unit_string": "g"} | (_SCALED if dtype == "int16" else {})
    with TdmsWriter(path) as writer:
        for segment in range(round(size / values.nbytes)):
            described = None if segment else properties
            writer.write_segment(
                [ChannelObject("data", *pair, described) for pair in zip(CHANNELS, values, strict=True)]
            )


def make_wav(path: Path, size: float) -> None:
    values = _make_noise((RATE_HZ, 8), "int16")
    with soundfile.SoundFile(path, "w", RATE_HZ, 8, format="WAV") as file:
        while file.frames * 16 < size:
            file.write(values)


def make_catman_mat(path: Path, size: float) -> None:
    values = _make_noise((int(size / 64),))
    variables = {"File_Header": {"SampleFrequency": str(RATE_HZ)}}
    for number, name in enumerate(CHANNELS, 1):
        variables |= {f"Channel_{number}_Header": {"SignalName": name}, f"Channel_{number}_Data": values}
    scipy.io.savemat(path, variables, appendmat=False)


def make_testlab_mat(path: Path, size: float) -> None:
    """One compressed struct, which unpacks to `size`."""
    x_values = {"start_value": 0.0, "increment": 1 / RATE_HZ, "quantity": {"label": "s"}}
    block = {"x_values": x_values, "y_values": {"values": _make_noise((8, int(size / 64))).T}}
    scipy.io.savemat(path, {"Signal": block}, appendmat=False, do_compression=True)
