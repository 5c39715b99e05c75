"""Stored identities that no released run has. tests/released covers those of the built-in axes."""

from rig.scripting import steps
from rig.scripting.step_identity import get_step_identity


def test_further_axes_are_stored_in_si_and_in_alphabetical_order():
    reach = steps.Reach({"slip": 0.01, "camber": -0.0349066, "load": 2941.995})
    assert get_step_identity(reach) == "reach 300 kgf, camber -0.0349066, slip 0.01"
    assert get_step_identity(steps.Tolerance({"camber": (0.0, 0.002)})) == "tolerance: camber -0 +0.002"
