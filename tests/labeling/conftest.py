import shutil

import pytest

from acquisition.campaign import Campaign
from benchmarks.labeling import simulate_campaign
from labeling.campaigns import label
from rig.simulator import Tire


@pytest.fixture(scope="session")
def labeled(tmp_path_factory):
    """A labeled campaign of six takes, take_0 to take_5, and its truth. Leave it unchanged."""
    directory = tmp_path_factory.mktemp("labeled") / "campaign"
    truth = simulate_campaign(directory, Tire(), (40, 70), (150, 280, 420), {}, seconds=15, seed=0)
    return label(Campaign(directory)), truth


@pytest.fixture
def campaign(labeled, tmp_path):
    """A copy of it to change."""
    return Campaign(shutil.copytree(labeled[0].campaign.directory, tmp_path / "campaign"))


@pytest.fixture
def progress_stages():
    """A progress callback that lists the stages it was told of, with the size of each."""

    class Stages(dict):
        def __call__(self, what, done, total):
            self[what] = total

    return Stages()
