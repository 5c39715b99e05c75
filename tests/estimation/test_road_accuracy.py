"""The default methods on the measured sets, and live on the simulated rig at states left out."""

import csv

import pytest

from acquisition.campaign import Campaign
from rig.jobs import files, models, running
from tests.support import SHARED, needs_shared


@needs_shared
@pytest.mark.parametrize(
    ("task", "data", "min_accuracy"),
    [("surface", "road-surfaces", 0.91), ("anomaly", "road-anomalies", 0.845)],
)
def test_measured_data_is_classified_with_a_calibrated_confidence(tmp_path, task, data, min_accuracy):
    files.import_files((), tmp_path / "campaign", table=SHARED / "data" / data / "list.csv")
    scores = models.train(task, tmp_path / "campaign", tmp_path / "model").card.scores
    assert scores["accuracy"] >= min_accuracy
    assert scores["calibration_error"] < 0.12
    assert scores["confident_errors"] <= 0.02
    assert scores.get("accuracy_new_conditions", 1) > 0.65
    assert scores.get("log_found", 1) > 0.78


def test_shipped_protocols_train_models_that_run_live_side_by_side(tmp_path):
    states = {
        "speeds": "45;60 km/h",
        "loads": "250;350 kgf",
        "check_speeds": "52 km/h",
        "check_loads": "300 kgf",
    }
    few = {
        "surface": ("road_surfaces", {"dwell": "10 s"}),
        "anomaly": ("road_anomalies", {"surfaces": "dry"}),
    }
    for task, (protocol, values) in few.items():
        running.run(protocol, tmp_path / task, simulate=True, yes=True, values=states | values)
        models.train(task, tmp_path / task, tmp_path / f"{task}.model")
    assert models.evaluate(tmp_path / "surface", tmp_path / "surface.model")[0].scores["accuracy"] == 1

    new = {"speeds": "50 km/h", "loads": "280 kgf", "surfaces": "dry", "strikes": "5"}
    trained = [tmp_path / "surface.model", tmp_path / "anomaly.model"]
    run = running.run(
        "road_anomalies",
        tmp_path / "live",
        simulate=True,
        yes=True,
        values=states | new,
        models=trained,
        seed=5,
    )
    scores = models.evaluate(tmp_path / "live", trained[1])[0].scores
    assert (scores["events"], scores["found"], scores["false_alarms_per_hour"]) == (20, 1, 0)
    assert scores["found_and_named"] >= 0.9
    takes = {
        recording.name
        for recording in Campaign(tmp_path / "live").list_recordings()
        if recording.role != "transition"
    }
    for model, used in zip(trained, run.models, strict=True):
        models.estimate(tmp_path / "live", model, tmp_path / "replayed.csv")
        live, replayed = (
            list(csv.DictReader(path.read_text().splitlines()))
            for path in (run.directory / used.estimates, tmp_path / "replayed.csv")
        )
        assert live == replayed
        assert {row["recording"] for row in live} >= takes
