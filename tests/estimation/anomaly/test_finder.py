import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from acquisition.blocks import Block
from estimation.anomaly.finder import EventFinder, FinderConfig, compute_energy


@settings(max_examples=40)
@given(st.integers(32, 600), st.integers(32, 250))
def test_energy_matches_scipy_filters_at_any_length(length, span):
    signal, width = np.random.default_rng(length).normal(size=length), span // 8 | 1
    power = (signal - np.sort(signal)[length // 2]) ** 2
    expected = ndimage.uniform_filter1d(ndimage.median_filter(power, width), width)
    assert np.array_equal(compute_energy(signal[None], [1.0], span), expected)


@settings(max_examples=60)
@given(st.integers(0, 2999), st.sampled_from([100, 700]))
def test_impact_is_found_once_at_any_offset_and_no_segment_spans_a_gap(at, span):
    signal = np.random.default_rng(at).normal(0, 0.01, (1, 6000))
    signal[0, 3000:] += np.cos(np.arange(3000) * 0.7) * np.exp(-(((np.arange(3000) - at) / (span / 6)) ** 2))
    finder = EventFinder(FinderConfig([1.0], span, span))
    segments = finder.push(Block(0, signal[:, :3000])) + finder.push(
        Block(3000, signal[:, 3000:], after_gap=True)
    )
    segments += finder.finish()
    assert [segment.peak for segment in segments if segment.energy > 0.05] == [
        pytest.approx(3000 + at, abs=span / 7)
    ]
    assert all(
        segment.values.shape == (1, span) and not segment.start < 3000 < segment.start + span
        for segment in segments
    )
