"""Fits the linear model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.ndimage import gaussian_filter1d

from acquisition.blocks import Floats, Integers
from estimation.force import terms
from estimation.force.alignment import measure_dips
from estimation.force.calibration import Calibration, average_by_group, fit_calibration
from estimation.force.linear import (
    DEPTH_COLUMN,
    LOAD_COLUMN,
    LinearModel,
    LinearPrediction,
    StateScaling,
    compute_pressure_effect,
    track_gain,
)
from estimation.force.revolutions import find_mains_hz, remove_hum
from estimation.force.ridge import build_cosine_basis, fit_ridge
from estimation.force.training_set import TrainingSet
from labeling.segments import CENTRE_INDEX, POINT_COUNT

_COSINE_COUNT = 120
_COSINE_CORNER = 40  # past which the weights' prior falls with the square of the index
_PRESSURE_COSINE_COUNT = 36
_PRESSURE_MEMORY = 30  # The running mean of this many contacts averages the noise, but not the mean's error.
_MIN_DEPTH_ERROR_LIMIT = 0.015
_AXIS_GAIN_SD = 0.01  # drift of one axis against the radial one, which the weights must tolerate
_MEAN_ERROR_FACTOR = 8  # variance of the mean outline's error at a new state, over its misfit in training
_MEAN_ERROR_LENGTH = 2.5  # points over which that error is correlated
_MEAN_PENALTY = 1.5e-5
BIAS_WEIGHT = 4  # of that error against noise, since its size is uncertain and no averaging reduces it


class LinearFit(NamedTuple):
    model: LinearModel
    prediction: LinearPrediction  # of the training rows
    depth_error: Floats
    calibration: Calibration
    normalized_mean_error: Floats  # covariance of the normalized residual's bias at an untrained state


def fit_linear_model(data: TrainingSet) -> LinearFit:
    scaling = _fit_scaling(data)
    features = state, outline, log_depth = scaling.extract_features(data.revolutions)
    powers = select_state_powers(state, data.load_kgf)
    term_values = terms.evaluate_terms(state, powers)
    log_load = np.log(data.load_kgf) - compute_pressure_effect(state)
    residuals = np.column_stack([outline, log_depth, log_load])
    means = _fit_means(term_values, powers, residuals)
    residuals -= term_values @ means

    is_noise_term = (powers[:, terms.PRESSURE] == 0) & (powers[:, 3:].sum(axis=1) == 0)
    noise_powers = powers[is_noise_term & (powers.sum(axis=1) <= 2), :3]
    noise_terms = terms.evaluate_terms(state[:, :3], noise_powers)
    limit = max(_MIN_DEPTH_ERROR_LIMIT, 4.5 * measure_gain_sd(data, residuals[:, DEPTH_COLUMN]))
    depth_error, _ = track_gain(residuals[:, DEPTH_COLUMN], data.recording_index, limit)
    residuals[:, DEPTH_COLUMN] = depth_error * limit
    load_sd = np.exp(noise_terms @ _fit_log_variances(noise_terms, residuals[:, LOAD_COLUMN:] ** 2) / 2)
    cells = data.assign_cells()
    mean_error = _estimate_mean_error(outline, term_values, powers, cells, scaling.nominal[0])
    weights = _fit_weights(residuals, load_sd.mean() / load_sd, outline.mean(axis=0), mean_error)

    log_load -= residuals[:, :LOAD_COLUMN] @ weights
    calibration = fit_calibration(term_values, powers, log_load, cells)
    means[:, LOAD_COLUMN] = calibration.coefficients
    load_error = log_load - term_values @ calibration.coefficients
    residuals[:, DEPTH_COLUMN] = load_error - average_by_group(load_error[:, None], cells)[cells, 0]
    log_variances = _fit_log_variances(
        noise_terms, residuals[:, :LOAD_COLUMN] ** 2 + np.append(mean_error.diagonal(), 0)
    )
    model = LinearModel(
        scaling, powers, means, noise_powers, log_variances, weights, np.zeros(outline.shape[1]), limit
    )
    prediction = model.predict_from_features(*features)
    inverse_sd = np.exp(-noise_terms[::10] @ log_variances[:, :-1] / 2)
    mean_error *= inverse_sd.T @ inverse_sd / len(inverse_sd)
    pressure_weights = _fit_pressure_weights(model, features, prediction.normalized_residual, mean_error)
    prediction = prediction._replace(pressure_deviation=prediction.normalized_residual @ pressure_weights)
    return LinearFit(
        replace(model, pressure_weights=pressure_weights), prediction, depth_error, calibration, mean_error
    )


def measure_gain_sd(data: TrainingSet, log_gain: Floats) -> float:
    """Return the SD of one contact's gain within the noisier takes."""
    return float(np.quantile([log_gain[rows].std() for rows in data.split_by_recording()], 0.9))


def select_state_powers(state: Floats, load_kgf: Floats) -> Integers:
    """The load stands in for the width, whose noise would look like further levels."""
    return terms.select_powers(np.column_stack([np.log(load_kgf) / 0.5, state[:, 1:]]))


