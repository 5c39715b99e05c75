"""Fits log(load) as a polynomial in the state, with the smoothness that the takes support.

Revolutions of one take share their errors, so the observations are cell means: one per take and load level.
Each nonlinear term has a Gaussian prior whose width falls geometrically with each power. The rates of that
fall, and the variance between cells that no term explains, maximise the marginal likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from acquisition.blocks import Floats, Integers

# Medians and log-scale widths of the hyperpriors: the nonlinear terms' scale, the SD between cells, a rate.
_SCALE, _BETWEEN_SD, _RATE, _HYPERPRIOR_SD = 0.1, 0.001, 0.3, 1.5


class Calibration(NamedTuple):
    coefficients: Floats
    unexplained_sd: float  # of log(load) between cells, beyond the noise of their means
    noise_sd: float  # of a typical cell's mean
    log_evidence: float
    holdout_errors: Floats  # for each cell, its value minus the prediction from the others


def fit_calibration(term_values: Floats, powers: Integers, log_load: Floats, cell: Integers) -> Calibration:
    """`term_values` is (row, term), with a constant first. `cell` numbers each row's cell."""
    _, cell, counts = np.unique(cell, return_inverse=True, return_counts=True)
    design = average_by_group(term_values, cell)
    offset = float(log_load.mean())
    targets = average_by_group(log_load[:, None], cell)[:, 0] - offset
    is_linear = powers.sum(axis=1) <= 1
    medians = np.log([_SCALE, _BETWEEN_SD, *[_RATE] * powers.shape[1]])

    def solve_posterior(parameters: Floats, noise: Floats) -> tuple[Floats, float, Floats]:
        prior_sd = np.where(is_linear, 1, np.exp(parameters[0] + powers @ parameters[2:]))
        sd = np.sqrt(noise + np.exp(2 * parameters[1]))
        scaled = design * prior_sd / sd[:, None]
        precision = scaled.T @ scaled + np.eye(len(powers))
        projection = np.linalg.solve(precision, scaled.T)
        mean = projection @ (targets / sd)
        residual = targets / sd - scaled @ mean
        cost = (residual @ residual + mean @ mean + np.linalg.slogdet(precision)[1]) / 2 + np.log(sd).sum()
        cost += (((parameters - medians) / _HYPERPRIOR_SD) ** 2).sum() / 2
        leverage = (scaled * projection.T).sum(axis=1)
        return mean * prior_sd, float(cost), residual * sd / np.maximum(1 - leverage, 1e-9)

    errors = log_load - term_values @ solve_posterior(medians, np.zeros(len(counts)))[0]
    errors -= average_by_group(errors[:, None], cell)[cell, 0]
    noise = (np.bincount(cell, errors**2) + errors.var()) / counts**2
    bounds = [(median - 8, median + 8) for median in medians]
    best = minimize(lambda x: solve_posterior(x, noise)[1], medians, bounds=bounds, options={"ftol": 1e-5}).x
    coefficients, cost, holdout_errors = solve_posterior(best, noise)
    coefficients[0] += offset
    noise_sd = float(np.sqrt(np.median(noise)))
    return Calibration(coefficients, float(np.exp(best[1])), noise_sd, -cost, holdout_errors)


def average_by_group(values: Floats, group: Integers | Floats) -> Floats:
    """Return the mean row of `values` for each distinct `group`, in ascending order of the groups."""
    order = np.argsort(group, kind="stable")
    starts = np.unique(group[order], return_index=True)[1]
    return np.array([values[rows].mean(axis=0) for rows in np.split(order, starts[1:])])
