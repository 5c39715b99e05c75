"""Detects a rolling tire in an interval of signal of unknown speed, polarity and scale."""

from bisect import bisect
from itertools import combinations

import numpy as np

from acquisition.blocks import Floats
from labeling.segments import ANGLES_DEG, compute_moving_mean, cut_segment, find_dip, get_half_span
from labeling.tracker import SEARCH_DEG, ContactShape, RotationState, Tracker, is_valid_period

DipSequence = list[tuple[int, float]]
"""Evenly spaced dips: the revolution index and the sample of each."""

_MAX_BIN_COUNT = 1250
_MIN_DIP_COUNT = 3
_MAX_DIP_COUNT = 60
_CANDIDATE_COUNT = 6  # starting dips for a sequence, and dips of a sequence that are verified
_DIP_THRESHOLD = 6.0  # in median absolute deviations: four standard deviations of Gaussian noise
_WIDTH_RANGE_DEG = (3.0, 50.0)


def find_rotation(
    signal: Floats, start: int, rate_hz: float, earliest: int, *, is_final: bool
) -> Tracker | None:
    """Return a tracker that runs backwards from a contact in `signal`, which must hold 3 to 12 contacts.

    Two similar dips with a dissimilar one between them may be one or two revolutions apart, so they are
    accepted only if `is_final`, when no more signal will follow.
    """
    bin_size = max(len(signal) // _MAX_BIN_COUNT, 1)
    coarse = signal[: len(signal) // bin_size * bin_size].reshape(-1, bin_size).sum(axis=1)
    coarse = (coarse[:-2] + coarse[1:-1] + coarse[2:]) / (3 * bin_size)
    level = _select_median(coarse)
    coarse -= compute_moving_mean(coarse - level, 81)  # Removes gravity, which is large at low speed.
    coarse -= _select_median(coarse)
    threshold = _DIP_THRESHOLD * _select_median(abs(coarse))
    for polarity in (1, -1):
        centres, width = _find_dips(-coarse * polarity, threshold)
        sequence = _find_longest_sequence([(centre + 1.5) * bin_size for centre in centres], rate_hz)
        if len(sequence) < max(_MIN_DIP_COUNT, 0.4 * len(centres)):
            continue
        if found := _verify_sequence(
            (signal - level) * polarity, sequence[-_CANDIDATE_COUNT:], width * bin_size, 1 + is_final
        ):
            rotation, shape, scatter = found
            rotation = rotation._replace(centre=rotation.centre + start)
            return Tracker(rate_hz, polarity, level, rotation, shape, scatter, earliest)
    return None


def _select_median(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _find_dips(depth: Floats, threshold: float) -> tuple[list[float], float]:
    """Return the centres and median width of the largest dips, ranked by area so as to suppress spikes."""
    for _ in range(2):
        starts, stops = (
            np.flatnonzero(np.diff(depth > threshold, prepend=False, append=False)).reshape(-1, 2).T
        )
        if len(starts) < _MIN_DIP_COUNT:
            return [], 0.0
        excess = np.maximum(depth - threshold, 0)
        areas = np.add.reduceat(excess, starts)
        largest = np.argsort(-areas)[: _MAX_DIP_COUNT // 2]
        threshold = max(
            threshold,
            0.5 * (threshold + _select_median(np.maximum.reduceat(excess, starts)[largest[:_MIN_DIP_COUNT]])),
        )
    if len(starts) > _MAX_DIP_COUNT:
        return [], 0.0
    kept = np.sort(largest[areas[largest] > 0.25 * areas[largest[_MIN_DIP_COUNT - 1]]])
    return ((starts + stops - 1)[kept] / 2).tolist(), _select_median((stops - starts)[kept].astype(float))


def _find_longest_sequence(centres: list[float], rate_hz: float) -> DipSequence:
    sequences = [
        _extend_sequence(centres, first, second)
        for index, first in enumerate(centres[:_CANDIDATE_COUNT])
        for second in centres[index + 1 : index + 4]
        if is_valid_period(second - first, rate_hz)
    ]
    return max(
        sequences, key=lambda sequence: len(sequence) - 0.3 * (sequence[-1][0] - sequence[0][0]), default=[]
    )


def _extend_sequence(centres: list[float], first: float, second: float) -> DipSequence:
    """Extend two dips in both directions at their spacing. Up to two consecutive dips may be missing."""
    sequence = [(0, first), (1, second)]
    for _ in range(2):
        (before, start), (turn, end) = sequence[-2:]
        period, direction, skip = (end - start) / (turn - before), 1 if turn > before else -1, 1
        while skip <= 3:
            predicted = end + period * skip * direction
            after = bisect(centres, predicted)
            nearest = min(centres[max(after - 1, 0) : after + 1], key=lambda centre: abs(centre - predicted))
            if abs(nearest - predicted) < 0.05 * period:
                period, turn, end, skip = abs(nearest - end) / skip, turn + skip * direction, nearest, 0
                sequence.append((turn, end))
            skip += 1
        sequence.reverse()
    return sequence


def _verify_sequence(
    signal: Floats, sequence: DipSequence, width: float, max_turn_count: int
) -> tuple[RotationState, ContactShape, float] | None:
    """Return the rotation, shape and distance of the most similar pair of dips, if they are contacts."""
    candidates = []
    for index, (turn, centre) in enumerate(sequence):
        other_turn, other = sequence[index - 1 if index else 1]
        period = (centre - other) / (turn - other_turn)
        margin = get_half_span(period)
        if not margin <= centre < len(signal) - margin:
            continue
        dip = find_dip(cut_segment(signal, centre, period), width / period * 360, SEARCH_DEG)
        centre += dip.offset_deg / 360 * period
        if dip.depth and margin <= centre < len(signal) - margin:
            candidates.append(
                (turn, centre, ContactShape.from_segment(cut_segment(signal, centre, period), dip, period))
            )
    if len(candidates) < 2:
        return None
    pairs = [(a, b) for a, b in combinations(candidates, 2) if b[0] - a[0] <= max_turn_count]
    if not pairs:
        return None
    (turn, centre, shape), (later_turn, later, later_shape) = min(
        pairs, key=lambda pair: pair[0][2].measure_distance(pair[1][2])
    )
    scatter = shape.measure_distance(later_shape)
    if scatter > 0.35 or not _is_contact(
        later_shape._replace(outline=(shape.outline + later_shape.outline) / 2)
    ):
        return None
    return RotationState(later, (centre - later) / (later_turn - turn)), later_shape, scatter


def _is_contact(shape: ContactShape) -> bool:
    """Return True for one dip between two shoulders, as opposed to a shoulder, pulse, ringing or spike."""
    outline = compute_moving_mean(shape.outline, 7)
    beyond_deg = abs(ANGLES_DEG) - 0.75 * shape.width_deg
    shoulders = (beyond_deg > 1) & (beyond_deg < 12)
    return bool(
        _WIDTH_RANGE_DEG[0] < shape.width_deg < _WIDTH_RANGE_DEG[1]
        and min(outline[shoulders & side].mean() for side in (ANGLES_DEG < 0, ANGLES_DEG > 0)) > 0.04
        and outline @ outline[::-1] > 0.7 * (outline @ outline)
        and outline[abs(ANGLES_DEG) > min(shape.width_deg, 40)].min() > -0.45
    )
