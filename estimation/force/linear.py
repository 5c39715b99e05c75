"""The linear model: the mean outline and its noise at each state, and the force that they imply.

The statuses and intervals of every method derive from it, and the default network corrects it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats, Integers
from estimation.force import terms
from estimation.force.alignment import align_segments, measure_dips
from estimation.force.monitors import RunningMean
from estimation.force.revolutions import Revolutions, remove_hum
from labeling.segments import CENTRE_INDEX, POINT_COUNT

PRESSURE_EXPONENT = 0.8  # of load at a given contact length, from ink prints; the fitted terms correct it
DEPTH_COLUMN, LOAD_COLUMN = -2, -1  # of `LinearModel.means`
_MAX_STATE = 8
_PATCH_POINTS = 10


class LinearPrediction(NamedTuple):
    """One row per revolution. Outline columns hold the points of all axes, the radial axis first."""

    state: Floats  # see `terms`
    outline: Floats
    normalized_residual: Floats  # the outline minus its mean at this state, in standard deviations
    log_gain: Floats  # of the depth, relative to its mean at this state
    pressure_deviation: Floats  # positive if the outline suggests a lower pressure; noise has an SD up to 1
    outline_force_kgf: Floats  # the force before the correction for the depth
    relative_sd: Floats  # of the force

    def compute_residual_rms(self) -> Floats:
        """Return (row, axis, 2): the RMS of the outline and of its worst patch, both near 1 if typical."""
        shape = len(self.state), -1, POINT_COUNT
        squares = self.normalized_residual.reshape(shape)[:, :, 1:] ** 2
        patches = squares.reshape(*squares.shape[:2], -1, _PATCH_POINTS).sum(axis=3) / _PATCH_POINTS
        rms = np.empty((*patches.shape[:2], 2))
        rms[:, :, 0], rms[:, :, 1] = patches.sum(axis=2) / patches.shape[2], patches.max(axis=2) / 2
        return np.sqrt(rms)


class StateScaling(NamedTuple):
    """Converts revolutions to states and outlines."""

    mains_hz: float
    nominal: Floats  # half width in points, pressure in Pa (NaN if never known), revolutions per second
    signal_means: Floats  # in SI
    signal_scales: Floats

    def extract_features(self, revolutions: Revolutions) -> tuple[Floats, Floats, Floats]:
        """Return the states, the outlines, and the logarithms of depth over ω². Unknown means nominal."""
        segments = remove_hum(revolutions, self.mains_hz)
        dips = measure_dips(segments[:, 0])
        outline, depth = align_segments(segments, dips, self.nominal[0])
        state = np.empty((len(depth), 3 + len(self.signal_means)))
        state.T[:3] = dips.half_width, revolutions.pressure_pa, 1 / revolutions.period_s
        state[:, :3] = np.log(state[:, :3] / self.nominal) / terms.SCALES
        state[:, 3:] = (revolutions.signals - self.signal_means) / self.signal_scales
        state[np.isnan(state)] = 0
        return state, outline.reshape(len(depth), -1), np.log(depth * revolutions.period_s**2)


@dataclass(frozen=True)
class LinearModel:
    scaling: StateScaling
    powers: Integers
    means: Floats  # (term, column): the outline's points, then log(depth / ω²) and log(load)
    noise_powers: Integers
    log_variances: Floats  # (noise term, column): the outline's points, then log(load)
    weights: Floats  # on the residual of each outline point, then on the depth error
    pressure_weights: Floats  # on the normalized residual
    depth_error_limit: float  # of the logarithm; a larger deviation is attributed to the sensor

    def predict(self, revolutions: Revolutions) -> LinearPrediction:
        return self.predict_from_features(*self.scaling.extract_features(revolutions))

    def predict_from_features(self, state: Floats, outline: Floats, log_depth: Floats) -> LinearPrediction:
        clipped = np.minimum(np.maximum(state, -_MAX_STATE), _MAX_STATE)
        # einsum, because with BLAS a row's rounding depends on the number of rows.
        means = np.einsum("nt,tp->np", terms.evaluate_terms(clipped, self.powers), self.means)
        noise_terms = terms.evaluate_terms(clipped[:, :3], self.noise_powers)
        log_variances = np.einsum("nt,tp->np", noise_terms, self.log_variances)
        deviations = np.exp(np.minimum(np.maximum(log_variances, -40), 0) / 2)
        residual = outline - means[:, :DEPTH_COLUMN]
        log_force = means[:, LOAD_COLUMN] + compute_pressure_effect(clipped)
        log_force += (residual * self.weights[:-1]).sum(axis=1)
        normalized_residual = residual / deviations[:, :-1]
        return LinearPrediction(
            state,
            outline,
            normalized_residual,
            log_depth - means[:, DEPTH_COLUMN],
            (normalized_residual * self.pressure_weights).sum(axis=1),
            np.exp(np.minimum(log_force, 20)),
            deviations[:, -1],
        )

    def compute_force_kgf(self, prediction: LinearPrediction, depth_error: Floats) -> Floats:
        """`depth_error` is from `GainTracker`."""
        return prediction.outline_force_kgf * np.exp(depth_error * self.depth_error_weight)

    def compute_total_sd(
        self, noise_sd: Floats, gain_sd: float, gain_count: Floats, unexplained_sd: float
    ) -> Floats:
        """Combine the force's relative SDs. The gain is a mean of `gain_count` contacts with `gain_sd`."""
        return np.sqrt(
            noise_sd**2 + (float(self.weights[-1]) * gain_sd) ** 2 / gain_count + unexplained_sd**2
        )

    def list_inner_columns(self) -> Integers:
        """Return the outline's columns between the contact's edges, where vibration is low."""
        offsets = np.arange(len(self.pressure_weights)) % POINT_COUNT - CENTRE_INDEX
        return np.flatnonzero(abs(offsets) <= self.scaling.nominal[0])

    @property
    def depth_error_weight(self) -> float:
        """The change in log(force) for a depth error of 1."""
        return self.depth_error_limit * float(self.weights[-1])


class GainTracker:
    """Separates a contact's depth into the sensor's gain, which drifts slowly, and a measurement error.

    The error of the depth biases the measured width, so knowing it improves the force. The gain must not.
    """

    def __init__(self, limit: float) -> None:
        self._limit, self._gain, self._outlier = limit, RunningMean(), math.nan

    def update(self, log_gain: float) -> tuple[float, int]:
        """Return the depth error over `limit`, and the number of contacts in the gain's running mean."""
        gain = self._gain
        if gain.count and not abs(log_gain - gain.value) <= self._limit:
            if not abs(log_gain - self._outlier) <= self._limit:
                self._outlier = log_gain
                return 0.0, 1
            gain.value, gain.count = self._outlier, 1  # Two outliers that agree are a step in the gain.
        self._outlier = math.nan
        return (log_gain - gain.update(log_gain)) / self._limit, gain.count


def track_gain(log_gain: Floats, recording_index: Integers, limit: float) -> tuple[Floats, Floats]:
    """Return the results of a `GainTracker` that restarts with each recording, as two arrays."""
    results: list[tuple[float, int]] = []
    for part in np.split(log_gain, np.flatnonzero(np.diff(recording_index)) + 1):
        results += map(GainTracker(limit).update, part.tolist())
    depth_error, counts = np.array(results).T
    return depth_error, counts


def compute_pressure_effect(state: Floats) -> Floats:
    return PRESSURE_EXPONENT * terms.SCALES[terms.PRESSURE] * state[:, terms.PRESSURE]
