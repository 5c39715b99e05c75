"""The surface and anomaly methods on measured data, and live on the simulator.

    python -m benchmarks.roads [surfaces] [minirocket] [clips] [peaks] [logs] [simulator]

Times are on one thread.
"""

import csv
import sys
import tempfile
from pathlib import Path

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from acquisition.campaign import Campaign
from benchmarks.measure import SHARED
from benchmarks.roads_anomalies import benchmark_clips, benchmark_logs, benchmark_peaks
from benchmarks.roads_data import format_scores
from benchmarks.roads_surfaces import benchmark_minirocket, benchmark_surfaces
from estimation.anomaly.ground_truth import DetectionScorer, read_ground_truths
from estimation.interface import ClassEstimate
from rig.jobs import models, running

NEW_STATES = {
    "surfaces": "dry,wet,rough",
    "speeds": "33;68 km/h",
    "loads": "270;330 kgf",
    "check_speeds": "49;76 km/h",
    "check_loads": "230 kgf",
}


def train_and_run_live(
    directory: Path, task: str, protocol: str, **values: str
) -> tuple[Campaign, list[dict]]:
    """Train on a shipped protocol, then run the model live at states that training did not have."""
    model = directory / f"{task}.model"
    running.run(protocol, directory / task, simulate=True, yes=True)
    models.train(task, directory / task, model)
    run = running.run(
        protocol,
        directory / protocol,
        simulate=True,
        yes=True,
        values=NEW_STATES | values,
        models=[model],
        seed=11,
    )
    with (run.directory / run.models[0].estimates).open() as file:
        return Campaign(directory / protocol), list(csv.DictReader(file))


def benchmark_simulator(directory: Path) -> None:
    campaign, model = directory / "surface", directory / "surface.model"
    running.run("road_surfaces", campaign, simulate=True, yes=True)
    for method in ("invariant-lda", "band-mlp"):
        models.train("surface", campaign, model, method=method)
        print(f"SIMULATED {method}, check takes: {format_scores(models.evaluate(campaign, model)[0].scores)}")

    live, rows = train_and_run_live(directory, "anomaly", "road_anomalies", strikes="12")
    scorer = DetectionScorer("plain", 0.5)
    for truth in read_ground_truths(live, live.list_recordings(), ""):
        estimates = [
            ClassEstimate(0, 0, row["label"], float(row["confidence"]), float(row["time_s"]), "")
            for row in rows
            if row["recording"] == truth.recording.name
        ]
        scorer.add_recording(truth, estimates, is_clip=False)
    print(f"SIMULATED anomalies, live, ramps included: {format_scores(scorer.compute_scores())}")


def main() -> None:
    parts = {
        "surfaces": benchmark_surfaces,
        "minirocket": benchmark_minirocket,
        "clips": benchmark_clips,
        "peaks": benchmark_peaks,
        "logs": benchmark_logs,
        "simulator": benchmark_simulator,
    }
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1), parallel_config("sequential"):
        for name in sys.argv[1:] or parts:
            if name == "simulator" or SHARED.is_dir():
                parts[name](Path(directory))
            else:
                print(f"Skipped {name}: {SHARED} is absent.")


if __name__ == "__main__":
    main()
