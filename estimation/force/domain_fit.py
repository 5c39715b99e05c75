"""Derives a model's valid domain from its training set, and describes it for the card."""

import math
from collections.abc import Sequence

import numpy as np

from acquisition.blocks import Floats
from acquisition.signals import LOAD, PRESSURE, SPEED, Signal
from estimation.force import domain, terms
from estimation.force.calibration import average_by_group
from estimation.force.domain import SignalRange, Span, TireSignature, ValidDomain
from estimation.force.linear import LOAD_COLUMN, LinearModel, LinearPrediction
from estimation.force.linear_fit import measure_gain_sd
from estimation.force.training_set import TrainingSet
from estimation.force.validation import Validation
from learning.card import AcceptedRange

_MIN_GAIN_TOLERANCE, _MIN_SHAPE_TOLERANCE, _MIN_RADIUS_TOLERANCE = 0.04, 1.0, 0.004
_MAD_TO_SD = 1.4826


def fit_domain(
    data: TrainingSet,
    linear: LinearModel,
    unexplained_sd: float,
    signal_ranges: Sequence[SignalRange],
    validation: Validation,
) -> ValidDomain:
    revolutions = data.revolutions
    prediction = linear.predict(revolutions)
    pressure_deviations = [prediction.pressure_deviation[rows] for rows in data.split_by_recording()]
    take_gains = average_by_group(prediction.log_gain[:, None], data.recording_index)
    signature = TireSignature(
        max(_MIN_GAIN_TOLERANCE, 5 * float(take_gains.std())),
        measure_gain_sd(data, prediction.log_gain),
        max(_MIN_SHAPE_TOLERANCE, 2 * validation.shape_deviation),
        *_fit_radius(data, prediction),
    )
    effects = [_measure_effect(linear, prediction.state, 3 + index) for index in range(len(data.signals))]
    effects += [0.0] * (len(signal_ranges) - len(effects))
    return ValidDomain(
        load_kgf=_measure_span(data.load_kgf),
        width=_measure_span(prediction.state[:, terms.WIDTH]),
        pressure_pa=_measure_span(revolutions.pressure_pa)
        if np.isfinite(revolutions.pressure_pa).all()
        else None,
        period_s=_measure_span(revolutions.period_s),
        speed_levels=tuple(np.unique(terms.quantize_levels(prediction.state[:, terms.SPEED])).tolist()),
        min_speed_m_s=min(data.list_stated_speeds_m_s(), default=None),
        gain_sd=float(prediction.log_gain.std()),
        pressure_tolerance=max(1.0, 6 * float(np.std([values.mean() for values in pressure_deviations]))),
        pressure_sd=float(np.quantile([values.std() for values in pressure_deviations], 0.9).clip(0.3, 1)),
        nominal_residual_rms=tuple(
            np.quantile(prediction.compute_residual_rms().max(axis=1), 0.99, axis=0).tolist()
        ),
        coverage_factor=validation.coverage_factor,
        unexplained_sd=unexplained_sd,
        signal_ranges=tuple(
            entry._replace(effect=effect) for entry, effect in zip(signal_ranges, effects, strict=True)
        ),
        signature=signature,
    )


def describe_ranges(
    valid: ValidDomain, speeds_m_s: Sequence[float]
) -> tuple[dict[str, Span], dict[str, AcceptedRange]]:
    """Return the card's `ranges` and `accepted_ranges`."""
    axes = {
        "load_kgf": (LOAD, (LOAD.to_si(valid.load_kgf[0]), LOAD.to_si(valid.load_kgf[1])), domain.LOAD_MARGIN)
    }
    if valid.pressure_pa:
        axes["pressure_kpa"] = PRESSURE, valid.pressure_pa, domain.PRESSURE_MARGIN
    if speeds_m_s:
        axes["speed_kmh"] = SPEED, (min(speeds_m_s), max(speeds_m_s)), domain.SPEED_MARGIN
    ranges = {"revolutions_per_s": (1 / valid.period_s[1], 1 / valid.period_s[0])}
    accepted = {}
    for key, (signal, (low, high), margin) in axes.items():
        ranges[key] = signal.from_si(low), signal.from_si(high)
        accepted[signal.name] = AcceptedRange(signal.unit, low / math.exp(margin), high * math.exp(margin))
    for name, unit, (low, high), margin, *_ in valid.signal_ranges:
        signal = Signal(name, unit)
        ranges[signal.header] = signal.from_si(low), signal.from_si(high)
        accepted[name] = AcceptedRange(unit, low - margin, high + margin)
    return {key: (round(low, 2), round(high, 2)) for key, (low, high) in ranges.items()}, accepted


def _measure_span(values: Floats) -> Span:
    low, high = np.quantile(values, [0.001, 0.999])
    return float(low), float(high)


def _measure_effect(linear: LinearModel, state: Floats, column: int) -> float:
    """Return the largest change of log(force) when a column of `state` is replaced by its mean."""
    replaced = state.copy()
    replaced[:, column] = 0
    difference = terms.evaluate_terms(state, linear.powers) - terms.evaluate_terms(replaced, linear.powers)
    return float(abs(difference @ linear.means[:, LOAD_COLUMN]).max())


def _fit_radius(data: TrainingSet, prediction: LinearPrediction) -> tuple[tuple[float, ...], float, float]:
    """Return the coefficients, the tolerance and the SD of log(rolling radius). Wrong speeds are ignored."""
    log_radius = domain.compute_log_radius(data.revolutions)
    if np.isfinite(log_radius).mean() < 0.5:
        return (), 0.0, 0.0
    rows = abs(log_radius - np.nanmedian(log_radius)) < domain.MAX_RADIUS_DEVIATION
    if rows.mean() < 0.5:
        return (), 0.0, 0.0
    design, log_radius = domain.compute_radius_terms(prediction.state)[rows], log_radius[rows]
    # The penalty keeps a state column that hardly varies from getting a large coefficient.
    penalty = 1e-3 * len(design) * np.diag(np.arange(design.shape[1]) > 0)
    coefficients = np.linalg.solve(design.T @ design + penalty, design.T @ log_radius)
    errors = log_radius - design @ coefficients
    take_sd = float(average_by_group(errors[:, None], data.recording_index[rows]).std())
    tolerance = max(_MIN_RADIUS_TOLERANCE, 4 * take_sd)
    return tuple(coefficients.tolist()), tolerance, _MAD_TO_SD * float(np.median(abs(errors)))
