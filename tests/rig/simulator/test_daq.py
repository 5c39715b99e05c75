import numpy as np
import pytest
import tomlkit
from nptdms import TdmsFile

from rig import settings
from tests.rig.daq_fixtures import make_chassis_text
from tests.rig.rigs import single_take


def test_a_run_on_a_chassis_is_controlled_by_its_channels_and_stored_with_their_settings(simulated_rig):
    document = tomlkit.parse(make_chassis_text(["radial", "load_cell", "tread", "drum"]))
    document["machine"]["load"]["measured_by"] = "load_cell"
    document["machine"]["speed"]["measured_by"] = "drum"
    del document["scpi"]["drum"]["read"]["temperature"]
    trial = simulated_rig.run(single_take, rig=settings.parse_settings(tomlkit.dumps(document)))
    (take,) = trial.takes
    assert take.trainable
    assert [channel.setup for channel in take.tracks[0].channels] == [
        channel.setup for channel in trial.simulation.daq.track.channels
    ]
    file = TdmsFile.read(trial.campaign.get_recording_path(take))
    radial, readings = file["signals"]["radial"], file["readings"]
    assert (radial.raw_data.dtype, len(radial)) == (np.int32, 6 * 10_240)
    assert (radial.properties["daq_terminal"], radial.properties["daq_excitation"]) == (
        "pseudodifferential",
        0.002,
    )
    assert readings["speed_m_s"][:] == pytest.approx(take.conditions.speed_m_s, rel=0.01)
    assert readings["temperature_k"][:].mean() == pytest.approx(
        file["signals"]["tread"][:].mean() + 273.15, abs=0.05
    )
