"""Selects the axes, signals and rows of a training set on which a model is fitted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from acquisition.blocks import Floats
from acquisition.signals import TEMPERATURE, Signal
from estimation.force import terms
from estimation.force.calibration import Calibration, fit_calibration
from estimation.force.domain import SignalRange
from estimation.force.linear import LOAD_COLUMN, compute_pressure_effect
from estimation.force.linear_fit import fit_linear_model, select_state_powers
from estimation.force.loading import exclude_rows
from estimation.force.training_set import TrainingSet

_MAX_FURTHER_AXIS_COUNT, _MAX_SIGNAL_COUNT = 2, 4
_MIN_AXIS_AMPLITUDE = 0.03  # of the mean segment, over the radial one's
_MIN_AXIS_T_SCORE = 20  # the same amplitude over its standard error
_MIN_KNOWN_FRACTION = 0.75  # of the rows in which a signal must have a value
_MIN_INDEPENDENT_FRACTION = 0.2  # of a signal's SD that load, pressure and speed must leave unexplained
_MIN_LOG_EVIDENCE_GAIN = 4.0
_RANGE_MARGIN = 0.15  # of a signal's trained span
_MIN_MARGINS = {"K": 8.0, "rad": math.radians(0.5)}  # by SI unit
_OUTLIER_SDS, _OUTLIER_FRACTION = 8.0, 0.03  # a take's load is rejected if its error exceeds both
_OUTLIER_RMS_FACTOR = 1.8  # times the 99th percentile of the contacts' residual RMS


class SelectedInputs(NamedTuple):
    data: TrainingSet  # with only the model's inputs
    signal_ranges: tuple[SignalRange, ...]  # of the input signals, then of those that are only checked
    notes: list[str]


def select_inputs(data: TrainingSet, *, keeps_all_axes: bool = False) -> SelectedInputs:
    if not keeps_all_axes:
        data = data.select_axes(_select_axes(data))
    data = data.select_rows(data.find_finite_rows())
    data = data.select_rows(_find_plausible_loads(data))
    fit = fit_linear_model(data.select_signals([]))
    rms = fit.prediction.compute_residual_rms().max(axis=1)
    is_typical = (rms < _OUTLIER_RMS_FACTOR * np.quantile(rms, 0.99, axis=0)).all(axis=1)
    # The outline's correction is subtracted, so that the remainder of log(load) depends on the state alone.
    state = fit.prediction.state
    polynomial = terms.evaluate_terms(state, fit.model.powers) @ fit.model.means[:, LOAD_COLUMN]
    correction = np.log(fit.model.compute_force_kgf(fit.prediction, fit.depth_error)) - polynomial
    correction -= compute_pressure_effect(state)
    search = _SignalSearch(data, state, np.log(data.load_kgf) - compute_pressure_effect(state) - correction)

    candidates, notes = search.list_candidates()
    is_kept, outlier_notes = search.exclude_outlier_takes(is_typical, candidates[:_MAX_SIGNAL_COUNT])
    signals = search.select_signals(is_kept, candidates)
    data = data.select_rows(is_kept)
    for signal in signals:
        is_known = np.isfinite(data.revolutions.signals[:, data.signals.index(signal)])
        data, missing_notes = exclude_rows(data, is_known, f"for want of a {signal.name}")
        notes += missing_notes
    checked = [
        signal
        for signal, values in zip(data.signals, data.revolutions.signals.T, strict=True)
        if signal not in signals
        and (signal.name == TEMPERATURE.name or signal.is_axis or signal.si_unit == "rad")
        and np.isfinite(values).mean() >= _MIN_KNOWN_FRACTION
    ]
    ranges = tuple(
        _measure_range(data, signal, is_input=signal in signals) for signal in [*signals, *checked]
    )
    return SelectedInputs(data.select_signals(signals), ranges, notes + outlier_notes)


def _select_axes(data: TrainingSet) -> list[int]:
    """Return the radial axis, and the channels whose segments repeat from one contact to the next."""
    segments = data.revolutions.segment * data.revolutions.period_s[:, None, None].astype(np.float32) ** 2
    segments -= segments.mean(axis=2, keepdims=True)
    is_finite = np.isfinite(segments).all(axis=2)
    segments[~is_finite] = 0
    amplitudes = np.ptp(segments.mean(axis=0), axis=1)
    standard_errors = segments.std(axis=(0, 2)) / math.sqrt(len(segments))
    axes = [
        axis
        for axis, channel in enumerate(data.channels)
        if axis
        and is_finite[:, axis].mean() >= _MIN_KNOWN_FRACTION
        and amplitudes[axis] > _MIN_AXIS_T_SCORE * standard_errors[axis]
        and (channel.role or amplitudes[axis] > _MIN_AXIS_AMPLITUDE * amplitudes[0])
    ]
    return [0, *sorted(sorted(axes, key=lambda axis: -amplitudes[axis])[:_MAX_FURTHER_AXIS_COUNT])]


def _find_plausible_loads(data: TrainingSet) -> NDArray[np.bool_]:
    """Return False for a load that is far from the median of its neighbours: an outlier of the reading."""
    is_plausible = np.ones(len(data.load_kgf), bool)
    for rows in data.split_by_recording():
        loads_kgf = data.load_kgf[rows]
        medians_kgf = median_filter(loads_kgf, 5, mode="mirror")
        step_kgf = np.median(abs(np.diff(loads_kgf, prepend=loads_kgf[0])))
        is_plausible[rows] = abs(loads_kgf - medians_kgf) <= np.maximum(
            _OUTLIER_FRACTION * medians_kgf, 4 * step_kgf
        )
    return is_plausible


def _measure_range(data: TrainingSet, signal: Signal, *, is_input: bool) -> SignalRange:
    values = data.revolutions.signals[:, data.signals.index(signal)]
    low, high = np.nanquantile(values, [0.001, 0.999])
    margin = max(_RANGE_MARGIN * (high - low), _MIN_MARGINS.get(signal.si_unit, 0.02 * max(-low, high)))
    return SignalRange(name=signal.name, unit=signal.unit, span=(low, high), margin=margin, is_input=is_input)


class _SignalSearch:
    """Compares calibrations of `log_load` on the state with different signals and rows."""

    def __init__(self, data: TrainingSet, state: Floats, log_load: Floats) -> None:
        self._data, self._state, self._log_load = data, state, log_load
        self._cells = data.assign_cells()

    def list_candidates(self) -> tuple[list[Signal], list[str]]:
        """Return the signals that vary independently of load, pressure and speed."""
        powers = select_state_powers(self._state, self._data.load_kgf)
        design = terms.evaluate_terms(self._state, powers[powers.sum(axis=1) <= 2])
        candidates, notes = [], []
        for signal, values in zip(self._data.signals, self._data.revolutions.signals.T, strict=True):
            is_known = np.isfinite(values)
            if is_known.mean() < _MIN_KNOWN_FRACTION or not np.ptp(values[is_known]):
                continue
            known = values[is_known] - values[is_known].mean()
            independent = known - design[is_known] @ np.linalg.lstsq(design[is_known], known)[0]
            if independent.std() > _MIN_INDEPENDENT_FRACTION * known.std():
                candidates.append(signal)
            elif np.ptp(known) > _MIN_MARGINS.get(signal.si_unit, math.inf):
                notes.append(
                    f"The signal {signal.name} is not used: it changes together with load, pressure or "
                    "speed, so their effects cannot be separated. Record the states in shuffled order."
                )
        return candidates, notes

    def exclude_outlier_takes(
        self, is_kept: NDArray[np.bool_], signals: Sequence[Signal]
    ) -> tuple[NDArray[np.bool_], list[str]]:
        """Exclude, one at a time, the takes whose load the other takes contradict."""
        notes = []
        while len(cells := np.unique(self._cells[is_kept])) >= 8:
            errors = self._calibrate(is_kept, signals).holdout_errors
            in_cell = self._cells == cells[abs(errors).argmax()]
            index, error = self._data.recording_index[in_cell][0], errors[abs(errors).argmax()]
            if abs(error) < _OUTLIER_FRACTION:
                break
            others = is_kept & (self._data.recording_index != index)
            if len(np.unique(self._cells[others])) < 7:
                break
            if abs(error) < _OUTLIER_SDS * self._calibrate(others, signals).holdout_errors.std():
                break
            is_kept, stated_kgf = others, self._data.load_kgf[in_cell].mean()
            notes.append(
                f"Left out {self._data.recordings[index].name}: its load is {stated_kgf:.0f} kgf, but by the "
                f"other takes it looks like {stated_kgf * math.exp(-error):.0f}. Check its load and pressure."
            )
        return is_kept, notes

    def select_signals(self, is_kept: NDArray[np.bool_], candidates: Sequence[Signal]) -> list[Signal]:
        """Add signals one at a time, while one raises the marginal likelihood. Temperature is tried first."""
        selected: list[Signal] = []
        evidence = self._calibrate(is_kept, selected).log_evidence
        for pool in ([signal for signal in candidates if signal.name == TEMPERATURE.name], candidates):
            while len(selected) < _MAX_SIGNAL_COUNT and (remaining := [s for s in pool if s not in selected]):
                evidences = [
                    self._calibrate(is_kept, [*selected, signal]).log_evidence for signal in remaining
                ]
                if max(evidences) < evidence + _MIN_LOG_EVIDENCE_GAIN:
                    break
                evidence = max(evidences)
                selected.append(remaining[evidences.index(evidence)])
        return selected

    def _calibrate(self, rows: NDArray[np.bool_], signals: Sequence[Signal]) -> Calibration:
        values = self._data.select_signals(signals).revolutions.signals
        scaled = np.nan_to_num((values - np.nanmean(values, axis=0)) / (1.7 * np.nanstd(values, axis=0)))
        state = np.column_stack([self._state, scaled])[rows]
        powers = select_state_powers(state, self._data.load_kgf[rows])
        return fit_calibration(
            terms.evaluate_terms(state, powers), powers, self._log_load[rows], self._cells[rows]
        )
