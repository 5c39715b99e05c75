"""The latest reading of the machine, and averages from which outliers and run-out are removed."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import islice

from rig.machine.interface import Reading
from rig.safety.debounce import Debouncer
from rig.settings import Settings

_MIN_AVERAGE_S, _MAX_AVERAGE_S = 1.0, 5.0  # The window is extended to whole revolutions.
_MAX_HISTORY_COUNT = 512  # `_MAX_AVERAGE_S` at the highest rate of a drive
_MIN_ROLLING_M_S = 0.5
_OUTLIER_STEP_FACTOR = 3.0
_STEP_DECAY = 0.97  # per reading
_MAX_RESOLUTION_TOLERANCES = 3.0
_QUANTIZATION_ERROR_STEPS = 0.7  # Half a step, and some noise.


class OutlierFilter:
    """Holds the last value while a jump, much larger than the recent steps, is not yet confirmed.

    `resolution` is the smallest step seen, and at most `max_resolution`. `history` is newest first.
    """

    def __init__(self, max_resolution: float) -> None:
        self.value, self.resolution = math.nan, max_resolution
        self.history: deque[float] = deque(maxlen=_MAX_HISTORY_COUNT)
        self._recent_step = 0.0
        self._debouncer = Debouncer()

    def add_value(self, value: float, time_s: float) -> None:
        step = abs(value - self.value)
        self._recent_step = recent_step = self._recent_step * _STEP_DECAY
        if not step > _OUTLIER_STEP_FACTOR * recent_step or self._debouncer.confirm_sample(value, time_s):
            self.value, self._debouncer.sample_count = value, 0
            if step > recent_step:
                self._recent_step = step
            if 0.0 < step < self.resolution:
                self.resolution = step
        self.history.appendleft(self.value)


class ReadingHistory:
    def __init__(self, settings: Settings, reading: Reading, time_s: float) -> None:
        self._circumference_m = math.pi * settings.tire.diameter_m
        self._stale_s = settings.interlocks.stale_s
        tolerances = {name: axis.tolerance for name, axis in settings.axes.items()}
        self._filters = {
            name: OutlierFilter(_MAX_RESOLUTION_TOLERANCES * tolerances.get(name, 0.0))
            for name in settings.signals
        }
        self._times_s: deque[float] = deque()
        self.append(reading, time_s)

    def append(self, reading: Reading, time_s: float) -> None:
        self.latest = reading
        values = reading.values
        for name, outlier_filter in self._filters.items():
            outlier_filter.add_value(values[name], time_s)
        self._times_s.appendleft(time_s)
        while self._times_s[-1] < time_s - _MAX_AVERAGE_S:
            self._times_s.pop()

    def get_value(self, name: str) -> float:
        """Return the latest value that is not an outlier. A typed value is never filtered."""
        return self.latest.values[name] if name in self.latest.typed else self._filters[name].value

    def get_max_value(self, name: str) -> float:
        """Return the highest value of the last few seconds that is not an outlier."""
        return max(islice(self._filters[name].history, len(self._times_s)))

    def get_quantization_error(self, axis: str) -> float:
        """Return how far the steps of this axis's gauge can put a reading from the true value."""
        return _QUANTIZATION_ERROR_STEPS * self._filters[axis].resolution

    def get_averages(self, names: Iterable[str]) -> dict[str, float]:
        """Return each signal's mean over the last whole revolutions, or NaN if it is stale."""
        speed_m_s, times_s = abs(self.get_value("speed")), self._times_s
        revolution_s = self._circumference_m / speed_m_s if speed_m_s > _MIN_ROLLING_M_S else _MIN_AVERAGE_S
        window_s = math.ceil(_MIN_AVERAGE_S / revolution_s) * revolution_s
        interval_s = (times_s[0] - times_s[-1]) / max(len(times_s) - 1, 1)
        count = max(round(window_s / interval_s), 1) if interval_s else 1
        count, averages = min(count, len(times_s), _MAX_HISTORY_COUNT), {}
        for name in names:
            if name in self.latest.typed:  # Manually entered values are not averaged.
                averages[name] = self.latest.values[name]
            elif self.latest.ages_s[name] > self._stale_s:
                averages[name] = math.nan
            else:
                averages[name] = sum(islice(self._filters[name].history, count)) / count
        return averages
