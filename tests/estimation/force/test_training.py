from dataclasses import replace

import numpy as np
import pytest

from acquisition.blocks import Conditions
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import ignore_progress
from acquisition.recording import Channel
from acquisition.signals import TEMPERATURE, Signal
from acquisition.units import N_PER_KGF
from estimation.force.loading import load_training_set
from estimation.force.validation import assign_folds
from estimation.interface import Options
from labeling.campaigns import label
from learning.compatibility import find_range_conflicts
from rig.jobs import models
from rig.simulator import Tire
from tests.estimation.force.simulation import (
    WITH_LOAD_CELL,
    compute_coverage,
    compute_errors_kgf,
    simulate_take,
    stream_estimates,
)
from tests.support import add_recording


def train_linear(directory, **options):
    return models.train("force", directory, directory.parent / "linear.model", method="linear", **options)


def add_import(directory, name, load_kgf, stated_kgf, pressure_pa=200e3, seconds=4, **metadata):
    signal = simulate_take(seconds, load_kgf, seed=load_kgf).values()
    conditions = Conditions(stated_kgf and stated_kgf * N_PER_KGF, pressure_pa)
    add_recording(directory, name, 10_000, {"radial": signal}, conditions=conditions, **metadata)


def test_the_network_beats_the_linear_model_on_loads_left_out(model):
    scores = model.card.scores
    assert scores["MAE [kgf]"] < scores["linear model's MAE [kgf]"] < 1


def test_the_card_tells_what_it_was_trained_on(model):
    card = model.card
    assert card.simulated
    assert set(card.recordings) == {f"take_{number}" for number in range(24)}
    assert card.ranges["load_kgf"] == pytest.approx((150, 450), abs=2)
    assert card.ranges["speed_kmh"] == (40, 70)
    assert card.ranges["temperature [degC]"] == (25, 75)
    assert (card.tire, card.sensor) == ("A1", "S1")
    assert card.validation.endswith(
        "Inputs: radial, circumferential, rotation period, pressure, temperature."
    )


def test_a_disagreement_that_no_signal_explains_is_reported_and_widens_the_interval(campaign, tmp_path):
    model = models.train(
        "force", campaign, tmp_path / "m", method="linear", settings={"exclude": "temperature"}
    )
    assert "no recorded signal explains it" in model.card.validation
    take = simulate_take(10, temperature_c=lambda t: 25 + 5 * t)
    estimates = stream_estimates(model, take)
    assert abs(compute_errors_kgf(take, estimates)).max() > 8
    assert compute_coverage(take, estimates) > 0.95


def test_a_signal_that_matters_is_an_input_and_one_that_does_not_or_that_measures_the_load_is_not(tmp_path):
    random = np.random.default_rng(0)
    signals = Signal("camber", "deg"), Signal("oil", "degC"), Signal("deflection", "mm"), TEMPERATURE
    for seed, load_kgf in enumerate([150, 240, 330, 420] * 4):
        camber_rad = random.uniform(0, 0.07)
        radial = simulate_take(3, load_kgf * (1 + camber_rad), seed=seed).values()
        values = camber_rad, random.uniform(300, 330), load_kgf * 3e-5, 323.0
        stated = dict(zip((signal.name for signal in signals), values, strict=True))
        conditions = Conditions(load_kgf * N_PER_KGF, 200e3, None, stated)
        recording = add_recording(
            tmp_path / "c", f"t{seed}", 10_000, {"radial": radial}, conditions=conditions
        )
        Campaign(tmp_path / "c").declare_recordings([replace(recording, signals=signals)])
    card = train_linear(tmp_path / "c").card
    assert (
        "Inputs: radial, rotation period, pressure, camber. Only checked for range: temperature."
        in card.validation
    )
    assert card.scores["MAE [kgf]"] < 2
    assert find_range_conflicts(card, {"camber": 0.1, "oil": 400})[0].startswith("camber 5.73 deg is outside")


def test_two_tires_are_not_pooled(tmp_path):
    for identity in ("A1", "B2"):
        for load_kgf in (150, 285, 420):
            add_import(tmp_path / "c", f"{identity}_{load_kgf}", load_kgf, load_kgf, tire=identity)
    with pytest.raises(RefusedError, match=r"2 tires \('A1', 'B2'\).*--set tire=NAME"):
        train_linear(tmp_path / "c")
    card = train_linear(tmp_path / "c", settings={"tire": "b2"}).card
    assert (card.tire, set(card.recordings)) == ("B2", {"B2_150", "B2_285", "B2_420"})


