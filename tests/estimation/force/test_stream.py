import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acquisition.blocks import Block
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Track
from estimation.force import task
from rig.simulator import Tire
from tests.estimation.force.simulation import (
    WITH_LOAD_CELL,
    compute_coverage,
    compute_errors_kgf,
    find_commonest_status,
    get_true_kgf,
    select_ok,
    simulate_take,
    stream_estimates,
)
from tests.support import ROOT


def test_it_is_accurate_between_the_trained_states_on_a_warming_tire_and_its_interval_covers_the_truth(model):
    take = simulate_take(40, lambda t: 300 + 135 * np.sin(t / 3), 215, 55, lambda t: 28 + 1.1 * t)
    estimates = stream_estimates(model, take)
    ok = select_ok(estimates)
    assert len(ok) > 0.97 * np.count_nonzero(~take.spoiled)
    assert abs(compute_errors_kgf(take, estimates)).mean() < 0.773
    assert compute_coverage(take, estimates) > 0.9
    assert np.mean([estimate.high_kgf - estimate.low_kgf for estimate in ok]) < 5


@pytest.fixture(scope="module")
def faulty_take():
    faults = ["railed-lead@3s+1s", "flat-lead@6s+3s"]
    return simulate_take(
        13, lambda t: 200 + 15 * t, lambda t: 220 - 15 * (t > 11.5), faults=faults, spoiled_share=0.1
    )


@settings(max_examples=8)
@given(st.integers(23, 30_000))
def test_the_block_size_changes_nothing(model, faulty_take, block_size):
    expected = stream_estimates(model, faulty_take)
    statuses = {"ok", "sensor fault", "no contact", "spoiled segment", "pressure changing"}
    assert statuses <= {estimate.status for estimate in expected}
    assert repr(stream_estimates(model, faulty_take, block_size=block_size)) == repr(expected)


def test_the_force_depends_on_neither_the_stated_load_nor_the_stated_speed(model):
    take = simulate_take(4)
    expected = [estimate[:6] for estimate in select_ok(stream_estimates(model, take, load=1))]
    assert expected
    for factors in [{"load": 2, "speed": 3}, {"load": math.nan, "speed": math.nan}]:
        assert [estimate[:6] for estimate in select_ok(stream_estimates(model, take, **factors))] == expected


@pytest.mark.parametrize(
    "transform", [np.negative, lambda values: values + 500, lambda values: values * 1.03]
)
def test_polarity_offset_and_a_slight_drift_of_gain_do_no_harm(model, transform):
    take = simulate_take(8)
    errors = compute_errors_kgf(take, stream_estimates(model, take, transform=transform))
    assert len(errors) > 40
    assert abs(errors).mean() < 0.8


@pytest.mark.parametrize(
    ("status", "state", "changes"),
    [
        ("outside trained load", {"load_kgf": 560}, {}),
        ("outside trained load", {"load_kgf": 90}, {}),
        ("outside trained load", {"load_kgf": 490, "pressure_kpa": 230}, {}),
        ("outside trained pressure", {"pressure_kpa": 150}, {}),
        ("outside trained speed", {"speed_kmh": 110}, {"speed": 0.5}),
        ("outside trained temperature", {"temperature_c": 110}, {}),
        ("pressure unknown", {}, {"pressure": math.nan}),
        ("temperature unknown", {"temperature_c": None}, {}),
        ("pressure mismatch", {"load_kgf": 250, "pressure_kpa": 150}, {"pressure": 4 / 3}),
        ("no contact", {"load_kgf": 0}, {}),
        ("sensor fault", {"faults": ["railed-lead@0s"]}, {}),
        ("sensor fault", {"faults": ["floating-lead@0s"]}, {"load": 1}),
        ("sensor fault", {"faults": ["clipping@0s"]}, {}),
        ("sensor fault", {}, {"transform": lambda values: values * math.nan}),
        ("other tire or sensor", {}, {"transform": lambda values: values * 0.85}),
        ("other tire or sensor", {"tire": Tire(specimen=1)}, {}),
        ("worn tire (rolling radius)", {"tire": Tire(tread_loss_m=0.005)}, {}),
        ("unlike training tire", {"surface": "rough"}, {}),
        ("unlike training tire", {}, {"transform": lambda values: values * [[1], [0]]}),
        ("load cell mismatch", {"channels": WITH_LOAD_CELL}, {"pressure": 1.1}),
    ],
)
def test_it_withholds_the_force_and_names_the_cause(model, status, state, changes):
    estimates = stream_estimates(model, simulate_take(8, **state), **changes)
    assert find_commonest_status(estimates) == status
    assert all(math.isnan(value) for row in estimates for value in (*row[1:4], row.smoothed_kgf))


