"""Ridge regression with its penalty chosen by generalised cross-validation, and smooth bases for it."""

import numpy as np

from acquisition.blocks import Floats
from labeling.segments import POINT_COUNT


def fit_ridge(features: Floats, target: Floats, feature_covariance: Floats) -> Floats:
    """Return weights that also tolerate feature errors with `feature_covariance`, absent from the rows."""
    row_count = len(target)
    eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features + row_count * feature_covariance)
    eigenvalues = np.maximum(eigenvalues, 0)
    projected = eigenvectors.T @ (features.T @ target)
    penalized = eigenvalues + row_count * np.logspace(-5, 3, 25)[:, None]
    shrinkage = eigenvalues / penalized
    squared_errors = target @ target - (projected**2 / penalized * (2 - shrinkage)).sum(axis=1)
    degrees_of_freedom = np.maximum(row_count - 1.4 * shrinkage.sum(axis=1), 1e-9)
    return eigenvectors @ (projected / penalized[np.argmin(squared_errors / degrees_of_freedom**2)])


def build_cosine_basis(count: int) -> Floats:
    """Return the first `count` orthonormal DCT vectors of a segment, as columns."""
    basis = np.cos(np.pi / POINT_COUNT * np.outer(np.arange(POINT_COUNT) + 0.5, np.arange(count)))
    return basis / np.linalg.norm(basis, axis=0)
