"""The surface methods beside aeon's MiniRocket on BorealTC, under three ways of holding out runs."""

from collections import Counter, defaultdict
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.signal import welch

from acquisition.errors import RefusedError
from benchmarks.roads_data import ReferenceSet, measure_cpu, stream_values
from estimation.classes.confidence import fit_inverse_temperature
from estimation.classes.labels import assign_condition_folds
from estimation.surface.accumulation import Accumulator, AccumulatorConfig
from estimation.surface.training import DEFAULT_METHOD, MEMORY_S
from rig.cli.options import print_table

WINDOW_SAMPLES, YAW_RATE_ROW = 200, 2
VARIANTS = {
    "invariant-lda, accumulated": (DEFAULT_METHOD, {}),
    "invariant-lda": (DEFAULT_METHOD, {"memory": "0 s"}),
    "spectra-svm": ("spectra-svm", {}),
}


def assign_splits(data: ReferenceSet) -> dict[str, np.ndarray]:
    """Return folds of random runs, of runs ranked by yaw rate, and of runs with similar Welch spectra."""
    signals, classes = list(data.signals.values()), np.unique(data.labels, return_inverse=True)[1]
    yaw_rates = np.array(
        [np.abs(cut_windows(values)[:, YAW_RATE_ROW].mean(axis=1)).mean() for values in signals]
    )
    by_turning = np.zeros(len(signals), int)
    for rows in (np.flatnonzero(classes == index) for index in np.unique(classes)):
        by_turning[rows[yaw_rates[rows].argsort()]] = np.arange(len(rows)) * 3 // len(rows)
    spectra = [np.log(welch(cut_windows(values), nperseg=64)[1]).mean(axis=0).ravel() for values in signals]
    by_spectrum = assign_condition_folds(np.array(spectra), list(data.signals), classes, by_turning)
    return {"random": data.assign_random_folds(0), "turning": by_turning, "similar": by_spectrum}


def cut_windows(values: np.ndarray) -> np.ndarray:
    count = values.shape[1] // WINDOW_SAMPLES
    return values[:, : count * WINDOW_SAMPLES].reshape(len(values), count, -1).swapaxes(0, 1)


def score_windows(data: ReferenceSet, model, test: list, gain: float = 1.0) -> list[tuple]:
    """Return whether each window is correct, confidently wrong and unknown."""
    return [
        (row.label == run.label, row.label != run.label and row.confidence > 0.9, row.label == "unknown")
        for run in test
        for row in stream_values(model, run, gain * data.signals[run.name])
    ]


def score_changes(data: ReferenceSet, model, test: list) -> list[list[bool]]:
    """Join 16 s of one run to 8 s from the middle of another, and score the last four windows."""
    results = []
    for first, second in permutations(test, 2):
        before, after = data.signals[first.name][:, -1600:], data.signals[second.name]
        after = after[:, max(after.shape[1] // 2 - 400, 0) :][:, :800]
        if first.label != second.label and (before.shape[1], after.shape[1]) == (1600, 800):
            rows = stream_values(model, second, np.hstack([before, after]))[-4:]
            results.append([row.label == second.label for row in rows])
    return results


def benchmark_surfaces(directory: Path) -> None:
    data, table = ReferenceSet.from_shared("road-surfaces", directory), []
    for split, folds in assign_splits(data).items():
        windows, seconds, extras, choices = defaultdict(list), defaultdict(list), defaultdict(list), Counter()
        for training, test in data.iterate_splits(folds):
            inner_scores, fold_windows = {}, {}
            for name, (method, settings) in VARIANTS.items():
                model, train_s = measure_cpu(data.train_model, "surface", method, training, **settings)
                fold_windows[name], test_s = measure_cpu(score_windows, data, model, test)
                windows[name] += fold_windows[name]
                seconds[name].append((train_s, 1e3 * test_s / len(fold_windows[name])))
                if "accumulated" not in name:
                    inner_scores[name] = model.card.scores["accuracy_new_conditions"]
                elif split == "random":
                    extras["correct 2, 4, 6 and 8 s after a change"] += score_changes(data, model, test)
                    for gain in (0.5, 2):
                        extras[f"correct at gain {gain}"] += [
                            row[0] for row in score_windows(data, model, test, gain)
                        ]
            choice = max(inner_scores, key=inner_scores.get)
            choices[choice] += 1
            windows["nested choice"] += fold_windows[choice]
        for name, rows in windows.items():
            costs = np.mean(seconds.get(name, [(np.nan, np.nan)]), axis=0)
            table.append((split, name, *np.mean(rows, axis=0).round(3), *costs.round(2)))
        print(f"{split}: the inner folds chose {dict(choices)}")
        for name, rows in extras.items():
            print(f"{split}, accumulated: {name}: {np.mean(rows, axis=0).round(3)} of {len(rows)}")
    print_table(["split", "method", "accuracy", "confident_errors", "unknown", "train_s", "window_ms"], table)
    report_omitted_surfaces(data)
    try:
        print("band-mlp:", data.train_model("surface", "band-mlp", data.recordings).card.scores)
    except RefusedError as error:
        print("band-mlp:", error)


def report_omitted_surfaces(data: ReferenceSet) -> None:
    for settings in ({}, {"unknown": "0.1"}):
        results = {}
        for training, test in data.iterate_splits(data.labels):
            model = data.train_model("surface", DEFAULT_METHOD, training, **settings)
            results[test[0].label] = np.mean(score_windows(data, model, test), axis=0)[1:].round(2).tolist()
        print(f"Omitted surface, [confidently wrong, unknown], with {settings or 'defaults'}: {results}")
        known = [
            row
            for training, test in data.iterate_splits(data.assign_random_folds(0))
            for row in score_windows(
                data, data.train_model("surface", DEFAULT_METHOD, training, **settings), test
            )
        ]
        print(f"Trained surfaces, [correct, confidently wrong, unknown]: {np.mean(known, axis=0).round(3)}")


def benchmark_minirocket(directory: Path) -> None:
    """Its temperature is fitted on the test windows, which favours it."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    data, table = ReferenceSet.from_shared("road-surfaces", directory), []
    classes, accumulation = list(np.unique(data.labels)), AccumulatorConfig(-np.expm1(-2 / MEMORY_S))
    windows = {name: cut_windows(values) for name, values in data.signals.items()}
    for split, folds in assign_splits(data).items():
        scores, truths, seconds = [], [], []
        for training, test in data.iterate_splits(folds):
            labels = np.concatenate([[run.label] * len(windows[run.name]) for run in training])
            inputs = np.vstack([windows[run.name] for run in training])
            peer, train_s = measure_cpu(MiniRocketClassifier(random_state=0).fit, inputs, labels)
            results = [measure_cpu(peer.pipeline_.decision_function, windows[run.name]) for run in test]
            scores += [result for result, _ in results]
            truths += [np.full(len(windows[run.name]), classes.index(run.label)) for run in test]
            seconds.append((train_s, np.median([1e3 * test_s / len(result) for result, test_s in results])))
        truth = np.concatenate(truths)
        inverse_temperature = fit_inverse_temperature(np.vstack(scores), truth)
        accumulated = [
            Accumulator(accumulation, inverse_temperature).push(rows, np.zeros(len(rows), bool)).probabilities
            for rows in scores
        ]
        accuracies = (np.mean(np.vstack(parts).argmax(axis=1) == truth) for parts in (scores, accumulated))
        table.append((split, *accuracies, *np.median(seconds, axis=0)))
    print_table(["split", "MiniRocket", "accumulated", "train_s", "window_ms"], table)
