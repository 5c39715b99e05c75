import numpy as np
import pytest
from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D

from acquisition.errors import RefusedError
from estimation.features.scattering import Scattering

SAMPLES = 4096


def make_signals():
    random, t = np.random.default_rng(1), np.arange(SAMPLES)
    noise = random.normal(size=SAMPLES)
    knocks = np.isin(t, [400, 1555, 3100]) * 1.0
    beats = np.sin(0.2 * t) + np.sin(0.22 * t)
    return np.array([noise, noise.cumsum(), np.sin(3e-4 * t**2), np.sin(0.5 * t), beats, knocks])


@pytest.mark.filterwarnings("ignore:Signal support")
@pytest.mark.parametrize(("octaves", "per_octave", "average"), [(6, 8, None), (8, 4, 512), (7, 2, SAMPLES)])
def test_each_order_of_each_signal_is_within_one_percent_of_kymatio(octaves, per_octave, average):
    oracle = ScatteringNumPy1D(octaves, SAMPLES, per_octave, T=average)
    metadata = oracle.meta()
    expected = (
        oracle(make_signals()) * 2.0 ** np.nansum(metadata["j"], axis=1)[:, None]
    )  # it scales by decimation
    scattering = Scattering(SAMPLES, octaves, per_octave, average)
    error = scattering(make_signals()) - expected
    assert scattering.paths == metadata["key"]
    for order in range(3):
        sizes = [
            np.linalg.norm(array[:, metadata["order"] == order], axis=(1, 2)) for array in (error, expected)
        ]
        assert (sizes[0] < 0.01 * sizes[1]).all()


def test_the_layers_find_a_tone_and_how_fast_it_is_modulated():
    scattering, t = Scattering(5000, 8, 4), np.arange(5000)
    tone, beat = scattering.first[2].centre, scattering.second[6].centre
    strength = scattering((1 + np.sin(2 * np.pi * beat * t) / 2) * np.sin(2 * np.pi * tone * t)).mean(axis=1)
    ranked = [scattering.paths[row] for row in np.argsort(-strength)]
    assert ranked[0] == (2,)
    assert next(path for path in ranked if len(path) == 2) == (2, 6)


def test_a_large_offset_shows_in_order_zero_alone():
    scattering, noise = Scattering(501, 5, 4), np.random.default_rng(2).normal(size=(2, 3, 501))
    plain, shifted = scattering(noise), scattering(noise + 1e6)
    np.testing.assert_allclose(shifted[:, :, 1:], plain[:, :, 1:], rtol=1e-4)
    np.testing.assert_allclose(shifted[:, :, 0], 1e6, rtol=1e-5)


@pytest.mark.parametrize(("octaves", "average"), [(14, 64), (6, 9000), (6, 2)])
def test_scales_that_do_not_fit_the_signal_are_refused(octaves, average):
    with pytest.raises(RefusedError, match="J can be at most 13 and T must be from 4 to 8192"):
        Scattering(8192, octaves, 8, average)
