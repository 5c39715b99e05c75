import numpy as np
import pytest
from scipy.signal.windows import dpss

from estimation.surface import features


@pytest.mark.parametrize(
    ("rate", "hz", "band"), [(1000, 100, 1), (1000, 149, 1), (1000, 460, 8), (100, 26, 4)]
)
def test_the_published_bands_scale_with_the_rate(rate, hz, band):
    tone = 3 + np.sin(2 * np.pi * hz * np.arange(2 * rate) / rate)
    expected = np.zeros(9)
    expected[[0, band]] = 9, 0.25
    expected_robust = np.where(np.arange(9) == 0, 0.5, expected)
    if hz % 2.5 == 0:  # a whole number of cycles in each fifth of the window
        robust = features.compute_robust_band_powers(tone[None, None], rate)[0]
        assert np.exp(robust) == pytest.approx(expected_robust, abs=1e-5)
    assert np.exp(features.compute_band_powers(tone[None, None])[0]) == pytest.approx(expected, abs=1e-5)


def test_the_tapers_are_slepian_sequences():
    assert np.abs(features._compute_tapers(200)[::-1]) == pytest.approx(np.abs(dpss(200, 2.5, 4)), abs=1e-6)


def test_a_spike_does_not_change_the_robust_bands():
    signal = np.random.default_rng(0).normal(size=(1, 3, 20_000))
    spiked = signal + 500 * (np.arange(20_000) == 777)
    clean, changed = (features.compute_robust_band_powers(values, 10_000) for values in (signal, spiked))
    assert changed[0, 1:] == pytest.approx(clean[0, 1:], abs=0.15)


@pytest.mark.parametrize(("channels", "length"), [(1, 16), (6, 200), (3, 20_000), (32, 40)])
def test_only_the_last_invariant_feature_depends_on_gain_and_none_on_offset_or_sign(channels, length):
    signal = np.random.default_rng(0).normal(size=(2, channels, length))
    original, changed = map(features.compute_invariant_features, (signal, 9 - 3 * signal))
    assert changed[:, :-1] == pytest.approx(original[:, :-1], abs=0.02)
    assert changed[:, -1] - original[:, -1] == pytest.approx(np.log(9), abs=1e-3)
