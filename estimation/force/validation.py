"""Scores a method on loads that were held out of its fit, and calibrates its interval on them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats, Integers
from acquisition.progress import Progress
from estimation.force.calibration import average_by_group
from estimation.force.estimator import Estimator
from estimation.force.fitting import fit_estimator
from estimation.force.linear import LinearPrediction, track_gain
from estimation.force.linear_fit import LinearFit, measure_gain_sd
from estimation.force.recipe import FAST_METHODS, Recipe
from estimation.force.scores import MAE, compute_scores
from estimation.force.training_set import TrainingSet
from learning.splits import assign_grouped_folds

LINEAR_MAE = f"linear model's {MAE}"

_MIN_LEVEL_COUNT, _MIN_COUNT_PER_LEVEL, _MIN_ROW_COUNT = 3, 10, 60
_FOLD_COUNT = 4
_NEVER_HELD_OUT = -1
_BATCH_SIZE = 32  # bounds the memory of the published networks


class Validation(NamedTuple):
    description: str
    scores: dict[str, float]
    coverage_factor: float
    shape_deviation: float  # the largest of a held-out take, as in `TireSignature.shape_tolerance`
    last_fit: tuple[Estimator, LinearFit]


class HoldoutResult(NamedTuple):
    force_kgf: Floats
    linear_kgf: Floats
    prediction: LinearPrediction
    gain_count: Floats


def describe_shortage(data: TrainingSet) -> str:
    """Return why `data` is too little for training and validation, or "" if it is enough."""
    levels, counts = np.unique(data.assign_load_levels(), return_counts=True)
    if (
        np.count_nonzero(counts >= _MIN_COUNT_PER_LEVEL) >= _MIN_LEVEL_COUNT
        and counts.sum() >= _MIN_ROW_COUNT
    ):
        return ""
    available = ", ".join(f"{count} at {load:.0f} kgf" for load, count in zip(levels, counts, strict=True))
    advice = "more loads" if len(levels) < _MIN_LEVEL_COUNT else "longer takes"
    return (
        f"There is too little data: a force model needs {_MIN_ROW_COUNT} clean revolutions, with "
        f"{_MIN_COUNT_PER_LEVEL} or more at each of {_MIN_LEVEL_COUNT} loads that lie 4% apart. "
        f"The takes have {available}. Record {advice}."
    )


def validate_method(data: TrainingSet, recipe: Recipe, progress: Progress) -> Validation:
    """Fit a fast method on each of up to four folds, and a slow one on the first fold only."""
    folds, held_out = assign_folds(data, recipe.seed)
    fold_count = int(folds.max()) + 1 if recipe.method in FAST_METHODS else 1
    parts, shape_deviations = [], [0.0]
    for fold in range(fold_count):
        training, holdout = data.select_rows(folds != fold), data.select_rows(folds == fold)
        fit = estimator, linear_fit = fit_estimator(
            training, recipe, f"Validating ({fold + 1} of {fold_count})", progress
        )
        result = evaluate_holdout(estimator, holdout)
        sd = estimator.linear.compute_total_sd(
            result.prediction.relative_sd,
            measure_gain_sd(training, linear_fit.prediction.log_gain),
            result.gain_count,
            linear_fit.calibration.unexplained_sd,
        )
        parts.append((result.force_kgf, holdout.load_kgf, result.linear_kgf, sd))
        inner = result.prediction.normalized_residual[:, estimator.linear.list_inner_columns()]
        counts = np.unique(holdout.recording_index, return_counts=True)[1]
        mean_squares = (average_by_group(inner, holdout.recording_index) ** 2).mean(axis=1) - 1 / counts
        shape_deviations.append(float(np.sqrt(max(np.quantile(mean_squares, 0.9), 0))))
    force_kgf, load_kgf, linear_kgf, sd = map(np.concatenate, zip(*parts, strict=True))
    return Validation(
        f"{len(load_kgf)} revolutions, each by a fit that left out {held_out}.",
        compute_scores(force_kgf, load_kgf) | {LINEAR_MAE: compute_scores(linear_kgf, load_kgf)[MAE]},
        float(np.quantile(abs(force_kgf - load_kgf) / (abs(force_kgf) * sd), 0.95)),
        max(shape_deviations),
        fit,
    )


def evaluate_holdout(estimator: Estimator, holdout: TrainingSet) -> HoldoutResult:
    """Estimate every row as the stream would, but without its checks."""
    linear, revolutions = estimator.linear, holdout.revolutions
    prediction = linear.predict(revolutions)
    depth_error, gain_count = track_gain(
        prediction.log_gain, holdout.recording_index, linear.depth_error_limit
    )
    batches = [slice(start, start + _BATCH_SIZE) for start in range(0, len(depth_error), _BATCH_SIZE)]
    forces_kgf = [
        estimator.compute_force_kgf(
            revolutions.select_rows(rows),
            LinearPrediction(*(column[rows] for column in prediction)),
            depth_error[rows],
        )
        for rows in batches
    ]
    linear_kgf = linear.compute_force_kgf(prediction, depth_error)
    return HoldoutResult(np.concatenate(forces_kgf), linear_kgf, prediction, gain_count)


def assign_folds(data: TrainingSet, seed: int) -> tuple[Integers, str]:
    """Return each row's fold, and what a fold holds out. The end loads stay, as no model extrapolates."""
    _, level, counts = np.unique(data.assign_load_levels(), return_inverse=True, return_counts=True)
    populated = np.flatnonzero(counts >= _MIN_COUNT_PER_LEVEL // 2)
    groups = [data.recordings[index].group or index for index in data.recording_index.tolist()]
    if any(recording.group for recording in data.recordings) and len(set(groups)) > 1:
        folds = assign_grouped_folds(groups, min(_FOLD_COUNT, len(set(groups))), seed)
        if all(len(set(level[folds != fold]) & set(populated)) > 1 for fold in set(folds.tolist())):
            return folds, "its whole group of recordings"
    is_inner = (level > populated[0]) & (level < populated[-1])
    rank = np.unique(level[is_inner]).searchsorted(level)
    # The first fold, which is the only one of the slow methods, begins at the second inner level if possible.
    folds = (rank - (rank[is_inner].max() >= _FOLD_COUNT)) % _FOLD_COUNT
    return np.where(is_inner, folds, _NEVER_HELD_OUT), "every state at its load"
