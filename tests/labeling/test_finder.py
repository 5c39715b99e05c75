from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt

from acquisition.blocks import Block
from labeling.contacts import CLIPPED, DROPOUT, FLAT, NO_CONTACT, RECORD, Contact, UntrackedInterval
from labeling.finder import Finder
from labeling.segments import ANGLES_DEG, cut_segment, get_half_span
from rig.simulator import Tire, simulate_recording

RATE = 10_000


def simulate_take(seconds, kmh=50, load_n=3000.0, **options):
    speed = (lambda time_s: kmh(time_s) / 3.6) if callable(kmh) else kmh / 3.6
    options = {"channels": ["radial"], "spoiled_share": 0.0} | options
    return simulate_recording(seconds, load_n, 200e3, speed, **options)


def find_events(values, size=1 << 18, rate_hz=RATE):
    finder = Finder(rate_hz)
    blocks = (Block(start, values[None, start : start + size]) for start in range(0, len(values), size))
    return [event for block in blocks for event in finder.push(block)] + finder.finish()


def find_contacts(values, **options):
    return np.array([event for event in find_events(values, **options) if isinstance(event, Contact)], RECORD)


def measure_errors_deg(found, take):
    """For each clean contact but the first and last, how far off the nearest sound one was found."""
    due = take.centres[1:-1][~take.spoiled[1:-1]]
    clean = found[found["fault"] == ""]
    return (abs(clean["centre"][:, None] - due) / clean["period"][:, None]).min(axis=0) * 360


@cache
def make_steady_signal():
    return simulate_take(7).values()


@cache
def make_faulty_signal():
    """It starts, is spoiled, loses its lead, misses values, and stops."""
    faults = ["railed-lead@3s+1s"]
    take = simulate_take(
        8, lambda t: np.clip(np.minimum(t - 0.5, 7.5 - t) * 60, 0, 70), spoiled_share=0.15, faults=faults
    )
    values = take.values()
    values[52_000:52_900] = np.nan
    return values, find_events(values)


@settings(max_examples=12)
@given(size=st.integers(7, 30_000))
def test_the_block_size_changes_nothing(size):
    values, expected = make_faulty_signal()
    found = find_events(values, size)
    assert len(found) == len(expected) > 40
    for event, other in zip(found, expected, strict=True):
        np.testing.assert_equal(tuple(event), tuple(other))


@settings(max_examples=25)
@given(
    kmh=st.floats(25, 250),
    diameter_m=st.floats(0.6, 0.9),
    gain=st.sampled_from([-1e-3, -1.0, 1e-3, 9.81]),
    offset=st.floats(-50, 50),
    rate_hz=st.sampled_from([5000, 10_000, 25_600]),
    seed=st.integers(0, 999),
)
def test_it_finds_any_tire_at_any_speed_polarity_offset_and_rate(
    kmh, diameter_m, gain, offset, rate_hz, seed
):
    tire = Tire(diameter_m=diameter_m)
    take = simulate_take(
        200 / kmh, kmh, tire=tire, rate_hz=rate_hz, mains_hz=60, spoiled_share=0.1, seed=seed
    )
    found = find_contacts(take.values() * gain + offset, rate_hz=rate_hz)
    assert measure_errors_deg(found, take).max() < 0.5
    assert set(found["polarity"]) == {np.sign(gain)}
    assert np.median(found["period"]) == pytest.approx(np.diff(take.centres).mean(), rel=1e-3)


def test_depth_over_the_square_of_the_rotation_speed_is_the_same_at_every_speed():
    slow, fast = (find_contacts(simulate_take(3, kmh).values()) for kmh in (40, 160))
    strengths = [np.median(event["depth"] * event["period_s"] ** 2) for event in (slow, fast)]
    assert strengths[0] == pytest.approx(strengths[1], rel=0.05)


def test_it_follows_a_ramp_in_speed_and_steps_in_load():
    take = simulate_take(16, lambda t: 30 + 5 * t, lambda t: np.where(t % 4 < 2, 1800.0, 4000.0))
    found = find_contacts(take.values())
    assert measure_errors_deg(found, take).max() < 0.5
    true_periods = np.interp(found["centre"], take.centres, np.gradient(take.centres))
    assert np.median(abs(found["period"] / true_periods - 1)) < 0.002


def test_a_spoiled_contact_does_not_spoil_the_next_one_s_period():
    take = simulate_take(30, spoiled_share=0.2, seed=3)
    found = find_contacts(take.values())
    clean = ~take.spoiled[abs(found["centre"][:, None] - take.centres).argmin(axis=1)]
    assert abs(found["period"][clean] / np.diff(take.centres).mean() - 1).max() < 0.003


@pytest.mark.parametrize(("likeness", "max_wrong_count"), [(0.6, 0), (1.0, 3 + 4)])
def test_a_false_dip_halfway_between_the_first_contacts_does_not_halve_the_period(likeness, max_wrong_count):
    take = simulate_take(8, 30)
    values, period = take.values(), np.diff(take.centres).mean()
    contact = int(take.centres[take.centres > 400][0]) + np.arange(-300, 300)
    values[contact + round(period / 2)] += likeness * values[contact]
    found = find_contacts(values, size=200)
    wrong = abs(found["period"][found["fault"] == ""] / period - 1) > 0.01
    assert np.count_nonzero(wrong) <= max_wrong_count
    assert len(wrong) >= len(take.centres) - 2


