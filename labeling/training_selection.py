"""Selects the recordings that train a campaign's labeler, and decides when the cached one is invalid."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from labeling.labeler import Labeler
from labeling.labels import Labels, RecordingLabels
from labeling.stored import Source, load_unclassified_verdicts
from labeling.stored_format import CARD_OVERRULES_KEY, CARD_SOURCES_KEY, DIRECTORY, compute_digest
from labeling.training_set import TrainingSet, concatenate_training_sets, select_examples
from learning.card import Card
from learning.model_file import Model

_MAX_EXAMPLE_COUNT = 4000
_MIN_EXAMPLES_PER_SOURCE = 10
_CHECK_EXAMPLE_COUNT = 400  # per new recording, on which the cached labeler is tested


class TrainingSource(NamedTuple):
    """A recording to draw examples from, with reviewers' verdicts by row."""

    source: Source
    decided: dict[int, bool]
    overruled: list[int]


def update_labeler(
    labels: Labels,
    sources: Sequence[Source],
    new: Sequence[Source],
    seed: int | None,
    retrain: bool,
    progress: Progress,
) -> Model | None:
    """Return the cached labeler if it is valid, or else train one. None if there is no clean contact."""
    entries, stored = select_training_sources(labels, sources), labels.model
    if seed is None:
        seed = stored.card.seed if stored else 0
    if (
        stored
        and not retrain
        and stored.card.seed == seed
        and _is_cache_valid(stored, entries, new, progress)
    ):
        return stored
    return _train_model(entries, seed, progress)


def select_training_sources(labels: Labels, sources: Sequence[Source]) -> list[TrainingSource]:
    """Return the good takes. Checks and failed takes are used only if there is no good take."""
    rolling = [source for source in sources if source.row_count]
    entries = []
    for source in [source for source in rolling if source.recording.trainable] or rolling:
        if changes := labels.get_changes(source):
            corrected = RecordingLabels(source, load_unclassified_verdicts(source), changes)
            entries.append(TrainingSource(source, corrected.decided, sorted(corrected.overruled)))
        else:
            entries.append(TrainingSource(source, {}, []))
    return entries


def _digest_overrules(entries: Sequence[TrainingSource]) -> str:
    """Return a digest of the verdicts in which reviewers overruled the labeler."""
    verdicts = [(entry.source.key, row, entry.decided[row]) for entry in entries for row in entry.overruled]
    return compute_digest(verdicts)


def _is_cache_valid(
    model: Model, entries: list[TrainingSource], new: Sequence[Source], progress: Progress
) -> bool:
    provenance = model.card.preprocessing
    if provenance[CARD_OVERRULES_KEY] != _digest_overrules(entries):
        return False
    if not set(provenance[CARD_SOURCES_KEY]) <= {entry.source.key for entry in entries}:
        return False
    keys = {source.key for source in new}
    if not (unchecked := [entry for entry in entries if entry.source.key in keys]):
        return True
    count_errors = partial(_count_errors, Labeler.from_model(model))
    return max(parallel_map(count_errors, unchecked, "Trying the labeler", progress)) < 2


def _count_errors(labeler: Labeler, entry: TrainingSource) -> int:
    examples = _load_examples(_CHECK_EXAMPLE_COUNT, entry)
    verdicts = labeler.classify_contacts(examples.contacts)
    return sum(
        verdict.accepted != clean for verdict, clean in zip(verdicts, examples.is_clean.tolist(), strict=True)
    )


def _load_examples(max_count: int, entry: TrainingSource) -> TrainingSet:
    source, decided, overruled = entry
    return select_examples(
        source.read_rows, source.row_count, max_count, decided, overruled[:: len(overruled) // max_count + 1]
    )


def draw_training_set(
    entries: Sequence[TrainingSource], max_count: int, progress: Progress
) -> tuple[list[TrainingSource], TrainingSet]:
    """Return an even selection of the non-empty `entries`, and about `max_count` of their examples."""
    indices = np.linspace(
        0, len(entries) - 1, min(len(entries), max_count // _MIN_EXAMPLES_PER_SOURCE)
    ).round()
    chosen = [entry for index, entry in enumerate(entries) if index in indices or entry.overruled]
    load_examples = partial(_load_examples, max(max_count // len(chosen), _MIN_EXAMPLES_PER_SOURCE))
    return chosen, concatenate_training_sets(
        list(parallel_map(load_examples, chosen, "Choosing examples", progress))
    )


def _train_model(entries: list[TrainingSource], seed: int, progress: Progress) -> Model | None:
    if not entries:
        return None
    chosen, examples = draw_training_set(entries, _MAX_EXAMPLE_COUNT, progress)
    if not examples.is_clean.any():
        return None

    from labeling.evaluation import evaluate_holdout, save_plots, split_holdout
    from labeling.training import train_labeler

    training, holdout = split_holdout(examples)
    labeler = train_labeler(training, seed, progress)
    evaluation = evaluate_holdout(labeler, holdout, seed)
    first = chosen[0].source
    card = Card.from_recordings(
        [entry.source.recording for entry in chosen],
        task="labeling",
        method="cnn-transformer",
        seed=seed,
        channels=(first.track.get_channel(first.channel),),
        rate_hz=first.track.rate_hz,
        validation=evaluation.describe_validation(is_split=holdout is not training),
        scores=evaluation.compute_scores(),
        preprocessing={
            CARD_SOURCES_KEY: [entry.source.key for entry in chosen],
            CARD_OVERRULES_KEY: _digest_overrules(entries),
        },
    )
    save_plots(labeler, evaluation, card, first.campaign.ensure_subdirectory(DIRECTORY))
    return Model(card, labeler.graphs, labeler.arrays)