def test_a_load_cell_that_is_off_for_part_of_an_import_does_not_give_those_loads(tmp_path):
    for load_kgf in range(150, 451, 100):
        take = simulate_take(5, load_kgf, seed=load_kgf, channels=WITH_LOAD_CELL)
        cell_n = take.values("load_cell") + 400 * (load_kgf == 250) * (np.arange(50_000) > 20_000)
        channels = {"radial": take.values(), Channel("Fz", "N"): cell_n}
        add_recording(tmp_path / "c", f"at_{load_kgf}", 10_000, channels, conditions=take.conditions)
    card = train_linear(tmp_path / "c", targets=["Fz"]).card
    assert "where the load cell departs from the stated load: at_250" in card.validation
    assert card.scores["worst [kgf]"] < 5


def test_validation_leaves_out_whole_loads_and_keeps_the_ends(campaign):
    data = load_training_set(Campaign(campaign), Options("linear"), ignore_progress).data
    folds, _ = assign_folds(data, seed=0)
    pairs = set(zip((data.load_kgf / 30).round() * 30, folds, strict=True))
    assert sorted(pairs) == [(150, -1), (210, 0), (270, 1), (330, 2), (390, 3), (450, -1)]


def test_a_seed_makes_training_repeatable(small_campaign, tmp_path):
    def train_graphs(seed):
        settings = {"epochs": "2", "trees": "3"}
        return models.train("force", small_campaign, tmp_path / "m", seed=seed, settings=settings).graphs

    assert train_graphs(1) == train_graphs(1) != train_graphs(2)


def test_it_trains_on_ramps_by_the_load_cell_on_an_inverted_fast_tire_with_60_hz_hum(tmp_path):
    tire = {"tire": Tire(diameter_m=0.6, polarity=-1), "mains_hz": 60, "channels": ["radial", "load_cell"]}
    for seed, speed_kmh in enumerate((35, 120, 240)):
        take = simulate_take(
            900 / speed_kmh, lambda t: 150 + 300 * t / t[-1], 220, speed_kmh, seed=seed, **tire
        )
        take.readings.values[:, 0] = 1000  # the load cell must count, not the machine's reading
        take.save(tmp_path / "ramps", f"ramp_{seed}")
    model = train_linear(tmp_path / "ramps")
    assert model.arrays["mains_hz"] == 60
    take = simulate_take(4, 283, 220, 180, **tire)
    errors = compute_errors_kgf(take, stream_estimates(model, take))
    assert len(errors) > 90
    assert abs(errors).mean() < 2.5


def test_an_imported_load_cell_can_be_named(tmp_path):
    take = simulate_take(30, lambda t: 150 + 10 * t, channels=WITH_LOAD_CELL)
    kilonewtons = take.values("load_cell") / -1000
    add_recording(tmp_path / "c", "ramp", 10_000, {"radial": take.values(), Channel("Fz", "kN"): kilonewtons})
    with pytest.raises(RefusedError, match="--target"):
        train_linear(tmp_path / "c")
    card = train_linear(tmp_path / "c", targets=["Fz"]).card
    assert card.ranges["load_kgf"] == pytest.approx((150, 450), abs=4)
    assert "No take has a pressure" in card.validation


def test_takes_with_a_wrong_load_or_without_a_pressure_are_left_out_by_name(tmp_path):
    for load_kgf in range(150, 451, 25):
        add_import(tmp_path / "c", f"at_{load_kgf}", load_kgf, 350 if load_kgf == 300 else load_kgf)
    add_import(tmp_path / "c", "forgotten", 260, 260, pressure_pa=None)
    card = train_linear(tmp_path / "c").card
    assert "Left out at_300: its load is 350 kgf, but by the other takes it looks like 300" in card.validation
    assert "for want of a pressure: forgotten" in card.validation
    assert len(card.recordings) == 12
    assert card.scores["MAE [kgf]"] < 1


