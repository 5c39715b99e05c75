"""Trains a surface model, and validates it on held-out recordings and held-out conditions."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby

import numpy as np

from acquisition import units
from acquisition.blocks import Floats
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from acquisition.recording import Recording
from estimation.classes.classifier import Example, FitFunction, TrainingResult, score_fold, train_classifier
from estimation.classes.confidence import make_predictions
from estimation.classes.kernel import fit_svm
from estimation.classes.labels import (
    assign_condition_folds,
    get_group,
    get_target_tag,
    list_classes,
    select_takes,
)
from estimation.classes.model_format import ClassifierConfig
from estimation.classes.scores import compute_class_scores
from estimation.interface import Options
from estimation.settings import parse_number
from estimation.surface.accumulation import AccumulatorConfig, ValidationScores, calibrate_accumulator
from estimation.surface.features import compute_features
from estimation.surface.intervals import LabelledInterval, find_window_label, make_intervals, read_tables
from estimation.surface.lda import fit_lda
from estimation.surface.model_format import CONFIG, SurfaceConfig
from estimation.windows import ModelInputs, WindowBuffer
from learning.model_file import Model

DEFAULT_METHOD = "invariant-lda"
FEATURE_SETS = {DEFAULT_METHOD: "invariant", "spectra-svm": "spectra", "band-mlp": "robust-bands"}
WINDOW_S, MEMORY_S, REJECTED_FRACTION = 2.0, 5.0, 0.002
_MAX_MEMORY_S = 600
_MAX_TRAINING_WINDOWS = 10_000  # a class over its quota is subsampled evenly
_BAND_MLP_MIN_SCORE = math.log(0.9 / 0.1)  # band-mlp's output must pass 0.9


def train(campaign: Campaign, options: Options, progress: Progress) -> Model:
    memory_s, rejected_fraction = _parse_accumulation(options)
    target, usable = get_target_tag(options), select_takes(campaign)
    tables = read_tables(campaign, usable, target, options.settings.get("events", ""))
    recordings = [recording for recording in usable if recording.name in tables]
    classes = list_classes([annotation.label for table in tables.values() for annotation in table])
    inputs = ModelInputs.from_recordings(recordings, options.channels)
    jobs = [
        (entry, make_intervals(entry.find_track(inputs.names), tables[entry.name], classes))
        for entry in recordings
    ]
    intervals = [interval for _, members in jobs for interval in members]
    length = inputs.get_window_samples(options.window_s or _choose_window_s(intervals, inputs.rate_hz))
    totals: Counter[str] = Counter()
    for start, stop, label in intervals:
        totals[label] += stop - start
    hop, windows_per_class = length // 2, _MAX_TRAINING_WINDOWS / max(len(classes), 5)
    strides = {label: math.ceil(totals[label] / hop / windows_per_class) for label in classes}
    config = SurfaceConfig(length, target, FEATURE_SETS[options.method])
    read_examples = partial(_read_examples, campaign, inputs, config, strides)
    examples = list(chain.from_iterable(parallel_map(read_examples, jobs, "Reading", progress)))
    if missing_classes := set(classes) - {example.label for example in examples}:
        raise RefusedError(
            f"{min(missing_classes)} has no whole window of {length / inputs.rate_hz:g} s without "
            "missing values. Record more of it, set a shorter --window, or choose with --channel."
        )
    if options.method == "band-mlp":
        from estimation.surface.band_mlp import fit_band_mlp

        trained = train_classifier(examples, fit_band_mlp, options.seed, progress, _BAND_MLP_MIN_SCORE)
        scores = compute_class_scores(trained.true_labels, trained.predictions)
    else:
        fit = fit_lda if options.method == DEFAULT_METHOD else fit_svm
        trained = train_classifier(examples, fit, options.seed, progress)
        validation = _validate_by_condition(examples, trained, fit, options.seed)
        if options.method == DEFAULT_METHOD:
            weight = -math.expm1(-length / inputs.rate_hz / memory_s) if memory_s else 1.0
            accumulator, sharpness = calibrate_accumulator(validation, weight, rejected_fraction)
            config = config._replace(accumulator=accumulator)
            trained = replace(trained, config=trained.config._replace(inverse_temperature=sharpness))
        scores = _score_accumulated(validation, config.accumulator or AccumulatorConfig(1.0), trained.config)
    return trained.to_model("surface", options, inputs, recordings, scores, CONFIG.encode(config))


def _parse_accumulation(options: Options) -> tuple[float, float]:
    """Return the settings `memory`, in seconds, and `unknown`."""
    if options.method != DEFAULT_METHOD and (names := {"memory", "unknown"} & options.settings.keys()):
        raise RefusedError(f"{min(names)} is a setting of {DEFAULT_METHOD}, not of {options.method}.")
    text = options.settings.get("memory", f"{MEMORY_S} s")
    memory_s = 0.0 if text == "0" else units.to_si(text, "duration", "memory")
    if not 0 <= memory_s <= _MAX_MEMORY_S:
        raise RefusedError(f"memory is {text}, but must be from 0 s to {_MAX_MEMORY_S} s.")
    return memory_s, parse_number(options.settings, "unknown", REJECTED_FRACTION, 0, 0.5)


def _validate_by_condition(
    examples: Sequence[Example], trained: TrainingResult, fit: FitFunction, seed: int
) -> ValidationScores:
    classes, features = trained.config.classes, np.array([example.features for example in examples])
    class_indices = np.array([classes.index(label) for label in trained.true_labels])
    groups = [example.group for example in examples]
    folds = assign_condition_folds(features, groups, class_indices, trained.folds)
    scores = trained.scores.copy()
    for held_out in folds == np.unique(folds)[:, None]:
        if len(np.unique(class_indices[~held_out])) > 1:
            scores[held_out] = score_fold(fit, features, class_indices, ~held_out, held_out, classes, seed)
    # Training windows overlap by half, and those of a stream do not.
    runs = groupby(range(len(groups)), lambda row: (groups[row], class_indices[row]))
    sequences = [np.array(list(rows))[::2] for _, rows in runs]
    return ValidationScores(trained.scores, scores, class_indices, trained.is_novel, sequences)


def _score_accumulated(
    validation: ValidationScores, accumulator: AccumulatorConfig, config: ClassifierConfig
) -> dict[str, float]:
    true_labels = [config.classes[index] for index in validation.class_indices[validation.rows]]

    def score_split(scores: Floats) -> dict[str, float]:
        probabilities, _, is_rejected = validation.accumulate_scores(
            scores, accumulator, config.inverse_temperature
        )
        return compute_class_scores(true_labels, make_predictions(config.classes, probabilities, is_rejected))

    accuracy = score_split(validation.by_condition)["accuracy"]
    return score_split(validation.by_recording) | {"accuracy_new_conditions": accuracy}


def _choose_window_s(intervals: Sequence[LabelledInterval], rate_hz: float) -> float:
    """Return the published window, or the shortest interval if most intervals are shorter than that."""
    lengths_s = [(stop - start) / rate_hz for start, stop, _ in intervals]
    return WINDOW_S if np.median(lengths_s) >= WINDOW_S else min(lengths_s)


def _read_examples(
    campaign: Campaign,
    inputs: ModelInputs,
    config: SurfaceConfig,
    strides: dict[str, int],
    labelled: tuple[Recording, list[LabelledInterval]],
) -> list[Example]:
    (recording, intervals), (length, _, feature_set, _), examples = labelled, config, []
    window_counts: Counter[str] = Counter()
    for windows in map(WindowBuffer(length, length // 2).push, inputs.read_blocks(campaign, recording)):
        labels_by_row = {}
        for row, start in enumerate(windows.starts.tolist()):
            if label := find_window_label(intervals, start, start + length):
                if window_counts[label] % strides[label] == 0:
                    labels_by_row[row] = label
                window_counts[label] += 1
        if labels_by_row:
            features = compute_features(feature_set, windows.values[list(labels_by_row)], inputs.rate_hz)
            examples += [
                Example(row, novelty_row, label, get_group(recording))
                for row, novelty_row, label in zip(*features, labels_by_row.values(), strict=True)
                if np.isfinite(novelty_row).all()
            ]
    return examples