def test_a_gain_that_changes_during_a_run_is_a_sensor_fault(model):
    gains = np.where(np.arange(80_000) < 30_000, 1, 0.85)
    estimates = stream_estimates(model, simulate_take(8), transform=lambda values: values * gains)
    assert find_commonest_status([row for row in estimates if row.sample > 30_000]) == "sensor fault"


def test_a_tire_of_another_size_gets_no_force(model):
    assert not select_ok(stream_estimates(model, simulate_take(5, tire=Tire(diameter_m=0.58))))


@pytest.mark.parametrize(
    "disturbance",
    [
        {"spoiled_share": 0.3},
        {"faults": ["loose-sensor@5s"]},
        {"faults": ["arcing@5s", "dropout@12s"]},
        {"obstacles": [(0.53 * index, "cleat") for index in range(2, 36)]},
        {"load_kgf": lambda t: 160 + 280 * (t // 1.37 % 2)},
        {"load_kgf": 400, "speed_kmh": lambda t: 40 + abs(10 * t % 60 - 30)},
    ],
)
def test_it_is_never_ok_when_far_off(model, disturbance):
    take = simulate_take(20, **disturbance)
    errors = compute_errors_kgf(take, stream_estimates(model, take))
    assert len(errors) > 10
    assert abs(errors).max() < 10


def test_a_slow_change_of_speed_is_not_taken_for_wear(model):
    take = simulate_take(20, speed_kmh=lambda t: 42 + 1.3 * t)
    assert len(select_ok(stream_estimates(model, take))) > 0.95 * np.count_nonzero(~take.spoiled)


@pytest.mark.parametrize("gauge_interval_s", [0.02, 0.6])
def test_contacts_between_a_burst_and_the_next_pressure_reading_are_withheld(model, gauge_interval_s):
    for burst_s in np.arange(2.41, 2.56, 0.02):
        take = simulate_take(4, 250, lambda t, burst_s=burst_s: 220 - 50 * (t > burst_s))
        steps = np.diff(take.readings.sample // round(gauge_interval_s * 10_000), prepend=-1) > 0
        readings = take.readings._replace(
            sample=take.readings.sample[steps], values=take.readings.values[steps]
        )
        errors = compute_errors_kgf(take, stream_estimates(model, replace(take, readings=readings)))
        assert len(errors) > 10
        assert abs(errors).max() < 5


def test_the_readout_does_not_freeze_when_the_tire_is_lifted(model):
    estimates = stream_estimates(
        model, simulate_take(12, lambda t: 300 * ((t < 4) | (t > 8))), block_size=200
    )
    samples = [estimate.sample for estimate in estimates]
    assert samples == sorted(samples)
    assert np.diff(samples).max() < 5000
    assert {estimate.status for estimate in estimates if 42_000 < estimate.sample < 80_000} == {"no contact"}
    assert select_ok(estimates)[-1].sample > 115_000


def test_lost_samples_make_it_stale(model):
    take = simulate_take(6)
    stream = task.open_stream(model, [take.track])
    values = np.stack([take.values(name) for name in stream.channels])
    assert stream.push(Block(0, values[:, :20_000], take.readings))[-1].status == "ok"
    after_gap = stream.push(Block(20_000, values[:, 27_000:], take.readings, after_gap=True))
    assert (20_000, "stale") in [(estimate.sample, estimate.status) for estimate in after_gap[:2]]
    assert find_commonest_status(after_gap) == "ok"


def test_the_smoothed_force_is_steadier_and_follows_a_step(model):
    take = simulate_take(16, lambda t: np.where(t < 8, 250, 330))
    ok = [row for row in select_ok(stream_estimates(model, take)) if not 79_000 < row.sample < 81_000]
    single, smoothed = (np.array([row[column] for row in ok]) - get_true_kgf(take, ok) for column in (1, 5))
    assert smoothed.std() < 0.7 * single.std()
    assert abs(smoothed).max() < 3


def test_a_force_is_withheld_and_kept_for_scores_while_the_load_cell_contradicts_it(model):
    take = simulate_take(14, faults=["load-cell-offset@5s+4s"], channels=WITH_LOAD_CELL)
    estimates = [row for row in stream_estimates(model, take) if not math.isnan(row.scored_kgf)]
    refused = [row for row in estimates if 50_500 < row.sample < 89_500]
    assert {row.status for row in refused} == {"load cell mismatch"}
    assert {row.status for row in estimates if not 49_500 < row.sample < 90_500} == {"ok"}
    assert "kgf below the measured load" in refused[0].warning
    assert refused[0].withheld_kgf == pytest.approx(300, abs=3)


def test_a_wrong_stated_load_only_warns(model):
    ok = select_ok(stream_estimates(model, simulate_take(4), load=1.1))
    assert ok[-1].warning == "drift: the estimate is 30 kgf below the measured load"


def test_a_source_with_only_the_radial_axis_gets_a_force_and_a_warning(model):
    take = simulate_take(8, channels=["radial"])
    estimates = stream_estimates(model, take)
    assert abs(compute_errors_kgf(take, estimates)).mean() < 1
    assert select_ok(estimates)[0].warning == "radial axis only: there is no channel circumferential"


def test_a_recording_is_summarised_by_its_mean_or_by_its_commonest_status(model):
    (steady,) = task.summarise_estimates(model, stream_estimates(model, simulate_take(6)))
    (heavy,) = task.summarise_estimates(model, stream_estimates(model, simulate_take(6, 600)))
    assert (steady.status, steady.force_kgf) == ("ok", pytest.approx(300, abs=0.6))
    assert heavy.status == "outside trained load"
    assert math.isnan(heavy.force_kgf)


@pytest.mark.parametrize(
    ("channels", "cause"),
    [([Channel("a", "g"), Channel("b", "g")], "no channel 'radial'"), ([Channel("piezo", "V")], "is in V")],
)
def test_other_channels_are_refused(model, channels, cause):
    with pytest.raises(RefusedError, match=cause):
        task.open_stream(model, [Track("signals", 10_000, tuple(channels))])


def test_a_model_with_a_part_missing_is_refused(model):
    tracks = [simulate_take(1).track]
    damaged = [replace(model, card=model.card.model_copy(update={"preprocessing": {}}))]
    for kind in ("graphs", "arrays"):
        parts = getattr(model, kind)
        damaged += [replace(model, **{kind: {k: v for k, v in parts.items() if k != name}}) for name in parts]
    for damaged_model in damaged:
        with pytest.raises(RefusedError, match="damaged"):
            task.open_stream(damaged_model, tracks)


def test_estimating_needs_no_training_library(model_path, small_campaign, tmp_path):
    script = (
        "import sys; from rig.jobs import models; models.estimate(*sys.argv[1:]);"
        "assert not {'torch', 'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    paths = small_campaign, model_path, tmp_path / "forces.csv"
    subprocess.run([sys.executable, "-c", script, *paths], check=True, cwd=ROOT)
    assert paths[2].read_text().startswith("recording,sample,force_kgf,low_kgf,high_kgf,status")
