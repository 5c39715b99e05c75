import numpy as np
import pandas as pd
import pytest

from acquisition.blocks import Block, Readings
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from estimation.fatigue import task
from estimation.fatigue.rainflow import Woehler, count
from estimation.replay import replay_recordings
from rig.jobs import models
from tests.estimation.duty_campaigns import GAUGES, RATE_HZ, SPINDLE, add_beam, simulate_ride

WINDOW = 5 * RATE_HZ


@pytest.fixture(scope="module")
def rolling():
    return simulate_ride(77)


@pytest.fixture
def signal(rolling):
    return np.array([rolling.values(name) for name in SPINDLE])


@pytest.fixture
def estimate(fatigue_model, rolling):
    def estimate_blocks(*blocks):
        stream = task.open_stream(fatigue_model, [rolling.track])
        table = [window for block in blocks for window in stream.push(block)] + stream.finish()
        return pd.DataFrame([window for window in table if window.channel == GAUGES[0]])

    return estimate_blocks


@pytest.mark.parametrize("size", [125, 7001])
def test_the_block_size_changes_no_digit(estimate, signal, size):
    signal = signal[:, :-4000]
    cut = estimate(
        *(Block(start, signal[:, start : start + size]) for start in range(0, signal.shape[1], size))
    )
    pd.testing.assert_frame_equal(cut, estimate(Block(0, signal)), check_exact=True)


def test_the_running_sum_adds_up_and_has_a_narrower_interval_than_its_windows(estimate, signal):
    table = estimate(Block(0, signal))
    np.testing.assert_allclose(table.total, table.damage.cumsum())
    assert ((table.total_low < table.total) & (table.total < table.total_high)).all()
    assert table.low.sum() < table.total_low.iloc[-1] < table.total_high.iloc[-1] < table.high.sum()


def test_the_interval_of_a_recordings_sum_holds_what_the_gauges_measured(fatigue_model, held_out_campaign):
    campaign, inside = Campaign(held_out_campaign), []
    for recording, estimates in replay_recordings(campaign, fatigue_model):
        with campaign.open_recording(recording) as reader:
            for window in task.summarise_estimates(fatigue_model, estimates):
                true = Woehler().damage(count(reader.read_values([window.channel])[0], second_pass=True))
                inside.append(window.low <= true <= window.high)
    assert len(inside) == 54
    assert np.mean(inside) >= 0.8


def test_remainder_of_a_recording_counts_and_no_window_spans_a_gap(estimate, signal):
    first, second = 3 * WINDOW // 2, 2 * WINDOW
    table = estimate(
        Block(0, signal[:, :first], starts_recording=True),
        Block(first, signal[:, first:second], starts_recording=True),
        Block(second, signal[:, second : second + WINDOW // 2], after_gap=True),
    )
    assert list(table.status) == ["ok", "partial", "partial", "too_short"]
    assert list(table.end_sample) == [WINDOW, first, second, second + WINDOW // 2]
    whole = estimate(Block(0, signal))
    assert table.damage[2] == pytest.approx(whole.damage[1] / 2)


@pytest.mark.parametrize("change", ["gain", "faint", "tone", "noise", "swapped", "weak"])
def test_a_signal_unlike_the_training_data_is_flagged(estimate, signal, change):
    changed = {
        "gain": 30 * signal,
        "faint": signal / 30,
        "tone": signal + 3 * np.sin(np.arange(signal.shape[1]) * 1.3),
        "noise": np.random.default_rng(0).normal(0, signal.std(), signal.shape),
        "swapped": signal[::-1],
        "weak": signal * [[0.25], [1]],
    }
    table = estimate(Block(0, changed[change]))
    assert set(table.status) == {"unfamiliar"}
    assert table[["low", "high", "total_low", "total_high"]].isna().all(axis=None)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_a_dead_sensor_gives_no_number_and_the_sum_loses_its_interval(fatigue_model, estimate, signal, value):
    signal[1, 2 * WINDOW :] = value
    table = estimate(Block(0, signal))
    assert list(table.status) == ["ok", "ok", "no_signal", "no_signal"]
    assert table.damage[2:].isna().all()
    assert table.total.iloc[-1] == table.total[1]
    [summed] = task.summarise_estimates(fatigue_model, map(task.ESTIMATE._make, table.to_numpy()))
    assert summed.status == "no_signal"
    assert np.isnan(summed.high)


def test_a_recording_without_the_models_channels_is_refused(fatigue_model, tmp_path):
    add_beam(tmp_path, "beam", 0)
    with pytest.raises(RefusedError, match="no channel 'spindle_vertical'"):
        list(models.estimates(tmp_path, fatigue_model))


def test_machine_at_rest_adds_no_damage_and_keeps_the_interval(estimate, signal):
    signal[:, : 2 * WINDOW] *= 1e-3
    readings = Readings(np.array([0, 2 * WINDOW]), np.array([[0, 2e5, 0], [3000, 2e5, 16.7]]))
    table = estimate(Block(0, signal, readings))
    assert list(table.status) == ["at_rest", "at_rest", "ok", "ok"]
    assert list(table.total_high[:2]) == [0, 0]
    assert table.total_low[3] < table.damage[2:].sum() == table.total[3] < table.total_high[3]
