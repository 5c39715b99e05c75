"""Quadratic regression from principal components to one gauge's log damage, with bias and interval."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from acquisition.blocks import Floats, Integers
from learning.fitted import Fitted

COVERAGE = 0.9
_PENALTIES = np.logspace(-6, 0, 13)
_LEVEL_COUNT = 5
_MAX_BIAS_FACTOR = 3.0  # a larger one is caused by a few outliers, and would bias the other windows
_MIN_CORRELATION = 0.05  # the error of the fit itself is common to all windows
_MAX_EXTRAPOLATION = 1.0  # decades above the largest training damage; past it there is no interval


@dataclass(frozen=True)
class DamageRegression(Fitted):
    """Logarithms are decimal. The bias factors and the intervals come from out-of-fold residuals."""

    STORED_KEYS = ("bounds", "weights", "seen", "levels", "factors", "half_widths", "correlation")

    bounds: Floats  # of the leading components in training, lowest and highest
    weights: Floats  # of 1, all components, and the products of the leading ones
    damage_range: Floats  # the lowest and highest log damage
    levels: Floats  # fitted log damages at which `factors` and `half_widths` are given
    factors: Floats  # that make the estimates add up to the measured damage
    half_widths: Floats  # of the interval, in decades
    correlation: Floats  # of the errors within one recording

    @classmethod
    def fit(
        cls, components: Floats, leading: int, damage: Floats, folds: Integers, recordings: Integers
    ) -> DamageRegression:
        bounds = np.array([components.min(axis=0), components.max(axis=0)])[:, :leading]
        terms, damage_range = _build_design_matrix(components, bounds), np.array([damage.min(), damage.max()])
        fold_predictions = np.empty((len(damage), len(_PENALTIES)))
        for fold in np.unique(folds):
            in_fold = folds == fold
            fold_predictions[in_fold] = terms[in_fold] @ _solve_ridge(terms[~in_fold], damage[~in_fold])
        best = ((fold_predictions - damage[:, None]) ** 2).sum(axis=0).argmin()
        out_of_fold = fold_predictions[:, best].clip(damage_range[0], damage_range[1] + _MAX_EXTRAPOLATION)

        # Bias and scatter depend on the level. Each window is weighted between its two nearest levels.
        levels = np.linspace(out_of_fold.min(), out_of_fold.max() + 1e-6, _LEVEL_COUNT)
        level_weights = (
            np.array([np.interp(out_of_fold, levels, row) for row in np.eye(_LEVEL_COUNT)]) + 1e-30
        )
        measured, fitted = (level_weights * 10 ** (logs - damage_range[1]) for logs in (damage, out_of_fold))
        scatter = level_weights @ (damage - out_of_fold) ** 2 / level_weights.sum(axis=1)
        factors = _fit_bias_factors(measured, fitted, folds, scatter)
        errors = damage - out_of_fold - np.log10(np.interp(out_of_fold, levels, factors))
        variances = (level_weights @ errors**2 + np.mean(errors**2)) / (level_weights.sum(axis=1) + 1)
        deviations = np.sqrt(variances) + 1e-9
        scaled = errors / np.interp(out_of_fold, levels, deviations)
        half_widths = deviations * np.quantile(np.abs(scaled), COVERAGE, method="higher")
        weights, correlation = _solve_ridge(terms, damage)[:, best], _estimate_correlation(scaled, recordings)
        return cls(bounds, weights, damage_range, levels, factors, half_widths, correlation)

    def __call__(self, components: Floats) -> tuple[Floats, Floats]:
        """Return each row's log damage and its interval's half width, which is NaN past the valid range."""
        fitted = _build_design_matrix(components, self.bounds) @ self.weights
        level = np.maximum(fitted, self.damage_range[0])
        half_width = np.interp(level, self.levels, self.half_widths)
        half_width[level > self.damage_range[1] + _MAX_EXTRAPOLATION] = np.nan
        return level + np.log10(np.interp(level, self.levels, self.factors)), half_width


def _build_design_matrix(components: Floats, bounds: Floats) -> Floats:
    """Quadratic terms are clipped to the training range, because they diverge outside it."""
    clipped = components[:, : bounds.shape[1]].clip(*bounds)
    first, second = np.triu_indices(bounds.shape[1])
    return np.column_stack([np.ones(len(clipped)), components, clipped[:, first] * clipped[:, second]])


def _solve_ridge(terms: Floats, damage: Floats) -> Floats:
    """Return a column of weights for each penalty."""
    centre = terms[:, 1:].mean(axis=0)
    centred = terms[:, 1:] - centre
    variances, axes = np.linalg.eigh(centred.T @ centred / len(terms))
    along = axes.T @ (centred.T @ (damage - damage.mean())) / len(terms)
    slopes = axes @ (along[:, None] / (variances[:, None] + _PENALTIES))
    return np.vstack([damage.mean() - centre @ slopes, slopes])


def _fit_bias_factors(measured: Floats, fitted: Floats, folds: Integers, scatter: Floats) -> Floats:
    """Return each level's ratio of measured to fitted sum: unbiased logarithms give a biased sum.

    A factor that varies between folds is shrunk, by its jackknife variance, towards the log-normal
    correction for the variance `scatter`.
    """
    kept = [folds != fold for fold in np.unique(folds)]
    *without, whole = (np.log(measured[:, rows].sum(1) / fitted[:, rows].sum(1)) for rows in [*kept, ...])
    variance = np.var(without, axis=0) * (len(kept) - 1)
    normal = scatter * np.log(10) ** 2 / 2
    shrunk = normal + (whole - normal) * np.maximum(1 - variance / ((whole - normal) ** 2 + 1e-12), 0)
    return np.exp(shrunk).clip(1 / _MAX_BIAS_FACTOR, _MAX_BIAS_FACTOR)


def _estimate_correlation(errors: Floats, recordings: Integers) -> Floats:
    sums, squares, counts = (np.bincount(recordings, values) for values in (errors, errors**2, None))
    shared = (sums**2 - squares).sum() / max((counts * (counts - 1)).sum(), 1)
    return np.clip(shared / max(np.mean(errors**2), 1e-12), _MIN_CORRELATION, 1)