@pytest.mark.parametrize("kmh", [30, 250])
def test_once_locked_a_contact_comes_with_the_end_of_its_segment(kmh):
    values, finder, late_s = simulate_take(3, kmh).values(), Finder(RATE), []
    for start in range(0, len(values), 10):
        for event in finder.push(Block(start, values[None, start : start + 10])):
            if isinstance(event, Contact) and start > 1.5 * RATE:
                late_s.append((start + 10 - event.centre - event.period / 8) / RATE)
    assert len(late_s) > 4
    assert max(late_s) < 0.003


@pytest.mark.parametrize("seed", range(5))
def test_one_second_gives_every_whole_contact(seed):
    take = simulate_take(1, 30, seed=seed)
    whole = take.centres[(take.centres > 350) & (take.centres < RATE - 350)]
    found = find_contacts(take.values())["centre"]
    assert abs(found[:, None] - whole).min(axis=0).max() < 3


def test_noise_hum_and_spikes_are_no_tire():
    noise = np.random.default_rng(0).normal(size=20 * RATE)
    sample = np.arange(len(noise))
    for values in (
        noise,
        noise.cumsum(),
        sosfilt(butter(2, 100, fs=RATE, output="sos"), noise),
        np.sin(sample * 2 * np.pi * 50 / RATE) ** 9 + 0.05 * noise,
        30.0 * (sample % 1500 == 0) + noise,
    ):
        assert {(type(event), event.fault) for event in find_events(values)} == {
            (UntrackedInterval, NO_CONTACT)
        }


@pytest.mark.parametrize("channel", ["circumferential", "lateral", "load_cell"])
def test_other_channels_have_no_contacts(channel):
    assert not len(find_contacts(simulate_take(3, channels=[channel]).values(channel)))


@pytest.mark.parametrize("value", [0.0, 10.0, np.nan])
def test_a_dead_signal_is_reported_at_least_twice_a_second_until_it_recovers(value):
    values = simulate_take(9).values()
    values[3 * RATE : 6 * RATE] = value
    found = find_events(values)
    dead = [event for event in found if 3.3 * RATE < event.sample < 6 * RATE]
    assert {event.fault for event in dead} == {FLAT}
    assert np.diff([3.3 * RATE, *(event.sample for event in dead), 6 * RATE]).max() < RATE / 2
    assert sum(not event.fault for event in found if event.sample > 6 * RATE) >= 18


def test_dropouts_and_clipping_are_named():
    take = simulate_take(3)
    values, (first, second, third) = take.values(), take.centres[[6, 9, 12]].astype(int)
    values[first + 60 : first + 90] = values[first + 60]
    values[second - 99 : second + 99] = values[second - 99 : second + 99].clip(0.8 * values.min())
    values[third - 5 : third + 25] = np.nan
    found = find_contacts(values)
    assert found["fault"][found["fault"] != ""].tolist()[:2] == [DROPOUT, CLIPPED]
    assert np.count_nonzero(found["fault"] != "") == 3


@settings(max_examples=60)
@given(seed=st.integers(0, 10**6))
def test_whatever_is_spliced_in_contacts_come_in_order_and_resume(seed):
    random, values = np.random.default_rng(seed), make_steady_signal().copy()
    for _ in range(random.integers(1, 12)):
        start, length = random.integers(30_000), int(10 ** random.uniform(0, 4))
        size = random.choice([-1, 1]) * 10 ** random.uniform(-12, 12)
        splices = (
            0,
            size,
            np.nan,
            np.inf,
            size * random.normal(size=length),
            values[:length] * size,
            values[:length],
        )
        values[start : start + length] = splices[random.integers(len(splices))]
    found = find_contacts(values, size=int(random.integers(100, 9000)))
    assert (np.diff(found["centre"]) > 0).all()
    assert np.isfinite(found["segment"]).all()
    assert np.count_nonzero((found["fault"] == "") & (found["centre"] > 50_000)) >= 12


def test_coarse_resolution_is_no_dropout():
    values = simulate_take(10, 30).values()
    assert set(find_contacts((values / 1.5).round())["fault"]) == {""}


def test_nothing_is_carried_over_a_gap():
    take, finder = simulate_take(4), Finder(RATE)
    values = take.values()
    found = finder.push(Block(0, values[None, :20_000]))
    found += finder.push(Block(20_000, values[None, 20_700:], after_gap=True))
    centres = np.array([event.centre for event in found if not event.fault])
    centres[centres > 20_000] += 700
    assert len(centres) > 22
    assert abs(centres[:, None] - take.centres).min(axis=1).max() < 3


@pytest.mark.parametrize("kmh", [0, 50])
def test_memory_stays_flat(kmh):
    values, finder = simulate_take(40, kmh).values(), Finder(RATE)
    for start in range(0, len(values), 1000):
        finder.push(Block(start, values[None, start : start + 1000]))
    assert finder.history.stop - finder.history.start < (15 if kmh == 0 else 0.6) * RATE


@pytest.mark.parametrize("period", [300.0, 1234.5, 9000.0])
def test_a_segment_is_resampled_by_angle(period):
    centre = get_half_span(period) + 0.37
    turns = (np.arange(2 * get_half_span(period) + 2) - centre) / period
    segment = cut_segment(np.sin(2 * np.pi * 20 * turns), centre, period)
    np.testing.assert_allclose(segment, np.sin(np.radians(20 * ANGLES_DEG)), atol=0.01)


def test_what_is_too_fine_for_a_segment_does_not_alias():
    turns = np.arange(3000) / 9000
    assert abs(cut_segment(np.sin(2 * np.pi * 980 * turns), 1500, 9000)).max() < 0.01
