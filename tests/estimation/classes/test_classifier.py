import numpy as np
import pytest

from acquisition.errors import RefusedError
from acquisition.progress import ignore_progress
from estimation.classes.classifier import Example, train_classifier
from estimation.classes.kernel import fit_ridge


def test_copy_without_its_original_is_not_trained_on_in_another_groups_fold():
    examples = [
        Example(row, row, "ab"[index % 2], str(index)) for index, row in enumerate(np.eye(2)[[0, 1] * 10])
    ]
    examples.insert(1, examples[1]._replace(is_scored=False))
    row_counts = []

    def fit_and_count(features, class_indices, seed):
        row_counts.append(len(features))
        return fit_ridge(features, class_indices, seed)

    train_classifier(examples, fit_and_count, 0, ignore_progress)
    assert row_counts == [16] * 5 + [20]


def test_validation_does_not_leak_within_groups():
    random = np.random.default_rng(0)
    marks = random.normal(size=(60, 8))
    examples = [
        Example(row, row, "ab"[group % 2], str(group))
        for group in range(60)
        for row in marks[group] + random.normal(0, 0.05, (5, 8))
    ]
    with pytest.raises(RefusedError, match="no better than chance"):
        train_classifier(examples, fit_ridge, 0, ignore_progress)
