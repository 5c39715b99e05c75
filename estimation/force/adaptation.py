"""Adapts a force model to a worn or replaced tire, from a few takes at known loads.

The parent supplies the dependence on pressure, speed and the further signals. The reference takes supply
each axis's gain, and two coefficients in contact width for the mean outline, the depth and the load.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from acquisition.blocks import Floats
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from acquisition.recording import Recording
from acquisition.signals import Signal
from estimation.force import statuses, terms
from estimation.force.calibration import average_by_group
from estimation.force.clean_contacts import stream_clean_contacts
from estimation.force.domain import MAX_RADIUS_DEVIATION, Span, ValidDomain, compute_radius_deviations
from estimation.force.estimator import Estimator
from estimation.force.force_model import ForceModel, Variant
from estimation.force.linear import DEPTH_COLUMN, LOAD_COLUMN, LinearModel, LinearPrediction
from estimation.force.load_cell import LoadSource
from estimation.force.loading import (
    build_training_set,
    find_common_identity,
    list_good_takes,
    read_revolutions,
)
from estimation.force.model_format import decode_force_model, encode_force_model
from estimation.force.recipe import DEFAULT, LINEAR
from estimation.force.scores import compute_scores
from estimation.force.training_set import TrainingSet
from estimation.force.validation import evaluate_holdout
from labeling.segments import POINT_COUNT
from learning.card import Card
from learning.model_file import Model

_MIN_COUNT_PER_LOAD, _MAX_COUNT_PER_TAKE = 10, 400
_MIN_LOAD_SPREAD = 0.25  # between the lightest and the heaviest reference, as a fraction of the trained range
_MAX_CORRECTION = 0.25  # of log(force); beyond it, the parent's dependence on the state cannot be assumed
# The correction's SD at other states, per unit of its change with load and of the inner outline's RMS change.
# A tire whose contact has another shape also responds differently to temperature and pressure.
_SLOPE_ERROR, _SHAPE_ERROR = 0.1, 0.45
_ADVICE = "Record the protocol reference_takes."
_TOLERANCE_FACTOR = 2.0  # on the shape tolerances, since the mean outline is known at only two states


def adapt_force_model(campaign: Campaign, parent: Model, progress: Progress) -> Model:
    card = parent.card
    if card.task != "force" or card.method not in (DEFAULT, LINEAR):
        raise RefusedError(
            f"--model: only a force model of the method {DEFAULT} or {LINEAR} can be adapted, "
            f"but this one is {card.task} ({card.method})."
        )
    model = decode_force_model(parent)._replace(axis_gains=())
    takes = _select_references(campaign, card)
    identities = {
        kind: find_common_identity(takes, kind, "Adapt in a campaign of its own.")
        for kind in ("tire", "sensor")
    }
    read = partial(_read_references, campaign, takes, progress=progress)
    # The labeler rejects a contact of another gain, so the gains come first, from unclassified contacts.
    model = model._replace(axis_gains=_measure_axis_gains(model.full, read(model, uses_labeler=False)[0]))
    data, notes = read(model, uses_labeler=True)
    _check_references(model.full, data)
    full, correction = _adapt_variant(model.full, data)
    radial_only = model.radial_only and _adapt_variant(model.radial_only, data.select_axes([0]))[0]
    used = data.list_used_recordings()
    force_kgf = evaluate_holdout(full.estimator, _select_model_inputs(full, data)).force_kgf
    description = (
        f"Adapted from model {parent.identity} with {len(force_kgf)} revolutions of "
        f"{', '.join(take.name for take in used)}. The sensor's gain is {1 / model.axis_gains[0]:.2f} times "
        f"that of training, and the force is corrected by {correction[0]:+.1%} at the lightest load and "
        f"{correction[1]:+.1%} at the heaviest. The scores are on those same revolutions, so they are not "
        "a validation. The interval also allows for the correction's error at other states."
    )
    fields = {name: value for name, value in card if name not in ("format", "software", "created")}
    fields |= identities | {
        "simulated": card.simulated or any(take.simulated for take in used),
        "validation": " ".join([description, *notes]),
        "scores": compute_scores(force_kgf, data.load_kgf),
        "parent": parent.identity,
        "reference_takes": {take.name: take.checksum for take in used},
    }
    return encode_force_model(model._replace(full=full, radial_only=radial_only), Card(**fields))


def _select_references(campaign: Campaign, card: Card) -> list[Recording]:
    """Return the good takes that are new to the model; if runs recorded them, those of the last run."""
    takes = [take for take in list_good_takes(campaign) if not card.is_trained_on(take)]
    if not takes:
        raise RefusedError(f"The model was made from every take of {campaign.directory}. {_ADVICE}")
    return [take for take in takes if take.run == takes[-1].run]


def _read_references(
    campaign: Campaign,
    takes: Sequence[Recording],
    model: ForceModel,
    *,
    uses_labeler: bool,
    progress: Progress,
) -> tuple[TrainingSet, list[str]]:
    signals = tuple(Signal(entry.name, entry.unit) for entry in model.full.domain.signal_ranges)
    parts = []
    for index, take in enumerate(takes):
        with take.add_name_to_errors():
            channels = model.select_channels(take.tracks)
            if channels.missing_names:
                raise RefusedError(
                    f"there is no channel {channels.missing_names[0]!r}, which the model reads."
                )
            load_source = LoadSource.from_track(channels.track, model.load_cell)
        contacts = stream_clean_contacts(
            campaign, take, model, _MAX_COUNT_PER_TAKE, load_source.channels, uses_labeler=uses_labeler
        )
        parts.append(read_revolutions(contacts, load_source, len(model.axes), signals))
        progress("Reading reference takes", index + 1, len(takes))
    data, notes = build_training_set(parts, takes, model.axes, signals)
    return data.select_rows(data.find_finite_rows()), notes


def _select_model_inputs(variant: Variant, data: TrainingSet) -> TrainingSet:
    return data.select_signals(data.signals[: len(variant.estimator.linear.scaling.signal_means)])


def _compute_mean_outlines(linear: LinearModel, prediction: LinearPrediction) -> Floats:
    return terms.evaluate_terms(prediction.state, linear.powers) @ linear.means[:, :DEPTH_COLUMN]


def _measure_axis_gains(variant: Variant, data: TrainingSet) -> tuple[float, ...]:
    """Return the factor for each axis that scales it to the trained sensor's."""
    prediction = variant.predict_linear(data.revolutions)
    shape = len(prediction.state), -1, POINT_COUNT
    expected = _compute_mean_outlines(variant.estimator.linear, prediction).reshape(shape)
    slopes = np.median(
        (prediction.outline.reshape(shape) * expected).sum(axis=2) / (expected**2).sum(axis=2), axis=0
    )
    slopes[0] = 1
    for channel, slope in zip(data.channels, slopes, strict=True):
        if not abs(slope) > 0.2:
            raise RefusedError(
                f"The channel {channel.name!r} does not resemble that of training. Check its lead."
            )
    return tuple((math.exp(-np.median(prediction.log_gain)) / slopes).tolist())


