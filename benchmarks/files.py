"""Import and export beside the plain library calls."""

import argparse
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import files_data as data
from benchmarks.measure import measure_command, measure_python

NPTDMS = "import nptdms; [c[:] for g in nptdms.TdmsFile.read(path).groups() for c in g.channels()]"
PYUFF = "import pyuff; pyuff.UFF(path).read_sets()"
MTS_WORDS = ["Time", "Sec", "N", *data.CHANNELS]
SCIPY = "import scipy.io; scipy.io.loadmat(path, appendmat=False)"


def make_pandas_script(options: str = "") -> str:
    return f"import pandas; pandas.read_csv(path, {options})"


def make_small_csv(path: Path, size: float) -> None:
    path.write_text("time [s],az [g]\n" + "".join(f"{row / 100},1.5\n" for row in range(200)))


def make_export(path: Path, size: float, format: str) -> None:
    """Write UFF 58b (float64) or RPC III (float32)."""
    data.make_tdms(path, size, "float64" if format == "uff" else "float32")
    measure_command("import", path, "--out", campaign := path.parent / "exported")
    measure_command("export", campaign, "--to", path.parent, "--format", format)
    shutil.rmtree(campaign)
    path.with_suffix(f".{format}").replace(path)


IMPORTS = {  # The function that makes the file, and the peer's script.
    "CSV of 200 rows": (make_small_csv, "import numpy; numpy.loadtxt(path, skiprows=1, delimiter=',')"),
    "CSV": (data.make_csv, make_pandas_script()),
    "Rigol CSV": (data.make_rigol, make_pandas_script("skiprows=2, header=None")),
    "MTS text": (
        data.make_mts,
        make_pandas_script(rf"sep='\t', names=range(9), comment='D', skiprows=1, na_values={MTS_WORDS}"),
    ),
    "TYDEX": (data.make_tydex, make_pandas_script(r"sep=r'\s+', skiprows=12, header=None, comment='*'")),
    "VBOX": (data.make_vbox, make_pandas_script(r"sep=r'\s+', skiprows=3, header=None")),
    "UFF 58": (data.make_uff_text, PYUFF),
    "UFF 58b, float64": (partial(make_export, format="uff"), PYUFF),
    "RPC III, float32": (partial(make_export, format="rsp"), "import rpc3; rpc3.read(path)"),
    "WAV, int16": (data.make_wav, "import soundfile; soundfile.read(path)"),
    "MAT of catman": (data.make_catman_mat, SCIPY),
    "MAT of Testlab, compressed": (data.make_testlab_mat, SCIPY),
    "TDMS, scaled int16": (partial(data.make_tdms, dtype="int16"), NPTDMS),
    "TDMS, float64": (data.make_tdms, NPTDMS),
    "TDMS, float64, one segment": (
        lambda path, size: data.make_tdms(path, size, rows=int(size / 64)),
        NPTDMS,
    ),
}


def measure_import(name: str, source: Path, peer_script: str, repeats: int) -> None:
    """Print the best of alternating runs of the import and of `peer_script`."""
    campaign, import_costs, peer_costs = source.parent / "campaign", [], []
    for _ in range(repeats):
        peer_costs.append(measure_python("-c", f"import sys; path = sys.argv[1]; {peer_script}", source))
        import_costs.append(measure_command("import", source, "--out", campaign))
        shutil.rmtree(campaign)
    own, peer = min(import_costs), min(peer_costs)
    print(
        f"import {name:26} {own.seconds:5.2f} s {own.peak_mb:4.0f} MB | plain read {peer.seconds:5.2f} s "
        f"{peer.peak_mb:5.0f} MB | {own.seconds / peer.seconds:.2f} x",
        flush=True,
    )


def measure_exports(source: Path, size: float) -> None:
    data.make_tdms(source, size)
    measure_command("import", source, "--out", campaign := source.parent / f"campaign{size:.0f}")
    for format in ("csv", "mat", "mf4", "parquet", "uff", "rsp"):
        cost = measure_command("export", campaign, "--to", source.parent / "out", "--format", format)
        print(
            f"export {size / 1e6:.0f} MB as {format:8} {cost.seconds:5.2f} s {cost.peak_mb:4.0f} MB",
            flush=True,
        )
        shutil.rmtree(source.parent / "out")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", metavar="PATTERN", default="", help="the rows whose names match, or export")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, size = Path(scratch, "signal.dat"), options.gigabytes * 1e9
        for name, (make_file, peer_script) in IMPORTS.items():
            if re.search(options.only, name):
                make_file(source, size)
                measure_import(name, source, peer_script, options.repeats)
        for fraction in (0.04, 0.4) if re.search(options.only, "export") else ():
            measure_exports(source, size * fraction)


if __name__ == "__main__":
    main()
