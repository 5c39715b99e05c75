"""The task `anomaly`: detects and classifies potholes, bumps and the like, in continuous logs or clips."""

from collections.abc import Iterable
from dataclasses import replace

from acquisition.campaign import Campaign
from acquisition.progress import Progress
from estimation.anomaly import ground_truth, methods, training
from estimation.anomaly.ground_truth import PLAIN_LABEL, TABLE, DetectionScorer
from estimation.anomaly.model_format import decode_config
from estimation.anomaly.stream import AnomalyStream
from estimation.classes.annotations import select_for_scoring
from estimation.classes.labels import is_scorable
from estimation.classes.model_format import decode_classifier_config
from estimation.classes.scores import evaluate_predictions
from estimation.interface import ClassEstimate, Evaluation
from estimation.replay import replay_recordings
from learning.model_file import Model

METHODS = methods.METHODS
SETTINGS = {
    "events": f"a table of timed events (recording, time, label), in place of {TABLE}.csv",
    "plain": "the label of road without an anomaly, if it is not called plain, normal or regular",
    "false_alarms": f"an hour in logs, if trained on clips (default {training.FALSE_ALARMS_PER_HOUR:g})",
}
ESTIMATE = ClassEstimate
_MISTAKE_COLUMNS = ["recording", "time_s", "true", "answer", "confidence"]

train = training.train
open_stream = AnomalyStream


def summarise_estimates(model: Model, estimates: Iterable[ClassEstimate]) -> list[ClassEstimate]:
    return [ground_truth.aggregate_events(list(estimates), decode_config(model.card).gate.plain_label)]


def evaluate(campaign: Campaign, model: Model, progress: Progress) -> Evaluation:
    from pandas import DataFrame

    config, names = decode_config(model.card), [channel.name for channel in model.card.channels]
    finder_config, plain_label = config.finder, config.gate.plain_label or PLAIN_LABEL
    classes, scorable = (
        decode_classifier_config(model.card).classes,
        filter(is_scorable, campaign.list_recordings()),
    )
    truths = {
        truth.recording.name: truth.normalize_labels(classes, plain_label)
        for truth in ground_truth.read_ground_truths(campaign, scorable, config.target)
    }
    recordings, source = select_for_scoring(model, [truth.recording for truth in truths.values()], TABLE)
    scorer = DetectionScorer(plain_label, finder_config.event_samples / model.card.rate_hz)
    for recording, estimates in replay_recordings(campaign, model, recordings, progress):
        is_clip = recording.find_track(names).samples <= finder_config.max_clip_samples
        scorer.add_recording(truths[recording.name], estimates, is_clip)
    subject = f"{len(scorer.event_outcomes)} timed events" if scorer.event_outcomes else "Anomalies"
    simulated = any(recording.simulated for recording in recordings)
    result = evaluate_predictions(
        f"{subject} in {source}.", *scorer.labels_and_predictions, simulated=simulated
    )
    if mistakes := [outcome for outcome in scorer.outcomes if outcome.true_label != outcome.predicted_label]:
        result.tables["mistakes"] = DataFrame(mistakes, columns=_MISTAKE_COLUMNS)
    return replace(result, scores=scorer.compute_scores())
