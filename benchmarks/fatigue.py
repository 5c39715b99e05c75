"""Accuracy of the fatigue and maneuver tasks, with scattering and with FFT features.

Both simulated runs come from the shipped protocol, and the second is never trained on.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from acquisition.errors import RefusedError
from benchmarks.measure import SHARED
from estimation.features.vectors import METHODS
from rig.cli.options import print_table
from rig.jobs import fatigue, files, models, running

SEEDS = 811, 812
TARGETS = [("surface", []), ("speed_class", []), ("load_class", []), ("load", []), ("load", ["radial"])]


def benchmark_simulated(directory: Path) -> None:
    training, unseen, model = directory / "training", directory / "unseen", directory / "model"
    running.run("mixed_duty", training, simulate=True, seed=SEEDS[0], yes=True)
    running.run("mixed_duty", unseen, simulate=True, seed=SEEDS[1], yes=True, values={"labeled": "10"})
    gauges, sums, labels = [], [], []
    for method in METHODS:
        start_s = time.perf_counter()
        trained = models.train("fatigue", training, model, method=method)
        seconds = time.perf_counter() - start_s
        table = models.evaluate(unseen, model)[0].tables["channels"]
        scores = ["channel", "windows", "r2", "damage_sum_ratio", "coverage", "unfamiliar"]
        gauges += [(method, *row, seconds) for row in table[scores].itertuples(index=False)]
        for name, last in {item.channel: item for _, item in models.estimates(unseen, trained)}.items():
            counted = fatigue.rainflow(unseen, name, second_pass=True).damage
            sums.append(
                (method, name, *(item / counted for item in (last.total, last.total_low, last.total_high)))
            )
        for target, channels in TARGETS:
            try:
                options = {"method": method, "targets": [target], "channels": channels}
                validation = models.train("maneuver", training, model, **options).card.scores["accuracy"]
            except RefusedError as error:
                print(f"{method}, {target}: {error}")
                continue
            result = models.evaluate(unseen, model)[0].scores
            labels.append(
                (method, " ".join([target, *channels]), result["accuracy"], result["unknown"], validation)
            )
    print("SIMULATED. Damage of each window of the takes:")
    print_table(["features", *scores, "training_s"], gauges)
    print("\nThe running sum at the run's end, ramps included, over the gauge's own count:")
    print_table(["features", "channel", "total", "low", "high"], sums)
    print("\nManeuvers, with a tenth of the takes labeled:")
    print_table(["features", "target", "accuracy", "unknown", "validation"], labels)


def benchmark_measured(directory: Path) -> None:
    bridge, roads, rows = directory / "bridge", directory / "roads", []
    files.import_files([SHARED / "data/strain/bridge.csv"], bridge)
    files.import_files([], roads, table=SHARED / "data/road-surfaces/list.csv")
    for method in METHODS:
        for task, campaign, window in [
            ("fatigue", bridge, "5s"),
            *(("maneuver", roads, w) for w in ("4s", "2s")),
        ]:
            scores = models.train(
                task, campaign, directory / "model", method=method, window=window
            ).card.scores
            rows.append((campaign.name, method, window, ", ".join(f"{n} {v:.3f}" for n, v in scores.items())))
    print("\nMeasured data, by cross-validation:")
    print_table(["data", "features", "window", "scores"], sorted(rows))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        benchmark_simulated(Path(scratch))
        if SHARED.is_dir():
            benchmark_measured(Path(scratch))
