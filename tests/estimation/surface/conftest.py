import numpy as np
import pytest

from rig.jobs import models
from tests.estimation.road_signals import RATE_HZ, make_surface_signal
from tests.support import add_recording


@pytest.fixture(scope="session")
def surfaces(tmp_path_factory):
    """A campaign with four runs on each of two roads, and the default model of it."""
    directory, random = tmp_path_factory.mktemp("surfaces"), np.random.default_rng(0)
    for number, road in enumerate(["gravel", "tarmac"] * 4):
        add_recording(
            directory / "campaign",
            f"run{number}",
            RATE_HZ,
            {"az": make_surface_signal(road, 20, random)},
            label=road,
        )
    models.train("surface", directory / "campaign", directory / "model")
    return directory / "campaign", directory / "model"
