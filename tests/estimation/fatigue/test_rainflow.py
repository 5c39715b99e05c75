from collections import Counter

import numpy as np
import pytest
import rainflow as astm
from hypothesis import given
from hypothesis import strategies as st

from acquisition.errors import RefusedError
from estimation.fatigue.rainflow import Classes, Cycles, Rainflow, Woehler, count
from tests.support import SHARED, needs_shared

EXAMPLE = [-2, 1, -3, 5, -1, 3, -4, 4, -2]
# Few levels, so that plateaus and equal peaks are common.
series = st.lists(st.integers(-6, 6), min_size=1, max_size=80).map(lambda values: np.array(values, float))


def tabulate_cycles(cycles):
    return sum_counts(zip(cycles.ranges, cycles.means, cycles.counts, strict=True))


def sum_counts(rows):
    counts = Counter()
    for size, mean, times, *_ in rows:
        if size:
            counts[size, mean] += times
    return counts


def count_in_blocks(values, size, *options, **more):
    counter = Rainflow(*options, **more)
    parts = [counter.push(values[start : start + size]) for start in range(0, len(values), size)]
    return Cycles.from_parts([*parts, counter.finish()])


def test_the_example_of_astm_e1049():
    cycles = count(EXAMPLE)
    by_range = {size: cycles.counts[cycles.ranges == size].sum() for size in cycles.ranges}
    assert by_range == {3: 0.5, 4: 1.5, 6: 0.5, 8: 1, 9: 0.5}


@needs_shared
@pytest.mark.parametrize("size", [1, 7, 1000, 10**6])
def test_the_published_long_series_in_any_blocks(size):
    values = np.loadtxt(SHARED / "data/strain/long_series.csv")
    classed = count_in_blocks(values, size, Classes(100, 50, -2025), 50)
    assert Counter(classed.counts.tolist()) == {1.0: 640, 0.5: 10 - 1}
    assert count_in_blocks(values, size).counts.sum() == 2363.5


@given(series, st.integers(1, 20))
def test_counts_agree_with_the_rainflow_package(values, size):
    assert tabulate_cycles(count_in_blocks(values, size)) == sum_counts(astm.extract_cycles(values))


def test_long_noise_agrees_with_the_rainflow_package():
    values = np.random.default_rng(0).normal(size=20_000).cumsum()
    assert tabulate_cycles(count_in_blocks(values, 333)) == sum_counts(astm.extract_cycles(values))


@given(
    series, st.integers(1, 20), st.integers(0, 4), st.booleans(), st.sampled_from([None, Classes(9, 2, -7)])
)
def test_the_block_size_changes_no_row(values, size, hysteresis, second_pass, classes):
    cut = count_in_blocks(values, size, classes, hysteresis, second_pass=second_pass)
    np.testing.assert_array_equal(cut, count(values, classes, hysteresis, second_pass=second_pass))


@given(series)
def test_classes_count_as_if_the_signal_had_been_rounded_first(values):
    classed, rounded = count(values, Classes(5, 3, -7.5)), count(3 * np.round(values / 3))
    assert tabulate_cycles(classed) == tabulate_cycles(rounded)
    assert sorted(classed.counts) == sorted(rounded.counts)


@given(series, st.integers(0, 5))
def test_hysteresis_drops_the_small_ranges_and_keeps_the_others(values, hysteresis):
    wide = {key: times for key, times in tabulate_cycles(count(values)).items() if key[0] > hysteresis}
    assert tabulate_cycles(count(values, hysteresis=hysteresis)) == wide


@given(series)
def test_the_second_pass_counts_one_period_of_a_repeating_signal(values):
    cycles = count(values, second_pass=True)
    from_peak = np.roll(values, -values.argmax())
    assert tabulate_cycles(cycles) == sum_counts(astm.extract_cycles([*from_peak, from_peak[0]]))
    assert (cycles.counts == 1).all()


@given(st.lists(series, min_size=2, max_size=4), st.sampled_from([np.nan, np.inf]), st.integers(1, 30))
def test_nothing_is_counted_across_a_missing_value(parts, missing, size):
    holed = np.concatenate([[*part, missing] for part in parts])
    np.testing.assert_array_equal(
        count_in_blocks(holed, size), Cycles.from_parts([count(part) for part in parts])
    )


def test_damage_is_the_palmgren_miner_sum():
    expected = sum(n * (size / 2) ** 5 for size, n in {3: 0.5, 4: 1.5, 6: 0.5, 8: 1, 9: 0.5}.items()) / 1e7
    assert Woehler().damage(count(EXAMPLE)) == pytest.approx(expected)
    assert Woehler(3, 8000).damage(count([2, -2] * 1000, second_pass=True)) == pytest.approx(1)


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6), st.integers(2, 1000))
def test_omitted_class_parameters_cover_the_range(low, span, number):
    high = low + round(span, 3)
    for given_ in [(number, None, None), (None, 7.0, None), (number, None, low - 1), (None, 7.0, low)]:
        classes = Classes.from_range(low, high, *given_)
        assert 0 <= classes.get_indices(low) <= classes.get_indices(high) < classes.count


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Classes.from_range(0, 10, 5, 2, 0), "only from 0 to below 10"),
        (lambda: Classes.from_range(0, 10, 50, 2, 1), "only from 1"),
        (lambda: Classes.from_range(0, 10, None, 1e-320, 0), "only from 0"),
        (lambda: Classes.from_range(0, 10, None, None, 1), "needs --classes"),
        (lambda: Classes.from_range(0, 10, 1), "2 to"),
        (lambda: Classes.from_range(0, 10, 5, np.nan), "width above zero"),
        (lambda: Rainflow(hysteresis=-1), "zero or more"),
        (lambda: Woehler(-5), "above zero"),
    ],
)
def test_invalid_settings_are_refused(make, message):
    with pytest.raises(RefusedError, match=message):
        make()
