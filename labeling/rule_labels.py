"""Labels for recordings that have none, from the shape model's fixed threshold: no network is trained."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from acquisition.campaign import Campaign
from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from acquisition.recording import Recording
from labeling.labeler import WRONG_SHAPE
from labeling.labels import Labels, RecordingLabels
from labeling.shapes import ShapeModel, fit_shape_model
from labeling.source_selection import (
    exclude_faulty_sources,
    find_sensor_faults,
    group_by_sensor,
    list_sources,
)
from labeling.stored import NO_EXAMPLES, Source, load_unclassified_verdicts, read_chunks, store_contacts
from labeling.training_selection import draw_training_set, select_training_sources

_MAX_EXAMPLE_COUNT = 1500
_BATCH_SIZE = 128  # keeps the work in the processor's cache


@contextmanager
def open_labels(
    campaign: Campaign, channel: str | None, progress: Progress, takes_only: bool, max_distance_m: float
) -> Iterator[list[RecordingLabels]]:
    """Yield each recording's stored labels, or else temporary ones. The campaign is not written to.

    Temporary labels of a take at a stated load, pressure and speed cover its first `max_distance_m`.
    """
    labels = Labels(campaign)
    stored = {take.recording.name: take for take in labels}
    with TemporaryDirectory() as directory:
        sources, unlabeled = [], []
        for source in list_sources(labels, channel):
            if takes_only and not source.recording.has_outcome:
                continue
            take = stored.get(source.recording.name)
            if take is not None and take.source == source and source.signatures_path.exists():
                sources.append(source)
            else:
                excerpt = _truncate_recording(source.recording, max_distance_m)
                unlabeled.append(replace(source, recording=excerpt, temporary_directory=Path(directory)))
                sources.append(unlabeled[-1])
        if unlabeled:
            list(parallel_map(store_contacts, unlabeled, "Finding contacts", progress))
            stored |= {take.recording.name: take for take in _apply_rules(labels, sources, progress)}
        yield [stored[source.recording.name] for source in sources]


def _truncate_recording(recording: Recording, distance_m: float) -> Recording:
    """Return `recording` as if it ended after `distance_m`. One whose state may vary is returned whole."""
    speed_m_s = recording.conditions.speed_m_s
    if not speed_m_s or None in recording.conditions.to_tuple():
        return recording
    duration_s = distance_m / abs(speed_m_s)
    tracks = (
        replace(track, samples=int(min(track.samples, duration_s * track.rate_hz)))
        for track in recording.tracks
    )
    return replace(recording, tracks=tuple(tracks))


def _apply_rules(labels: Labels, sources: Sequence[Source], progress: Progress) -> Iterator[RecordingLabels]:
    sensor_faults = find_sensor_faults(sources)
    for group in group_by_sensor(sources):
        if unlabeled := [source for source in group if source.temporary_directory]:
            shapes = _fit_shapes(labels, exclude_faulty_sources(group, sensor_faults), progress)
        for source in unlabeled:
            verdicts = load_unclassified_verdicts(source)
            if shapes and len(verdicts):
                is_within_limit = np.concatenate(
                    [
                        shapes.compute_network_inputs(chunk[start : start + _BATCH_SIZE]).excess.max(axis=1)
                        <= 0
                        for chunk in read_chunks(source)
                        for start in range(0, len(chunk), _BATCH_SIZE)
                    ]
                )
                has_no_fault = verdicts["reason"] == NO_EXAMPLES
                verdicts["reason"][has_no_fault] = np.where(is_within_limit[has_no_fault], "", WRONG_SHAPE)
            yield RecordingLabels(
                source, verdicts, labels.get_changes(source), sensor_faults.get(source.key, ())
            )


def _fit_shapes(labels: Labels, sources: Sequence[Source], progress: Progress) -> ShapeModel | None:
    if not (entries := select_training_sources(labels, sources)):
        return None
    _, examples = draw_training_set(entries, _MAX_EXAMPLE_COUNT, progress)
    clean = examples.select_rows(examples.is_clean)
    if not len(clean.contacts):
        return None
    return fit_shape_model(clean.contacts, clean.median_outlines, np.random.default_rng(0))
