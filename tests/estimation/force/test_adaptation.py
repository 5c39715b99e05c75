import pandas as pd
import pytest

from acquisition.errors import RefusedError
from learning.model_file import load_model
from rig.jobs import models
from rig.simulator import Tire
from tests.estimation.force.simulation import (
    compute_coverage,
    compute_errors_kgf,
    select_ok,
    simulate_take,
    stream_estimates,
)
from tests.support import run_tirerig


def record_references(directory, loads_kgf=(190, 380), *, identity="", stated_factor=1, **options):
    for load_kgf in loads_kgf:
        take = simulate_take(8, load_kgf, seed=load_kgf, **options)
        take.readings.values[:, 0] *= stated_factor
        take.save(directory, f"reference_{load_kgf}", tire=identity)
    return directory


@pytest.mark.parametrize("tire", [Tire(tread_loss_m=0.005), Tire(specimen=1)])
def test_an_adapted_model_is_accurate_at_other_states_of_its_tire_and_refuses_the_parents(
    model_path, tmp_path, tire
):
    adapted = models.adapt(record_references(tmp_path / "references", tire=tire), model_path, tmp_path / "m")
    for state in [(225, 42, 70), (205, 68, 30)]:
        take = simulate_take(10, lambda t: 165 + 27 * t, *state, tire=tire)
        estimates = stream_estimates(adapted, take)
        assert len(select_ok(estimates)) > 0.9 * len(take.centres)
        assert abs(compute_errors_kgf(take, estimates)).mean() < 1.5
        assert compute_coverage(take, estimates) > 0.9
    assert not select_ok(stream_estimates(adapted, simulate_take(4)))


def test_the_command_writes_a_card_with_the_parent_the_references_and_the_new_identity(
    model_path, model, tmp_path
):
    references = record_references(tmp_path / "references", identity="B2", tire=Tire(specimen=1))
    refused = run_tirerig("estimate", references, "--model", model_path, "--csv", tmp_path / "forces.csv")
    assert refused.returncode == 2
    assert "'A1', not 'B2'" in refused.stderr
    assert "tirerig adapt" in refused.stderr
    assert run_tirerig("adapt", references, "--model", model_path, "--out", tmp_path / "m").returncode == 0
    card = load_model(tmp_path / "m").card
    assert (card.parent, card.tire) == (model.identity, "B2")
    assert set(card.reference_takes) == {"reference_190", "reference_380"}
    assert models.estimate(references, tmp_path / "m", tmp_path / "forces.csv")["ok"] > 90


def test_in_a_campaign_of_two_tires_only_the_models_own_gets_a_force(model_path, tmp_path):
    record_references(tmp_path / "mixed", [190], identity="A1")
    record_references(tmp_path / "mixed", [380], identity="B2")
    models.estimate(tmp_path / "mixed", model_path, tmp_path / "forces.csv")
    rows = pd.read_csv(tmp_path / "forces.csv").set_index("recording")
    assert (rows.status["reference_190"] == "ok").mean() > 0.9
    assert rows.status["reference_380"] == "other tire or sensor"
    assert "tirerig adapt" in rows.warning["reference_380"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loads_kgf": [300]}, "each of two loads"),
        ({"loads_kgf": [280, 310]}, "each of two loads"),
        ({"temperature_c": 110}, "reference_190 is not in the model's range: outside trained temperature"),
        ({"stated_factor": 2}, "too much to adapt"),
        ({"channels": ["radial"]}, "no channel 'circumferential'"),
        ({"faults": ["flat-lead@0s"]}, "clean contact"),
    ],
)
def test_unsuitable_references_are_refused(model_path, tmp_path, options, cause):
    with pytest.raises(RefusedError, match=cause):
        models.adapt(record_references(tmp_path / "references", **options), model_path, tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_no_output_replaces_the_model_or_a_file_of_the_campaign(campaign, model_path):
    journal = campaign / "journal.jsonl"
    before = model_path.read_bytes(), journal.read_bytes()
    for path in (model_path, journal):
        for job in (models.adapt, models.estimate, models.evaluate):
            with pytest.raises(RefusedError, match="never overwritten"):
                job(campaign, model_path, path)
    with pytest.raises(RefusedError, match="never overwritten"):
        models.train("force", campaign, journal)
    assert (model_path.read_bytes(), journal.read_bytes()) == before
