"""Kernel machines, fitted with SciPy or scikit-learn and stored as ONNX graphs of matrix products."""

from itertools import combinations

import numpy as np

from acquisition.blocks import Floats, Integers
from estimation.classes.moments import compute_class_moments, compute_standardization
from estimation.classes.onnx_graph import build_onnx_graph

_GRAPH = """
kernel (float[N, {width}] X) => (float[N, {classes}] scores) {{
    centred = Sub(X, centre)
    rows = {product}(centred, projection)
    across = Constant<value_ints = [1]>()
    norms = ReduceSumSquare(rows, across)
    rest = Gemm<alpha = -2.0, transB = 1>(rows, supports, support_norms)
    sum = Add(norms, rest)
    squared = Relu(sum)
    distance = {root}(squared)
    exponent = Neg(distance)
    likeness = Exp(exponent)
    outputs = Gemm(likeness, weights, bias)
    {ending}
}}
"""
# A class's score is the log probability that it wins all of its pairwise comparisons.
_COUPLING = """
    mirrored = Neg(outputs)
    margins = Concat<axis = 1>(outputs, mirrored)
    losses = Softplus(margins)
    scores = MatMul(losses, sides)
"""
_STEEPNESS = 3.0  # of the logistic curve over an SVM's margin


def fit_svm(features: Floats, class_indices: Integers, seed: int) -> bytes:
    """Fit a Gaussian SVM on whitened features, which down-weights within-class variation such as speed."""
    centre, weights = _compute_feature_weights(features, class_indices)
    rows = (features - centre) * weights
    variances, directions = np.linalg.eigh(compute_class_moments(rows, class_indices)[1])
    projection = directions / np.sqrt(variances + 1)
    rows = rows @ projection
    scale = np.sqrt(0.5 / max(rows.var(axis=0).sum(), 1e-30))
    return _fit_pairwise_svm(rows * scale, class_indices, 10.0, centre, projection * scale * weights[:, None])


def fit_plain_svm(features: Floats, class_indices: Integers, seed: int) -> bytes:
    """Fit a Gaussian SVM with C = 2^7 on unscaled features."""
    centre = features.mean(axis=0, dtype=np.float64)
    scale = np.full(len(centre), 1 / np.sqrt(max(features.var(axis=0).sum(), 1e-30)))
    return _fit_pairwise_svm((features - centre) * scale, class_indices, 2.0**7, centre, scale)


def fit_ridge(features: Floats, class_indices: Integers, seed: int, contrasted_class: int = -1) -> bytes:
    """Fit ridge regression on one-hot targets with a Laplacian kernel, which suits few examples.

    With `contrasted_class`, features are weighted by how well they separate it from all other classes.
    """
    from scipy.linalg import cho_factor, cho_solve

    groups = class_indices if contrasted_class < 0 else (class_indices == contrasted_class).astype(int)
    centre, scale = _compute_feature_weights(features, groups)
    scale *= 0.5 / np.sqrt(len(scale))
    rows, targets = (features - centre) * scale, np.eye(class_indices.max() + 1)[class_indices]
    kernel = _compute_squared_distances(rows.astype(np.float32))
    np.exp(np.negative(np.sqrt(kernel, out=kernel), out=kernel), out=kernel)
    np.fill_diagonal(kernel, 1.03)
    bias = targets.mean(axis=0)
    weights = cho_solve(cho_factor(kernel.T, overwrite_a=True), (targets - bias).astype(np.float32))
    constants = {"centre": centre, "projection": scale, "supports": rows, "weights": weights, "bias": bias}
    return _build_graph("Sqrt", "scores = Identity(outputs)", len(bias), constants)


def _compute_feature_weights(features: Floats, class_indices: Integers) -> tuple[Floats, Floats]:
    """Return each feature's mean and weight. Weights follow Fisher's ratio, averaged over class pairs."""
    centre, deviation = compute_standardization(features)
    members = [(features[class_indices == index] - centre) / deviation for index in np.unique(class_indices)]
    means = np.array([rows.mean(axis=0) for rows in members])
    variances = np.array([rows.var(axis=0) for rows in members]) + 0.01
    first, second = np.triu_indices(len(members), 1)
    ratios = (means[first] - means[second]) ** 2 / (variances[first] + variances[second])
    normalized_ratios = ratios / (ratios.mean(axis=1, keepdims=True) + 1e-12)
    relevance = (normalized_ratios.mean(axis=0) + 0.1) / variances.mean(axis=0)
    return centre, np.sqrt(relevance / relevance.mean()) / deviation


def _fit_pairwise_svm(
    rows: Floats, class_indices: Integers, cost: float, centre: Floats, projection: Floats
) -> bytes:
    """Fit one SVM for each pair of classes, on rows that are already centred and projected."""
    from sklearn.svm import SVC

    class_count = int(class_indices.max()) + 1
    pairs = list(combinations(range(class_count), 2))
    weights, bias = np.zeros((len(rows), len(pairs))), np.zeros(len(pairs))
    sides = np.zeros((2, len(pairs), class_count))
    for column, pair in enumerate(pairs):
        pair_rows = np.flatnonzero(np.isin(class_indices, pair))
        kernel = np.exp(-_compute_squared_distances(rows[pair_rows]))
        machine = SVC(C=cost, kernel="precomputed").fit(kernel, class_indices[pair_rows])
        weights[pair_rows[machine.support_], column] = machine.dual_coef_[0]
        bias[column] = machine.intercept_[0]
        sides[(0, 1), column, pair] = -1
    is_support = weights.any(axis=1)
    constants = {"centre": centre, "projection": projection, "supports": rows[is_support]}
    constants |= {"weights": _STEEPNESS * weights[is_support], "bias": _STEEPNESS * bias}
    constants["sides"] = sides.reshape(-1, class_count)
    return _build_graph("Identity", _COUPLING, class_count, constants)


def _compute_squared_distances(rows: Floats) -> Floats:
    norms, squared = np.vecdot(rows, rows), (-2 * rows) @ rows.T
    squared += norms[:, None]
    squared += norms
    return np.maximum(squared, 0, out=squared)


def _build_graph(root: str, ending: str, class_count: int, constants: dict[str, Floats]) -> bytes:
    """`root` is the operator from squared distance to distance, and `ending` gives the scores."""
    width, product = len(constants["centre"]), "MatMul" if constants["projection"].ndim == 2 else "Mul"
    text = _GRAPH.format(width=width, classes=class_count, product=product, root=root, ending=ending)
    constants["support_norms"] = (constants["supports"] ** 2).sum(axis=1)
    return build_onnx_graph(text, constants)
