"""Time and geographic position of a sample in a recording."""

from collections.abc import Sequence

import numpy as np

from acquisition.blocks import Floats
from acquisition.recording import Track
from estimation.windows import POSITION_NAMES, split_name


def sample_to_seconds(track: Track, sample: float) -> float:
    """Return a sample's time from the start of its recording, including the duration of gaps."""
    lost_s = sum(gap.missing_s for gap in track.gaps if gap.before_sample <= sample)
    return round(sample / track.rate_hz + lost_s, 6)


def seconds_to_sample(track: Track, time_s: float) -> int:
    """Return the sample at a time from the recording's start; within a gap, the first sample after it."""
    min_sample = 0
    for gap in track.gaps:
        if time_s * track.rate_hz <= gap.before_sample:
            break
        time_s, min_sample = time_s - gap.missing_s, gap.before_sample
    return max(round(time_s * track.rate_hz), min_sample)


class PositionChannels:
    """A track's latitude and longitude channels, or else its distance channel, if it has any."""

    def __init__(self, track: Track, inputs: Sequence[str]) -> None:
        channels_by_kind = {
            kind: channel
            for kind, spellings in POSITION_NAMES.items()
            for channel in track.channels
            if channel.name not in inputs and "".join(split_name(channel.name)) in spellings
        }
        coordinates = ["latitude", "longitude"]
        kinds = coordinates if channels_by_kind.keys() >= set(coordinates) else ["distance"]
        self._channels = [channels_by_kind[kind] for kind in kinds if kind in channels_by_kind]
        self.names = [channel.name for channel in self._channels]

    def format_position(self, values: Floats, column: int) -> str:
        """Format the position at `column` of these channels' `values`, interpolating between fixes."""
        fixes = np.flatnonzero(np.isfinite(values).all(axis=0)) if self.names else ()
        if not len(fixes):
            return ""
        coordinates = [np.interp(column, fixes, row[fixes]) for row in values]
        if len(coordinates) == 1:
            return f"{coordinates[0]:.10g} {self._channels[0].unit}".strip()
        north, east = coordinates
        return f"{abs(north):.6f}{'N' if north >= 0 else 'S'} {abs(east):.6f}{'E' if east >= 0 else 'W'}"
