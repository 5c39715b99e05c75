import csv

import numpy as np
import pytest

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Channel
from estimation.replay import replay_recordings
from estimation.surface import features
from learning.model_file import load_model, open_session
from rig.jobs import models
from tests.estimation.road_signals import RATE_HZ, make_surface_signal
from tests.support import add_recording, run_tirerig


def list_labels(campaign, model, **options):
    return [row.label for _, row in models.estimates(campaign, load_model(model), **options)]


def test_commands_classify_each_window_and_score_only_unseen_runs(surfaces, tmp_path):
    random = np.random.default_rng(10)
    signals = {"az": make_surface_signal("gravel", 7, random), Channel("distance", "m"): np.arange(700) / 10}
    add_recording(tmp_path / "new", "track", RATE_HZ, signals, label="Gravel")
    assert (
        run_tirerig(
            "estimate", tmp_path / "new", "--model", surfaces[1], "--csv", tmp_path / "out.csv"
        ).returncode
        == 0
    )
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[0][:5] == ["recording", "start_sample", "end_sample", "label", "confidence"]
    assert [[*row[1:4], *row[5:7]] for row in rows[1:]] == [
        [str(start), str(start + 200), "gravel", f"{start / 100 + 1}", f"{start // 10 + 10} m"]
        for start in (0, 200, 400)
    ]
    evaluation, directory = models.evaluate(tmp_path / "new", surfaces[1])
    assert (evaluation.scores["accuracy"], "not trained on" in evaluation.about) == (1, True)
    assert (directory / "confusion.png").exists()
    assert "TRAINED ON" in models.evaluate(*surfaces, tmp_path / "seen")[0].about


def test_estimates_do_not_depend_on_the_block_size(surfaces):
    campaign, model = Campaign(surfaces[0]), load_model(surfaces[1])
    whole, small = (
        [rows for _, rows in replay_recordings(campaign, model, block_samples=size)] for size in (1 << 18, 37)
    )
    assert whole == small


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda signal: 0 * signal,
        lambda signal: 1000 * signal,
        lambda signal: np.sin(np.arange(len(signal))),
        lambda signal: np.where(np.arange(len(signal)) % 200 == 9, np.nan, signal),
    ],
    ids=["dead", "wrong unit", "tone", "missing values"],
)
def test_input_unlike_the_training_data_is_unknown(surfaces, tmp_path, corrupt):
    add_recording(
        tmp_path, "odd", RATE_HZ, {"az": corrupt(make_surface_signal("tarmac", 6, np.random.default_rng(11)))}
    )
    assert list_labels(tmp_path, surfaces[1]) == ["unknown"] * 3


def test_another_unit_is_converted_and_a_short_recording_is_not_padded(surfaces, tmp_path):
    random = np.random.default_rng(12)
    add_recording(
        tmp_path, "metric", RATE_HZ, {"az": 9807 * make_surface_signal("tarmac", 6, random)}, unit="mm/s^2"
    )
    add_recording(tmp_path, "short", RATE_HZ, {"az": make_surface_signal("tarmac", 1.5, random)})
    assert list_labels(tmp_path, surfaces[1], per_recording=True) == ["tarmac", "unknown"]


def test_a_table_labels_intervals_of_one_log(tmp_path):
    random = np.random.default_rng(13)
    roads = ["tarmac", "gravel", "tarmac", "gravel"]
    add_recording(
        tmp_path,
        "Log",
        RATE_HZ,
        {"az": np.concatenate([make_surface_signal(road, 21, random) for road in roads])},
    )
    rows = ["log.csv;0;;tarmac", "Log;21,0;42;Gravel", "Log;42;;tarmac", "Log;63;70;Gravel"]
    (tmp_path / "surfaces.csv").write_text("\n".join(["Monday", "", "File;Start [s];End [s];Label", *rows]))
    card = models.train("surface", tmp_path, tmp_path / "model").card
    assert card.scores["accuracy"] > 0.95
    # Windows across 21 s and 63 s have two labels, and those past 70 s have none.
    counts = models.evaluate(tmp_path, tmp_path / "model")[0].tables["classes"]
    assert counts[["class", "count"]].values.tolist() == [["Gravel", 13], ["tarmac", 20]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("run9,0,5,ice", "row 2: the campaign has no recording 'run9'"),
        ("run1,25,30,ice", "outside the recording's 20 s"),
        ("run1,5,2,ice", "before the start"),
        ("run1,,,ice\nrun1,4,,snow", "row 2: the time is empty"),
        ("run1,0,5,", "label is empty"),
        ("run1,0,1,ice", "ice has no whole window of 2 s"),
    ],
)
def test_a_wrong_row_is_refused_with_its_cause(surfaces, tmp_path, row, cause):
    (tmp_path / "table.csv").write_text(f"recording,time,end,label\n{row}\n")
    with pytest.raises(RefusedError, match=cause):
        models.train(
            "surface", surfaces[0], tmp_path / "model", settings={"events": str(tmp_path / "table.csv")}
        )
    assert not (tmp_path / "model").exists()


