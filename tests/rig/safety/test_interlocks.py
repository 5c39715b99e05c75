"""The interlocks on generated readings. `benchmarks.interlocks` runs the same checks for longer."""

import pytest

from benchmarks.interlocks import FAULTS, SETTINGS, iter_false_trips, run_fault_trial
from rig.machine.interface import Reading
from rig.safety.air_interlock import AirState
from rig.safety.interlocks import Interlocks
from rig.safety.trips import TripError

FIRST_SEED = 10**6  # Not the benchmark's episodes.


def feed_interlocks(name, series):
    """Check a steady state at 20 Hz, with `series` as the values of one signal."""
    values = {"load": 3000.0, "pressure": 2e5, "speed": 15.0, "temperature": 300.0, "travel": 0.01}
    interlocks = Interlocks(SETTINGS, 0.0, pytest.fail)
    for index, value in enumerate(series):
        reading = Reading(values=values | {name: value}, ages_s=dict.fromkeys(values, 0.0))
        interlocks.check_urgent(reading, index * 0.05, values, AirState(2e5, 2e5))


@pytest.mark.parametrize(
    "series",
    [
        [200e3] * 20 + [206e3] + [200e3] * 20,
        [200e3] * 20 + [500e3] * 12 + [200e3] * 20,
        [200e3, 193.1e3, 200e3, 206.9e3, 193.1e3] * 20,
        [200e3] * 20 + [0.0, 0.0] + [200e3] * 20,
    ],
    ids=["6 kPa high", "high and held", "1 psi flicker", "dropout"],
)
def test_a_wrong_pressure_is_no_burst_and_hides_none(series):
    feed_interlocks("pressure", series)
    with pytest.raises(TripError, match="Burst"):
        feed_interlocks("pressure", [*series, 160e3, 115e3])


def test_a_signal_that_oscillates_across_its_limit_trips():
    with pytest.raises(TripError, match=r"limits\.max_travel"):
        feed_interlocks("travel", [0.05, 0.055, 0.065] * 5)


def test_coarse_slow_and_glitching_gauges_cause_no_trip():
    assert list(iter_false_trips(range(FIRST_SEED, FIRST_SEED + 12))) == []


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_trips_in_time_with_its_cause_on_any_gauge(name):
    for seed in range(FIRST_SEED, FIRST_SEED + 4):
        result = run_fault_trial(FAULTS[name], seed)
        assert result.delay_s <= result.deadline_s
