import numpy as np
import pytest

from estimation.classes.confidence import (
    NoveltyDetector,
    aggregate_estimates,
    compute_probabilities,
    fit_inverse_temperature,
)
from estimation.interface import ClassEstimate


def test_calibration_recovers_the_true_temperature():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 3))
    truth = (compute_probabilities(logits, 1.0).cumsum(axis=1) < random.random((4000, 1))).sum(axis=1)
    assert fit_inverse_temperature(5 * logits, truth) == pytest.approx(1 / 5, rel=0.1)


def test_novelty_detector_accepts_the_training_distribution_and_rejects_outliers():
    random = np.random.default_rng(0)
    novelty = NoveltyDetector.from_arrays(
        NoveltyDetector.fit(random.normal(size=(500, 40)), np.arange(500) % 5).to_arrays("n"), "n"
    )
    assert novelty.is_novel(random.normal(size=(1000, 40))).mean() < 0.005
    odd = np.zeros((3, 40))
    odd[0], odd[1, 7], odd[2, 7] = 2.5, 9.0, np.nan
    assert novelty.is_novel(odd).all()


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([("a", 0.5), ("b", 0.9), ("a", 0.7), ("unknown", 0.0)], ("a", 0.3)),
        ([("a", 0.9), ("unknown", 0.0), ("unknown", 0.0)], ("unknown", 0.0)),
        ([], ("unknown", 0.0)),
    ],
)
def test_a_recording_gets_the_label_with_the_most_confidence(answers, expected):
    [row] = aggregate_estimates(ClassEstimate(0, 1, *answer, 0.0, "") for answer in answers)
    assert (row.label, row.confidence) == expected
