from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acquisition.blocks import Block
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Track
from estimation.anomaly import task
from learning.model_file import load_model
from rig.jobs import models
from tests.estimation.road_signals import RATE_HZ, make_clip, make_event_log, make_surface_signal
from tests.support import add_recording

TIMED_EVENTS = [(0.8, "pothole"), (13.3, "hump"), (20.0, "pothole"), (41.7, "hump"), (59.2, "pothole")]


def list_estimates(campaign, model, **options):
    return [row for _, row in models.estimates(campaign, load_model(model), **options)]


@pytest.mark.parametrize("training_fixture", ["events", "clips"])
def test_each_event_of_a_log_has_one_row_with_its_time_and_position(request, tmp_path, training_fixture):
    fixes = np.where(np.arange(6000) % 50 == 0, 48 + np.arange(6000) * 1e-6, np.nan)
    signals = {"az": make_event_log(60, TIMED_EVENTS, np.random.default_rng(20)), "lat": fixes, "lon": -fixes}
    add_recording(tmp_path, "log", RATE_HZ, signals)
    rows = list_estimates(tmp_path, request.getfixturevalue(training_fixture)[1])
    assert [row.label for row in rows] == [kind for _, kind in TIMED_EVENTS]
    assert [row.time_s for row in rows] == pytest.approx([time_s for time_s, _ in TIMED_EVENTS], abs=0.3)
    degrees = f"{48 + rows[1].time_s * 1e-4:.6f}"
    assert rows[1].position == f"{degrees}N {degrees}W"


@settings(max_examples=25)
@given(st.booleans(), st.sets(st.integers(1, 5999), max_size=60))
def test_rows_do_not_depend_on_where_blocks_are_cut(events, clips, is_clip_model, cuts):
    model, signal = (
        load_model((clips if is_clip_model else events)[1]),
        make_event_log(60, TIMED_EVENTS, np.random.default_rng(21))[None],
    )

    def stream_blocks(edges):
        stream = task.open_stream(model, [Track("", RATE_HZ, (Channel("az", "g"),))])
        blocks = [
            Block(start, signal[:, start:stop], starts_recording=not start) for start, stop in pairwise(edges)
        ]
        return [row for block in blocks for row in stream.push(block)] + stream.finish()

    assert stream_blocks(sorted({0, 6000} | cuts)) == stream_blocks([0, 6000]) != []


def test_a_noisy_channel_in_a_larger_unit_does_not_hide_the_events(tmp_path):
    random = np.random.default_rng(29)
    timed = [(10.0 * number + 7, kind) for number, kind in enumerate(["hump", "pothole"] * 10)]
    signals = {
        "az": make_event_log(210, timed, random),
        Channel("pitch", "deg/s"): random.normal(0, 3, 21_000),
    }
    add_recording(tmp_path, "log", RATE_HZ, signals)
    (tmp_path / "anomalies.csv").write_text(
        "recording,time,label\n" + "".join(f"log,{t},{k}\n" for t, k in timed)
    )
    scores = models.train("anomaly", tmp_path, tmp_path / "model").card.scores
    assert (scores["found_and_named"], scores["false_alarms_per_hour"]) == (1, 0)


def test_evaluate_counts_misses_and_false_alarms(events, tmp_path):
    add_recording(
        tmp_path, "log", RATE_HZ, {"az": make_event_log(60, TIMED_EVENTS, np.random.default_rng(22))}
    )
    rows = ["log,0.8,pothole", "log,13.3,pothole", "log,20,Pothole", "log,30,hump"]
    (tmp_path / "anomalies.csv").write_text("\n".join(["recording,time,label", *rows]))
    evaluation, _ = models.evaluate(tmp_path, events[1])
    scores = evaluation.scores
    assert (scores["events"], scores["found"], scores["found_and_named"]) == (4, 0.75, 0.5)
    assert scores["false_alarms_per_hour"] * scores["plain_hours"] == pytest.approx(2)
    assert evaluation.tables["mistakes"]["answer"].tolist() == ["hump", "plain", "hump", "pothole"]


@pytest.mark.parametrize("training_fixture", ["events", "clips"])
def test_plain_road_has_no_event_but_a_per_recording_label(request, training_fixture, tmp_path):
    events = request.getfixturevalue(training_fixture)
    add_recording(tmp_path, "log", RATE_HZ, {"az": make_event_log(600, [], np.random.default_rng(23))})
    assert list_estimates(tmp_path, events[1]) == []
    (row,) = list_estimates(tmp_path, events[1], per_recording=True)
    assert row[:3] == (
        0,
        Campaign(tmp_path).list_recordings()[0].find_track().samples,
        "plain" if training_fixture == "events" else "normal",
    )


