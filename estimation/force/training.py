"""Trains a force model on a campaign."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from estimation.force.calibration import Calibration
from estimation.force.domain import SignalRange
from estimation.force.domain_fit import describe_ranges, fit_domain
from estimation.force.fitting import fit_estimator
from estimation.force.force_model import ForceModel, Variant
from estimation.force.input_selection import SelectedInputs, select_inputs
from estimation.force.loading import find_common_identity, load_training_set
from estimation.force.model_format import encode_force_model
from estimation.force.recipe import LINEAR, PAPER, Recipe
from estimation.force.training_set import TrainingSet
from estimation.force.validation import LINEAR_MAE, Validation, describe_shortage, validate_method
from estimation.interface import Options
from estimation.settings import parse_number
from learning.card import Card
from learning.model_file import Model

_MIN_REPORTED_SD, _MIN_REPORTED_NOISE_RATIO = 0.003, 3  # of the disagreement between takes
_MAX_ERROR_FRACTION = 0.5  # of the loads' SD, above which the linear model has not found the load


def train_force_model(campaign: Campaign, options: Options, progress: Progress) -> Model:
    recipe = _parse_recipe(options)
    candidates, labeler, notes = load_training_set(campaign, options, progress)
    _refuse_shortage(candidates, notes)
    inputs = select_inputs(candidates, keeps_all_axes=len(options.channels) > 1)
    data = inputs.data
    _refuse_shortage(data, notes + inputs.notes)
    full, validation, calibration = _fit_variant(data, inputs.signal_ranges, recipe, progress)
    radial_only = None
    if len(data.channels) > 1:
        radial_recipe = replace(recipe, method=LINEAR)
        radial_only = _fit_variant(data.select_axes([0]), inputs.signal_ranges, radial_recipe, progress)[0]
    takes = data.list_used_recordings()
    ranges, accepted_ranges = describe_ranges(full.domain, data.list_stated_speeds_m_s())
    sentences = [validation.description, _describe_inputs(inputs), *notes, *inputs.notes]
    card = Card.from_recordings(
        takes,
        task="force",
        method=recipe.method,
        seed=recipe.seed,
        channels=data.channels,
        rate_hz=data.recordings[0].find_track([data.channels[0].name]).rate_hz,
        validation=" ".join(sentences + _describe_disagreement(calibration, data)),
        scores=validation.scores,
        ranges=ranges,
        accepted_ranges=accepted_ranges,
        tire=find_common_identity(takes, "tire"),
        sensor=find_common_identity(takes, "sensor"),
    )
    model = ForceModel(labeler, full, radial_only, data.channels, (), "".join(options.targets))
    return encode_force_model(model, card)


def _parse_recipe(options: Options) -> Recipe:
    if len(options.channels) > 3:
        raise RefusedError("--channel: a force model reads at most three axes, the radial one first.")
    if len(options.targets) > 1:
        raise RefusedError("A force model learns from one load cell. Give --target once.")
    if options.window_s is not None:
        raise RefusedError("A force model reads one ground contact at a time, so it takes no --window.")
    epochs, trees, early_stop_epochs = (
        int(parse_number(options.settings, name, 0, 1, 100_000)) for name in ("epochs", "trees", "early_stop")
    )
    minutes = parse_number(options.settings, "minutes", 0.0, 0.001, 100_000)
    return Recipe(
        options.method, options.seed, epochs, trees, minutes, early_stop_epochs, (), options.checkpoint
    )


def _refuse_shortage(data: TrainingSet, notes: list[str]) -> None:
    if shortage := describe_shortage(data):
        raise RefusedError(" ".join([shortage, *notes]))


def _fit_variant(
    data: TrainingSet, signal_ranges: Sequence[SignalRange], recipe: Recipe, progress: Progress
) -> tuple[Variant, Validation, Calibration]:
    validation = validate_method(data, recipe, progress)
    if not (error_kgf := validation.scores[LINEAR_MAE]) < _MAX_ERROR_FRACTION * data.load_kgf.std():
        raise RefusedError(
            f"The channel {data.channels[0].name!r} does not tell the load: on loads left out, it is off by "
            f"{error_kgf:.0f} kgf. Check the recordings' loads, that it is "
            "the radial acceleration, and that several loads were recorded at each speed and pressure."
        )
    if recipe.method == PAPER:  # A second training of the full-size network would take as long again.
        estimator, linear_fit = validation.last_fit
    else:
        estimator, linear_fit = fit_estimator(data, recipe, "Training on every load", progress)
    calibration = linear_fit.calibration
    domain = fit_domain(data, estimator.linear, calibration.unexplained_sd, signal_ranges, validation)
    return Variant(estimator, domain), validation, calibration


def _describe_inputs(inputs: SelectedInputs) -> str:
    names = [channel.name for channel in inputs.data.channels] + ["rotation period"]
    names += ["pressure"] * bool(inputs.data.revolutions.pressure_pa[0] > 0)
    names += [signal.name for signal in inputs.signal_ranges if signal.is_input]
    checked = [signal.name for signal in inputs.signal_ranges if not signal.is_input]
    return f"Inputs: {', '.join(names)}." + f" Only checked for range: {', '.join(checked)}." * bool(checked)


def _describe_disagreement(calibration: Calibration, data: TrainingSet) -> list[str]:
    sd = calibration.unexplained_sd
    if sd < max(_MIN_REPORTED_SD, _MIN_REPORTED_NOISE_RATIO * calibration.noise_sd):
        return []
    return [
        f"Takes at like states disagree by {sd:.1%} ({sd * data.load_kgf.mean():.1f} kgf, one SD), which is "
        "more than their noise, and no recorded signal explains it. The interval includes this. Record or "
        "state what differed between the takes, such as the temperature or the tire."
    ]
