"""Measurement errors of the machine's own instruments: quantisation, slow updates, outliers, NaN and sign."""

import random
from dataclasses import dataclass
from math import inf, nan

_MIN_OUTLIER_INTERVAL_S = 1.0  # So that each outlier is a single reading.


@dataclass(frozen=True)
class Gauge:
    """The default is an ideal instrument. Amounts are in the signal's SI unit."""

    resolution: float = 0.0
    update_interval_s: float = 0.0
    noise: float = 0.0  # Standard deviation, added before quantisation.
    outlier_probability: float = 0.0  # For each reading.
    outlier_size: float = 0.0  # The largest error of an outlier, which has either sign.
    nan_probability: float = 0.0  # For each reading.
    gain: float = 1.0  # -1 inverts the sign.


class GaugeSampler:
    def __init__(self, gauge: Gauge, seed: int | str = 0) -> None:
        self.gauge = gauge
        self._random = random.Random(seed)
        self._held_value = nan
        self._updated_at_s = self._outlier_at_s = -inf

    def take_reading(self, true_value: float, time_s: float) -> float:
        """Return the reading at `time_s`, which must not decrease from call to call."""
        gauge, generator = self.gauge, self._random
        if time_s - self._updated_at_s >= gauge.update_interval_s - 1e-9:
            value = gauge.gain * true_value + (generator.gauss(0, gauge.noise) if gauge.noise else 0.0)
            self._held_value = (
                round(value / gauge.resolution) * gauge.resolution if gauge.resolution else value
            )
            self._updated_at_s = time_s
        if gauge.nan_probability and generator.random() < gauge.nan_probability:
            return nan
        may_be_outlier = gauge.outlier_probability and time_s - self._outlier_at_s >= _MIN_OUTLIER_INTERVAL_S
        if may_be_outlier and generator.random() < gauge.outlier_probability:
            self._outlier_at_s = time_s
            return self._held_value + gauge.outlier_size * generator.uniform(-1, 1)
        return self._held_value
