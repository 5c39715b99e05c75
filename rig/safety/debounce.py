"""Distinguishes a real excursion from one wrong sample, without knowing the gauge's update rate."""

import math

MAX_HOLD_S = 1.5
"""Longer than a gauge holds one sample. A value that stays unchanged for this long is real."""
_MIN_SAMPLE_COUNT = 3


class Debouncer:
    """Confirms a condition that has held for three distinct values in a row, or for `MAX_HOLD_S`.

    Distinct values are counted instead of polls, because a slow gauge repeats one sample for many polls.
    """

    def __init__(self) -> None:
        self.sample_count = 0  # The caller sets it to 0 for each reading in which the condition is false.
        self._onset_s = self._last_value = math.nan

    def confirm_sample(self, value: float, time_s: float, min_duration_s: float = 0.0) -> bool:
        """Call for each reading in which the condition is true. Return whether it is confirmed."""
        if not self.sample_count:
            self._onset_s, self._last_value = time_s, math.nan
        self.sample_count += value != self._last_value
        self._last_value = value
        return time_s - self._onset_s >= (
            min_duration_s if self.sample_count >= _MIN_SAMPLE_COUNT else MAX_HOLD_S
        )