@pytest.mark.parametrize("training_fixture", ["events", "clips"])
def test_novel_impact_and_missing_values_are_unknown(request, training_fixture, tmp_path):
    events = request.getfixturevalue(training_fixture)
    signal = make_event_log(60, [], np.random.default_rng(24))
    signal[1000:1300] += 40 * np.sign(np.sin(np.arange(300)))
    signal[4000:4010] = np.nan
    add_recording(tmp_path, "log", RATE_HZ, {"az": signal})
    rows = list_estimates(tmp_path, events[1])
    assert {row.label for row in rows} == {"unknown"}
    assert {round(row.time_s, -1) for row in rows} == {10, 40}


def test_every_clip_gets_one_estimate_and_none_is_padded(clips, tmp_path):
    random = np.random.default_rng(25)
    for kind, duration_s in [("hump", 5.5), ("normal", 1.5), ("pothole", 1.5), ("normal", 0.2)]:
        add_recording(tmp_path, f"{kind}{duration_s}", RATE_HZ, {"az": make_clip(kind, duration_s, random)})
    add_recording(tmp_path, "dead", RATE_HZ, {"az": np.ones(300)})
    rows = list_estimates(tmp_path, clips[1], per_recording=True)
    assert [row.label for row in rows] == ["hump", "normal", "pothole", "unknown", "unknown"]
    assert [row.end_sample for row in rows] == [550, 150, 150, 20, 300]


def test_a_window_crops_clips_round_their_peak(clips, tmp_path):
    models.train("anomaly", clips[0], tmp_path / "model", window="0.56 s")
    add_recording(
        tmp_path / "new",
        "clip",
        RATE_HZ,
        {"az": make_event_log(4, [(3, "pothole")], np.random.default_rng(26))},
    )
    [row] = list_estimates(tmp_path / "new", tmp_path / "model")
    assert (row.label, row.end_sample - row.start_sample) == ("pothole", 56)
    assert row.start_sample == pytest.approx(300 - 28, abs=8)


@pytest.mark.parametrize("method", task.METHODS[1:])
def test_each_published_method_beats_chance_on_cropped_clips(clips, tmp_path, monkeypatch, method):
    monkeypatch.setattr("estimation.anomaly.cnn.EPOCHS", 25)
    card = models.train("anomaly", clips[0], tmp_path / "model", method=method).card
    assert card.scores["accuracy"] > 0.6
    lengths = {row.end_sample - row.start_sample for row in list_estimates(clips[0], tmp_path / "model")}
    assert len(lengths) == 1
    assert max(lengths) <= 210


def test_a_plain_class_that_no_recording_has_is_refused(clips, tmp_path):
    with pytest.raises(RefusedError, match="the labels are hump, normal, pothole"):
        models.train("anomaly", clips[0], tmp_path / "model", settings={"plain": "norml"})


@pytest.mark.parametrize(
    ("clip_count", "note"), [(4, "no detector for logs"), (5, "reports hump, worn road")]
)
def test_card_says_what_a_clip_model_reports_in_logs(tmp_path, clip_count, note):
    random = np.random.default_rng(30)
    for index, kind in enumerate(["hump", "pothole", "normal"] * clip_count):
        label = "worn road" if kind == "pothole" else kind
        add_recording(tmp_path, f"clip{index}", RATE_HZ, {"az": make_clip(kind, 3, random)}, label=label)
    validation = models.train("anomaly", tmp_path, tmp_path / "model").card.validation
    assert note in validation
    assert "not localised" not in validation


def test_lasting_class_is_identified_by_its_signal_and_is_reported_in_logs(tmp_path):
    random = np.random.default_rng(31)
    for index, kind in enumerate(["hump", "cobbles", "normal"] * 8):
        is_lasting = kind == "cobbles"
        signal = make_surface_signal("gravel", 3, random) if is_lasting else make_clip(kind, 3, random)
        label = "raised pavement" if kind == "hump" else kind
        add_recording(tmp_path / "clips", f"clip{index}", RATE_HZ, {"az": signal}, label=label)
    card = models.train("anomaly", tmp_path / "clips", tmp_path / "model").card
    assert "but of cobbles, which is not localised" in card.validation
    signal = make_event_log(60, [(10, "hump")], random)
    signal[3000:3300] = make_surface_signal("gravel", 3, random)
    add_recording(tmp_path / "new", "log", RATE_HZ, {"az": signal})
    rows = list_estimates(tmp_path / "new", tmp_path / "model")
    assert {(row.label, round(row.time_s, -1)) for row in rows} == {("raised pavement", 10), ("cobbles", 30)}
