"""The labeler's training set, model-labelled: a contact is clean if it is similar to its neighbours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats, Integers
from labeling.contacts import ContactArray, compute_log_gains, compute_outlines
from labeling.segments import POINT_COUNT, compute_moving_mean
from labeling.shapes import split_bands

Booleans = NDArray[np.bool_]

_NEIGHBOURHOOD_SIZE = 9


class TrainingSet(NamedTuple):
    contacts: ContactArray
    median_outlines: Floats  # of the revolutions around each contact
    is_clean: Booleans
    is_corrected: Booleans  # A reviewer overruled the labeler, so the example is oversampled.

    def select_rows(self, rows: Booleans | Integers) -> TrainingSet:
        return TrainingSet(
            self.contacts[rows], self.median_outlines[rows], self.is_clean[rows], self.is_corrected[rows]
        )


def concatenate_training_sets(parts: Sequence[TrainingSet]) -> TrainingSet:
    return TrainingSet(*map(np.concatenate, zip(*parts, strict=True)))


def select_examples(
    read: Callable[[Integers], ContactArray],
    count: int,
    max_count: int,
    decided: dict[int, bool],
    overruled: Sequence[int],
) -> TrainingSet:
    """Return up to `max_count` of a recording's `count` contacts that are clearly clean or corrupted.

    `decided` holds reviewers' verdicts by row, which take precedence. Rows in `overruled` are always
    included.
    """
    rows = np.union1d(np.linspace(0, count - 1, min(max_count, count)).astype(int), np.array(overruled, int))
    size = min(_NEIGHBOURHOOD_SIZE, count)
    neighbours = np.clip(rows - size // 2, 0, count - size)[:, None] + np.arange(size)
    needed = np.unique(neighbours)
    records = read(needed)
    own, neighbours = needed.searchsorted(rows), needed.searchsorted(neighbours)
    outline, log_gain = compute_outlines(records).astype(np.float32), compute_log_gains(records)
    has_no_fault = records["fault"] == ""
    has_neighbours = has_no_fault[neighbours].sum(axis=1) > 1
    neighbours = _replace_outliers(outline, has_no_fault, neighbours)
    is_matched = (neighbours == own[:, None]).any(axis=1)
    median_outlines = np.median(outline[neighbours], axis=1)
    outlier_score, unit = _score_outliers(outline[own] - median_outlines, is_matched)
    # On a load ramp a clean contact differs from the median, but matches a neighbour or their mean.
    before, after = outline[np.maximum(own - 1, 0)], outline[np.minimum(own + 1, len(needed) - 1)]
    nearest = [
        (abs(split_bands(outline[own] - other)) / unit).max(axis=(1, 2))
        for other in (before, after, (before + after) / 2)
    ]
    gain_deviation = abs(log_gain[own] - np.median(log_gain[neighbours], axis=1)) / 0.15
    is_similar = is_matched & (np.maximum(outlier_score, gain_deviation) < 1)
    is_outlier = np.maximum(np.min([outlier_score, *nearest], axis=0), gain_deviation) > 2.5
    is_unambiguous = has_neighbours & (is_similar | is_outlier)
    is_decided = np.isin(rows, list(decided))
    clean = np.array(
        [decided.get(row, is_clean) for row, is_clean in zip(rows.tolist(), is_similar, strict=True)]
    )
    examples = TrainingSet(records[own], median_outlines, clean, np.isin(rows, overruled))
    return examples.select_rows(has_no_fault[own] & (is_unambiguous | is_decided))


def _replace_outliers(outline: Floats, has_no_fault: Booleans, neighbours: Integers) -> Integers:
    """Return `neighbours` with each contact that matches no other replaced by the best matched one.

    Faults differ from each other, so the median stays clean even if half of the contacts are corrupted.
    """
    members = outline[neighbours].astype(float)
    products = members @ members.transpose(0, 2, 1) / POINT_COUNT
    own = products.diagonal(axis1=1, axis2=2)
    distances = np.sqrt(abs(own[:, :, None] + own[:, None] - 2 * products))
    unusable = np.eye(neighbours.shape[1], dtype=bool) | ~(
        has_no_fault[neighbours][:, :, None] & has_no_fault[neighbours][:, None]
    )
    nearest = np.where(unusable, np.inf, distances).min(axis=2)
    is_matched = nearest < np.minimum(2 * nearest.min(axis=1, keepdims=True) + 0.04, 0.4)
    return np.where(
        is_matched, neighbours, np.take_along_axis(neighbours, nearest.argmin(axis=1)[:, None], axis=1)
    )


def _score_outliers(differences: Floats, typical: Booleans) -> tuple[Floats, Floats]:
    """Return each contact's peak difference, scaled so that clean ones stay below 1, and that scale."""
    sizes = abs(split_bands(differences))
    typical = typical | ~typical.any()
    spread = np.median(compute_moving_mean(sizes[typical], 11), axis=0) + 0.003
    peaks = (sizes / spread).max(axis=(1, 2))
    limit = max(8.0, 2 * float(np.median(peaks[typical])))
    return peaks / limit, spread * limit
