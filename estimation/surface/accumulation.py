"""Accumulates a discriminant's evidence over past windows, and calibrates the result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats, Integers
from estimation.classes.confidence import compute_probabilities, fit_inverse_temperature
from estimation.classes.scores import HIGH_CONFIDENCE

_SMALL_SAMPLE_COUNT = 50  # with this many windows the distance limit is doubled
_MAX_CONFIDENT_ERRORS = 0.015


class AccumulatorConfig(NamedTuple):
    weight: float  # of the newest window in the exponential moving averages; 1 is no accumulation
    exponent: float = 1.0  # sharpens the averaged probabilities, which are underconfident
    distance_limit: float = np.inf  # of the averaged squared distance from the nearest class mean


class Accumulated(NamedTuple):
    """A row for each window."""

    probabilities: Floats
    distance: Floats
    is_rejected: NDArray[np.bool_]  # novel, or past the distance limit


class Accumulator:
    """Averages probabilities, not log odds, so that old evidence is bounded and a change shows quickly."""

    def __init__(self, config: AccumulatorConfig, inverse_temperature: float) -> None:
        self._config, self._inverse_temperature = config, inverse_temperature
        self.reset()

    def reset(self) -> None:
        self._window_count, self._distance = 0, 0.0
        self._average: Floats | float = 0.0

    def push(self, scores: Floats, is_novel: NDArray[np.bool_]) -> Accumulated:
        """Add consecutive windows. A novel one, such as from a dead sensor, contributes nothing."""
        weight, exponent, distance_limit = self._config
        probabilities, averaged = (
            compute_probabilities(scores, self._inverse_temperature),
            np.zeros(len(scores)),
        )
        # One outlier exceeds the limit by itself, but is forgotten within a few windows.
        distances = np.minimum(-2 * scores.max(axis=1), 1.1 * distance_limit / weight)
        for row in np.flatnonzero(~is_novel):
            self._window_count += 1
            self._average += max(weight, 1 / self._window_count) * (probabilities[row] - self._average)
            self._distance += weight * (distances[row] - self._distance)
            fill = min((self._window_count - 1) * weight, 1.0)
            sharpened = self._average ** (1 + (exponent - 1) * fill)
            probabilities[row], averaged[row] = sharpened / np.sum(sharpened), self._distance
        return Accumulated(probabilities, averaged, is_novel | (averaged > distance_limit))


class ValidationScores(NamedTuple):
    """Out-of-fold results of the training windows, under two splits."""

    by_recording: Floats
    by_condition: Floats  # with similar recordings held out together
    class_indices: Integers
    is_novel: NDArray[np.bool_]
    sequences: Sequence[Integers]  # the rows of each series of consecutive windows

    def accumulate_scores(
        self, scores: Floats, config: AccumulatorConfig, inverse_temperature: float
    ) -> Accumulated:
        parts = [
            Accumulator(config, inverse_temperature).push(scores[rows], self.is_novel[rows])
            for rows in self.sequences
        ]
        return Accumulated(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def rows(self) -> Integers:
        """The rows of the results of `accumulate_scores`."""
        return np.concatenate(self.sequences)


def calibrate_accumulator(
    validation: ValidationScores, weight: float, rejected_fraction: float
) -> tuple[AccumulatorConfig, float]:
    """Return the configuration and the inverse temperature, fitted to both splits together.

    The confidence is then lowered until few windows of held-out conditions are confidently wrong.
    `rejected_fraction` of the correct windows of held-out recordings exceed the distance limit.
    """
    splits, rows = (validation.by_recording, validation.by_condition), validation.rows
    class_indices = validation.class_indices[rows]
    both_indices = np.tile(class_indices, 2)

    def lower_until_reliable(sharpness: float, scores: Floats) -> float:
        wrong_scores = scores[scores.argmax(axis=1) != class_indices]
        max_count = _MAX_CONFIDENT_ERRORS * len(scores)
        while (compute_probabilities(wrong_scores, sharpness) > HIGH_CONFIDENCE).sum() > max_count:
            sharpness *= 0.95
        return sharpness

    fitted = fit_inverse_temperature(np.vstack([scores[rows] for scores in splits]), both_indices)
    inverse_temperature, config = lower_until_reliable(fitted, splits[1][rows]), AccumulatorConfig(weight)
    results = [validation.accumulate_scores(scores, config, inverse_temperature) for scores in splits]
    logs = [np.log(result.probabilities + 1e-30) for result in results]
    exponent = lower_until_reliable(fit_inverse_temperature(np.vstack(logs), both_indices), logs[1])
    correct_distances = results[0].distance[logs[0].argmax(axis=1) == class_indices]
    limit = np.quantile(np.append(correct_distances, 0.0), 1 - rejected_fraction)
    limit *= 1 + _SMALL_SAMPLE_COUNT / len(rows)
    return AccumulatorConfig(weight, float(np.clip(exponent, 0.2, 5)), float(limit)), inverse_temperature
