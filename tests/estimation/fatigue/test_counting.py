from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from acquisition import parallel
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Gap
from estimation.fatigue.charts import draw_charts
from estimation.fatigue.histogram import CycleHistogram
from estimation.fatigue.rainflow import Classes, Cycles, Woehler, count
from rig.jobs.fatigue import rainflow
from tests.support import add_recording, run_tirerig

EXAMPLE = np.array([-2, 1, -3, 5, -1, 3, -4, 4, -2], float)


def test_the_command_writes_cycles_and_plots_and_prints_the_damage(tmp_path):
    add_recording(tmp_path / "c", "=a, b", 10, {"gauge": EXAMPLE}, unit="µm/m")
    add_recording(tmp_path / "c", "other", 10, {"x": EXAMPLE})
    done = run_tirerig("rainflow", tmp_path / "c", "--channel", "gauge", "--csv", tmp_path / "cycles.csv")
    assert done.returncode == 0, done.stderr
    assert f"Damage: {Woehler().damage(count(EXAMPLE)):.9g}\n" in done.stdout
    cycles = pd.read_csv(tmp_path / "cycles.csv")
    assert list(cycles)[:4] == ["recording", "range", "mean", "count"]
    assert set(cycles.recording) == {"'=a, b"}
    assert cycles.groupby("range")["count"].sum().to_dict() == {3: 0.5, 4: 1.5, 6: 0.5, 8: 1, 9: 0.5}
    directory = tmp_path / "c/rainflow/gauge"
    assert {path.name for path in directory.iterdir()} == {
        "matrix.png",
        "spectrum.png",
        "matrix.csv",
        "damage.csv",
    }
    assert pd.read_csv(directory / "matrix.csv")["count"].sum() == 4


def test_charts_draw_each_cycle_at_its_coordinates():
    histogram = CycleHistogram(Classes(4, 1.0, 0.0))
    histogram.add_cycles(Cycles(np.array([0.5]), np.array([3.5]), np.array([100.0])))
    matrix, spectrum = (np.asarray(image) for image in draw_charts(histogram, "gauge", "µm/m").values())
    white, yellow = [255, 255, 255], [253, 231, 37]
    assert (matrix[530, 630].tolist(), matrix[130, 190].tolist()) == (yellow, white)  # from 0.5 to 3.5 only
    filled_rows, filled_columns = np.nonzero((spectrum == [31, 119, 180]).all(axis=2))
    assert filled_rows.min() == pytest.approx(600 - 540 / 1.05, abs=1)
    assert filled_columns.max() == pytest.approx(120 + 580 * 2.6 / (np.log10(200) + 0.6), abs=1)


def test_contiguous_recordings_are_counted_as_one_signal(tmp_path):
    values = np.random.default_rng(0).normal(size=900).cumsum()
    for name, start, first_sample in [("a", 0, 0), ("b", 300, 300), ("after a break", 600, 700)]:
        part = {"gauge": values[start : start + 300]}
        add_recording(tmp_path, name, 10, part, run="run", first_sample=first_sample, simulated=True)
    result = rainflow(tmp_path, "gauge", second_pass=True)
    expected = sum(Woehler().damage(count(part, second_pass=True)) for part in np.split(values, [600]))
    assert result.damage == pytest.approx(expected)
    assert result.simulated


def test_no_cycle_spans_a_gap_or_an_empty_cell(tmp_path):
    stored = add_recording(tmp_path, "a", 10, {"gauge": [0, 1, 0, 100, 101, 100, np.nan, -50, -51]})
    gapped = replace(stored.tracks[0], gaps=(Gap(3, 5.0),))
    Campaign(tmp_path).declare_recordings([replace(stored, tracks=(gapped,))])
    [counted] = rainflow(tmp_path, "gauge", classes=400, width=0.5).recordings
    assert (counted.largest_range, counted.cycles) == (1, 2.5)


def test_a_flat_channel_has_no_damage(tmp_path):
    add_recording(tmp_path, "a", 10, {"gauge": np.full(50, 3.0)})
    assert rainflow(tmp_path, "gauge", tmp_path / "cycles.csv", classes=8).damage == 0
    assert pd.read_csv(tmp_path / "cycles.csv").empty


def test_a_cluster_gives_the_same_table(tmp_path):
    distributed = pytest.importorskip("distributed")
    for seed in range(4):
        add_recording(tmp_path / "c", f"r{seed}", 10, {"gauge": np.random.default_rng(seed).normal(size=999)})
    rainflow(tmp_path / "c", "gauge", tmp_path / "here.csv")
    cluster = distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, parallel.scheduler(cluster.scheduler_address):
        rainflow(tmp_path / "c", "gauge", tmp_path / "there.csv")
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


@pytest.mark.parametrize(
    ("channel", "options", "message"),
    [
        ("gauje", {}, "Did you mean 'gauge'"),
        ("gauge", {"classes": 4, "width": 1, "offset": 0}, "goes from -4 to 5"),
        ("empty", {}, "all its cells are empty"),
        ("mixed", {}, "in g in a and in m/s2 in b"),
    ],
)
def test_invalid_input_is_refused_before_anything_is_written(tmp_path, channel, options, message):
    add_recording(tmp_path, "a", 10, {"gauge": EXAMPLE, "empty": EXAMPLE * np.nan, "mixed": EXAMPLE})
    add_recording(tmp_path, "b", 10, {"mixed": EXAMPLE}, unit="m/s2")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(RefusedError, match=message):
        rainflow(tmp_path, channel, tmp_path / "cycles.csv", **options)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("option", "relative_path"),
    [
        ("csv", "journal.jsonl"),
        ("csv", "recordings/a.tdms"),
        ("csv", "rainflow/gauge/damage.csv"),
        ("out", "recordings"),
        ("out", "campaign.json"),
    ],
)
def test_outputs_cannot_replace_the_campaigns_files(tmp_path, option, relative_path):
    add_recording(tmp_path, "a", 10, {"gauge": EXAMPLE})
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(RefusedError, match=f"--{option}: "):
        rainflow(tmp_path, "gauge", **{option: tmp_path / relative_path})
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