def _check_references(variant: Variant, data: TrainingSet) -> None:
    found = np.array(
        variant.domain.assess_revolutions(data.revolutions, variant.predict_linear(data.revolutions)).statuses
    )
    is_usable = np.isin(found, [statuses.OK, statuses.UNLIKE, statuses.SENSOR_FAULT])
    for rows, take in zip(data.split_by_recording(), data.list_used_recordings(), strict=True):
        if is_usable[rows].mean() < 0.5:
            status = found[rows][~is_usable[rows]][0]
            raise RefusedError(f"The reference take {take.name} is not in the model's range: {status}.")
    levels, counts = np.unique(data.assign_load_levels(), return_counts=True)
    loads_kgf = levels[counts >= _MIN_COUNT_PER_LOAD]
    min_spread_kgf = _MIN_LOAD_SPREAD * float(np.ptp(variant.domain.load_kgf))
    if not len(loads_kgf) or np.ptp(loads_kgf) < min_spread_kgf:
        available = ", ".join(
            f"{count} at {load:.0f} kgf" for load, count in zip(levels, counts, strict=True)
        )
        raise RefusedError(
            f"Adaptation needs {_MIN_COUNT_PER_LOAD} clean revolutions at each of two loads that lie "
            f"{min_spread_kgf:.0f} kgf apart. The takes have {available}. {_ADVICE}"
        )


