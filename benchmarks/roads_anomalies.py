"""The anomaly methods beside aeon's MiniRocket on measured clips, and on logs joined from them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.roads_data import ReferenceSet, measure_cpu, stream_values
from estimation.anomaly.ground_truth import DetectionScorer, GroundTruth
from estimation.anomaly.methods import DEFAULT_METHOD, METHODS
from estimation.classes.annotations import Annotation
from rig.cli.options import print_table
from tests.support import add_recording

PEAK_SAMPLES, PLAIN_LABEL = 56, "regular_road"
LOG_ROUND_COUNT = 10


def compare_methods(data: ReferenceSet, methods: Sequence[str]) -> None:
    table = []
    for method in methods:
        results, seconds = [], []
        seeds = range(1 if method.startswith("cnn") else 3)
        splits = [split for seed in seeds for split in data.iterate_splits(data.assign_random_folds(seed))]
        for training, test in splits:
            model, train_s = measure_cpu(data.train_model, "anomaly", method, training)
            rows = [measure_cpu(stream_values, model, clip, data.signals[clip.name]) for clip in test]
            results += [row.label == clip.label for clip, ([row], _) in zip(test, rows, strict=True)]
            seconds.append((train_s, 1e3 * np.median([clip_s for _, clip_s in rows])))
        table.append((method, np.mean(results), *np.median(seconds, axis=0)))
    print_table(["method", "accuracy", "train_s", "clip_ms"], table)


def benchmark_clips(directory: Path) -> None:
    compare_methods(ReferenceSet.from_shared("road-anomalies", directory), METHODS)


def benchmark_peaks(directory: Path) -> None:
    """Compare with MiniRocket on 56 samples around each clip's peak, timing the two alternately."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    whole = ReferenceSet.from_shared("road-anomalies", directory)
    for clip in whole.recordings:
        [values] = whole.signals[clip.name]
        peak = np.abs(values - np.median(values)).argmax()
        start = np.clip(peak - PEAK_SAMPLES // 2, 0, len(values) - PEAK_SAMPLES)
        add_recording(
            directory / "peaks", clip.name, 50.0, {"az": values[start:][:PEAK_SAMPLES]}, label=clip.label
        )
    data, results = ReferenceSet(directory / "peaks"), []
    for training, test in data.iterate_splits(data.assign_random_folds(0)):
        model = data.train_model("anomaly", DEFAULT_METHOD, training)
        inputs = np.array([data.signals[clip.name] for clip in training])
        peer = MiniRocketClassifier(random_state=0).fit(inputs, np.array([clip.label for clip in training]))
        for clip in test:
            values = data.signals[clip.name]
            calls = (
                lambda: stream_values(model, clip, values)[0].label,  # noqa: B023
                lambda: peer.predict(values[None])[0],  # noqa: B023
            )
            results.append(
                [(call() == clip.label, 1e3 * min(measure_cpu(call)[1] for _ in range(5))) for call in calls]
            )
    accuracies, times_ms = np.mean(results, axis=0)[:, 0], np.median(results, axis=0)[:, 1]
    print_table(
        ["method", "accuracy", "clip_ms"],
        zip((DEFAULT_METHOD, "MiniRocket"), accuracies, times_ms, strict=True),
    )


def benchmark_logs(directory: Path) -> None:
    """Join held-out clips into logs, with each bump or pothole between two clips of regular road."""
    data = ReferenceSet.from_shared("road-anomalies", directory)
    rounds = []
    for seed in range(LOG_ROUND_COUNT):
        scorer = DetectionScorer(PLAIN_LABEL, 1.0)
        for fold, (training, test) in enumerate(data.iterate_splits(data.assign_random_folds(seed))):
            model = data.train_model("anomaly", DEFAULT_METHOD, training)
            plain = [clip for clip in test if clip.label == PLAIN_LABEL]
            events = [clip for clip in test if not clip.label.endswith("road")]
            pairs = [(plain[index % len(plain)], event) for index, event in enumerate(events)]
            order = [clip for pair in pairs for clip in pair] + plain[:1]
            ends_s = np.cumsum([clip.duration_s for clip in order])
            annotations = [
                Annotation(clip.label, end_s - clip.duration_s, end_s)
                for clip, end_s in zip(order, ends_s, strict=True)
            ]
            values = np.hstack(
                [data.signals[clip.name] - np.median(data.signals[clip.name]) for clip in order]
            )
            log = add_recording(
                directory / "logs", f"log{seed}_{fold}", 50.0, {"az": values[0]}, unit="m/s^2"
            )
            truth = GroundTruth(log, events=tuple(annotations[1::2]))
            scorer.add_recording(truth, stream_values(model, log, values), is_clip=False)
        scores = scorer.compute_scores()
        rounds.append([scores[name] for name in ("found", "found_and_named", "false_alarms_per_hour")])
    rows = [*((seed, *row) for seed, row in enumerate(rounds)), ("mean", *np.mean(rounds, axis=0))]
    print_table(["fold_seed", "found", "found_and_named", "false_alarms_per_hour"], rows)
