"""Selection of accelerometer and strain gauge channels."""

import re
from collections.abc import Sequence
from dataclasses import replace

from acquisition import units
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Recording
from estimation.windows import ModelInputs, find_common_channels

# By its dimension alone, an angle or a bridge's mV/V would be a strain too.
_STRAIN_UNIT = re.compile(r"[μumn]?m/m|mm/mm|[μu]?in/in|ε|[μu]e|[μum](ε|eps)|(μ|u|micro-?)?strains?")


def is_strain(channel: Channel) -> bool:
    return channel.role == "strain" or bool(_STRAIN_UNIT.fullmatch(channel.unit.casefold().replace(" ", "")))


def select_accelerometers(recordings: Sequence[Recording], names: Sequence[str]) -> ModelInputs:
    """Select `names`; else the spindle's channels; else those in a unit of acceleration."""
    names = (
        names
        or find_common_channels(recordings, lambda channel: channel.role == "spindle")
        or find_common_channels(recordings, _is_acceleration)
    )
    if not names:
        listed = (f"{item.name} [{item.unit}]" for track in recordings[0].tracks for item in track.channels)
        raise RefusedError(
            "No channel in a unit of acceleration, such as g or m/s², is in all recordings. "
            f"Name the inputs with --channel. {recordings[0].name} has {', '.join(listed)}."
        )
    return ModelInputs.from_recordings(recordings, names)


def select_strain_gauges(recordings: Sequence[Recording], names: Sequence[str] = ()) -> list[Channel]:
    """Select `names`, or else all strain channels, each in the unit of the first recording that has it."""
    channels_by_name: dict[str, Channel] = {}
    for track in (track for recording in recordings for track in recording.tracks):
        for channel in track.channels:
            if channel.name in names if names else is_strain(channel):
                channels_by_name.setdefault(channel.name, replace(channel, scale=()))
    for name in set(names) - set(channels_by_name):
        recordings[0].find_track([name])  # refuses, and suggests a name
    return list(channels_by_name.values())


def _is_acceleration(channel: Channel) -> bool:
    try:
        return bool(channel.unit and units.get_si_factor(channel.unit, "acceleration"))
    except RefusedError:
        return False
