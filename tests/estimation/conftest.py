import pytest

from rig.jobs import models
from tests.estimation.duty_campaigns import make_mixed_duty


@pytest.fixture(scope="session")
def training_campaign(tmp_path_factory):
    """Mixed duty in which a tenth of the recordings have labels."""
    return make_mixed_duty(tmp_path_factory.mktemp("training"), seed=1, repeats=10, labeled=1)


@pytest.fixture(scope="session")
def held_out_campaign(tmp_path_factory):
    return make_mixed_duty(tmp_path_factory.mktemp("unseen"), seed=2, repeats=3, labeled=3)


@pytest.fixture(scope="session")
def fatigue_model(training_campaign, tmp_path_factory):
    return models.train("fatigue", training_campaign, tmp_path_factory.mktemp("model") / "fatigue.model")
