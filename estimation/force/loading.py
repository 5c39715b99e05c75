"""Reads a campaign's good takes into a training set."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from acquisition.recording import Channel, Recording
from acquisition.signals import LOAD, PRESSURE, SPEED, TRAVEL, Signal, merge_signals
from acquisition.units import N_PER_KGF
from estimation.force.force_model import FURTHER_AXIS_ROLES
from estimation.force.load_cell import LoadSource
from estimation.force.revolutions import Revolutions
from estimation.force.training_set import TrainingSet
from estimation.interface import Options
from labeling.campaigns import label
from labeling.finder import ContactStream
from labeling.labeler import Labeler
from labeling.labels import RecordingLabels
from learning.compatibility import normalize_identity

MAX_REVOLUTION_COUNT = 20_000  # More cost time and memory without reducing the error.
_MAX_LOAD_CELL_OFFSET = 0.03  # change, within a steady take, as a fraction of the stated load
_LISTED_NAME_COUNT = 5


class LoadedCampaign(NamedTuple):
    data: TrainingSet  # with every candidate axis and signal
    labeler: Labeler
    notes: list[str]  # sentences that name what was excluded


def load_training_set(campaign: Campaign, options: Options, progress: Progress) -> LoadedCampaign:
    """Read the accepted contacts of the good takes, labeling them first if necessary."""
    takes = list_good_takes(campaign)
    for kind in ("tire", "sensor"):
        if requested := normalize_identity(options.settings.get(kind, "")):
            takes = [take for take in takes if normalize_identity(getattr(take, kind)) == requested]
            if not takes:
                raise RefusedError(f"{kind}: no good take has the {kind} {options.settings[kind]!r}.")
    for kind in ("tire", "sensor"):
        find_common_identity(takes, kind, f"Choose one with --set {kind}=NAME.")
    for name in options.targets:
        takes[0].find_track([name])
    labels = label(campaign, options.channels[0] if options.channels else None, progress=progress)
    labeled = [
        take_labels
        for take in takes
        if (take_labels := labels.load_recording(take.name)) is not None and take_labels.accepted.any()
    ]
    if not labeled or not labels.labeler:
        raise RefusedError(
            f"No take of {campaign.directory} has a clean ground contact. A force model needs the radial "
            "acceleration inside a rolling tire; `tirerig label` shows what was found."
        )
    recordings = [take_labels.recording for take_labels in labeled]
    excluded = options.settings.get("exclude", "").replace(",", " ").split()
    channels, notes = _find_axes(labeled, options, excluded)
    signals = _list_candidate_signals(recordings, excluded)
    quota = _compute_quota([int(take_labels.accepted.sum()) for take_labels in labeled])
    read = partial(_read_labeled_take, channels[1:], signals, "".join(options.targets), quota)
    parts = list(parallel_map(read, labeled, "Reading contacts", progress))
    data, exclusions = build_training_set(parts, recordings, channels, signals)
    return LoadedCampaign(data, labels.labeler, notes + exclusions)


def list_good_takes(campaign: Campaign) -> list[Recording]:
    if takes := [take for take in campaign.list_recordings() if take.trainable and take.duration_s]:
        return takes
    raise RefusedError(
        f"{campaign.directory} has no good take to train on. `tirerig info` lists what it has."
    )


def find_common_identity(takes: Sequence[Recording], kind: str, advice: str = "") -> str:
    """Return the identity of the takes' tire or sensor (`kind`), or "". Refuse if they have several."""
    stated = [identity for take in takes if (identity := getattr(take, kind))]
    distinct = list({normalize_identity(identity): identity for identity in stated}.values())
    if len(distinct) > 1:
        raise RefusedError(
            f"The takes have {len(distinct)} {kind}s ({', '.join(map(repr, distinct))}), but a force model "
            f"is for one {kind}. {advice}"
        )
    return "".join(distinct)


def read_revolutions(
    contacts: ContactStream, load_source: LoadSource, axis_count: int, signals: Sequence[Signal]
) -> tuple[Revolutions, Floats]:
    """Return the revolutions and their loads in kgf."""
    parts, loads_kgf, signal_names = [], [], [signal.name for signal in signals]
    for history, batch in contacts:
        parts.append(Revolutions.from_contacts(batch, history, axis_count, signal_names))
        loads_kgf += [load_source.read_kgf(contact, history) for contact in batch]
    return Revolutions.from_parts(parts), np.array(loads_kgf)


def build_training_set(
    parts: Sequence[tuple[Revolutions, Floats]],
    recordings: Sequence[Recording],
    channels: tuple[Channel, ...],
    signals: tuple[Signal, ...],
) -> tuple[TrainingSet, list[str]]:
    """Join the results of `read_revolutions` for `recordings`, without the rows that cannot be used."""
    data = TrainingSet(
        Revolutions.from_parts([revolutions for revolutions, _ in parts]),
        np.concatenate([load_kgf for _, load_kgf in parts]),
        np.repeat(np.arange(len(parts)), [len(load_kgf) for _, load_kgf in parts]),
        recordings,
        channels,
        signals,
    )
    has_quiet_arc = data.revolutions.quiet_arc[:, 0].any(axis=1)  # A first contact has none.
    data = data.select_rows(np.flatnonzero(has_quiet_arc))
    if not (data.load_kgf > 0).any():
        raise RefusedError(
            "No take has a clean contact with a load above zero. Import the recordings with --load, "
            "or with a load column in --list; or name a load cell's channel with --target."
        )
    data, notes = exclude_rows(data, data.load_kgf > 0, "for want of a load")
    data, load_cell_notes = exclude_rows(
        data, _find_consistent_loads(data), "where the load cell departs from the stated load", np.all
    )
    if (has_pressure := data.revolutions.pressure_pa > 0).any():
        data, pressure_notes = exclude_rows(data, has_pressure, "for want of a pressure")
    else:
        data.revolutions.pressure_pa[:] = np.nan
        pressure_notes = [
            "No take has a pressure, so the model holds only at the pressure they were made at."
        ]
    return data, notes + load_cell_notes + pressure_notes


