"""The valid domain of a model: the states it was trained on, and contacts that resemble those of training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats
from estimation.force import statuses, terms
from estimation.force.linear import LinearPrediction
from estimation.force.revolutions import Revolutions

Span = tuple[float, float]

# Logarithmic margins beyond the trained states. Noise is allowed for in addition.
LOAD_MARGIN, PRESSURE_MARGIN, SPEED_MARGIN, _WIDTH_MARGIN = 0.03, 0.03, 0.08, 0.03
MAX_RADIUS_DEVIATION = 0.04  # More than a whole tread, so the stated speed is wrong and is ignored.
_MIN_GAIN_LIMIT = 0.06
_RESIDUAL_MARGINS = 1.4, 1.8  # factors on `ValidDomain.nominal_residual_rms`
_MAX_UNKNOWN_EFFECT_KGF = 8.0  # An input signal may be unknown if its trained range changes the force less.
# Growth of the interval and of the shape tolerances between trained speeds, as measured on the simulator.
_INTERPOLATION_FORCE_ERROR, _INTERPOLATION_SHAPE_ERROR = 0.025, 10.0


class SignalRange(NamedTuple):
    """The trained SI values of a named signal."""

    name: str
    unit: str  # for display
    span: Span
    margin: float
    is_input: bool  # If False, it hardly varied or had no effect in training, and is only range-checked.
    effect: float = 0.0  # the largest change of log(force) between its mean and an end of `span`


class TireSignature(NamedTuple):
    """Running means that identify the tire and sensor of training, and how far they may deviate."""

    gain_tolerance: float  # of log(depth)
    gain_sd: float  # of one contact
    shape_tolerance: float  # RMS of the mean normalized residual inside the contact
    radius_coefficients: tuple[float, ...]  # of log(rolling radius in m); empty if training had no speeds
    radius_tolerance: float
    radius_sd: float


class Assessment(NamedTuple):
    """What the domain says of each revolution before its force is known."""

    statuses: list[str]
    faulty_axis: list[int]  # the only axis that does not match training; 0 if that is none or the radial one
    noise_factor: Floats  # on the force's SD
    interpolation_error: Floats  # half its 95% interval, as a fraction of the force
    bias_bound: Floats  # from input signals that are unknown, likewise
    tolerance_factor: Floats  # on the tolerances of the outline's shape


@dataclass(frozen=True)
class ValidDomain:
    load_kgf: Span
    width: Span  # as in a state
    pressure_pa: Span | None  # None if the training data had no pressure
    period_s: Span
    speed_levels: tuple[float, ...]  # as in a state
    min_speed_m_s: float | None  # as set or stated
    gain_sd: float
    pressure_tolerance: float  # of the running mean of `LinearPrediction.pressure_deviation`
    pressure_sd: float  # of one revolution, in the noisier states
    nominal_residual_rms: tuple[float, float]  # 99th percentiles in training
    coverage_factor: float  # half the 95% interval, in standard deviations
    unexplained_sd: float = 0.0  # between takes, as a fraction of the force
    signal_ranges: tuple[SignalRange, ...] = ()  # the inputs first
    signature: TireSignature | None = None  # None in format 1

    def assess_revolutions(self, revolutions: Revolutions, prediction: LinearPrediction) -> Assessment:
        """`revolutions.signals` must have a column for each of `signal_ranges`."""
        causes = [
            (statuses.format_outside("speed"), _is_outside(revolutions.period_s, self.period_s, SPEED_MARGIN))
        ]
        if self.pressure_pa:
            pressure_pa = revolutions.pressure_pa
            causes += [
                (statuses.format_unknown("pressure"), np.isnan(pressure_pa)),
                (
                    statuses.format_outside("pressure"),
                    _is_outside(pressure_pa, self.pressure_pa, PRESSURE_MARGIN),
                ),
            ]
        # Between trained speeds, the interpolation error is about the product of the nearest distances.
        distances = np.sort(abs(prediction.state[:, terms.SPEED, None] - self.speed_levels))
        distance = (distances[:, :3] * terms.SCALES[terms.SPEED]).prod(axis=1)
        bias_bound = np.zeros(len(distance))
        for signal, values in zip(self.signal_ranges, revolutions.signals.T, strict=True):
            low, high = signal.span[0] - signal.margin, signal.span[1] + signal.margin
            causes.append((statuses.format_outside(signal.name), (values < low) | (values > high)))
            if signal.is_input and (is_unknown := np.isnan(values)).any():
                is_large = signal.effect * prediction.outline_force_kgf > _MAX_UNKNOWN_EFFECT_KGF
                causes.append((statuses.format_unknown(signal.name), is_unknown & is_large))
                bias_bound += is_unknown * signal.effect
        rms = prediction.compute_residual_rms() / self.nominal_residual_rms
        is_matching = (rms[:, :, 0] <= _RESIDUAL_MARGINS[0]) & (rms[:, :, 1] <= _RESIDUAL_MARGINS[1])
        faulty_axis = is_matching.argmin(axis=1)
        width, margin = prediction.state[:, terms.WIDTH], _WIDTH_MARGIN / terms.SCALES[terms.WIDTH]
        gain_limit = max(_MIN_GAIN_LIMIT, 6 * self.gain_sd)
        causes += [
            (statuses.OUTSIDE_LOAD, (width < self.width[0] - margin) | (width > self.width[1] + margin)),
            (statuses.UNLIKE, is_matching.sum(axis=1) < is_matching.shape[1]),
            (statuses.SENSOR_FAULT, ~(abs(prediction.log_gain) <= gain_limit)),
            (statuses.OK, np.ones(len(width), bool)),
        ]
        first = np.array([applies for _, applies in causes]).argmax(axis=0)
        return Assessment(
            [causes[index][0] for index in first.tolist()],
            faulty_axis.tolist(),
            np.maximum(rms[:, :, 0].max(axis=1), 1),
            _INTERPOLATION_FORCE_ERROR * distance,
            bias_bound,
            1 + _INTERPOLATION_SHAPE_ERROR * distance,
        )

    def find_outside_load(self, force_kgf: Floats, relative_sd: Floats) -> NDArray[np.bool_]:
        return _is_outside(force_kgf, self.load_kgf, LOAD_MARGIN + 3 * relative_sd)


def compute_radius_terms(state: Floats) -> Floats:
    """Return the terms of log(rolling radius): a constant, the state's columns, and the width squared."""
    return np.column_stack([np.ones(len(state)), state, state[:, terms.WIDTH] ** 2])


def compute_log_radius(revolutions: Revolutions) -> Floats:
    """Return the logarithm of the rolling radius in m; NaN where the speed is unknown or not positive."""
    speed_m_s = np.where(revolutions.speed_m_s > 0, revolutions.speed_m_s, np.nan)
    return np.log(speed_m_s * revolutions.period_s / (2 * np.pi))


def compute_radius_deviations(
    signature: TireSignature | None, revolutions: Revolutions, prediction: LinearPrediction
) -> Floats:
    """Return log(rolling radius) minus its value in training at the same state; NaN if unknown."""
    if not (signature and signature.radius_coefficients):
        return np.full(len(revolutions.period_s), np.nan)
    expected = (compute_radius_terms(prediction.state) * signature.radius_coefficients).sum(axis=1)
    return compute_log_radius(revolutions) - expected


def _is_outside(values: Floats, span: Span, margin: Floats | float) -> NDArray[np.bool_]:
    """Return True where `values` is NaN or outside `span` widened by the logarithmic `margin`."""
    factor = np.exp(margin)
    return ~((values * factor >= span[0]) & (values <= span[1] * factor))
