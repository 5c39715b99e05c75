"""Accuracy, precision, recall, calibration and the confusion matrix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from acquisition.blocks import Integers
from estimation.classes import UNKNOWN
from estimation.interface import Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HIGH_CONFIDENCE = 0.9

Prediction = tuple[str, float]
"""A label and its confidence."""


def compute_class_scores(true_labels: Sequence[str], predictions: Sequence[Prediction]) -> dict[str, float]:
    """Return the accuracy, the fractions of `unknown` and of confident errors, and the calibration error."""
    labels = np.array([label for label, _ in predictions])
    confidence = np.array([confidence for _, confidence in predictions])
    is_known = labels != UNKNOWN
    is_correct = is_known & (labels == np.array(true_labels))
    has_confidence = is_known & np.isfinite(confidence)
    deciles = np.minimum(confidence[has_confidence] * 10, 9).astype(int)
    gaps = np.bincount(deciles, (confidence - is_correct)[has_confidence])
    return {
        "accuracy": float(is_correct.mean()),
        "unknown": float(1 - is_known.mean()),
        "confident_errors": float(np.mean(~is_correct & (confidence > HIGH_CONFIDENCE))),
        "calibration_error": float(np.abs(gaps).sum() / max(has_confidence.sum(), 1)),
    }


def evaluate_predictions(
    description: str, true_labels: Sequence[str], predictions: Sequence[Prediction], *, simulated: bool
) -> Evaluation:
    """Return the scores, a table of precision and recall, and the confusion matrix as table and plot."""
    from pandas import DataFrame

    pairs = Counter(zip(true_labels, (label for label, _ in predictions), strict=True))
    classes = sorted({name for pair in pairs for name in pair} - {UNKNOWN})
    columns = [*classes, UNKNOWN]
    counts = np.array([[pairs[true, predicted] for predicted in columns] for true in classes])
    with np.errstate(invalid="ignore"):
        per_class = {
            "class": classes,
            "count": counts.sum(axis=1),
            "precision": counts.diagonal() / counts.sum(axis=0)[:-1],
            "recall": counts.diagonal() / counts.sum(axis=1),
        }
    rows = [[name, *row] for name, row in zip(classes, counts.tolist(), strict=True)]
    return Evaluation(
        description,
        compute_class_scores(true_labels, predictions),
        {"classes": DataFrame(per_class), "confusion": DataFrame(rows, columns=["true class", *columns])},
        {"confusion": _plot_confusion_matrix(columns, counts, simulated)},
    )


def _plot_confusion_matrix(names: Sequence[str], counts: Integers, simulated: bool) -> Figure:
    from learning.plots import create_figure, escape_mathtext

    figure = create_figure("Confusion matrix", simulated=simulated)
    axes, labels = figure.axes[0], [escape_mathtext(name) for name in names]
    figure.set_size_inches(max(7.5, 2 + 0.4 * len(names)), max(4.6, 2 + 0.3 * len(names)))
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(100 * fractions, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    figure.colorbar(image, label="% of the true class")
    for row, column in np.argwhere(counts):
        colour = "white" if fractions[row, column] > 0.55 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(labels)), labels, rotation=30, ha="right")
    axes.set_yticks(range(len(counts)), labels[:-1])
    axes.set(xlabel="Predicted class", ylabel="True class")
    return figure
