"""The vertical force on the tire, from each ground contact of the accelerometer inside it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from acquisition.campaign import Campaign
from acquisition.progress import Progress
from acquisition.recording import Track
from estimation.force import recipe, statuses
from estimation.force.model_format import decode_force_model
from estimation.force.stream import ForceStream
from estimation.interface import Evaluation, ForceEstimate, Options
from learning.model_file import Model

METHODS = recipe.METHODS
SETTINGS = {
    "epochs": "passes of a network over the training data",
    "trees": "trees in a forest",
    "minutes": "the time limit for training one network",
    "early_stop": "epochs without a better validation loss after which a published network stops",
    "exclude": "names of further axes and signals that the model must not use",
    "tire": "the tire whose takes are used, if the campaign has several",
    "sensor": "the sensor whose takes are used, if the campaign has several",
}
ESTIMATE = ForceEstimate


def train(campaign: Campaign, options: Options, progress: Progress) -> Model:
    from estimation.force.training import train_force_model

    return train_force_model(campaign, options, progress)


def open_stream(model: Model, tracks: Sequence[Track]) -> ForceStream:
    return ForceStream(decode_force_model(model), tracks)


def summarise_estimates(model: Model, estimates: Iterable[ForceEstimate]) -> list[ForceEstimate]:
    """Return one row with the commonest status apart from `spoiled`, and the means of its rows."""
    estimates = list(estimates)
    if not estimates:
        return [ForceEstimate.without_force(0, statuses.NO_CONTACT)]
    counts = Counter(estimate.status for estimate in estimates if estimate.status != statuses.SPOILED)
    status = counts.most_common(1)[0][0] if counts else statuses.SPOILED
    rows = [estimate for estimate in estimates if estimate.status == status]
    columns = [(row.force_kgf, row.low_kgf, row.high_kgf, row.measured_kgf, row.withheld_kgf) for row in rows]
    force, low, high, measured, refused = map(_average_known, zip(*columns, strict=True))
    return [
        ForceEstimate(rows[0].sample, force, low, high, status, force, measured, rows[-1].warning, refused)
    ]


def evaluate(campaign: Campaign, model: Model, progress: Progress) -> Evaluation:
    from estimation.force.evaluation import evaluate_force_model

    return evaluate_force_model(campaign, model, progress)


def _average_known(values: Iterable[float]) -> float:
    return round(fmean([value for value in values if not math.isnan(value)] or [math.nan]), 3)
