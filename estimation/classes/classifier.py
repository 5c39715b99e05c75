"""Training, grouped cross-validation, calibration and inference of a classifier."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats, Integers
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from acquisition.recording import Recording
from estimation.classes import UNKNOWN
from estimation.classes.confidence import (
    NoveltyDetector,
    compute_probabilities,
    fit_inverse_temperature,
    make_predictions,
)
from estimation.classes.labels import assign_validation_folds, list_classes, match_class_case
from estimation.classes.model_format import (
    CLASSIFIER,
    GRAPH_NAME,
    INPUT_NAME,
    NOVELTY_PREFIX,
    ClassifierConfig,
)
from estimation.classes.scores import Prediction
from estimation.interface import Options
from estimation.windows import ModelInputs
from learning.card import Card
from learning.model_file import Model, open_session

_MIN_STANDARD_ERRORS, _MIN_GAIN_OVER_CHANCE = 2.0, 0.05

FitFunction = Callable[[Floats, Integers, int], bytes]
"""Maps features, class indices and a seed to an ONNX graph whose last output has a score for each class."""

_open_cached_session = lru_cache(4)(open_session)  # a campaign of clips opens a stream for each


class Example(NamedTuple):
    features: Floats
    novelty_features: Floats  # input of the novelty detector
    label: str
    group: str
    is_trained: bool = True  # False: used for validation only
    is_scored: bool = True  # False: an augmented copy of the preceding scored example


@dataclass(frozen=True)
class TrainingResult:
    config: ClassifierConfig
    graph: bytes
    novelty: NoveltyDetector
    validation: str
    true_labels: list[str]  # of the scored examples
    predictions: list[Prediction]  # out of fold, as are the next two, for the same examples
    scores: Floats
    is_novel: NDArray[np.bool_]
    folds: Integers

    def to_model(
        self,
        task: str,
        options: Options,
        inputs: ModelInputs,
        recordings: Sequence[Recording],
        scores: dict[str, float],
        task_config: dict[str, Any],
    ) -> Model:
        card = Card.from_recordings(
            recordings,
            task=task,
            method=options.method,
            seed=options.seed,
            channels=inputs.channels,
            rate_hz=inputs.rate_hz,
            validation=self.validation,
            scores=scores,
            preprocessing=task_config | CLASSIFIER.encode(self.config),
        )
        return Model(card, {GRAPH_NAME: self.graph}, self.novelty.to_arrays(NOVELTY_PREFIX))


class Classifier:
    """A model's graph with its calibration and its novelty detector."""

    def __init__(
        self,
        model: Model,
        config: ClassifierConfig | None = None,
        graph_name: str = GRAPH_NAME,
        novelty_prefix: str = NOVELTY_PREFIX,
    ) -> None:
        self.config = config or CLASSIFIER.decode(model.card.preprocessing)
        self._session = _open_cached_session(model.get_graph(graph_name))
        self._novelty = NoveltyDetector.from_arrays(model.arrays, novelty_prefix)

    def score_rows(self, features: Floats, novelty_features: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Return each row's class scores, and whether it is novel."""
        return _compute_scores(self._session, features), self._novelty.is_novel(novelty_features)

    def predict(self, features: Floats, novelty_features: Floats) -> list[Prediction]:
        return _predict_from_scores(self.config, *self.score_rows(features, novelty_features))


def train_classifier(
    examples: Sequence[Example], fit: FitFunction, seed: int, progress: Progress, min_score: float = -1e30
) -> TrainingResult:
    """Fit once without each fold and once on all examples. A best score up to `min_score` is `unknown`."""
    classes = list_classes([example.label for example in examples])
    labels = match_class_case(classes, [example.label for example in examples])
    class_indices = np.array([classes.index(label) for label in labels])
    features = np.array([example.features for example in examples], dtype=np.float32)
    novelty_features = np.array([example.novelty_features for example in examples])
    is_trained, is_scored = np.array([(example.is_trained, example.is_scored) for example in examples]).T
    groups, originals = np.array([example.group for example in examples]), is_scored.cumsum() - 1
    scored_groups = groups[is_scored].tolist()
    folds, validation = assign_validation_folds(scored_groups, list(compress(labels, is_scored)), seed)
    folds = folds[originals]
    is_trained &= groups == groups[is_scored][originals]  # A copy without its original has the wrong fold.
    scores, is_novel = np.zeros((len(class_indices), len(classes))), np.zeros(len(class_indices), bool)
    fold_ids = np.unique(folds[is_scored])
    for fold_index, fold in enumerate(fold_ids):
        progress("Training", fold_index, len(fold_ids) + 1)
        in_training, in_validation = is_trained & (folds != fold), is_scored & (folds == fold)
        scores[in_validation] = score_fold(
            fit, features, class_indices, in_training, in_validation, classes, seed
        )
        novelty = NoveltyDetector.fit(novelty_features[in_training], folds[in_training])
        is_novel[in_validation] = novelty.is_novel(novelty_features[in_validation])
    scores, is_novel, scored_indices = scores[is_scored], is_novel[is_scored], class_indices[is_scored]
    config = ClassifierConfig(classes, fit_inverse_temperature(scores, scored_indices), min_score)
    predictions = _predict_from_scores(config, scores, is_novel)
    true_labels = [classes[index] for index in scored_indices]
    units = list(zip(scored_groups, folds[is_scored], strict=True))
    _check_better_than_chance(true_labels, predictions, units)
    progress("Training", len(fold_ids), len(fold_ids) + 1)
    graph = fit(features[is_trained], class_indices[is_trained], seed)
    progress("Training", len(fold_ids) + 1, len(fold_ids) + 1)
    novelty = NoveltyDetector.fit(novelty_features[is_trained], folds[is_trained])
    return TrainingResult(
        config, graph, novelty, validation, true_labels, predictions, scores, is_novel, folds[is_scored]
    )


def _predict_from_scores(
    config: ClassifierConfig, scores: Floats, is_novel: NDArray[np.bool_]
) -> list[Prediction]:
    is_rejected = is_novel | (scores.max(axis=1) <= config.min_score)
    probabilities = compute_probabilities(scores, config.inverse_temperature)
    return make_predictions(config.classes, probabilities, is_rejected)


def _check_better_than_chance(
    true_labels: Sequence[str], predictions: Sequence[Prediction], units: Sequence[Hashable]
) -> None:
    """Refuse unless the balanced accuracy is significantly above chance. Rows of one unit are dependent."""
    outcomes: dict[str, dict[Hashable, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for true_label, (label, _), unit in zip(true_labels, predictions, units, strict=True):
        outcomes[true_label][unit].append(label == true_label)
    recalls = [np.array(list(map(np.mean, by_unit.values()))) for by_unit in outcomes.values()]
    accuracy, chance = np.mean([recall.mean() for recall in recalls]), 1 / len(recalls)
    error = np.sqrt(sum(recall.var() / max(len(recall) - 1, 1) for recall in recalls)) / len(recalls)
    if accuracy <= chance + max(_MIN_STANDARD_ERRORS * error, _MIN_GAIN_OVER_CHANCE):
        unknown = np.mean([label == UNKNOWN for label, _ in predictions])
        raise RefusedError(
            f"The classifier is no better than chance, so no model is saved: on held-out recordings its "
            f"balanced accuracy is {accuracy:.0%} ± {error:.0%} with {unknown:.0%} unknown, and guessing "
            f"gives {chance:.0%}. Check the labels, label more recordings, or try another --channel or "
            "--method."
        )


def score_fold(
    fit: FitFunction,
    features: Floats,
    class_indices: Integers,
    in_training: NDArray[np.bool_],
    in_validation: NDArray[np.bool_],
    classes: Sequence[str],
    seed: int,
) -> Floats:
    """Score a validation fold. A class that is absent from its training data gets the row's lowest score."""
    present, present_indices = np.unique(class_indices[in_training], return_inverse=True)
    if len(present) < 2:
        raise RefusedError(
            "Cross-validation needs more data: without one fold, a single class remains. "
            f"Add recordings of {', '.join(name for n, name in enumerate(classes) if n not in present)}."
        )
    session = open_session(fit(features[in_training], present_indices, seed))
    present_scores = _compute_scores(session, features[in_validation])
    scores = np.repeat(present_scores.min(axis=1, keepdims=True), len(classes), axis=1)
    scores[:, present] = present_scores
    return scores


def _compute_scores(session: Any, features: NDArray[Any]) -> Floats:
    return session.run(None, {INPUT_NAME: features.astype(np.float32)})[-1].astype(np.float64)
