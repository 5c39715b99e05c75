import numpy as np
import pytest

from estimation.fatigue.regression import DamageRegression


def test_the_bias_of_summing_logarithms_is_corrected():
    random = np.random.default_rng(0)
    components = random.normal(size=(40_000, 2))
    damage = 0.5 * components[:, 0] + 0.1 * components[:, 1] ** 2 + random.normal(0, 0.45, len(components))
    folds = np.arange(20_000) % 5
    estimated, half_width = DamageRegression.fit(components[::2], 2, damage[::2], folds, folds)(
        components[1::2]
    )
    assert (10**estimated).sum() / (10 ** damage[1::2]).sum() == pytest.approx(
        1, abs=0.1
    )  # uncorrected: 0.58
    assert np.mean(np.abs(estimated - damage[1::2]) < half_width) == pytest.approx(0.9, abs=0.02)
