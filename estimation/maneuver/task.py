"""The task `maneuver`: PCA on all recordings, and nearest neighbours among those with a label."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from acquisition.blocks import Floats
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from acquisition.recording import Track
from estimation.classes import UNKNOWN
from estimation.classes.classifier import Classifier, Example, train_classifier
from estimation.classes.confidence import NoveltyDetector, aggregate_estimates
from estimation.classes.labels import (
    FOLD_COUNT,
    get_group,
    get_target_tag,
    list_classes,
    match_class_case,
    select_takes,
)
from estimation.classes.scores import Prediction, compute_class_scores
from estimation.classes.stream import WindowStream
from estimation.features import channels, vectors
from estimation.features.components import PrincipalComponents
from estimation.features.dataset import compute_feature_table
from estimation.features.model_format import COMPONENTS_PREFIX
from estimation.features.vectors import METHODS, FeatureExtractor
from estimation.interface import ClassEstimate, Options
from estimation.maneuver.evaluation import evaluate
from estimation.maneuver.model_format import CONFIG, ManeuverConfig, encode_validation
from estimation.maneuver.neighbours import fit_neighbours
from estimation.maneuver.targets import Target
from estimation.settings import parse_number
from learning.model_file import Model

__all__ = ["ESTIMATE", "METHODS", "SETTINGS", "evaluate", "open_stream", "summarise_estimates", "train"]

WINDOW_S, COMPONENTS, NEIGHBOURS = 4.0, 30, 20
ESTIMATE = ClassEstimate
SETTINGS = vectors.SETTINGS | {
    "components": f"principal components (default {COMPONENTS})",
    "neighbours": f"the k of k-nearest neighbours (default {NEIGHBOURS})",
    "edges": "between the classes of a signal, such as '40km/h;60km/h'",
}
_MIN_WINDOWS_PER_CLASS = 5


def train(campaign: Campaign, options: Options, progress: Progress) -> Model:
    recordings = select_takes(campaign)
    target = Target.from_recordings(recordings, get_target_tag(options), options.settings.get("edges", ""))
    labels = [target.get_class(recording) for recording in recordings]
    classes = list_classes([label for label in labels if label])
    inputs = channels.select_accelerometers(recordings, options.channels)
    # Short clips get a window that fits in them twice.
    median_duration_s = float(np.median([take.duration_s for take in compress(recordings, labels)]))
    length = inputs.get_window_samples(options.window_s or min(WINDOW_S, median_duration_s / 2))
    features = FeatureExtractor.from_settings(options.method, length, options.settings)
    count = int(parse_number(options.settings, "components", COMPONENTS, 1, 200))
    neighbours = int(parse_number(options.settings, "neighbours", NEIGHBOURS, 1, 1000))

    labeled = [bool(label) for label in labels]
    data = compute_feature_table(campaign, recordings, inputs, features, progress, overlapped=labeled)
    components = PrincipalComponents.fit(data.rows, count)
    labels = match_class_case(classes, labels)
    projected, novelty_features = components(data.rows), components.compute_novelty_features(data.rows)
    examples = [
        Example(row, novelty_row, labels[index], get_group(recordings[index]), is_scored=is_aligned)
        for row, novelty_row, index, is_aligned in zip(
            projected, novelty_features, data.recording_index, data.is_aligned, strict=True
        )
        if labels[index]
    ]
    for name in classes:
        if (windows := sum(example.label == name for example in examples)) < _MIN_WINDOWS_PER_CLASS:
            raise RefusedError(
                f"{name} has {windows} windows of {features.samples / inputs.rate_hz:g} s with a signal, and "
                f"training needs {_MIN_WINDOWS_PER_CLASS}. Record more of it, or set a shorter --window."
            )
    unlabeled = [
        projected[data.recording_index == n] for n in np.unique(data.recording_index) if not labels[n]
    ]
    fit = partial(fit_neighbours, neighbours, unlabeled)
    trained = train_classifier(examples, fit, options.seed, progress)
    description = f"{trained.validation}; {sum(labeled)} of {len(recordings)} recordings have a label"
    scores = compute_class_scores(trained.true_labels, trained.predictions)
    novelty = NoveltyDetector.fit(novelty_features, data.recording_index % FOLD_COUNT)  # unlabelled rows too
    trained = replace(trained, validation=description, novelty=novelty)
    config = CONFIG.encode(ManeuverConfig(features, target))
    model = trained.to_model("maneuver", options, inputs, recordings, scores, config)
    stored = encode_validation(trained.true_labels, trained.predictions)
    return replace(model, arrays=model.arrays | components.to_arrays(COMPONENTS_PREFIX) | stored)


def open_stream(model: Model, tracks: Sequence[Track]) -> WindowStream:
    features, classifier = CONFIG.decode(model.card.preprocessing).features, Classifier(model)
    components = PrincipalComponents.from_arrays(model.arrays, COMPONENTS_PREFIX)

    def classify_window(window: Floats) -> Prediction:
        if (row := features.compute_row(window)) is None:
            return UNKNOWN, 0.0
        return classifier.predict(components(row[None]), components.compute_novelty_features(row[None]))[0]

    return WindowStream(
        model, tracks, features.samples, lambda windows, _: list(map(classify_window, windows))
    )


def summarise_estimates(model: Model, estimates: Iterable[ClassEstimate]) -> list[ClassEstimate]:
    return aggregate_estimates(estimates)
