"""Scattering beside Kymatio and rainflow beside its peers, on one core; and ten hours through the command."""

from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rainflow
import torch
from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D
from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D
from pylife.stress.rainflow import FourPointDetector, LoopValueRecorder
from threadpoolctl import threadpool_limits

from acquisition.campaign import Campaign
from acquisition.recording import Recording, Track
from acquisition.tdms.reader import BLOCK_SAMPLES
from acquisition.tdms.writer import RecordingWriter
from benchmarks.measure import measure_command, measure_min_seconds, measure_python
from estimation.fatigue.rainflow import Rainflow
from estimation.features.scattering import Scattering
from rig.cli.options import print_table
from rig.simulator import simulate_recording

SAMPLES, OCTAVES, PER_OCTAVE = 4096, 6, 8
GAUGE = "strain_vertical"
BARE_SCRIPT = f"""
import sys, nptdms
from pylife.stress.rainflow import FourPointDetector, LoopValueRecorder
values = nptdms.TdmsFile.read(sys.argv[1]).groups()[0]["{GAUGE}"][:]
loops = FourPointDetector(LoopValueRecorder()).process(values).recorder
print(((abs(loops.values_to - loops.values_from) / 2) ** 5).sum() / 1e7)
"""


def benchmark_scattering() -> None:
    transform = Scattering(SAMPLES, OCTAVES, PER_OCTAVE)
    in_numpy, in_torch = (
        kind(OCTAVES, SAMPLES, PER_OCTAVE) for kind in (ScatteringNumPy1D, ScatteringTorch1D)
    )
    signals, rows = np.random.default_rng(0).normal(size=(64, SAMPLES)).astype(np.float32), []
    for batch in (signals[:1], signals[:8], signals):
        calls = (
            partial(transform, batch),
            partial(in_numpy, batch),
            partial(in_torch, torch.from_numpy(batch)),
        )
        own_ms, *peers_ms = (1e3 * measure_min_seconds(call, 5) / len(batch) for call in calls)
        rows.append((len(batch), own_ms, *peers_ms, min(peers_ms) / own_ms))
    print_table(["signals", "ours_ms", "kymatio_numpy_ms", "kymatio_torch_ms", "times_as_fast"], rows)
    about = in_numpy.meta()
    expected = in_numpy(signals) * 2.0 ** np.nansum(about["j"], axis=1)[:, None]
    for order in range(3):
        error, size = (
            np.linalg.norm(array[:, about["order"] == order])
            for array in (transform(signals) - expected, expected)
        )
        print(f"Order {order} differs by {error / size:.3%}")


def benchmark_counting(values: np.ndarray) -> None:
    def count_in_blocks() -> None:
        counter = Rainflow()
        for start in range(0, len(values), BLOCK_SAMPLES):
            counter.push(values[start : start + BLOCK_SAMPLES])
        counter.finish()

    counters = {
        "ours, in blocks": count_in_blocks,
        "pyLife, all at once": lambda: FourPointDetector(LoopValueRecorder()).process(values),
        "rainflow": lambda: list(rainflow.extract_cycles(values.tolist())),
    }
    rates = [(name, len(values) / measure_min_seconds(work) / 1e6) for name, work in counters.items()]
    print_table(["counter", "million_samples_per_s"], rates)


def benchmark_command(directory: Path, seconds: np.ndarray, track: Track) -> None:
    rows = []
    for hours in (0.1, 1, 10):
        campaign = Campaign.open_or_create(directory / f"{hours}h")
        recording = Recording("long", (track,), simulated=True)
        writer = RecordingWriter(campaign.get_recording_path(recording), recording)
        for second in islice(cycle(seconds), round(hours * 3600)):
            writer.write({track.name: {GAUGE: second}})
        campaign.declare_recordings([writer.close()])
        command = "rainflow", campaign.directory, "--channel", GAUGE
        costs = measure_command(*command), measure_command(*command, "--csv", directory / "cycles.csv")
        bare = (
            measure_python("-c", BARE_SCRIPT, campaign.get_recording_path(recording))
            if hours <= 1
            else (np.nan, np.nan)
        )
        table_mb = (directory / "cycles.csv").stat().st_size / 1e6
        rows.append((hours, *(figure for cost in (*costs, bare) for figure in cost[:2]), table_mb))
    print_table(
        [
            "hours",
            "seconds",
            "peak_mb",
            "with_csv_seconds",
            "with_csv_peak_mb",
            "bare_seconds",
            "bare_peak_mb",
            "csv_mb",
        ],
        rows,
    )


if __name__ == "__main__":
    strain = simulate_recording(360, channels=[GAUGE], surface="rough", seed=31)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        benchmark_scattering()
        benchmark_counting(strain.values(GAUGE))
    with TemporaryDirectory() as scratch:
        benchmark_command(Path(scratch), strain.counts.reshape(360, -1), strain.track)
