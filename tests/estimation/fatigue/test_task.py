from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Recording, Track
from acquisition.tdms.writer import RecordingWriter
from rig.jobs import models
from rig.jobs.files import import_files
from tests.estimation.duty_campaigns import ACCELERATION, GAUGES, SPINDLE, STRAIN, add_beam, make_vibration
from tests.support import SHARED, add_recording, needs_shared, run_tirerig


def train_card(directory, window="1s", **options):
    return models.train("fatigue", directory, directory / "fatigue.model", window=window, **options).card


def test_simulated_runs_left_out_reach_the_targets(fatigue_model, held_out_campaign, tmp_path):
    assert [channel.name for channel in fatigue_model.card.channels] == SPINDLE
    fatigue_model.save(tmp_path / "m")
    evaluation, directory = models.evaluate(held_out_campaign, tmp_path / "m", tmp_path)
    table = evaluation.tables["channels"]
    assert "27 recordings that training never saw" in evaluation.about
    assert list(table.channel) == GAUGES
    assert (table.r2 >= 0.92).all()
    assert table.damage_sum_ratio.between(0.8, 1.25).all()
    assert table.coverage.between(0.8, 0.98).all()
    assert (table.unfamiliar <= 0.02).all()
    assert {"damage.png", "components.png"} <= {path.name for path in directory.iterdir()}


@needs_shared
def test_the_real_bridge_over_contiguous_folds(tmp_path):
    import_files([SHARED / "data/strain/bridge.csv"], tmp_path)
    card = train_card(tmp_path, window=None)
    assert [channel.name for channel in card.channels] == ["ACC01_z"]
    assert [channel["name"] for channel in card.preprocessing["gauges"]] == ["DMS_AS"]
    assert "4 contiguous folds" in card.validation
    assert "Cycles longer than a window" in card.validation
    assert card.scores["r2"] > 0.76


def test_the_commands_train_estimate_and_evaluate(tmp_path):
    add_beam(tmp_path / "c", "beam", 0)
    model, csv = tmp_path / "m", tmp_path / "damage.csv"
    trained = run_tirerig(
        "train", "fatigue", tmp_path / "c", "--out", model, "--window", "1s", "--method", "fft"
    )
    assert trained.returncode == 0, trained.stderr
    assert run_tirerig("estimate", tmp_path / "c", "--model", model, "--csv", csv).returncode == 0
    table = pd.read_csv(csv)
    assert ",".join(table.columns).startswith(
        "recording,start_sample,end_sample,channel,damage,low,high,status"
    )
    assert len(table) == 120
    assert "so this is its validation" in run_tirerig("evaluate", tmp_path / "c", "--model", model).stdout


def test_strain_independent_of_acceleration_has_no_r2(tmp_path):
    add_recording(tmp_path, "a", 100, {ACCELERATION: make_vibration(0), STRAIN: make_vibration(1)})
    card = train_card(tmp_path)
    assert card.scores["r2"] < 0.1
    assert models.evaluate(tmp_path, tmp_path / "fatigue.model")[0].scores == card.scores


def test_channels_are_chosen_by_unit_and_quiet_gauges_are_left_out(tmp_path):
    other = make_vibration(5)
    more = {
        Channel(*named): other for named in [("force", "kN"), ("tilt", "deg"), ("time", "s"), ("bare", "")]
    }
    add_beam(
        tmp_path,
        "a",
        0,
        extra_signals=more | {Channel("quiet", "µm/m"): other, Channel("dead", "um/m"): 0 * other},
    )
    card = train_card(tmp_path)
    assert [channel.name for channel in card.channels] == ["acc"]
    assert card.preprocessing["gauges"] == [{"name": "gauge", "unit": "µm/m"}]
    assert "too little strain: quiet, dead" in card.validation
    assert train_card(tmp_path, settings={"least_strain": "0"}).preprocessing["left_out"] == ["dead"]


def test_gauges_may_be_absent_broken_or_in_another_unit_in_some_recordings(tmp_path):
    add_beam(tmp_path, "first", 0, 60)
    add_recording(tmp_path, "bare", 100, {ACCELERATION: make_vibration(1, 60)})
    signal = make_vibration(2, 60)
    broken = np.where(np.arange(6000) < 4000, 0.05 * signal, np.nan)
    add_recording(
        tmp_path, "si", 100, {Channel("acc", "m/s^2"): 9.80665 * signal, Channel("gauge", "mm/m"): broken}
    )
    card = train_card(tmp_path)
    assert "whole recordings" in card.validation
    assert card.scores["r2"] > 0.9


def test_a_gauge_may_have_its_own_rate_and_start(tmp_path):
    signal = make_vibration(0)
    tracks = (Track("fast", 100, (ACCELERATION,)), Track("slow", 50, (STRAIN,), start_s=10.0))
    campaign, recording = Campaign.open_or_create(tmp_path), Recording("a", tracks)
    writer = RecordingWriter(campaign.get_recording_path(recording), recording)
    writer.write({"fast": {"acc": signal}, "slow": {"gauge": signal[1000::2].copy()}})
    campaign.declare_recordings([writer.close()])
    assert train_card(tmp_path).scores["r2"] > 0.85


def test_checks_and_failed_takes_are_not_trained_on_and_the_seed_repeats(tmp_path):
    add_beam(tmp_path, "take", 0, 60)
    add_beam(tmp_path, "check", 1, 60, role="check")
    Campaign(tmp_path).declare_recordings([replace(add_beam(tmp_path, "failed", 2, 60), faults=("hum",))])
    first, again = (models.train("fatigue", tmp_path, tmp_path / name, window="1s") for name in "ab")
    assert list(first.card.recordings) == ["take"]
    assert first.identity == again.identity
    assert "of 1 recordings that training never saw" in models.evaluate(tmp_path, tmp_path / "a")[0].about


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": ["gauge"]}, "both an input and a target"),
        ({"targets": ["gauje"]}, "Did you mean 'gauge'"),
        ({"targets": ["flat"]}, "no strain to train on"),
        ({"channels": ["acc", "flat"]}, "is flat"),
        ({"window": "10s"}, "strain in 6 windows"),
        ({"window": "2min"}, "less than a window"),
        ({"settings": {"J": "9"}}, "J can be at most 6"),
        ({"settings": {"Q": "2.5"}}, "not a whole number"),
        ({"settings": {"K": "lots"}}, "not a number"),
    ],
)
def test_invalid_training_options_are_refused(tmp_path, options, message):
    add_beam(tmp_path, "a", 0, 60, extra_signals={Channel("flat"): np.zeros(6000)})
    with pytest.raises(RefusedError, match=message):
        train_card(tmp_path, **options)


@pytest.mark.parametrize(("unit", "option"), [("g", "--target"), ("um/m", "--channel")])
def test_a_campaign_without_one_kind_of_sensor_gets_an_error_that_names_the_option(tmp_path, unit, option):
    add_recording(tmp_path, "a", 100, {"x": make_vibration(0)}, unit=unit)
    with pytest.raises(RefusedError, match=option):
        train_card(tmp_path)
