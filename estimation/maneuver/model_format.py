"""Stored names in the card of a maneuver model, and of its validation arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.key_map import KeyMap
from estimation.classes.scores import Prediction
from estimation.features.model_format import FEATURES
from estimation.features.vectors import FeatureExtractor
from estimation.maneuver.targets import Target
from learning.model_file import Model

_VALIDATION_ARRAYS = ("validation_truth", "validation_answers", "validation_confidences")


class ManeuverConfig(NamedTuple):
    features: FeatureExtractor
    target: Target


_TARGET = KeyMap(Target, name="name", edges="edges", classes="classes")
CONFIG = KeyMap(ManeuverConfig, features=("features", FEATURES), target=("target", _TARGET))


def encode_validation(
    true_labels: Sequence[str], predictions: Sequence[Prediction]
) -> dict[str, NDArray[Any]]:
    columns = true_labels, *zip(*predictions, strict=True)
    return dict(zip(_VALIDATION_ARRAYS, map(np.array, columns), strict=True))


def decode_validation(model: Model) -> tuple[list[str], list[Prediction]]:
    true_labels, labels, confidences = (model.arrays[name].tolist() for name in _VALIDATION_ARRAYS)
    return true_labels, list(zip(labels, confidences, strict=True))
