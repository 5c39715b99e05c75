"""Segments: the signal around one ground contact, resampled by angle."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats

POINT_COUNT = 251
CENTRE_INDEX = POINT_COUNT // 2
STEP_DEG = 0.36
ANGLES_DEG = (np.arange(POINT_COUNT) - CENTRE_INDEX) * STEP_DEG

_ANGLES_TURNS = ANGLES_DEG / 360
_POINT_INDICES = np.arange(POINT_COUNT, dtype=float)
_LANCZOS_LOBE_COUNT = 4
_PHASE_BITS = 7
_PHASE_COUNT = 1 << _PHASE_BITS
_EDGE_LEVELS = (0.25, 0.85)  # fractions of the depth between which the edges are steep and low in noise


class Dip(NamedTuple):
    offset_deg: float  # of its centre from the segment's middle
    depth: float
    width_deg: float  # at about half its depth


def get_half_span(period: float) -> int:
    """Return the number of samples that `cut_segment` reads on each side of the centre."""
    return math.ceil(period / 8) + _get_kernels(period).shape[1] // 2 + 1


def cut_segment(signal: Floats, centre: float, period: float) -> Floats:
    """Resample ±45° around `centre` to 251 points, with anti-aliasing. Both arguments are in samples."""
    kernels = _get_kernels(period)
    tap_count = kernels.shape[1]
    origin = (centre - tap_count // 2 + 1) * _PHASE_COUNT + 0.5
    phases = (_ANGLES_TURNS * (period * _PHASE_COUNT) + origin).astype(np.intp)
    # Each window of taps is one opaque item, because NumPy gathers those twice as fast as rows.
    buffer = np.ascontiguousarray(signal, np.float64)
    windows = np.ndarray(len(signal) - tap_count + 1, f"V{8 * tap_count}", buffer, 0, (8,))
    taps = np.ndarray((POINT_COUNT, tap_count), np.float64, windows[phases >> _PHASE_BITS])
    return np.einsum("ij,ij->i", taps, kernels.take(phases & _PHASE_COUNT - 1, 0))


def find_dip(segment: Floats, width_deg: float, search_deg: float) -> Dip:
    """Return the deepest dip of about `width_deg` within `search_deg` of a zero-baseline segment's middle.

    The centre is the midpoint of the edges, because the floor is too flat to have a distinct minimum.
    """
    half_width = min(max(round(width_deg / STEP_DEG / 2), 3), 60)
    search_count = round(search_deg / STEP_DEG)
    sums = np.add.accumulate(segment)
    first, last = CENTRE_INDEX - search_count, CENTRE_INDEX + search_count
    lower_sums = sums[first - half_width - 1 : last - half_width - 1]
    dip_index = first + int((sums[first + half_width : last + half_width] - lower_sums).argmin())
    half_floor = half_width // 3
    depth = float(sums[dip_index - half_floor - 1] - sums[dip_index + half_floor]) / (2 * half_floor + 1)
    neighbourhood = slice(max(dip_index - 2 * half_width - 8, 0), dip_index + 2 * half_width + 9)
    top, bottom = _EDGE_LEVELS[0] * depth, _EDGE_LEVELS[1] * depth
    inside = np.minimum(np.maximum(-top - segment[neighbourhood], 0.0), bottom - top)
    if not (area := float(np.add.reduce(inside))) > 0:
        return Dip(0.0, 0.0, 0.0)
    centroid = float(inside.dot(_POINT_INDICES[neighbourhood])) / area
    return Dip((centroid - CENTRE_INDEX) * STEP_DEG, depth, area / (bottom - top) * STEP_DEG)


def _get_kernels(period: float) -> Floats:
    """The decimation factor is rounded up to eighths of an octave, so that kernels are reused."""
    return _build_kernels(max(math.ceil(8 * math.log2(period * STEP_DEG / 360)), 0))


@lru_cache(maxsize=32)
def _build_kernels(octave_eighths: int) -> Floats:
    """Return a Lanczos kernel for each fractional sample offset."""
    decimation = 2 ** (octave_eighths / 8)
    half_tap_count = math.ceil(_LANCZOS_LOBE_COUNT * decimation)
    lag = (
        np.arange(1 - half_tap_count, half_tap_count + 1) - np.arange(_PHASE_COUNT)[:, None] / _PHASE_COUNT
    ) / decimation
    kernels = np.sinc(lag) * np.sinc(lag / _LANCZOS_LOBE_COUNT) * (abs(lag) < _LANCZOS_LOBE_COUNT)
    return kernels / kernels.sum(axis=1, keepdims=True)


def compute_moving_mean(segments: Floats, point_count: int) -> Floats:
    """Return the moving mean along the last axis, zero-padded. `point_count` must be odd."""
    half = point_count // 2
    padded = np.zeros((*segments.shape[:-1], segments.shape[-1] + point_count))
    padded[..., half + 1 : -half] = segments
    sums = padded.cumsum(axis=-1)
    return (sums[..., point_count:] - sums[..., :-point_count]) / point_count
