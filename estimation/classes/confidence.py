"""Converts a classifier's scores to a label with a calibrated confidence, or to `unknown`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats, Integers
from estimation.classes import UNKNOWN
from estimation.interface import ClassEstimate
from learning.fitted import Fitted

_MAX_EXAMPLE_COUNT, _COARSE_STEP = 1024, 16
_DISTANCE_MARGIN = 1.5  # times the distance that 99% of held-out rows stay within
_MIN_RANGE_MARGIN = 2.0  # standard deviations


def compute_probabilities(scores: Floats, inverse_temperature: float) -> Floats:
    """Return the softmax of each row of scores."""
    weights = np.exp(inverse_temperature * (scores - scores.max(axis=1, keepdims=True)))
    return weights / weights.sum(axis=1, keepdims=True)


def fit_inverse_temperature(scores: Floats, class_indices: Integers) -> float:
    """Return the inverse temperature that minimises the cross-entropy of out-of-fold scores."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    # As in Platt's method, n rows without an error are evidence for 1 - 1/n, not for certainty.
    smoothing = 1 / (len(class_indices) + 2)
    targets = np.eye(scores.shape[1])[class_indices] * (1 - smoothing) + smoothing / scores.shape[1]

    def compute_loss(log_inverse_temperature: float) -> float:
        return -float((targets * log_softmax(np.exp(log_inverse_temperature) * scores, axis=1)).sum())

    return float(np.exp(minimize_scalar(compute_loss, bounds=(-6, 6), method="bounded").x))


@dataclass(frozen=True)
class NoveltyDetector(Fitted):
    """Detects feature rows that are much further from the training rows than held-out rows were.

    A row is novel if it is far from every example, or far outside the range of a single feature.
    """

    STORED_KEYS = ("centre", "spread", "examples", "norms", "bounds", "limit")

    centre: Floats
    deviation: Floats
    examples: Floats  # standardised training rows
    norms: Floats  # the sum of each example's squares
    bounds: Floats  # the minimum and maximum of each standardised feature, with a margin
    max_distance: Floats  # a scalar

    @classmethod
    def fit(cls, features: Floats, folds: Integers) -> NoveltyDetector:
        """Derive the thresholds from the distance of each fold's rows to the other folds."""
        centre = features.mean(axis=0, dtype=np.float64)
        deviation = np.maximum(features.std(axis=0, dtype=np.float64), 1e-6 * np.abs(centre) + 1e-12)
        step = -(-len(features) // _MAX_EXAMPLE_COUNT)
        rows = (features - centre) / deviation
        examples, example_folds = rows[::step].astype(np.float32), folds[::step]
        norms, outliers = np.vecdot(rows[::step], rows[::step]), []
        for fold in np.unique(folds):
            if (others := example_folds != fold).any():
                held_out, training = rows[folds == fold][:: max(step // 4, 1)], rows[folds != fold]
                distances = _compute_nearest_distance(held_out, examples[others], norms[others])
                excesses = np.maximum(training.min(axis=0) - held_out, held_out - training.max(axis=0))
                outliers.append([distances, excesses.max(axis=1)])
        quantiles = np.quantile(np.hstack(outliers), 0.99, axis=1) if outliers else np.full(2, np.inf)
        limit, margin = _DISTANCE_MARGIN * quantiles
        extremes = np.array([rows.min(axis=0), rows.max(axis=0)])
        margins = np.maximum(np.abs(extremes), max(margin, _MIN_RANGE_MARGIN))  # wider for a heavy tail
        return cls(centre, deviation, examples, norms, extremes + margins * [[-1], [1]], np.array(limit))

    def is_novel(self, features: Floats) -> NDArray[np.bool_]:
        """Return True for each row that is novel or has a missing value."""
        rows = (features - self.centre) / self.deviation
        within = ((self.bounds[0] <= rows) & (rows <= self.bounds[1])).all(axis=1)
        for step in (_COARSE_STEP, 1):  # A few examples settle most rows, in a fraction of the time.
            is_near = (
                _compute_nearest_distance(rows, self.examples[::step], self.norms[::step])
                <= self.max_distance
            )
            if is_near.all():
                break
        return ~(within & is_near)


def _compute_nearest_distance(rows: Floats, examples: Floats, norms: Floats) -> Floats:
    """Return each row's root-mean-square difference from its nearest example."""
    products = rows.astype(examples.dtype) @ examples.T
    min_squared = (norms - 2 * products).min(axis=1) + np.vecdot(rows, rows)
    return np.sqrt(np.maximum(min_squared, 0) / rows.shape[1])


def make_predictions(
    classes: Sequence[str], probabilities: Floats, is_rejected: NDArray[np.bool_]
) -> list[tuple[str, float]]:
    """Return each row's label and confidence. `unknown` has a confidence of zero."""
    return [
        (UNKNOWN, 0.0) if rejected else (classes[row.index(max(row))], round(max(row), 4))
        for row, rejected in zip(probabilities.tolist(), is_rejected.tolist(), strict=True)
    ]


def aggregate_estimates(estimates: Iterable[ClassEstimate]) -> list[ClassEstimate]:
    """Combine a recording's windows: `unknown` if most are, else the label with the highest total confidence.

    The confidence is the mean over all windows, with zero for those that have another label.
    """
    windows = list(estimates)
    if not windows:
        return [ClassEstimate(0, 0, UNKNOWN, 0.0, np.nan, "")]
    support: dict[str, float] = defaultdict(float)
    for window in windows:
        support[window.label] += window.confidence / len(windows)
    mostly_unknown = 2 * sum(window.label == UNKNOWN for window in windows) > len(windows)
    label = UNKNOWN if mostly_unknown else max(support, key=support.__getitem__)
    first, last = windows[0], windows[-1]
    middle_s = (first.time_s + last.time_s) / 2
    return [ClassEstimate(first.start_sample, last.end_sample, label, round(support[label], 4), middle_s, "")]
