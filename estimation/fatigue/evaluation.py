"""Scores a fatigue model against a campaign's strain gauges."""

import numpy as np

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from estimation.classes.labels import is_scorable, select_takes
from estimation.fatigue.estimator import DamageEstimator
from estimation.fatigue.measured import measure_damage
from estimation.fatigue.model_format import VALIDATION_PREFIX, decode_config
from estimation.fatigue.scores import DamageComparison
from estimation.features.dataset import VALIDATION_NOTE, compute_feature_table
from estimation.interface import Evaluation
from estimation.windows import ModelInputs
from learning.model_file import Model


def evaluate(campaign: Campaign, model: Model, progress: Progress) -> Evaluation:
    """Score the recordings that were not trained on. If there are none, return the stored validation."""
    from pandas import DataFrame

    from estimation.features import plots

    card, estimator = model.card, DamageEstimator.from_model(model)
    features, curve, gauges, _ = decode_config(card)
    names = [gauge.name for gauge in gauges]
    takes = select_takes(campaign, is_scorable)
    gauged = [take for take in takes if any(set(names) & set(track.names) for track in take.tracks)]
    if not gauged:
        raise RefusedError(f"No take in {campaign.directory} has {' or '.join(names)} to compare with.")
    unseen = [recording for recording in gauged if not card.is_trained_on(recording)]
    recordings = unseen or gauged
    data = compute_feature_table(campaign, recordings, ModelInputs.from_model(model), features, progress)
    measured = measure_damage(data, gauges, curve, progress)
    damage, worst = measured.damage, measured.max_damage_gauge
    if np.isnan(damage).all():
        raise RefusedError(f"Every window of {', '.join(names)} is flat or incomplete, so nothing is scored.")
    if unseen:
        comparison = DamageComparison(damage, *estimator(data.rows), measured.within_windows)
        description = f"{len(damage)} windows of {len(unseen)} recordings that training never saw"
        description += comparison.format_warning(names)
    else:
        comparison = DamageComparison.from_arrays(model.arrays, VALIDATION_PREFIX)
        description = VALIDATION_NOTE + card.validation

    simulated = card.simulated or any(recording.simulated for recording in recordings)
    figures = comparison.plot_figures(names, simulated=simulated)
    components, gauge = estimator.components(data.rows), names[worst]
    figures["components"] = plots.plot_by_damage(components, damage[:, worst], gauge, simulated=simulated)
    tables = {"channels": DataFrame(comparison.compute_gauge_scores(names))}
    return Evaluation(description, comparison.compute_scores(names), tables, figures)