def test_clips_shorter_than_the_window_shorten_it(tmp_path):
    random = np.random.default_rng(14)
    for number, road in enumerate(["gravel", "tarmac"] * 5):
        add_recording(
            tmp_path,
            f"clip{number}",
            RATE_HZ,
            {"az": make_surface_signal(road, 1 + number / 20, random)},
            tags={"road": road},
        )
    card = models.train("surface", tmp_path, tmp_path / "model", targets=["road"]).card
    assert (card.preprocessing["length"], card.preprocessing["classes"]) == (100, ["gravel", "tarmac"])


def test_the_same_seed_gives_the_same_model(surfaces, tmp_path):
    assert (
        models.train("surface", surfaces[0], tmp_path / "again").identity == load_model(surfaces[1]).identity
    )


def test_the_published_network_learns_and_rejects_outputs_up_to_0_9(surfaces, tmp_path, monkeypatch):
    monkeypatch.setattr("estimation.surface.band_mlp._STEP_COUNT", 300)
    model = models.train("surface", surfaces[0], tmp_path / "model", method="band-mlp")
    assert model.card.scores["accuracy"] > 0.9
    random = np.random.default_rng(15)
    add_recording(tmp_path / "new", "between", RATE_HZ, {"az": 1 + random.normal(0, 0.058, 20_000)})
    found = list_labels(tmp_path / "new", tmp_path / "model")
    session, signal = open_session(model.get_graph("classifier")), Campaign(tmp_path / "new")
    with signal.open_recording(signal.list_recordings()[0]) as reader:
        outputs = session.run(
            None,
            {
                "X": features.compute_robust_band_powers(
                    reader.read_values(["az"]).reshape(-1, 1, 200), RATE_HZ
                )
            },
        )[0]
    doubtful = 1 / (1 + np.exp(-outputs.max(axis=1))) <= 0.9
    assert doubtful.any()
    assert set(np.array(found)[doubtful]) == {"unknown"}


def test_change_of_surface_is_followed_within_six_seconds(surfaces, tmp_path):
    random = np.random.default_rng(16)
    signal = np.concatenate([make_surface_signal(road, 30, random) for road in ("gravel", "tarmac")])
    add_recording(tmp_path, "change", RATE_HZ, {"az": signal})
    labels = list_labels(tmp_path, surfaces[1])
    assert (labels[:16], labels[17:]) == (["gravel"] * 16, ["tarmac"] * 13)


def test_memory_of_zero_classifies_each_window_alone(surfaces, tmp_path):
    models.train("surface", surfaces[0], tmp_path / "model", settings={"memory": "0 s"})
    random = np.random.default_rng(17)
    roads = ["gravel", "gravel", "gravel", "tarmac", "gravel"]
    signal = np.concatenate([make_surface_signal(road, 2, random) for road in roads])
    add_recording(tmp_path / "new", "log", RATE_HZ, {"az": signal})
    assert list_labels(tmp_path / "new", tmp_path / "model") == roads
    assert list_labels(tmp_path / "new", surfaces[1]) == ["gravel"] * 5


def test_surface_that_was_not_trained_on_is_mostly_unknown(surfaces, tmp_path):
    noise = np.random.default_rng(18).normal(0, 0.05, 6002)
    add_recording(tmp_path, "cobbles", RATE_HZ, {"az": 1 + noise[2:] - 0.6 * noise[:-2]})
    assert list_labels(tmp_path, surfaces[1]).count("unknown") > 25


@pytest.mark.parametrize("method", ["invariant-lda", "spectra-svm"])
def test_labels_unrelated_to_the_signal_give_no_model(tmp_path, method):
    random = np.random.default_rng(19)
    for index in range(12):
        signals = {"az": make_surface_signal("gravel", 10, random)}
        add_recording(tmp_path, f"run{index}", RATE_HZ, signals, label="ab"[index % 2])
    with pytest.raises(RefusedError, match="no better than chance"):
        models.train("surface", tmp_path, tmp_path / "model", method=method)
    assert not (tmp_path / "model").exists()
