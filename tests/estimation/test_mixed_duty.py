import pandas as pd

from acquisition.campaign import Campaign
from rig.jobs import models, running

SHORT = {"surfaces": "dry, rough", "speeds": "30;40 km/h", "loads": "200;220 kgf", "dwell": "4s"}


def test_the_protocol_collects_what_both_tasks_need_and_they_run_live_as_replayed(tmp_path):
    training, live = tmp_path / "training", tmp_path / "live"
    running.run("mixed_duty", training, simulate=True, values=SHORT | {"repeats": "2"})
    takes = [recording for recording in Campaign(training).list_recordings() if recording.trainable]
    labeled = {(recording.label, recording.tags["speed_class"]) for recording in takes if recording.label}
    assert labeled == {(surface, speed) for surface in ("dry", "rough") for speed in ("30 km/h", "40 km/h")}
    assert sum(not recording.label and not recording.tags for recording in takes) == 4

    paths = [tmp_path / "fatigue", tmp_path / "maneuver"]
    for path in paths:
        models.train(path.name, training, path, window="1s", method="fft")
    once = SHORT | {"surfaces": "rough", "repeats": "1"}
    run = running.run("mixed_duty", live, simulate=True, values=once, models=paths, seed=1)
    for path, used in zip(paths, run.models, strict=True):
        models.estimate(live, path, tmp_path / "replayed.csv")
        stored = pd.read_csv(run.directory / used.estimates)
        assert len(stored) > 20
        pd.testing.assert_frame_equal(stored, pd.read_csv(tmp_path / "replayed.csv"))