def _adapt_variant(variant: Variant, data: TrainingSet) -> tuple[Variant, Floats]:
    """Return the adapted variant, and its correction of the force at the lightest and the heaviest load."""
    data = _select_model_inputs(variant, data)
    estimator, linear = variant.estimator, variant.estimator.linear
    before = evaluate_holdout(estimator, data)
    prediction, cells = before.prediction, data.assign_cells()
    basis = _build_correction_basis(linear, variant.domain.width)
    design = average_by_group(terms.evaluate_terms(prediction.state, linear.powers) @ basis, cells)
    root_counts = np.sqrt(np.bincount(cells))[:, None]

    def fit_correction(errors: Floats) -> Floats:
        """Return the change of each term's coefficient that removes each column of `errors`."""
        return basis @ np.linalg.lstsq(design * root_counts, average_by_group(errors, cells) * root_counts)[0]

    means = linear.means.copy()
    residuals = np.column_stack(
        [prediction.outline - _compute_mean_outlines(linear, prediction), prediction.log_gain]
    )
    means[:, :LOAD_COLUMN] += fit_correction(residuals)
    reshaped = Estimator(estimator.method, replace(linear, means=means.copy()), estimator.graphs)
    load_error = np.log(data.load_kgf / evaluate_holdout(reshaped, data).force_kgf)
    means[:, LOAD_COLUMN] += fit_correction(load_error[:, None])[:, 0]
    adapted = Estimator(estimator.method, replace(linear, means=means), estimator.graphs)

    corrections = average_by_group(
        np.log(data.load_kgf / before.force_kgf)[:, None], data.assign_load_levels()
    )[:, 0]
    if (largest := abs(corrections).max()) > _MAX_CORRECTION:
        raise RefusedError(
            f"The reference loads differ from the model's estimates by {math.expm1(largest):.0%}, which is "
            "too much to adapt. Check the takes' loads and pressures, or train a new model for this tire."
        )
    shape_change = average_by_group(residuals[:, linear.list_inner_columns()], cells)
    correction_sd = math.hypot(
        _SLOPE_ERROR * np.ptp(corrections), _SHAPE_ERROR * np.sqrt(np.mean(shape_change**2))
    )
    domain = _adapt_domain(variant.domain, adapted, data, correction_sd)
    return Variant(adapted, domain), np.expm1(corrections[[0, -1]])


def _build_correction_basis(linear: LinearModel, width_span: Span) -> Floats:
    """Return the coefficients of the model's terms for a constant, and for the inverse square of the width.

    A change of stiffness scales the width. The blur of the edges adds to it in quadrature, so a change of
    the tread has a relative effect that falls with the width squared.
    """
    states = np.zeros((50, linear.powers.shape[1]))
    states[:, terms.WIDTH] = widths = np.linspace(*width_span, len(states))
    functions = np.column_stack([np.ones(len(states)), np.exp(-2 * terms.SCALES[terms.WIDTH] * widths)])
    return np.linalg.lstsq(terms.evaluate_terms(states, linear.powers), functions)[0]


def _adapt_domain(
    domain: ValidDomain, adapted: Estimator, data: TrainingSet, correction_sd: float
) -> ValidDomain:
    result, cells = evaluate_holdout(adapted, data), data.assign_cells()
    prediction = result.prediction
    errors = np.log(result.force_kgf / data.load_kgf)
    cell_errors = average_by_group(errors[:, None], cells)[:, 0]
    noise_ratio = float(np.quantile(abs(errors - cell_errors[cells]) / prediction.relative_sd, 0.95))
    signature = domain.signature
    if signature:
        deviations = compute_radius_deviations(signature, data.revolutions, prediction)
        coefficients: tuple[float, ...] = ()
        if len(deviations := deviations[abs(deviations) < 2 * MAX_RADIUS_DEVIATION]):
            constant, *slopes = signature.radius_coefficients
            coefficients = (constant + float(np.median(deviations)), *slopes)
        signature = signature._replace(
            radius_coefficients=coefficients, shape_tolerance=_TOLERANCE_FACTOR * signature.shape_tolerance
        )
    return replace(
        domain,
        pressure_tolerance=_TOLERANCE_FACTOR * domain.pressure_tolerance,
        coverage_factor=max(domain.coverage_factor, noise_ratio),
        unexplained_sd=math.hypot(domain.unexplained_sd, correction_sd, float(cell_errors.std())),
        signature=signature,
    )
