import numpy as np

from estimation.anomaly import methods
from estimation.anomaly.features import compute_statistics
from tests.estimation.road_signals import make_clip


def test_a_clip_twice_as_long_has_the_same_features():
    random = np.random.default_rng(27)
    signals = np.array([make_clip(kind, 3, random) for kind in ["hump", "pothole", "normal"] * 10])[:, None]
    signals -= signals.mean(axis=2, keepdims=True)
    # Both of these hold the clip forwards and back, so they differ in length alone.
    there_and_back = np.concatenate([signals, signals[..., ::-1]], axis=2)
    short, long = compute_statistics(there_and_back), compute_statistics(np.tile(there_and_back, 2))
    assert np.abs(long - short).mean() < 0.03 * short.std(axis=0).mean()


def test_the_spectrogram_has_the_published_window_and_overlap():
    from scipy.signal import spectrogram

    signal = np.random.default_rng(28).normal(size=(1, 1, 200))
    expected = spectrogram(signal, window=np.hamming(40), noverlap=26, detrend=False, mode="magnitude")[2]
    assert np.ptp(methods.compute_spectrogram(signal) - 2 * np.log(expected)) < 1e-6
