"""Scores a maneuver model, and shows its components by label and by damage."""

from dataclasses import replace

import numpy as np

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from estimation.classes.classifier import Classifier
from estimation.classes.labels import is_scorable, match_class_case, select_takes
from estimation.classes.scores import evaluate_predictions
from estimation.fatigue.measured import measure_damage
from estimation.fatigue.rainflow import Woehler
from estimation.features import channels
from estimation.features.components import PrincipalComponents
from estimation.features.dataset import VALIDATION_NOTE, compute_feature_table
from estimation.features.model_format import COMPONENTS_PREFIX
from estimation.interface import Evaluation
from estimation.maneuver.model_format import CONFIG, decode_validation
from estimation.windows import ModelInputs
from learning.model_file import Model


def evaluate(campaign: Campaign, model: Model, progress: Progress) -> Evaluation:
    """Score labelled recordings that were not trained on. If there are none, return the stored validation."""
    from estimation.features import plots

    card, recordings = model.card, select_takes(campaign, is_scorable)
    (features, target), classifier = CONFIG.decode(card.preprocessing), Classifier(model)
    recording_labels = match_class_case(classifier.config.classes, list(map(target.get_class, recordings)))
    if not any(recording_labels):
        raise RefusedError(f"No take in {campaign.directory} has a known {target.name} to compare with.")
    data = compute_feature_table(campaign, recordings, ModelInputs.from_model(model), features, progress)
    fitted = PrincipalComponents.from_arrays(model.arrays, COMPONENTS_PREFIX)
    components = fitted(data.rows)
    labels = np.array(recording_labels)[data.recording_index]

    is_trained = np.array(list(map(card.is_trained_on, recordings)))[data.recording_index]
    if (is_unseen := ~is_trained & (labels != "")).any():
        true_labels, novelty_features = labels[is_unseen].tolist(), fitted.compute_novelty_features(data.rows)
        predictions = classifier.predict(components[is_unseen], novelty_features[is_unseen])
        recording_count = len(set(data.recording_index[is_unseen]))
        description = f"{is_unseen.sum()} windows of {recording_count} recordings that training never saw"
    else:
        true_labels, predictions = decode_validation(model)
        description = VALIDATION_NOTE + card.validation

    simulated = card.simulated or any(recording.simulated for recording in recordings)
    figures = {"components_by_label": plots.plot_by_label(components, labels.tolist(), simulated=simulated)}
    if gauges := channels.select_strain_gauges(recordings):
        measured = measure_damage(data, gauges, Woehler(), progress)
        damage, name = measured.damage[:, measured.max_damage_gauge], gauges[measured.max_damage_gauge].name
        figures["components_by_damage"] = plots.plot_by_damage(components, damage, name, simulated=simulated)
    evaluation = evaluate_predictions(description, true_labels, predictions, simulated=simulated)
    return replace(evaluation, figures=evaluation.figures | figures)
