from itertools import product

import numpy as np
import pytest

from learning.model_file import load_model
from rig.jobs import models
from tests.estimation.force.simulation import WITH_LOAD_CELL, simulate_take


@pytest.fixture(scope="session")
def campaign(tmp_path_factory):
    """Six loads at two pressures and two speeds, at shuffled temperatures, and two checks between them."""
    directory = tmp_path_factory.mktemp("force") / "campaign"
    temperatures_c = np.random.default_rng(0).permutation(np.linspace(25, 75, 24))
    options = {"channels": WITH_LOAD_CELL}
    for seed, state in enumerate(product(range(150, 451, 60), (200, 230), (40, 70))):
        take = simulate_take(9, *state, temperatures_c[seed], seed=seed, **options)
        take.save(directory, f"take_{seed}", tire="A1", sensor="S1")
    simulate_take(8, 240, 210, 50, seed=100, **options).save(directory, "check_1", role="check")
    simulate_take(8, 365, 220, 60, seed=101, **options).save(directory, "check_2", role="check")
    return directory


@pytest.fixture(scope="session")
def model_path(campaign):
    models.train("force", campaign, campaign.parent / "force.model", settings={"epochs": "3"})
    return campaign.parent / "force.model"


@pytest.fixture(scope="session")
def model(model_path):
    return load_model(model_path)


@pytest.fixture(scope="session")
def small_campaign(tmp_path_factory):
    directory = tmp_path_factory.mktemp("force") / "small"
    for seed, load_kgf in enumerate((150, 240, 330, 420)):
        simulate_take(4, load_kgf, seed=seed, channels=["radial", "load_cell"]).save(
            directory, f"take_{seed}"
        )
    return directory
