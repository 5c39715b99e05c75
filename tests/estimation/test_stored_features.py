"""Stored models hold no code, so a method's features must never change. A change is a new method."""

import numpy as np
import pytest

from estimation.anomaly.features import compute_statistics
from estimation.anomaly.log_features import compute_log_features
from estimation.anomaly.methods import compute_scalogram, compute_spectrogram
from estimation.surface.features import (
    compute_band_powers,
    compute_invariant_features,
    compute_robust_band_powers,
    compute_spectral_features,
)


@pytest.mark.parametrize(
    ("compute_features", "size", "fingerprint"),
    [
        (compute_spectral_features, 106, 0.270),
        (compute_invariant_features, 133, 1.556),
        (lambda signal: compute_robust_band_powers(signal, 100), 9, -0.507),
        (compute_log_features, 1712, 40.115),
        (compute_band_powers, 9, -9.300),
        (compute_statistics, 430, 5.240),
        (compute_spectrogram, 504, -46.138),
        (compute_scalogram, 1600, -1.556),
    ],
)
def test_features_are_those_that_stored_models_expect(compute_features, size, fingerprint):
    signal = np.sin(np.arange(400.0) ** 2).reshape(1, 2, 200)
    features = compute_features(signal - signal.mean(axis=2, keepdims=True) + 0.01).ravel()
    assert (len(features), features @ np.cos(np.arange(size))) == (size, pytest.approx(fingerprint, abs=0.01))
