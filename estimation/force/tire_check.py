"""Checks, over consecutive contacts, that the tire and the sensor are those of training."""

import math

from acquisition.blocks import Floats
from estimation.force import statuses
from estimation.force.domain import MAX_RADIUS_DEVIATION, TireSignature
from estimation.force.monitors import RunningMean

_MAX_STEADY_SPEED_CHANGE = 0.0025  # per revolution
_MIN_MATCHING_COUNT = 3  # contacts that identify the sensor as that of training
_ADVICE = "run tirerig adapt"


class TireCheck:
    """Each method returns a status and a warning, or None if it finds no deviation."""

    def __init__(self, signature: TireSignature) -> None:
        self._signature = signature
        self._radius, self._gain = RunningMean(signature.radius_sd), RunningMean(signature.gain_sd)
        self._shape = RunningMean()  # of the normalized residual inside the contact
        self._matching_count = 0  # contacts with the trained gain, up to _MIN_MATCHING_COUNT

    def check_radius(self, deviation: float, speed_change: float) -> tuple[str, str] | None:
        """While the speed changes, the period lags it, so the previous result stands if there is one."""
        signature = self._signature
        if not abs(deviation) < MAX_RADIUS_DEVIATION:
            return None
        if speed_change < _MAX_STEADY_SPEED_CHANGE:
            self._radius.update(deviation)
        if self._radius.count:
            deviation, is_off = self._radius.value, self._radius.exceeds_tolerance(signature.radius_tolerance)
        else:
            is_off = abs(deviation) > signature.radius_tolerance + 4 * signature.radius_sd + 2 * speed_change
        if not is_off:
            return None
        change_mm = 1000 * math.exp(signature.radius_coefficients[0]) * abs(deviation)
        side = "less" if deviation < 0 else "more"
        change = f"the rolling radius is {change_mm:.1f} mm {side} than in training"
        status, cause = (statuses.WORN, "wear") if deviation < 0 else (statuses.OTHER_TIRE, "another tire")
        return status, f"{change}: {cause}, unless the speed is wrong; {_ADVICE}"

    def check_gain(self, log_gain: float, is_outside_limit: bool) -> tuple[str, str] | None:
        """A gain that differs from the start is another specimen. One that changes later is a fault."""
        if not is_outside_limit:
            self._gain.update(log_gain)
            if not self._gain.exceeds_tolerance(self._signature.gain_tolerance):
                self._matching_count = min(self._matching_count + 1, _MIN_MATCHING_COUNT)
                return None
            log_gain = self._gain.value
        if self._matching_count == _MIN_MATCHING_COUNT:
            return statuses.SENSOR_FAULT, describe_gain(log_gain)
        return statuses.OTHER_TIRE, f"{describe_gain(log_gain)}; {_ADVICE}"

    def check_shape(self, inner_residual: Floats, tolerance_factor: float) -> tuple[str, str] | None:
        mean = self._shape.update(inner_residual)
        tolerance = self._signature.shape_tolerance * tolerance_factor
        if not (mean * mean).sum() / len(mean) > tolerance**2 + 6 / self._shape.count:
            return None
        return statuses.UNLIKE, f"the contact's shape differs from training; check the pressure, or {_ADVICE}"


def describe_gain(log_gain: float) -> str:
    return f"the signal is {math.exp(min(log_gain, 20)):.2f} times as strong as in training"
