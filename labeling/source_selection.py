"""Selects a campaign's channels to label, and finds those recordings whose sensor was faulty."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from acquisition.errors import RefusedError
from labeling.channels import select_radial_channels
from labeling.labels import Labels
from labeling.sensor_health import (
    FaultInterval,
    find_fault_intervals,
    select_references,
    subsample_signatures,
)
from labeling.stored import Source


def list_sources(labels: Labels, channel: str | None) -> list[Source]:
    """Return each recording's radial channel, if any: `channel`, the labeled one, or a detected one."""
    campaign = labels.campaign
    recordings = [recording for recording in labels.recordings if recording.duration_s]
    if not recordings:
        raise RefusedError(f"{campaign.directory} has no recording with a signal.")
    # A channel that gave no contact may have been named by mistake, so it is not remembered.
    remembered = {name: source.channel for name, source in labels.sources.items() if source.row_count}
    channels = select_radial_channels(campaign, recordings, channel, remembered)
    return [
        Source(campaign, recording, channels[recording.name])
        for recording in recordings
        if recording.name in channels
    ]


def group_by_sensor(sources: Sequence[Source]) -> Iterable[list[Source]]:
    groups = defaultdict(list)
    for source in sources:
        unit = source.track.get_channel(source.channel).unit
        groups[source.recording.tire, source.recording.sensor, source.channel, unit].append(source)
    return groups.values()


def find_sensor_faults(sources: Sequence[Source]) -> dict[str, list[FaultInterval]]:
    """Compare each recording with the good takes of the same sensor. Transitions are not compared."""
    faults: dict[str, list[FaultInterval]] = {}
    for group in group_by_sensor([source for source in sources if source.recording.role != "transition"]):
        signatures = {source.key: source.read_signatures() for source in group}
        takes = [source for source in group if source.recording.trainable] or group
        references = select_references(
            np.concatenate([subsample_signatures(signatures[take.key], 3) for take in takes])
        )
        for key, own in signatures.items():
            # A take among the references would confirm itself, because the nearest state weighs most.
            others = references[~np.isin(references["log_gain"], own["log_gain"])]
            if intervals := find_fault_intervals(own, others if len(others) else references):
                faults[key] = intervals
    return faults


def exclude_faulty_sources(sources: Sequence[Source], faulty_keys: Collection[str]) -> Sequence[Source]:
    """Return the sources without a sensor fault, or all of them if that would leave no good take."""
    intact = [source for source in sources if source.key not in faulty_keys]
    return intact if any(source.recording.trainable and source.row_count for source in intact) else sources
