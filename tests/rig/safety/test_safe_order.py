import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from acquisition.errors import RefusedError
from rig import settings
from rig.safety.safe_order import plan_transition
from tests.rig.instrument_fixtures import make_custom_rig_text

SETTINGS = settings.parse_settings(make_custom_rig_text())
TOUCH_N, CRAWL_M_S = SETTINGS.ramps.touch_load_n, SETTINGS.ramps.crawl_speed_m_s
STATES = st.fixed_dictionaries(
    {
        "load": st.sampled_from([0.0, 100.0, 2000.0, 4000.0]),
        "pressure": st.sampled_from([1e5, 2e5]),
        "speed": st.sampled_from([0.0, 0.5, 20.0]),
        "camber": st.sampled_from([-0.05, 0.0, 0.05]),
    }
)


def test_the_order_of_load_pressure_and_speed():
    rest, light = {"load": 0, "pressure": 1e5, "speed": 0}, {"load": 2000, "pressure": 2e5, "speed": 20}
    heavy = {"load": 4000, "pressure": 3e5, "speed": 20}
    landing = [("pressure", 2e5), ("load", TOUCH_N), ("speed", CRAWL_M_S), ("load", 2000), ("speed", 20)]
    lifting = [("load", TOUCH_N), ("speed", CRAWL_M_S), ("load", 0), ("speed", 0), ("pressure", 1e5)]
    assert plan_transition(rest, light, SETTINGS) == landing
    assert plan_transition(light, heavy, SETTINGS) == [("pressure", 3e5), ("load", 4000)]
    assert plan_transition(heavy, light, SETTINGS) == [("load", 2000), ("pressure", 2e5)]
    assert plan_transition(light, rest, SETTINGS) == lifting


@given(STATES, STATES)
def test_any_transition_lands_slowly_and_never_twists_a_standing_tire(state, targets):
    assume(not (state["load"] and targets["load"] and not state["speed"] and not targets["speed"]))
    for name, value in plan_transition(dict(state), targets, SETTINGS):
        if name == "load" and not state["load"]:
            assert state["speed"] <= CRAWL_M_S and value <= TOUCH_N
        if name == "camber":
            assert state["speed"] or not state["load"]
            assert not (state["load"] and not targets["load"])  # The load comes off first.
        state[name] = value
    assert state == targets


def test_a_further_axis_cannot_move_under_a_loaded_standing_tire():
    with pytest.raises(RefusedError, match="camber can move only while the tire rolls or is lifted"):
        plan_transition({"load": 2000, "speed": 0, "camber": 0}, {"camber": 0.05}, SETTINGS)
