import numpy as np
import pandas as pd
import pytest

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from estimation.replay import replay_recordings
from rig.jobs import models
from rig.jobs.files import import_files
from tests.estimation.duty_campaigns import RATE_HZ, SPINDLE, make_vibration, simulate_ride
from tests.support import SHARED, add_recording, needs_shared


@pytest.fixture(scope="module")
def surface_model(training_campaign, tmp_path_factory):
    return models.train("maneuver", training_campaign, tmp_path_factory.mktemp("model") / "m")


def test_surfaces_are_classified_from_a_tenth_of_the_recordings(surface_model, held_out_campaign, tmp_path):
    assert "9 of 90 recordings have a label" in surface_model.card.validation
    surface_model.save(tmp_path / "m")
    evaluation, _ = models.evaluate(held_out_campaign, tmp_path / "m", tmp_path)
    assert "27 recordings that training never saw" in evaluation.about
    assert evaluation.scores["accuracy"] >= 0.99
    assert set(evaluation.figures) == {"confusion", "components_by_label", "components_by_damage"}


def test_speed_classes_are_classified_from_a_tenth_of_the_recordings(
    training_campaign, held_out_campaign, tmp_path
):
    models.train("maneuver", training_campaign, tmp_path / "m", targets=["speed_class"], method="fft")
    assert models.evaluate(held_out_campaign, tmp_path / "m", tmp_path)[0].scores["accuracy"] >= 0.96


def test_the_block_size_changes_nothing_and_novel_input_is_unknown(surface_model, tmp_path):
    rough = simulate_ride(5, "rough", duration_s=16)
    signals = {name: rough.values(name) for name in SPINDLE}
    for signal in signals.values():
        signal[8 * RATE_HZ : 12 * RATE_HZ] = np.random.default_rng(0).normal(size=4 * RATE_HZ)
        signal[-1] = np.nan
    add_recording(tmp_path, "a", RATE_HZ, signals)
    [(_, whole)], [(_, cut)] = (
        replay_recordings(Campaign(tmp_path), surface_model, block_samples=n) for n in (10**6, 333)
    )
    assert whole == cut
    assert [item.label for item in whole] == ["rough", "rough", "unknown", "unknown"]


def test_labels_unrelated_to_the_signal_give_no_model(tmp_path):
    for seed in range(20):
        add_recording(
            tmp_path, f"r{seed}", 100, {"acc": make_vibration(seed, 20)}, label=["a", "b", "A", ""][seed % 4]
        )
    with pytest.raises(RefusedError, match=r"no better than chance.*guessing gives 50%"):
        models.train("maneuver", tmp_path, tmp_path / "m", window="1s")


@needs_shared
def test_real_road_surfaces(tmp_path):
    import_files([], tmp_path, table=SHARED / "data/road-surfaces/list.csv")
    card = models.train("maneuver", tmp_path, tmp_path / "m").card
    assert [item.name for item in card.channels] == ["ax", "ay", "az"]
    assert card.scores["accuracy"] > 0.7
    assert models.evaluate(tmp_path, tmp_path / "m")[0].scores == card.scores
    models.estimate(tmp_path, tmp_path / "m", tmp_path / "labels.csv", per_recording=True)
    assert len(pd.read_csv(tmp_path / "labels.csv")) == 47


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": ["rider"]}, "may be label, load, pressure, speed, tire"),
        ({"targets": ["tire"]}, "only the label 'x'"),
        ({"targets": ["load"]}, "Fewer than two values of the load"),
        ({"settings": {"edges": "40km/h"}}, "the target is label"),
        ({"window": "5s"}, "b has 1 windows"),
    ],
)
def test_invalid_targets_are_refused(tmp_path, options, message):
    for label, seconds in [("a", 60), ("b", 5)]:
        add_recording(
            tmp_path, label, 100, {"acc": make_vibration(0, seconds)}, label=label, tags={"tire": "x"}
        )
    with pytest.raises(RefusedError, match=message):
        models.train("maneuver", tmp_path, tmp_path / "m", **options)


def test_load_class_is_learned_from_the_tire(training_campaign, tmp_path):
    options = {"targets": ["load"], "settings": {"edges": "250; 350 kgf"}}
    card = models.train("maneuver", training_campaign, tmp_path / "m", channels=["radial"], **options).card
    assert card.scores["accuracy"] > 0.85
