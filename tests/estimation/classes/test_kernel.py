import numpy as np
import pytest

from estimation.classes.kernel import fit_plain_svm, fit_ridge, fit_svm
from learning.model_file import open_session


@pytest.mark.parametrize("fit", [fit_svm, fit_plain_svm, fit_ridge])
def test_kernel_graphs_separate_nested_rings(fit):
    random = np.random.default_rng(0)
    truth, angle = np.arange(600) % 3, random.uniform(0, 7, 600)
    points = ((1 + truth + random.normal(0, 0.1, 600)) * [np.cos(angle), np.sin(angle)]).T.astype(np.float32)
    scores = open_session(fit(points[:300], truth[:300], 0)).run(None, {"X": points[300:]})[-1]
    assert (scores.argmax(axis=1) == truth[300:]).mean() > 0.97
