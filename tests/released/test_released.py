"""What a release stored opens whole, and its models answer as they did."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from acquisition.campaign import Campaign
from acquisition.dataset import Dataset
from estimation.interface import TASKS
from rig.control import history
from rig.jobs import export, labels, models, reports, running, verifying
from rig.testing import SimulatedRig


@pytest.fixture(params=["format-1"])
def stored(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.zip"), tmp_path)
    return tmp_path


def test_the_campaign_opens_whole(stored):
    campaign = stored / "campaign"
    assert {finding.condition for finding in verifying.verify(campaign)} == {"ok"}
    (run,) = history.runs(Campaign(campaign))
    assert (run.operator, run.outcome, run.at_rest, len(run.takes)) == ("day shift", "done", True, 1)
    data = Dataset(campaign)
    assert data.states()["load [kgf]"].round().tolist() == [300, 265]
    assert data.frame(run.takes[0].recording).shape == (8000, 3)
    assert labels.label(campaign).require_recording("take_3").author.tolist().count("day shift") == 1
    assert export.export(campaign, stored / "live", what="estimates")
    assert "Model force.model" in reports.report(campaign).read_text(encoding="utf-8")


@pytest.mark.parametrize("task", TASKS)
def test_a_model_gives_the_estimates_that_it_gave(stored, task):
    models.estimate(stored / "campaign", stored / f"{task}.model", stored / "now.csv")
    then, now = pd.read_csv(stored / f"{task}.csv"), pd.read_csv(stored / "now.csv")
    assert len(then)
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-3, atol=0)


def test_an_adapted_model_and_labels_of_format_2_give_what_they_gave(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2-force.zip"), tmp_path)
    campaign, now = tmp_path / "campaign", tmp_path / "now.csv"
    models.estimate(campaign, tmp_path / "force.model", now)
    then = pd.read_csv(tmp_path / "force.csv")
    assert (then.status == "ok").sum() > 20
    pd.testing.assert_frame_equal(pd.read_csv(now)[then.columns], then, rtol=1e-4, atol=0)
    (labeler_path,) = campaign.glob("labels/*.model")
    assert labeler_path.name == f"labeler-{labels.label(campaign, csv=now).model.identity}.model"
    then = pd.read_csv(tmp_path / "labels.csv")
    pd.testing.assert_frame_equal(pd.read_csv(now)[then.columns], then)


@pytest.fixture
def interrupted(tmp_path):
    """A script with every step type, its table, and a run of it that tirerig 0.1 left in take 3 of 4."""
    shutil.unpack_archive(Path(__file__).with_name("format-1-interrupted.zip"), tmp_path)
    return tmp_path


def test_an_interrupted_run_resumes_with_its_parameters_answer_and_readings(interrupted):
    campaign = interrupted / "campaign"
    (first,) = history.runs(Campaign(campaign))
    assert (first.outcome, len(first.takes)) == ("interrupted", 2)
    second = SimulatedRig(campaign).run(
        interrupted / "every_step.py",
        rig=first.directory / "rig.toml",
        values={"table": interrupted / "states.csv"},
        resume=True,
        answers=[],
        expect=None,
    )
    assert (second.run.resumes, second.run.tire, second.run.trip) == ("run001", "T-1", "")
    assert [(take.number, take.result) for take in second.run.takes] == [(3, "done"), (4, "done")]
    assert [round(take.conditions.load_n / 9.80665) for take in second.takes] == [200, 260]
    assert {(take.tags["shift"], take.tags["conditioning"]) for take in second.takes} == {
        ("night", "repeated")
    }


def test_an_interrupted_run_resumes_from_its_record_alone(interrupted):
    for name in ("every_step.py", "states.csv"):
        (interrupted / name).unlink()
    plan = running.check_resume(interrupted / "campaign")
    assert running.run(plan, interrupted / "campaign", simulate=True, yes=True).takes[-1].number == 4
