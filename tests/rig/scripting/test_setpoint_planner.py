import math
import pickle

import numpy as np
import pytest

from acquisition.errors import RefusedError
from rig import settings
from rig.scripting import steps
from rig.scripting.setpoint_planner import SetpointPlanner, SetpointRefusedError
from tests.rig.instrument_fixtures import make_custom_rig_text

SETTINGS = settings.parse_settings(make_custom_rig_text())
DEGREE = math.radians(1)


def admit_steps(*script_steps):
    planner = SetpointPlanner(SETTINGS)
    for step in script_steps:
        planner.admit_step(step)
    return planner.targets


def make_trace(**columns):
    arrays = {name: np.array(column, dtype=float) for name, column in columns.items()}
    return steps.Follow(np.arange(3.0) * 10, arrays, None)


@pytest.mark.parametrize(
    ("name", "value"), [("load", 1.5), ("pressure", 1500.0), ("speed", 0.01), ("camber", -0.02 * DEGREE)]
)
def test_a_setpoint_too_small_to_hold_is_refused(name, value):
    with pytest.raises(SetpointRefusedError, match=f"{name} of .* too small") as refusal:
        admit_steps(steps.Section("Part 1"), steps.Reach({name: value}))
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (copy.signal, copy.value_si) == (name, value) and str(copy).startswith("Part 1: ")


def test_a_skim_load_and_a_computed_zero_are_admitted():
    assert admit_steps(steps.Reach({"load": 100.0, "camber": math.sin(math.pi)}))["load"] == 100.0


def test_a_trace_may_pass_through_small_values_except_of_the_load():
    assert admit_steps(make_trace(speed=[0, 0.01, 5], camber=[-DEGREE, 1e-5, DEGREE]))["speed"] == 5
    with pytest.raises(RefusedError, match="too small"):
        admit_steps(make_trace(load=[2000, 1.5, 2000]))


@pytest.mark.parametrize(("degrees", "key"), [(-6.5, "min"), (6.5, "max")])
def test_a_further_axis_has_both_limits(degrees, key):
    with pytest.raises(RefusedError, match=rf"camber of {degrees} deg .*machine\.camber\.{key}"):
        admit_steps(steps.Reach({"camber": degrees * DEGREE}))


@pytest.mark.parametrize("step", [steps.Reach({"camber": DEGREE}), make_trace(camber=[0, DEGREE, 0])])
def test_a_further_axis_moves_only_while_the_tire_rolls_or_is_lifted(step):
    admit_steps(step)
    admit_steps(steps.Reach({"load": 2000.0, "speed": 5.0}), step)
    with pytest.raises(RefusedError, match="rolls or is lifted"):
        admit_steps(steps.Reach({"load": 2000.0}), step)
