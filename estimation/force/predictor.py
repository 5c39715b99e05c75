"""Estimates the force of each contact of a contiguous signal, or gives the cause for withholding it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats, SampleHistory
from estimation.force import statuses
from estimation.force.domain import Assessment, compute_radius_deviations
from estimation.force.force_model import SelectedChannels
from estimation.force.linear import GainTracker, LinearPrediction
from estimation.force.load_cell import LoadSource
from estimation.force.monitors import (
    DriftMonitor,
    LoadComparator,
    RunningMean,
    Smoother,
    SpeedChangeMonitor,
    describe_excess,
)
from estimation.force.pressure_hold import PressureHold
from estimation.force.recipe import DEFAULT, LINEAR
from estimation.force.revolutions import QUIET_ARC_LEAD_TURNS, Revolutions
from estimation.force.tire_check import TireCheck, describe_gain
from estimation.interface import ForceEstimate
from labeling import contacts as faults
from labeling.contacts import Contact
from labeling.labeler import Labeler

_BATCH_SIZE = 64  # keeps the arrays in the processor's cache
_PERSISTENT_REJECTION_COUNT = 3
_MAX_SPEED_CHANGE = 0.02  # of the period per revolution
_MAX_PRESSURE_DROP = 0.04  # since the previous contact; a gauge lags a faster drop
_EDGE_S = 0.04  # at each end of a signal, where a filter that it has passed has not settled
_MAX_METHOD_SDS, _MIN_METHOD_LIMIT = 4.0, 0.01  # difference between a comparison method and the linear model
_CONTACT_STATUSES = (statuses.OK, statuses.UNLIKE, statuses.SENSOR_FAULT, statuses.OUTSIDE_LOAD)
"""Statuses that derive from the segment. The others derive from the conditions, and hold for any segment."""


class _Screening(NamedTuple):
    """The result of the checks that precede the force."""

    status: str
    warning: str = ""
    speed_change: float = 0.0
    depth_error: float = 0.0
    gain_count: float = math.inf  # contacts from which the sensor's gain is known


class ForcePredictor:
    """A force derives from its own contact and the sensor's gain. Earlier forces never enter it."""

    def __init__(
        self, labeler: Labeler, channels: SelectedChannels, load: LoadSource, start: int, end: float
    ) -> None:
        self._labeler, self._channels, self._load = labeler, channels, load
        self._estimator, self._domain = estimator, domain = channels.variant
        self._start, self._end, self._edge_samples = start, end, channels.track.rate_hz * _EDGE_S
        self._speed_change = SpeedChangeMonitor(domain.gain_sd)
        self._pressure_deviation = RunningMean(domain.pressure_sd)
        self._tire_check = TireCheck(domain.signature) if domain.signature else None
        self._gain = GainTracker(estimator.linear.depth_error_limit)
        self._inner_columns = estimator.linear.list_inner_columns()
        self._smoother, self._drift = Smoother(), DriftMonitor()
        self._load_comparator = LoadComparator(bool(load.channels))
        self._rejection_count = 0
        self._previous_pressure_pa = self._previous_force_kgf = math.nan
        missing = ", ".join(channels.missing_names)
        self._standing_warning = missing and f"radial axis only: there is no channel {missing}"

    def predict_contacts(
        self, contacts: Sequence[Contact], history: SampleHistory, output: PressureHold
    ) -> None:
        """Add to `output` an estimate for each contact that the finder has just returned."""
        with np.errstate(all="ignore"):  # A spoiled segment may hold any value, and NaN fails every limit.
            for start in range(0, len(contacts), _BATCH_SIZE):
                self._predict_batch(contacts[start : start + _BATCH_SIZE], history, output)

    def _predict_batch(
        self, contacts: Sequence[Contact], history: SampleHistory, output: PressureHold
    ) -> None:
        variant, domain, linear = self._channels.variant, self._domain, self._estimator.linear
        revolutions = Revolutions.from_contacts(
            contacts, history, len(self._channels.axes), variant.signal_names
        )
        prediction = variant.predict_linear(revolutions)
        assessment = domain.assess_revolutions(revolutions, prediction)
        screenings = self._screen_contacts(contacts, revolutions, prediction, assessment)
        speed_change, depth_error, gain_count = np.array([screening[2:] for screening in screenings]).T
        force_kgf = self._estimator.compute_force_kgf(revolutions, prediction, depth_error)
        gain_sd = domain.signature.gain_sd if domain.signature else 0.0
        sd = linear.compute_total_sd(
            prediction.relative_sd * assessment.noise_factor, gain_sd, gain_count, domain.unexplained_sd
        )
        extra = np.hypot(assessment.interpolation_error, speed_change / 3)
        half_kgf = force_kgf * np.hypot(domain.coverage_factor * sd, extra)
        disagrees = np.zeros(len(contacts), bool)
        if self._tire_check and self._estimator.method not in (DEFAULT, LINEAR):
            linear_kgf = linear.compute_force_kgf(prediction, depth_error)
            difference_kgf = abs(force_kgf - linear_kgf)
            limit = np.maximum(_MAX_METHOD_SDS * prediction.relative_sd, _MIN_METHOD_LIMIT)
            disagrees = ~(difference_kgf <= limit * linear_kgf)
            half_kgf = np.minimum(half_kgf, np.hypot(difference_kgf, linear_kgf * np.hypot(2.5 * sd, extra)))
        half_kgf += force_kgf * assessment.bias_bound
        is_outside = domain.find_outside_load(force_kgf, prediction.relative_sd) & ~disagrees
        columns = force_kgf, half_kgf, revolutions.pressure_pa, is_outside, disagrees
        for contact, screening, (force, half, pressure_pa, outside, disagree) in zip(
            contacts, screenings, np.array(columns).T.tolist(), strict=True
        ):
            measured_kgf = self._load.read_kgf(contact, history)
            self._load_comparator.observe_load(measured_kgf)
            sample, status, warning = contact.sample, screening.status, screening.warning
            if status == statuses.OK and not (outside or disagree):
                self._add_force(sample, force, half, measured_kgf, pressure_pa, output)
                continue
            if status == statuses.OK:
                status = statuses.METHODS_DISAGREE if disagree else statuses.OUTSIDE_LOAD
            force = force if status == statuses.METHODS_DISAGREE else math.nan
            output.add_estimate(ForceEstimate.without_force(sample, status, measured_kgf, warning, force))

    def _screen_contacts(
        self,
        contacts: Sequence[Contact],
        revolutions: Revolutions,
        prediction: LinearPrediction,
        assessment: Assessment,
    ) -> list[_Screening]:
        tire_check = self._tire_check
        radii = compute_radius_deviations(self._domain.signature, revolutions, prediction)
        columns = prediction.log_gain, radii, prediction.pressure_deviation, assessment.tolerance_factor
        rows = np.array([*columns, revolutions.pressure_pa]).T.tolist()
        screenings, verdicts = [], self._labeler.classify_contacts(contacts)
        for row, (contact, verdict) in enumerate(zip(contacts, verdicts, strict=True)):
            log_gain, radius, pressure_deviation, tolerance_factor, pressure_pa = rows[row]
            self._rejection_count = 0 if verdict.accepted else self._rejection_count + 1
            status, warning = self._apply_labeler(assessment.statuses[row], contact), ""
            change = self._speed_change.update(
                contact.period_s, log_gain if status == statuses.OK else math.nan
            )
            if status == statuses.SENSOR_FAULT:
                warning = contact.fault or describe_gain(log_gain)
            elif status == statuses.UNLIKE and (axis := assessment.faulty_axis[row]):
                warning = f"the channel {self._channels.axes[axis].name} does not match training"
            if status == statuses.OK and change > _MAX_SPEED_CHANGE:
                status = statuses.SPEED_CHANGING
            if tire_check and not contact.fault:
                deviation = None
                if status in (statuses.OK, statuses.UNLIKE, statuses.SENSOR_FAULT):
                    deviation = tire_check.check_radius(radius, change)
                if not deviation and status in (statuses.OK, statuses.SENSOR_FAULT):
                    deviation = tire_check.check_gain(log_gain, status == statuses.SENSOR_FAULT)
                status, warning = deviation or (status, warning)
            if status == statuses.OK:
                residual = prediction.normalized_residual[row, self._inner_columns]
                status, warning = self._check_pressure_and_shape(
                    pressure_pa, pressure_deviation, residual, tolerance_factor
                )
            self._previous_pressure_pa = pressure_pa
            if status != statuses.OK:
                screenings.append(_Screening(status, warning))
            elif self._is_at_edge(contact):
                screenings.append(_Screening(statuses.AT_EDGE))
            elif tire_check:
                screenings.append(_Screening(status, "", change, *self._gain.update(log_gain)))
            else:  # Format 1 takes the gain of training for the sensor's.
                depth_error = log_gain / self._estimator.linear.depth_error_limit
                screenings.append(_Screening(status, "", change, min(max(depth_error, -1), 1)))
        return screenings

    def _apply_labeler(self, status: str, contact: Contact) -> str:
        """A rejected contact is `spoiled`, unless its conditions or persistent rejections give a cause."""
        if contact.fault == faults.NO_CONTACT:
            return statuses.NO_CONTACT
        persists = self._rejection_count >= _PERSISTENT_REJECTION_COUNT
        if contact.fault == faults.FLAT or (persists and contact.fault in (faults.DROPOUT, faults.CLIPPED)):
            return statuses.SENSOR_FAULT
        is_explained = status not in _CONTACT_STATUSES or (persists and status != statuses.OK)
        return statuses.SPOILED if self._rejection_count and not is_explained else status

    def _check_pressure_and_shape(
        self, pressure_pa: float, pressure_deviation: float, inner_residual: Floats, tolerance_factor: float
    ) -> tuple[str, str]:
        if pressure_pa < (1 - _MAX_PRESSURE_DROP) * self._previous_pressure_pa:
            return statuses.PRESSURE_CHANGING, ""
        self._pressure_deviation.update(pressure_deviation)
        if self._tire_check and (deviation := self._tire_check.check_shape(inner_residual, tolerance_factor)):
            return deviation
        if self._pressure_deviation.exceeds_tolerance(self._domain.pressure_tolerance * tolerance_factor):
            return statuses.WRONG_PRESSURE, ""
        return statuses.OK, ""

    def _is_at_edge(self, contact: Contact) -> bool:
        lead_samples = max(QUIET_ARC_LEAD_TURNS * contact.period + 2, self._edge_samples)
        return not self._start + lead_samples < contact.centre < self._end - self._edge_samples

    def _add_force(
        self,
        sample: int,
        force_kgf: float,
        half_kgf: float,
        measured_kgf: float,
        pressure_pa: float,
        output: PressureHold,
    ) -> None:
        has_risen = force_kgf - self._previous_force_kgf > 2 * half_kgf
        self._previous_force_kgf = force_kgf
        is_contradicted = self._load_comparator.check_contradiction(force_kgf, half_kgf)
        if is_contradicted and self._load_comparator.is_measured:
            status, warning = statuses.LOAD_CELL_MISMATCH, describe_excess(force_kgf - measured_kgf)
            output.add_estimate(ForceEstimate.without_force(sample, status, measured_kgf, warning, force_kgf))
            return
        estimate = ForceEstimate(
            sample,
            round(force_kgf, 3),
            round(force_kgf - half_kgf, 3),
            round(force_kgf + half_kgf, 3),
            statuses.OK,
            round(self._smoother.update(force_kgf, half_kgf), 3),
            round(measured_kgf, 3),
            self._drift.update(force_kgf, half_kgf, measured_kgf) or self._standing_warning,
        )
        is_confirmed = not (is_contradicted or math.isnan(measured_kgf))
        output.add_estimate(estimate, pressure_pa if has_risen and not is_confirmed else math.nan)
