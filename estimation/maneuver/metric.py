"""The projection in which nearest neighbours are searched.

Euclidean distance over all components is dominated by roughness, whatever the target. Linear
discriminants separate the classes instead. A few labelled recordings underestimate the within-class
scatter, so the unlabelled ones contribute to it through pseudo-labels.
"""

from collections.abc import Sequence

import numpy as np

from acquisition.blocks import Floats, Integers
from estimation.classes.moments import compute_class_moments

_ROUND_COUNT = 3
_VOTING_WINDOW_COUNT = 7  # consecutive windows that vote together
_MIN_VOTE_FRACTION = 0.7  # for a pseudo-label
_FIRST_SHRINKAGE, _SHRINKAGE = 0.1, 0.02  # of the mean variance within the classes


def fit_discriminants(
    labeled: Floats, classes: Integers, unlabeled: Sequence[Floats], neighbours: int
) -> Floats:
    """Return a column for each direction. `unlabeled` has each other recording's windows in time order."""
    from scipy.ndimage import uniform_filter1d
    from scipy.spatial import KDTree

    scatter = compute_class_moments(labeled, classes)[1]
    ridge = np.eye(len(scatter)) * (np.trace(scatter) / len(scatter) + 1e-12)
    if not unlabeled:
        return _solve_discriminants(labeled, classes, _SHRINKAGE * ridge)
    # Differences between consecutive windows estimate the within-class noise without labels.
    steps = np.vstack([np.diff(windows, axis=0) for windows in unlabeled])
    directions = _solve_discriminants(
        labeled, classes, steps.T @ steps / max(2 * len(steps), 1) + _FIRST_SHRINKAGE * ridge
    )
    others, ends = np.vstack(unlabeled), np.cumsum([len(windows) for windows in unlabeled])[:-1]
    for _ in range(_ROUND_COUNT):
        nearest = KDTree(labeled @ directions).query(others @ directions, range(1, neighbours + 1))[1]
        by_recording = np.split(np.eye(classes.max() + 1)[classes[nearest]].mean(axis=1), ends)
        votes = np.vstack([uniform_filter1d(rows, _VOTING_WINDOW_COUNT, axis=0) for rows in by_recording])
        is_confident = votes.max(axis=1) > _MIN_VOTE_FRACTION
        pseudo_labels = np.concatenate([classes, votes[is_confident].argmax(axis=1)])
        directions = _solve_discriminants(
            np.vstack([labeled, others[is_confident]]), pseudo_labels, _SHRINKAGE * ridge
        )
    return directions


def _solve_discriminants(rows: Floats, classes: Integers, added_scatter: Floats) -> Floats:
    from scipy.linalg import eigh

    within = compute_class_moments(rows, classes)[1]
    between = np.cov(rows.T, bias=True) - within
    return eigh(between, within + added_scatter)[1][:, -int(classes.max()) :]
