import numpy as np
import pytest

from acquisition.errors import RefusedError
from estimation.classes.labels import assign_condition_folds, assign_validation_folds, list_classes


def test_a_class_with_one_recording_is_cut_into_parts_and_the_card_says_so():
    folds, about = assign_validation_folds(["a"] * 10 + ["b", "b", "c", "c"], ["ice"] * 10 + ["snow"] * 4, 0)
    assert folds[:10].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert folds[10] == folds[11] != folds[12] == folds[13]
    assert "only one has ice" in about


def test_labels_that_differ_in_case_are_one_class():
    assert list_classes(["Ice", "ice", "ice", "snow"]) == ["ice", "snow"]
    with pytest.raises(RefusedError, match="only the label 'ice'"):
        list_classes(["ice", "ICE", "ice"])


def test_similar_groups_share_a_condition_fold():
    sites = np.repeat([0.0, 10.0, 20.0], 2)
    features = (sites + np.tile([0, 0.1], 3))[:, None]
    folds = assign_condition_folds(features, list("abcdef"), np.zeros(6, int), np.arange(6))
    assert (folds[::2] == folds[1::2]).all()
    assert len(set(folds)) == 3
