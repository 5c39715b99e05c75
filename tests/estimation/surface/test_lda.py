import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from estimation.surface import lda
from learning.model_file import open_session


def test_probabilities_match_scikit_learn_without_shrinkage(monkeypatch):
    monkeypatch.setattr(lda, "_SHRINKAGE", 1e-9)
    random, class_indices = np.random.default_rng(0), np.arange(600) % 3
    features = (random.normal(size=(3, 8))[class_indices] + random.normal(size=(600, 8))) @ random.random(
        (8, 8)
    )
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(features, class_indices).predict_proba(features)
    [scores] = open_session(lda.fit_lda(features, class_indices, 0)).run(None, {"X": features.astype("f4")})
    assert softmax(scores, axis=1) == pytest.approx(expected, abs=1e-3)
