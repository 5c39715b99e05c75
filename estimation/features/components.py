"""Principal components."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from acquisition.blocks import Floats
from learning.fitted import Fitted

_MAX_ROW_COUNT = 20_000


@dataclass(frozen=True)
class PrincipalComponents(Fitted):
    STORED_KEYS = ("centre", "axes")

    centre: Floats
    axes: Floats  # a column each, all scaled alike so that the first component has a deviation of one

    @classmethod
    def fit(cls, rows: Floats, count: int) -> PrincipalComponents:
        """Fit the `count` directions of largest variance, without labels."""
        from sklearn.utils.extmath import randomized_svd

        rows = rows[:: -(-len(rows) // _MAX_ROW_COUNT)].astype(np.float64)
        centre = rows.mean(axis=0)
        _, singular_values, axes = randomized_svd(rows - centre, min(count, *rows.shape), random_state=0)
        return cls(centre, axes.T * np.sqrt(len(rows)) / max(singular_values[0], 1e-9))

    def __call__(self, rows: Floats) -> Floats:
        return (rows - self.centre) @ self.axes

    def compute_novelty_features(self, rows: Floats) -> Floats:
        """Return the first component and the residual after removing it.

        The first component is mostly the overall level, whose variance would mask a swapped or weak sensor.
        """
        first = self.axes[:, :1] / np.linalg.norm(self.axes[:, 0])
        level = (rows - self.centre) @ first
        return np.hstack([level, rows - self.centre - level @ first.T])
