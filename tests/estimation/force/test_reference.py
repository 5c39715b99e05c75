import subprocess
import sys

import pytest

from acquisition.blocks import Conditions
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from rig.jobs import models
from rig.jobs.files import import_files
from tests.support import SHARED, add_recording, needs_shared

pytestmark = needs_shared
RING, WORKING = SHARED / "data" / "ring-tire", SHARED / "data" / "working-tire"


@pytest.fixture(scope="module")
def ring_model(tmp_path_factory):
    """Trained for a fifth of the default epochs."""
    directory = tmp_path_factory.mktemp("ring")
    import_files((), directory / "train", table=RING / "train.csv")
    models.train(
        "force", directory / "train", directory / "force.model", settings={"epochs": "2", "trees": "5"}
    )
    return directory / "force.model"


def assert_targets_hold(tire, name, model_path, directory, *target_kgf):
    import_files((), directory / name, table=tire / f"{name}.csv")
    models.estimate(directory / name, model_path, directory / "forces.csv")
    arguments = [
        SHARED / "score.py",
        "forces",
        directory / "forces.csv",
        tire / f"{name}-truth.csv",
        *target_kgf,
    ]
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_targets_hold_on_the_ring_tires_unseen_states(ring_model, tmp_path):
    assert_targets_hold(RING, "unseen", ring_model, tmp_path)


def test_the_working_tires_targets_hold_when_it_is_warm_worn_and_replaced(tmp_path):
    """With the linear method, which trains in seconds."""
    parent, adapted = tmp_path / "parent.model", tmp_path / "adapted.model"
    import_files((), tmp_path / "train", table=WORKING / "train.csv")
    models.train("force", tmp_path / "train", parent, method="linear")
    assert_targets_hold(WORKING, "unseen", parent, tmp_path, "1.1")
    for name, status in [("worn", "worn tire (rolling radius)"), ("twin", "other tire or sensor")]:
        import_files((), tmp_path / f"{name}-reference", table=WORKING / f"{name}-reference.csv")
        models.adapt(tmp_path / f"{name}-reference", parent, adapted)
        assert_targets_hold(WORKING, name, adapted, tmp_path, "2.5")
        counts = models.estimate(tmp_path / name, parent, tmp_path / "forces.csv")
        assert (counts["ok"], counts.most_common(1)[0][0]) == (0, status)


def test_a_piezo_harvester_gets_no_force_even_under_the_trained_name(ring_model, tmp_path):
    imported = import_files(sorted((SHARED / "data" / "inner-liner").glob("*.tdms")), tmp_path / "piezo")
    with pytest.raises(RefusedError, match="no channel 'radial'"):
        models.estimate(tmp_path / "piezo", ring_model, tmp_path / "forces.csv")
    for entry in imported:
        with Campaign(tmp_path / "piezo").open_recording(entry.recording) as reader:
            signals = {"radial": reader.read_values(["Voltage_3"])[0]}
        # Also at a rate that brings its rotation into the trained range.
        for rate_hz in (10_000, 20_000):
            name = f"{entry.recording.name}_{rate_hz}"
            add_recording(
                tmp_path / "named", name, rate_hz, signals, unit="V", conditions=Conditions(None, 2e5)
            )
    counts = models.estimate(tmp_path / "named", ring_model, tmp_path / "forces.csv")
    assert counts.total() > 0 == counts["ok"]
