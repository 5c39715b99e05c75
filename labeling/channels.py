"""Selects the channel of each recording that holds the radial acceleration."""

from collections.abc import Mapping, Sequence
from itertools import groupby, islice

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Recording
from labeling.finder import stream_contacts

_MAX_PROBED_RECORDING_COUNT = 5


def select_radial_channels(
    campaign: Campaign, recordings: Sequence[Recording], requested: str | None, previous: Mapping[str, str]
) -> dict[str, str]:
    """Return the channel by recording name: the `requested` one, the `previous` one, or a detected one.

    Recordings without such a channel are left out. If that is all of them, RefusedError is raised.
    """
    if requested and not any(requested in _list_channel_names(recording) for recording in recordings):
        recordings[0].find_track([requested])  # Raises an error that lists the channels.
    chosen: dict[str, str] = {}
    for names, group in groupby(sorted(recordings, key=_list_channel_names), key=_list_channel_names):
        same_layout = list(group)
        earlier = [
            previous[recording.name] for recording in same_layout if previous.get(recording.name) in names
        ]
        channel = requested if requested in names else earlier[-1] if earlier else None
        if not channel and not requested:
            channel = _detect_radial_channel(campaign, same_layout)
        if channel:
            chosen |= {recording.name: channel for recording in same_layout}
    if not chosen:
        choices = dict.fromkeys(name for recording in recordings for name in _list_channel_names(recording))
        raise RefusedError(
            f"No channel in {campaign.directory} was detected as the radial acceleration of a tire. "
            f"Name it with --channel, from: {', '.join(choices)}."
        )
    return chosen


def _list_channels(recording: Recording) -> list[Channel]:
    return [channel for track in recording.tracks for channel in track.channels]


def _list_channel_names(recording: Recording) -> list[str]:
    return [channel.name for channel in _list_channels(recording)]


def _detect_radial_channel(campaign: Campaign, same_layout: Sequence[Recording]) -> str | None:
    channels = _list_channels(same_layout[0])
    candidates = [channel.name for channel in channels if channel.role == "radial"] or [
        channel.name for channel in channels if not channel.role
    ]
    candidates = [name for name in candidates if "radial" in name.casefold()] or candidates
    if len(candidates) == 1:
        return candidates[0]
    good_takes_first = sorted(same_layout, key=lambda recording: not recording.trainable)
    for recording in good_takes_first[:_MAX_PROBED_RECORDING_COUNT]:
        if rolling := [name for name in candidates if _has_contacts(campaign, recording, name)]:
            return rolling[0] if len(rolling) == 1 else None
    return None


def _has_contacts(campaign: Campaign, recording: Recording, name: str) -> bool:
    with campaign.open_recording(recording) as reader:
        batches = stream_contacts(islice(reader.read_blocks([name]), 2), recording.find_track([name]).rate_hz)
        return sum(not contact.fault for _, contacts in batches for contact in contacts) > 1
