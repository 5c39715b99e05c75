"""Labels a campaign incrementally."""

import math
from collections.abc import Sequence
from functools import partial

from filelock import FileLock

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress, ignore_progress
from labeling.labeler import Labeler
from labeling.labels import Labels
from labeling.source_selection import (
    exclude_faulty_sources,
    find_sensor_faults,
    group_by_sensor,
    list_sources,
)
from labeling.stored import (
    Source,
    count_found_contacts,
    measure_circumference_m,
    store_contacts,
    store_verdicts,
)
from labeling.stored_format import DIRECTORY, NO_LABELER, LabelIndex
from labeling.training_selection import update_labeler


def label(
    campaign: Campaign,
    channel: str | None = None,
    *,
    seed: int | None = None,
    retrain: bool = False,
    progress: Progress = ignore_progress,
) -> Labels:
    """Update a campaign's labels, and return them.

    The cached labeler is reused, unless `seed` differs from its own, a reviewer has overruled it since, or
    it misclassifies a new take. Only `retrain` makes the result independent of earlier calls.
    """
    snapshot = campaign.list_recordings()  # a run may add recordings meanwhile
    sources = list_sources(Labels(campaign, snapshot), channel)
    with FileLock(campaign.ensure_subdirectory(DIRECTORY) / ".lock"):
        previous_labels = Labels(campaign, snapshot)
        new = _find_new_contacts(previous_labels, sources, progress)
        _check_channel_change(previous_labels, sources)
        sensor_faults = find_sensor_faults(sources)
        intact = exclude_faulty_sources(sources, sensor_faults)
        model = update_labeler(previous_labels, intact, new, seed, retrain, progress)
        channels = {source.recording.name: source.channel for source in sources}
        identity = model.identity if model else NO_LABELER
        index = LabelIndex(channels=channels, labeler=identity, sensor_faults=sensor_faults)
        if model and model is not previous_labels.model:
            model.save(previous_labels.directory / index.model_name)
        if unclassified := new if index.labeler == previous_labels.index.labeler else sources:
            store = partial(store_verdicts, Labeler.from_model(model) if model else None, index.labeler)
            list(parallel_map(store, unclassified, "Judging contacts", progress))
        if index != previous_labels.index:
            previous_labels.save_index(index)
        labels = Labels(campaign, snapshot)
        _remove_stale_files(labels)
    return labels


def _find_new_contacts(labels: Labels, sources: Sequence[Source], progress: Progress) -> list[Source]:
    """Store the contacts of the sources that have no valid labels, and return those sources."""
    new = [
        source
        for source in sources
        if labels.load_verdicts(source) is None or not source.signatures_path.exists()
    ]
    if new:
        list(parallel_map(store_contacts, new, "Finding contacts", progress))
    for group in group_by_sensor(sources) if new else ():
        if empty := [source for source in group if not source.row_count]:
            measured_m = (measure_circumference_m(source) for source in group if source.row_count)
            if circumference_m := next(filter(math.isfinite, measured_m), None):
                for source in empty:
                    if source in new or source.recording.role != "transition":
                        store_contacts(source, circumference_m)
                new += [source for source in empty if source.row_count and source not in new]
    return new


def _check_channel_change(labels: Labels, sources: Sequence[Source]) -> None:
    """Refuse to replace labels with those of a channel that has under half as many contacts."""
    pairs = [
        (previous, source)
        for source in sources
        if (previous := labels.sources.get(source.recording.name)) and previous.channel != source.channel
    ]
    previous_count = sum(count_found_contacts(previous) for previous, _ in pairs if previous.row_count)
    new_count = sum(count_found_contacts(source) for _, source in pairs)
    if new_count < previous_count / 2:
        _remove_stale_files(labels)
        previous, source = pairs[0]
        raise RefusedError(
            f"--channel: {source.channel!r} has {new_count} ground contacts, and {previous.channel!r} has "
            f"{previous_count}. The labels of {previous.channel!r} are unchanged. To replace them "
            f"regardless, delete {labels.directory} first."
        )


def _remove_stale_files(labels: Labels) -> None:
    current = {labels.directory / labels.index.model_name}
    for source in labels.sources.values():
        current |= {source.contacts_path, source.signatures_path, source.verdicts_path(labels.index.labeler)}
    key = "[0-9a-f]" * 16
    patterns = [f"{key}.contacts", f"{key}.signatures", f"{key}-*.npy", "labeler-*.model", ".partial-*"]
    if not labels.model:
        patterns += ["attention.png", "confusion.png"]
    for path in {path for pattern in patterns for path in labels.directory.glob(pattern)} - current:
        path.unlink()
