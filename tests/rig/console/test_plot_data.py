import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.console.plot_data import POINT_COUNT, compute_envelope, compute_spectrum_db, encode_json


@given(st.integers(2, 50_000), st.floats(0, 1), st.sampled_from([-1.0, 1.0]))
def test_the_envelope_loses_no_spike(length, position, spike):
    values = np.zeros(length)
    values[round(position * (length - 1))] = spike
    assert spike in compute_envelope(values)
    assert len(compute_envelope(values)) <= 2 * POINT_COUNT


@given(st.integers(20, 4900), st.floats(0.01, 1000))
def test_the_spectrum_shows_a_tone_at_its_frequency_and_amplitude(frequency_hz, amplitude):
    levels = compute_spectrum_db(
        5 + amplitude * np.sin(2 * np.pi * frequency_hz * np.arange(10_000) / 10_000)
    )
    assert levels.argmax() / len(levels) * 5000 == pytest.approx(frequency_hz, abs=10)
    assert levels.max() == pytest.approx(20 * np.log10(amplitude), abs=0.1)


def test_missing_numbers_are_sent_as_null():
    assert json.loads(encode_json({"a": np.array([1.0, np.nan]), "b": np.inf})) == {"a": [1, None], "b": None}
