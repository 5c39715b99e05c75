"""k-nearest neighbours as an ONNX graph."""

from collections.abc import Sequence

import numpy as np

from acquisition.blocks import Floats, Integers
from estimation.classes.onnx_graph import build_onnx_graph
from estimation.maneuver.metric import fit_discriminants

_MAX_EXAMPLE_COUNT = 20_000

# The nearest example has the largest 2 x·e - e·e. Half a vote for every class keeps the logarithm finite.
_GRAPH = """
neighbours (float[rows, {width}] X) => (float[rows, {classes}] scores) {{
    projected = MatMul(X, projection)
    closeness = Gemm<alpha = 2.0, beta = -1.0, transB = 1>(projected, examples, norms)
    k = Constant<value_ints = [{count}]>()
    values, nearest = TopK(closeness, k)
    ballots = Gather(labels, nearest)
    across = Constant<value_ints = [1]>()
    votes = ReduceSum<keepdims = 0>(ballots, across)
    half = Constant<value_float = 0.5>()
    smoothed = Add(votes, half)
    scores = Log(smoothed)
}}
"""


def fit_neighbours(
    count: int, unlabeled: Sequence[Floats], components: Floats, classes: Integers, seed: int
) -> bytes:
    """Return a graph that gives each class's log vote count among the `count` nearest labelled examples."""
    sizes = np.bincount(classes)
    count = min(count, int(sizes.min()))  # or the smallest class could never win
    projection = fit_discriminants(components.astype(np.float64), classes, unlabeled, count)
    chosen = np.random.default_rng(seed).permutation(len(classes))[:_MAX_EXAMPLE_COUNT]
    examples = components[chosen] @ projection
    constants = {"projection": projection, "examples": examples, "norms": (examples**2).sum(axis=1)}
    constants["labels"] = np.eye(len(sizes))[classes[chosen]]
    text = _GRAPH.format(width=components.shape[1], classes=len(sizes), count=count)
    return build_onnx_graph(text, constants)
