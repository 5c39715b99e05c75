"""Means and scatter of feature rows, from which the discriminants are fitted."""

import numpy as np

from acquisition.blocks import Floats, Integers


def compute_standardization(features: Floats) -> tuple[Floats, Floats]:
    """Return each feature's mean and standard deviation, which is one for a constant feature."""
    deviation = features.std(axis=0, dtype=np.float64)
    return features.mean(axis=0, dtype=np.float64), np.where(deviation < 1e-5, 1.0, deviation)


def compute_class_moments(rows: Floats, class_indices: Integers) -> tuple[Floats, Floats]:
    """Return the class means and the pooled covariance within the classes."""
    means = np.array([rows[class_indices == index].mean(axis=0) for index in range(class_indices.max() + 1)])
    residuals = rows - means[class_indices]
    return means, residuals.T @ residuals / len(rows)
