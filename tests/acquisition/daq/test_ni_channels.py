from types import SimpleNamespace

import pytest

from acquisition.daq.interface import AnalogInput
from acquisition.daq.ni_channels import read_setup

STEP_V_V = 0.025 / 2**23


@pytest.mark.parametrize("excitation_v", [2.5, 10])
@pytest.mark.parametrize("is_in_volts", [True, False])
def test_a_bridges_polynomial_may_be_in_volts_or_per_volt_of_excitation(excitation_v, is_in_volts):
    channel = SimpleNamespace(
        name="Mod1/ai0",
        ai_dev_scaling_coeff=[0, STEP_V_V * (excitation_v if is_in_volts else 1)],
        ai_max=0.025,
        ai_resolution=24,
        ai_excit_val=excitation_v,
        ai_coupling=None,
        ai_term_cfg=None,
    )
    bridge = AnalogInput("cell", "ai0", "load", 1e-6, "N", 0, 0.025, "bridge", excitation=excitation_v)
    polynomial, setup = read_setup(channel, bridge, "NI 9237")
    assert (polynomial[1] / STEP_V_V, setup.full_scale_count) == (pytest.approx(1), 2**23)
