"""Separates a segment into the contact's width, which depends most on load, and its aligned outline."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from labeling.segments import CENTRE_INDEX, POINT_COUNT

_OFFSETS = np.arange(POINT_COUNT, dtype=float) - CENTRE_INDEX
_BIN_EDGES = np.arange(POINT_COUNT + 1) - POINT_COUNT / 2
_EDGE_LEVELS = (0.05, 0.95)  # fractions of the depth between which the dip's edges are measured
_SMOOTHING_POINTS = 4
_FLOOR_FRACTION = 0.35  # of the width, over which the depth is averaged


class Dips(NamedTuple):
    """`centre` and `half_width` are in segment points."""

    centre: Floats
    half_width: Floats
    depth: Floats


def measure_dips(radial_segments: Floats) -> Dips:
    sums = radial_segments.cumsum(axis=1)
    depth = (sums[:, CENTRE_INDEX - 5] - sums[:, CENTRE_INDEX + 4]) / 9
    depth = np.maximum(depth, np.finfo(np.float32).tiny)
    span = _SMOOTHING_POINTS
    sums = (sums[:, :-span] - sums[:, span:]).cumsum(axis=1)
    relative_depth = (sums[:, span:] - sums[:, :-span]) / (span**2 * depth[:, None])
    top, bottom = _EDGE_LEVELS
    inside = np.minimum(np.maximum((relative_depth - top) / (bottom - top), 0), 1)
    # Smootherstep: with a piecewise-linear weight, the width would ripple as an edge crosses the points.
    inside = inside * inside * inside * (10 + inside * (6 * inside - 15))
    width = np.maximum(inside.sum(axis=1), 1)
    centre = (inside * (_OFFSETS[2 * span :] - (span - 1))).sum(axis=1) / width
    return Dips(centre, width / 2, depth)


def align_segments(segments: Floats, dips: Dips, nominal_half_width: float) -> tuple[Floats, Floats]:
    """Return the outlines, shaped like `segments` (row, axis, point), and the radial depths.

    Each edge is translated to its nominal position without changing its slope, and all axes are divided
    by the radial depth. An outline is then nearly independent of load, and independent of the gain.
    """
    edge = min(float(nominal_half_width), CENTRE_INDEX / 2)
    shift = np.minimum(
        np.maximum(dips.half_width - nominal_half_width, -0.7 * edge), 0.9 * (CENTRE_INDEX - 1.3 * edge)
    )
    bin_edges = _BIN_EDGES + shift[:, None] * _compute_shift_profile(edge)
    sums = _interpolate_cumulative_sums(segments, bin_edges + (dips.centre[:, None] + POINT_COUNT / 2))
    outlines = (sums[:, :, 1:] - sums[:, :, :-1]) / (bin_edges[:, None, 1:] - bin_edges[:, None, :-1])
    floor = max(round(_FLOOR_FRACTION * edge), 1)
    depth = outlines[:, 0, CENTRE_INDEX - floor : CENTRE_INDEX + floor + 1].sum(axis=1) / -(2 * floor + 1)
    depth = np.maximum(depth, dips.depth / 10)
    return outlines / depth[:, None, None], depth


@lru_cache(maxsize=8)
def _compute_shift_profile(edge: float) -> Floats:
    """Return each bin edge's displacement when the contact's edges, at ±`edge`, move out by one point."""
    knots = [-POINT_COUNT / 2, -1.3 * edge, -0.8 * edge, 0.8 * edge, 1.3 * edge, POINT_COUNT / 2]
    return np.interp(_BIN_EDGES, knots, [0, -1, -1, 1, 1, 0])


def _interpolate_cumulative_sums(segments: Floats, positions: Floats) -> Floats:
    """Interpolate each cumulative sum at its row's `positions`, by cubics. Segments are zero-padded."""
    row_count, axis_count, _ = segments.shape
    sums = np.zeros((row_count, axis_count, POINT_COUNT + 4))
    segments.cumsum(axis=2, out=sums[:, :, 2:-2])
    sums[:, :, -2:] = sums[:, :, -3:-2]
    positions = np.minimum(np.maximum(positions[:, None], 0), POINT_COUNT)
    indices = positions.astype(np.intp)
    t = positions - indices
    indices = indices + np.arange(0, sums.size, POINT_COUNT + 4).reshape(row_count, axis_count, 1)
    flat = sums.ravel()
    before, start, end, after = (flat[offset:].take(indices, mode="clip") for offset in range(4))
    step = end - start
    start_curvature, end_curvature = step - (start - before), (after - end) - step
    return start + t * (step + (t - 1) * ((2 - t) * start_curvature + (1 + t) * end_curvature) / 6)
