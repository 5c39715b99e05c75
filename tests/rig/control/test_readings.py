import math

from hypothesis import given
from hypothesis import strategies as st

from rig.control.readings import ReadingHistory
from rig.machine.interface import Reading
from rig.simulator.simulation import get_default_settings

SETTINGS = get_default_settings()
STEADY_VALUES = {"load": 3000.0, "pressure": 2e5, "speed": 15.0, "temperature": 300.0, "travel": 0.01}


def average_loads(loads_n, poll_s=0.05):
    """Return the average load after each reading."""
    ages_s = dict.fromkeys(STEADY_VALUES, 0.0)
    history, averages = ReadingHistory(SETTINGS, Reading(values=STEADY_VALUES, ages_s=ages_s), 0.0), []
    for index, load_n in enumerate(loads_n, 1):
        history.append(Reading(values=STEADY_VALUES | {"load": load_n}, ages_s=ages_s), index * poll_s)
        averages.append(history.get_averages(["load"])["load"])
    return averages


@given(st.floats(-1e5, 1e5), st.integers(1, 20))
def test_one_outlier_leaves_the_average_in_tolerance_even_if_a_slow_gauge_holds_it(error_n, poll_count):
    loads_n = [3000 + 3 * math.sin(index) for index in range(120)]
    loads_n[60 : 60 + poll_count] = [3000 + error_n] * poll_count
    assert max(abs(average - 3000) for average in average_loads(loads_n)) < SETTINGS.axes["load"].tolerance


@given(st.sampled_from([0.05, 0.1, 0.25]), st.sampled_from([0.0, 3.0]))
def test_a_real_step_reaches_the_average_at_any_poll_rate(poll_s, noise_n):
    loads_n = [3000.0] * 100 + [4000 + noise_n * math.sin(index) for index in range(round(3 / poll_s))]
    assert abs(average_loads(loads_n, poll_s)[-1] - 4000) < 3.1
