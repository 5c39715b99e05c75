import textwrap
from functools import partial

import pytest

from rig.jobs import models
from rig.testing import SimulatedRig
from tests.rig.rigs import make_small_settings


@pytest.fixture
def run(tmp_path):
    """The laboratory's own fixture, on the small rig."""
    return partial(SimulatedRig(tmp_path / "campaign").run, rig=make_small_settings())


@pytest.fixture
def script(tmp_path):
    """Saves the body of a protocol, whose first line becomes line 5 of the file."""

    def save_script(body, parameters=""):
        path = tmp_path / "mine.py"
        head = f"import time\nfrom rig import protocol, units as u\n@protocol\ndef mine(rig, {parameters}):\n"
        path.write_text(
            head + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n", encoding="utf-8"
        )
        return path

    return save_script


@pytest.fixture(scope="session")
def force_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("force")
    SimulatedRig(directory / "campaign").run("load_sweep", rig=make_small_settings(), values={"dwell": "8 s"})
    models.train("force", directory / "campaign", directory / "force.model", method="linear")
    return directory / "force.model"