def test_corrections_and_groups_are_applied(tmp_path):
    for load_kgf in range(150, 451, 60):
        add_import(tmp_path / "c", f"at_{load_kgf}", load_kgf, load_kgf, group=f"day {load_kgf // 60 % 3}")
    campaign = Campaign(tmp_path / "c")
    labels = label(campaign)
    take_labels = labels.require_recording("at_270")
    labels.corrections.add([take_labels.change("reject", take_labels.sample[5:].tolist(), "a test")])
    data = load_training_set(campaign, Options("linear"), ignore_progress).data
    assert np.count_nonzero(np.isclose(data.load_kgf, 270)) <= 5
    groups = [data.recordings[index].group for index in data.recording_index]
    assert len(set(zip(groups, assign_folds(data, seed=0)[0], strict=True))) == 3


@pytest.mark.parametrize(
    ("loads_kgf", "seconds", "cause"),
    [
        ((200, 400), 8, r"at 200 kgf, \d+ at 400 kgf. Record more loads"),
        ((200, 300, 400), 1.5, "longer takes"),
    ],
)
def test_too_little_data_is_refused_with_what_is_missing(tmp_path, loads_kgf, seconds, cause):
    for load_kgf in loads_kgf:
        add_import(tmp_path / "c", f"at_{load_kgf}", load_kgf, load_kgf, seconds=seconds)
    with pytest.raises(RefusedError, match=cause):
        train_linear(tmp_path / "c")
    assert not (tmp_path / "linear.model").exists()


def test_loads_that_the_signal_does_not_follow_are_refused(tmp_path):
    for load_kgf, stated_kgf in zip(range(150, 451, 60), (330, 150, 450, 210, 390, 270), strict=True):
        add_import(tmp_path / "c", f"at_{load_kgf}", load_kgf, stated_kgf)
    with pytest.raises(RefusedError, match="does not tell the load"):
        train_linear(tmp_path / "c")


def test_noise_is_refused(tmp_path):
    add_recording(tmp_path / "c", "noise", 10_000, {"radial": np.random.default_rng(0).normal(size=30_000)})
    with pytest.raises(RefusedError, match="clean ground contact"):
        train_linear(tmp_path / "c")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"settings": {"epochs": "2.5"}}, "not a whole number"),
        ({"settings": {"minutes": "nan"}}, "minutes: "),
        ({"settings": {"trees": "0"}}, "from 1 to"),
        ({"channels": ["radial", "lateral"]}, "no channel 'lateral'"),
        ({"settings": {"tire": "B2"}}, "no good take has the tire 'B2'"),
        ({"targets": ["load"]}, "no channel 'load'"),
        ({"targets": ["radial"]}, "not in N"),
        ({"window": "2s"}, "no --window"),
    ],
)
def test_options_that_make_no_sense_are_refused(small_campaign, options, cause):
    with pytest.raises(RefusedError, match=cause):
        train_linear(small_campaign, **options)


def test_evaluation_scores_each_state_and_headlines_the_unseen_ones(model, campaign, tmp_path):
    evaluation, directory = models.evaluate(campaign, campaign.parent / "force.model", tmp_path)
    states = evaluation.tables["states"]
    unseen = states[states.data == "unseen"]
    assert len(states) == 26
    assert unseen["load [kgf]"].tolist() == [240, 365]
    assert evaluation.scores["revolutions"] == unseen.revolutions.sum()
    assert evaluation.scores["worst [kgf]"] == unseen["worst [kgf]"].max()
    assert evaluation.scores["MAE [kgf]"] < 1
    assert {path.name for path in directory.glob("*.png")} == {"estimate.png", "attention.png"}


def test_evaluation_counts_the_forces_that_the_load_cell_withheld(model_path, tmp_path):
    simulate_take(6, faults=["load-cell-offset@3s"], channels=WITH_LOAD_CELL).save(tmp_path / "c", "take")
    scores = models.evaluate(tmp_path / "c", model_path)[0].scores
    assert scores["MAE [kgf]"] == pytest.approx(21, abs=3)
    assert scores["answered [%]"] < 55
    assert scores["in interval [%]"] < 55


def test_evaluation_says_when_it_has_only_training_data_or_no_load(small_campaign, tmp_path):
    train_linear(small_campaign)
    path = small_campaign.parent / "linear.model"
    assert "TRAINED ON" in models.evaluate(small_campaign, path)[0].about
    add_import(tmp_path / "c", "unknown", 300, None)
    with pytest.raises(RefusedError, match="known load"):
        models.evaluate(tmp_path / "c", path)
