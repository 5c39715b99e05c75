"""Detects a burst, a leak, and load on an underinflated tire."""

import math
from collections import deque
from statistics import median_low
from typing import NamedTuple

from acquisition.signals import PRESSURE
from rig.machine.interface import Reading
from rig.safety.debounce import MAX_HOLD_S, Debouncer
from rig.safety.safe_order import step_toward
from rig.safety.trips import TripCause, TripError
from rig.settings import Settings

MEDIAN_WINDOW_S = 2 * MAX_HOLD_S  # One held sample cannot move the median of this window.
_ATMOSPHERE_PA = 101_325.0
_MIN_FALL_INTERVAL_S = 0.15  # At the default burst rate, the fall in this time exceeds a 1 psi step.
_MAX_GAUGE_INTERVAL_S = 1.0
_MIN_COLLAPSE_S = 0.075  # The third poll at 20 Hz, and the second on a slower link.
_MIN_PRESSURE_TOLERANCES = 3
_MAX_COOLING_K_S = 2.0


class AirState(NamedTuple):
    """What the pressure should do. `rig.control.air.AirSupply` owns it."""

    setpoint_pa: float = math.inf  # The regulator may vent down to this. Infinite while capped.
    expected_pa: float = math.nan  # NaN while the pressure is being changed.
    capped_temperature_k: float = math.nan  # The tire's temperature at `expected_pa`, if capped.


class AirInterlock:
    def __init__(self, settings: Settings) -> None:
        self._burst_rate_pa_s = settings.interlocks.burst_rate_pa_s
        self._leak_pa = settings.interlocks.leak_pa
        margin_pa = _MIN_PRESSURE_TOLERANCES * settings.axes["pressure"].tolerance
        self._min_loaded_pa = settings.tire.min_pressure_pa - margin_pa
        self._times_s: deque[float] = deque()
        self._pressures_pa: deque[float] = deque()
        self._onset: tuple[float, float] | None = None  # time and pressure of the first low reading
        self._cooling_k = self._checked_s = 0.0
        self._leak, self._underinflation = Debouncer(), Debouncer()

    def check_reading(self, reading: Reading, time_s: float, air: AirState, is_loaded: bool) -> None:
        pressure_pa, time_s = reading.values["pressure"], time_s - reading.ages_s["pressure"]
        if "pressure" not in reading.typed and not math.isnan(pressure_pa):
            self._check_burst(pressure_pa, time_s, air.setpoint_pa)
            self._check_leak(pressure_pa, time_s, air, reading.values.get("temperature", math.nan))
        if not (is_loaded and pressure_pa < self._min_loaded_pa):
            self._underinflation.sample_count = 0
        elif self._underinflation.confirm_sample(pressure_pa, time_s):
            measured = PRESSURE.format_value(pressure_pa)
            raise TripError(TripCause.LEAK, f"The tire is loaded at {measured}, below tire.min_pressure.")

    def _check_burst(self, pressure_pa: float, time_s: float, setpoint_pa: float) -> None:
        """A reading that is `interlocks.leak` below the recent median needs a later one to confirm it.

        The pressure either goes on falling at the burst rate, or it has collapsed by more than that rate
        allows between two samples of a slow gauge, and stays there.
        """
        self._times_s.append(time_s)
        self._pressures_pa.append(pressure_pa)
        while self._times_s[0] < time_s - MEDIAN_WINDOW_S:
            self._times_s.popleft()
            self._pressures_pa.popleft()
        reference_pa = setpoint_pa
        if reference_pa - pressure_pa > self._leak_pa:
            reference_pa = min(reference_pa, median_low(self._pressures_pa))
        if reference_pa - pressure_pa <= self._leak_pa:
            self._onset = None
            return
        onset_s, onset_pa = self._onset = self._onset or (time_s, pressure_pa)
        elapsed_s, rate_pa_s = time_s - onset_s, self._burst_rate_pa_s
        is_falling = onset_pa - pressure_pa > rate_pa_s * max(elapsed_s, _MIN_FALL_INTERVAL_S)
        has_collapsed = reference_pa - pressure_pa > rate_pa_s * _MAX_GAUGE_INTERVAL_S
        if is_falling or (has_collapsed and elapsed_s >= _MIN_COLLAPSE_S):
            before, after = PRESSURE.format_value(reference_pa), PRESSURE.format_value(pressure_pa)
            raise TripError(TripCause.BURST, f"Burst: the pressure fell from {before} to {after}.")

    def _check_leak(self, pressure_pa: float, time_s: float, air: AirState, temperature_k: float) -> None:
        expected_pa = air.expected_pa
        if math.isnan(air.capped_temperature_k):
            self._cooling_k = 0.0
        else:  # Capped air follows the gas law as it cools. The rate limit suppresses outliers.
            cooling_k = max(0.0, air.capped_temperature_k - temperature_k)
            max_change_k = _MAX_COOLING_K_S * max(time_s - self._checked_s, 0.0)
            self._cooling_k = step_toward(self._cooling_k, cooling_k, max_change_k)
            ratio = 1 - self._cooling_k / air.capped_temperature_k
            expected_pa = (expected_pa + _ATMOSPHERE_PA) * ratio - _ATMOSPHERE_PA
        self._checked_s = time_s
        if not pressure_pa < expected_pa - self._leak_pa:
            self._leak.sample_count = 0
        elif self._leak.confirm_sample(pressure_pa, time_s):
            measured, expected = PRESSURE.format_value(pressure_pa), PRESSURE.format_value(expected_pa)
            raise TripError(TripCause.LEAK, f"Leak: the pressure is {measured}, and should be {expected}.")