def exclude_rows(
    data: TrainingSet, is_kept: NDArray[np.bool_], cause: str, is_intact: Callable[..., np.bool_] = np.any
) -> tuple[TrainingSet, list[str]]:
    """Return the rows `is_kept`, and a note that names the recordings for which `is_intact` is false."""
    names = [
        data.recordings[data.recording_index[rows[0]]].name
        for rows in data.split_by_recording()
        if not is_intact(is_kept[rows])
    ]
    more = f" and {len(names) - _LISTED_NAME_COUNT} more" * (len(names) > _LISTED_NAME_COUNT)
    notes = [f"Left out {cause}: {', '.join(names[:_LISTED_NAME_COUNT])}{more}."] if names else []
    return data.select_rows(is_kept), notes


def _find_axes(
    labeled: Sequence[RecordingLabels], options: Options, excluded: Collection[str]
) -> tuple[tuple[Channel, ...], list[str]]:
    """Return the radial channel, then the channels of every take that may be further axes of its sensor."""
    tracks = [take_labels.source.track for take_labels in labeled]
    radials = [take_labels.source.track.get_channel(take_labels.source.channel) for take_labels in labeled]
    if len(units := {channel.unit for channel in radials} - {""}) > 1:
        raise RefusedError(
            f"The takes' signals are in {' and '.join(sorted(units))}; a model needs one unit."
        )
    if named := list(dict.fromkeys(options.channels))[1:]:
        for take_labels in labeled:
            take_labels.recording.find_track([take_labels.source.channel, *named])
        return (radials[0], *map(tracks[0].get_channel, named)), []
    reserved = {*excluded, *options.targets, *(channel.name for channel in radials)}
    candidates = {
        (channel.name, channel.unit): channel
        for track in tracks
        for channel in track.channels
        if channel.name not in reserved
        and (channel.role in FURTHER_AXIS_ROLES or (not channel.role and channel.unit == radials[0].unit))
    }
    available = [{(channel.name, channel.unit) for channel in track.channels} for track in tracks]
    common = [channel for key, channel in candidates.items() if all(key in keys for keys in available)]
    notes = [
        f"The channel {channel.name} is not used, because some takes lack it."
        for channel in candidates.values()
        if channel not in common
    ]
    return (radials[0], *common), notes


def _list_candidate_signals(recordings: Sequence[Recording], excluded: Collection[str]) -> tuple[Signal, ...]:
    """Forces and the spindle's travel measure the load, so they are never inputs."""
    reserved = {*excluded, *(signal.name for signal in (LOAD, PRESSURE, SPEED, TRAVEL))}
    signals = merge_signals(*(recording.signals for recording in recordings)).values()
    return tuple(signal for signal in signals if signal.name not in reserved and signal.si_unit != "N")


def _compute_quota(counts: list[int]) -> int:
    """Return the limit of revolutions per recording that keeps the total within MAX_REVOLUTION_COUNT."""
    remaining = MAX_REVOLUTION_COUNT
    for index, count in enumerate(sorted(counts)):
        if count * (len(counts) - index) > remaining:
            return max(remaining // (len(counts) - index), 1)
        remaining -= count
    return max(counts)


def _read_labeled_take(
    further_axes: Sequence[Channel],
    signals: Sequence[Signal],
    load_cell: str,
    quota: int,
    labels: RecordingLabels,
) -> tuple[Revolutions, Floats]:
    with labels.recording.add_name_to_errors():
        load_source = LoadSource.from_track(labels.source.track, load_cell)
    count = int(labels.accepted.sum())
    selected = set(np.linspace(0, count - 1, min(count, quota)).round().astype(int).tolist())

    def stream_selected() -> ContactStream:
        first_row = 0
        names = [*(channel.name for channel in further_axes), *load_source.channels]
        for history, contacts in labels.stream_accepted(names):
            yield history, [contact for row, contact in enumerate(contacts, first_row) if row in selected]
            first_row += len(contacts)

    return read_revolutions(stream_selected(), load_source, 1 + len(further_axes), signals)


def _find_consistent_loads(data: TrainingSet) -> NDArray[np.bool_]:
    """Return False where an import states a steady load and its load cell departs from it for a time."""
    is_consistent = np.ones(len(data.load_kgf), bool)
    for rows, take in zip(data.split_by_recording(), data.list_used_recordings(), strict=True):
        if take.conditions.load_n and not take.run:
            offsets = data.load_kgf[rows] * N_PER_KGF / take.conditions.load_n - 1
            nominal_offset = min(np.quantile(offsets, [0.1, 0.5, 0.9], method="nearest"), key=abs)
            is_consistent[rows] = abs(offsets - nominal_offset) <= _MAX_LOAD_CELL_OFFSET
    return is_consistent
