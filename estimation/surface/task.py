"""The task `surface`: classifies the road surface in each window."""

from collections.abc import Iterable, Sequence

from acquisition.blocks import Floats
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from acquisition.recording import Track
from estimation.classes.annotations import select_for_scoring
from estimation.classes.classifier import Classifier
from estimation.classes.confidence import aggregate_estimates, make_predictions
from estimation.classes.labels import is_scorable
from estimation.classes.model_format import decode_classifier_config
from estimation.classes.scores import Prediction, evaluate_predictions
from estimation.classes.stream import WindowStream
from estimation.interface import ClassEstimate, Evaluation
from estimation.replay import replay_recordings
from estimation.surface import training
from estimation.surface.accumulation import Accumulator
from estimation.surface.features import compute_features
from estimation.surface.intervals import TABLE, find_window_label, make_intervals, read_tables
from estimation.surface.model_format import decode_config
from learning.model_file import Model

METHODS = tuple(training.FEATURE_SETS)
SETTINGS = {
    "events": "a table of labelled intervals (recording, time, end, label), in place of surfaces.csv",
    "memory": f"time constant of the accumulated evidence (default {training.MEMORY_S:g} s; 0 s for none)",
    "unknown": f"fraction of correct windows to give up to `unknown` (default {training.REJECTED_FRACTION})",
}
ESTIMATE = ClassEstimate

train = training.train


def open_stream(model: Model, tracks: Sequence[Track]) -> WindowStream:
    classifier, config = Classifier(model), decode_config(model.card)
    inverse_temperature = classifier.config.inverse_temperature
    accumulator = config.accumulator and Accumulator(config.accumulator, inverse_temperature)

    def classify_windows(windows: Floats, is_restart: bool) -> list[Prediction]:
        features, novelty_features = compute_features(config.feature_set, windows, model.card.rate_hz)
        if not accumulator:
            return classifier.predict(features, novelty_features)
        if is_restart:
            accumulator.reset()
        probabilities, _, is_rejected = accumulator.push(*classifier.score_rows(features, novelty_features))
        return make_predictions(classifier.config.classes, probabilities, is_rejected)

    return WindowStream(model, tracks, config.window_samples, classify_windows)


def summarise_estimates(model: Model, estimates: Iterable[ClassEstimate]) -> list[ClassEstimate]:
    return aggregate_estimates(estimates)


def evaluate(campaign: Campaign, model: Model, progress: Progress) -> Evaluation:
    config, classes = decode_config(model.card), decode_classifier_config(model.card).classes
    scorable = list(filter(is_scorable, campaign.list_recordings()))
    tables = read_tables(campaign, scorable, config.target)
    labelled = [recording for recording in scorable if recording.name in tables]
    recordings, description = select_for_scoring(model, labelled, TABLE)
    names, true_labels, predictions = [channel.name for channel in model.card.channels], [], []
    for recording, estimates in replay_recordings(campaign, model, recordings, progress):
        intervals = make_intervals(recording.find_track(names), tables[recording.name], classes)
        for estimate in estimates:
            if label := find_window_label(intervals, estimate.start_sample, estimate.end_sample):
                true_labels.append(label)
                predictions.append((estimate.label, estimate.confidence))
    if not true_labels:
        raise RefusedError(f"No labelled interval is as long as the model's {config.window_samples} samples.")
    simulated = any(recording.simulated for recording in recordings)
    return evaluate_predictions(
        f"{len(true_labels)} windows of {description}.", true_labels, predictions, simulated=simulated
    )
