"""Linear discriminant analysis with shrinkage, which extrapolates better than a Gaussian kernel."""

import numpy as np

from acquisition.blocks import Floats, Integers
from estimation.classes.moments import compute_class_moments, compute_standardization
from estimation.classes.onnx_graph import build_onnx_graph

_SHRINKAGE = 0.2  # added to the within-class variances of the standardised features
_RESIDUAL_DISTANCE = 1.0  # mean squared distance outside the discriminant subspace, after scaling

# Each score is minus half the squared distance from the class mean, in whitened coordinates.
# The coordinates outside the discriminant subspace add equally to all classes, and reveal new surfaces.
_GRAPH = """
lda (float[N, {width}] X) => (float[N, {class_count}] scores) {{
    centred = Sub(X, centre)
    projected = MatMul(centred, projection)
    axis = Constant<value_ints = [1]>()
    norms = ReduceSumSquare(projected, axis)
    linear = Gemm<beta = -0.5, transB = 1>(projected, means, mean_norms)
    half = Constant<value_float = 0.5>()
    half_norms = Mul(norms, half)
    scores = Sub(linear, half_norms)
}}
"""


def fit_lda(features: Floats, class_indices: Integers, seed: int) -> bytes:
    centre, deviation = compute_standardization(features)
    means, covariance = compute_class_moments((features - centre) / deviation, class_indices)
    variances, axes = np.linalg.eigh(covariance)
    projection = axes / np.sqrt(variances + _SHRINKAGE)
    subspace = np.linalg.svd((means[1:] - means[0]) @ projection, full_matrices=False)[2].T
    residual_scale = np.sqrt(_RESIDUAL_DISTANCE / max((variances / (variances + _SHRINKAGE)).sum(), 1.0))
    projection = residual_scale * projection + (1 - residual_scale) * projection @ subspace @ subspace.T
    means = means @ projection
    constants = {"centre": centre, "projection": projection / deviation[:, None], "means": means}
    constants["mean_norms"] = (means**2).sum(axis=1)
    return build_onnx_graph(_GRAPH.format(width=len(centre), class_count=len(means)), constants)
