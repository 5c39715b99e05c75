"""A campaign's data as NumPy arrays and pandas frames."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from acquisition.campaign import Campaign, PathInput
from acquisition.exporting import frames
from acquisition.recording import Recording


class Dataset:
    """Opens a campaign for reading. Iterating over it yields its recordings' names, oldest first."""

    def __init__(self, campaign: PathInput) -> None:
        self.campaign = Campaign(campaign)
        self.recordings = {recording.name: recording for recording in self.campaign.list_recordings()}

    def __iter__(self) -> Iterator[str]:
        return iter(self.recordings)

    def arrays(self, name: str, channels: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
        """Return `channels` of recording `name`, or all channels of its fastest track, in their own units."""
        recording = self._find_recording(name)
        channels = [channels] if isinstance(channels, str) else channels
        track = recording.find_track(channels)
        with self.campaign.open_recording(recording) as reader:
            return {
                channel: track.get_channel(channel).apply_scale(reader.read_raw(track, channel))
                for channel in channels or track.names
            }

    def frame(self, name: str, channels: Sequence[str] = ()) -> pd.DataFrame:
        """Return `arrays` indexed by the time in seconds, with the units and conditions in `attrs`."""
        arrays, recording = self.arrays(name, channels), self._find_recording(name)
        track = recording.find_track(list(arrays))
        with self.campaign.open_recording(recording) as reader:
            times_s = frames.get_times_s(reader, track, np.arange(track.samples))
        table = pd.DataFrame(arrays, pd.Index(times_s, name="time [s]"), copy=False)
        units = {channel: track.get_channel(channel).unit for channel in arrays}
        table.attrs.update(frames.get_metadata(recording))
        table.attrs.update(rate_hz=track.rate_hz, units=units, simulated=recording.simulated)
        return table

    def readings(self, name: str) -> pd.DataFrame:
        """Return the setpoints and measured values that a run stored; empty for another program's file."""
        with self.campaign.open_recording(self._find_recording(name)) as reader:
            return next(map(_to_data_frame, frames.make_reading_frames(reader)), pd.DataFrame())

    def states(self) -> pd.DataFrame:
        """Return a row for each take and check, with its setpoints and measured values."""
        return _to_data_frame(frames.make_states_frame(self.campaign, list(self.recordings.values())))

    def _find_recording(self, name: str) -> Recording:
        return self.recordings.get(name) or self.campaign.find_recording(name)


def _to_data_frame(frame: frames.Frame) -> pd.DataFrame:
    return pd.DataFrame(dict(zip(frame.headers, frame.read_rows(0, frame.row_count), strict=True)))
