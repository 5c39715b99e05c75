"""Checks and filters that need several consecutive revolutions."""

import math
from typing import Any

from acquisition.blocks import Floats

_MEMORY = 30  # revolutions in a running mean
_SHORT_MEMORY = 4
_MIN_DRIFT_COUNT = 10
_DRIFT_FRACTION, _CONTRADICTION_FRACTION = 0.02, 0.015  # of the force


class RunningMean:
    """The mean of the values so far, over about 30 at most. They may be arrays."""

    def __init__(self, sd: float = 0.0) -> None:
        self.value: Any = 0.0
        self.count = 0
        self._sd = sd  # of one value

    def update(self, value: Floats | float) -> Any:
        self.count = min(self.count + 1, _MEMORY)
        self.value = self.value + (value - self.value) / self.count
        return self.value

    def exceeds_tolerance(self, tolerance: float) -> bool:
        """Allow for four standard errors in addition to `tolerance`."""
        return self.count > 0 and abs(self.value) > math.hypot(tolerance, 4 * self._sd / self.count**0.5)


class Smoother:
    """The mean force since the load last changed, over about 30 revolutions at most."""

    def __init__(self) -> None:
        self._mean, self._recent_mean = RunningMean(), math.nan

    def update(self, force_kgf: float, half_interval_kgf: float) -> float:
        self._recent_mean += (force_kgf - self._recent_mean) / _SHORT_MEMORY
        mean = self._mean
        if not (mean.count and abs(force_kgf - mean.value) < 2 * half_interval_kgf):
            mean.value, mean.count, self._recent_mean = force_kgf, 0, force_kgf
        elif abs(self._recent_mean - mean.value) > 0.6 * half_interval_kgf:
            mean.value, mean.count = self._recent_mean, _SHORT_MEMORY
        return mean.update(force_kgf)


class DriftMonitor:
    """Warns while the mean difference between estimate and load exceeds both 2% and half the interval."""

    def __init__(self) -> None:
        self._excess = RunningMean()
        self._is_warning = False

    def update(self, force_kgf: float, half_interval_kgf: float, measured_kgf: float) -> str:
        if math.isnan(measured_kgf):
            return ""
        excess_kgf = self._excess.update(force_kgf - measured_kgf)
        limit_kgf = max(_DRIFT_FRACTION * force_kgf, half_interval_kgf) * (0.7 if self._is_warning else 1)
        self._is_warning = self._excess.count >= _MIN_DRIFT_COUNT and abs(excess_kgf) > limit_kgf
        return f"drift: {describe_excess(excess_kgf)}" if self._is_warning else ""


class LoadComparator:
    """Compares each estimate with the load at its contact."""

    def __init__(self, has_load_cell: bool) -> None:
        self._has_load_cell = has_load_cell
        self.is_measured = has_load_cell
        """False while the load is a constant, which was stated and not measured."""
        self._previous_kgf = self._lag_error_kgf = math.nan
        self._is_contradicted = False

    def observe_load(self, measured_kgf: float) -> None:
        """Call for every contact, whether or not it has a force."""
        change_kgf = abs(measured_kgf - self._previous_kgf)
        self.is_measured |= change_kgf > 0
        # The machine's reading lags the contact, by less than the change since the previous one.
        self._lag_error_kgf = 0.0 if self._has_load_cell or math.isnan(change_kgf) else change_kgf
        self._previous_kgf = measured_kgf

    def check_contradiction(self, force_kgf: float, half_interval_kgf: float) -> bool:
        """Return True if the observed load contradicts the force. It is released at half the threshold."""
        limit_kgf = max(_CONTRADICTION_FRACTION * force_kgf, 2 * half_interval_kgf)
        limit_kgf *= 0.5 if self._is_contradicted else 1
        limit_kgf += min(self._lag_error_kgf, limit_kgf)
        self._is_contradicted = abs(force_kgf - self._previous_kgf) > limit_kgf
        return self._is_contradicted


def describe_excess(excess_kgf: float) -> str:
    side = "above" if excess_kgf > 0 else "below"
    return f"the estimate is {abs(excess_kgf):.0f} kgf {side} the measured load"


class SpeedChangeMonitor:
    """Bounds the error of the period, which is measured over the revolution before a contact."""

    def __init__(self, gain_sd: float) -> None:
        self._gain_sd = gain_sd
        self._periods_s = [math.nan] * 3
        self._log_gain = math.nan

    def update(self, period_s: float, log_gain: float) -> float:
        """Return the largest recent change of log(period). `log_gain` is NaN unless the contact is clean."""
        oldest, older, old = self._periods_s
        self._periods_s = [older, old, period_s]
        first, second, third = math.log(older / oldest), math.log(old / older), math.log(period_s / old)
        # The depth follows the speed at once, so it reveals a change that has only just begun.
        step = log_gain - self._log_gain
        if not math.isnan(log_gain):
            self._log_gain = log_gain if math.isnan(step) else self._log_gain + step / _SHORT_MEMORY
        sudden_change = abs(step) - 4 * self._gain_sd
        return max(0.0, abs(first), abs(second), abs(third), abs(third - second), sudden_change)  # skips NaN