def _estimate_mean_error(
    outline: Floats, term_values: Floats, powers: Integers, cells: Integers, half_width: float
) -> Floats:
    """Return the covariance of the mean outline's error at a state that is not in training.

    Vibration that the contact excites is fixed in time, so it moves in angle with the speed. A polynomial
    follows it at the trained speeds only. Its size is the misfit of terms that are linear in speed.
    """
    cell_terms, cell_outlines = average_by_group(term_values, cells), average_by_group(outline, cells)
    counts = np.bincount(cells)[:, None]
    noise = (average_by_group(outline**2, cells) - cell_outlines**2) / np.maximum(counts - 1, 1)

    def measure_misfit(is_used: NDArray[np.bool_]) -> Floats:
        design, roots = cell_terms[:, is_used], np.sqrt(counts / counts.mean())
        errors = cell_outlines - design @ _fit_means(design * roots, powers[is_used], cell_outlines * roots)
        squares = np.average(errors**2 - noise, axis=0, weights=counts[:, 0])
        return np.maximum(gaussian_filter1d(squares.reshape(-1, POINT_COUNT), 2), 0)

    offsets = np.arange(POINT_COUNT) - CENTRE_INDEX
    variances = np.where(
        abs(offsets) > 1.3 * half_width,
        measure_misfit(powers[:, terms.SPEED] <= 1),
        measure_misfit(np.ones(len(powers), bool)),
    )
    correlation = np.exp(-(((offsets[:, None] - offsets) / _MEAN_ERROR_LENGTH) ** 2) / 2)
    return block_diag(*(_MEAN_ERROR_FACTOR * np.outer(sd, sd) * correlation for sd in np.sqrt(variances)))


def _fit_scaling(data: TrainingSet) -> StateScaling:
    revolutions = data.revolutions
    mains_hz = find_mains_hz(revolutions)
    half_width = measure_dips(remove_hum(revolutions.select_axes([0]), mains_hz)[:, 0]).half_width
    nominal = np.exp(np.log([half_width, revolutions.pressure_pa, 1 / revolutions.period_s]).mean(axis=1))
    signals = revolutions.signals
    return StateScaling(mains_hz, nominal, signals.mean(axis=0), 1.7 * signals.std(axis=0) + 1e-30)


def _fit_means(term_values: Floats, powers: Integers, observations: Floats) -> Floats:
    """Least squares with a penalty that grows with a term's degree, so that fits do not oscillate."""
    penalties = _MEAN_PENALTY * len(term_values) * 8 ** terms.compute_costs(powers) * (powers.sum(axis=1) > 1)
    return np.linalg.solve(
        term_values.T @ term_values + np.diag(penalties + 1e-9), term_values.T @ observations
    )


def _fit_weights(residuals: Floats, row_weights: Floats, mean_outline: Floats, mean_error: Floats) -> Floats:
    """Regress the load's residual on those of the outline and the depth."""
    axis_count = len(mean_outline) // POINT_COUNT
    cosines = build_cosine_basis(_COSINE_COUNT) / np.sqrt(
        1 + (np.arange(_COSINE_COUNT) / _COSINE_CORNER) ** 4
    )
    inputs = residuals[:, :LOAD_COLUMN]
    basis = block_diag(*[cosines] * axis_count, 3) / (inputs.std(axis=0)[:, None] + 1e-9)
    covariance = block_diag(BIAS_WEIGHT * mean_error, 0)
    for start in range(POINT_COUNT, len(mean_outline), POINT_COUNT):
        axis = slice(start, start + POINT_COUNT)
        covariance[axis, axis] += _AXIS_GAIN_SD**2 * np.outer(mean_outline[axis], mean_outline[axis])
    target = residuals[:, LOAD_COLUMN] * row_weights[:, 0]
    return basis @ fit_ridge(inputs @ basis * row_weights, target, basis.T @ covariance @ basis)


def _fit_pressure_weights(
    model: LinearModel, features: tuple[Floats, ...], noise: Floats, mean_error: Floats
) -> Floats:
    """Return a matched filter for a pressure overstated by 8%. Neither that nor the noise scores above 1."""
    step = max(len(noise) // 1000, 1)
    state, outline, log_depth = (values[::step].copy() for values in features)
    state[:, terms.PRESSURE] += 0.5
    pattern = (
        model.predict_from_features(state, outline, log_depth).normalized_residual - noise[::step]
    ).mean(axis=0)
    basis = block_diag(*[build_cosine_basis(_PRESSURE_COSINE_COUNT)] * (len(pattern) // POINT_COUNT))
    covariance = np.cov((noise @ basis).T) + _PRESSURE_MEMORY * basis.T @ mean_error @ basis
    covariance += np.eye(len(covariance)) * covariance.trace() / len(noise)
    weights = basis @ np.linalg.solve(covariance, pattern @ basis)
    return weights / max(float((noise @ weights).std()), float(pattern @ weights), 1e-12)


def _fit_log_variances(term_values: Floats, squares: Floats) -> Floats:
    """Fit each column's log variance as a sum of terms, of which the first is constant."""
    squares = (squares + 1e-12).astype(np.float32)
    coefficients = np.zeros((term_values.shape[1], squares.shape[1]), np.float32)
    coefficients[0] = np.log(squares.mean(axis=0))
    term_values, inverse = term_values.astype(np.float32), np.linalg.pinv(term_values).astype(np.float32)
    for _ in range(6):  # Fisher scoring, with outliers clipped at four standard deviations
        coefficients += inverse @ (np.minimum(squares * np.exp(-term_values @ coefficients), 16) - 1)
    return coefficients.astype(float)
