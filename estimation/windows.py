"""Splits a stream of blocks into windows, identically for training, replay and a live run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acquisition import units
from acquisition.blocks import Block, Floats, Integers, SampleHistory
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Recording, Track, find_track
from learning.model_file import Model

RATE_TOLERANCE = 0.02  # loggers of one nominal rate differ by this much
MIN_WINDOW_SAMPLES, MAX_WINDOW_SAMPLES = 16, 1 << 22
MAX_CHANNEL_COUNT = 32
_SENSOR_ROLES = ("", "radial", "circumferential", "lateral")  # an imported channel's is empty


class Windows(NamedTuple):
    """Windows of one length from one recording. There may be none."""

    starts: Integers
    values: Floats  # window, channel, sample; a read-only view


def is_discontinuous(block: Block, history: SampleHistory) -> bool:
    """Return whether `block` begins a recording, or does not continue `history`."""
    return block.starts_recording or block.after_gap or block.start != history.stop


class WindowBuffer:
    """Yields windows `hop` samples apart, restarting at each recording and after each gap."""

    def __init__(self, length: int, hop: int | None = None) -> None:
        self.length, self.hop = length, hop or length
        self.origin = 0  # first sample of the current recording
        self.restart = 0  # first sample since the last recording boundary or gap
        self._history, self._next_start = SampleHistory(), 0

    def push(self, block: Block) -> Windows:
        """Return the windows that `block` completes."""
        if is_discontinuous(block, self._history):
            self._history, self._next_start = SampleHistory(), block.start
            self.restart = block.start
        if block.starts_recording:
            self.origin = block.start
        self._history.push(block)
        starts = np.arange(self._next_start, block.stop - self.length + 1, self.hop)
        if not len(starts):
            return Windows(starts, np.empty((0, len(block.values), self.length)))
        span = self._history.get_window(self._next_start, int(starts[-1]) + self.length)
        values = sliding_window_view(span, self.length, axis=1)[:, :: self.hop].swapaxes(0, 1)
        self._next_start = int(starts[-1]) + self.hop
        self._history.discard_before(self._next_start)
        return Windows(starts, values)


@dataclass(frozen=True)
class ModelInputs:
    """A model's input channels, with the units and the rate of its training data."""

    channels: tuple[Channel, ...]
    rate_hz: float

    @classmethod
    def from_model(cls, model: Model) -> ModelInputs:
        return cls(model.card.channels, model.card.rate_hz)

    @classmethod
    def from_recordings(cls, recordings: Sequence[Recording], names: Sequence[str] = ()) -> ModelInputs:
        """Select `names`, or else the in-tire accelerometer or an import's vibration channels."""
        names = list(dict.fromkeys(names)) or find_common_channels(recordings, _is_vibration_candidate)
        if not names:
            raise RefusedError("The recordings have no vibration channel in common. Name one with --channel.")
        if len(names) > MAX_CHANNEL_COUNT:
            raise RefusedError(
                f"There are {len(names)} channels, and a model reads up to {MAX_CHANNEL_COUNT}. "
                "Choose with --channel."
            )
        track = recordings[0].find_track(names)
        return cls(tuple(replace(track.get_channel(name), scale=()) for name in names), track.rate_hz)

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    def get_window_samples(self, window_s: float) -> int:
        """Convert `window_s` to a sample count, and refuse one outside the limits."""
        length = round(window_s * self.rate_hz)
        if not MIN_WINDOW_SAMPLES <= length <= MAX_WINDOW_SAMPLES:
            raise RefusedError(
                f"A window of {window_s:g} s has {length} samples at {self.rate_hz:g} Hz, "
                f"but needs {MIN_WINDOW_SAMPLES} to {MAX_WINDOW_SAMPLES}. Set another with --window."
            )
        return length

    def get_unit_factors(self, tracks: Sequence[Track]) -> Floats:
        """Return a column of factors to the model's units. Refuse tracks of another rate or dimension."""
        track = find_track(tracks, self.names)
        if not math.isclose(track.rate_hz, self.rate_hz, rel_tol=RATE_TOLERANCE):
            raise RefusedError(
                f"it is sampled at {track.rate_hz:g} Hz, but the model is for {self.rate_hz:g} Hz. "
                "Train a model for each rate."
            )
        return np.array(
            [[_get_unit_factor(track.get_channel(expected.name), expected)] for expected in self.channels]
        )

    def read_blocks(self, campaign: Campaign, recording: Recording) -> Iterator[Block]:
        """Yield a recording's blocks in the model's units."""
        with recording.add_name_to_errors():
            factors = self.get_unit_factors(recording.tracks)
        with campaign.open_recording(recording) as reader:
            for block in reader.read_blocks(self.names):
                yield scale_block(block, factors)


def find_common_channels(recordings: Sequence[Recording], predicate: Callable[[Channel], bool]) -> list[str]:
    """Return the channels that satisfy `predicate` in all recordings, from the fastest track with any."""
    names_by_recording = [{name for track in entry.tracks for name in track.names} for entry in recordings]
    common_names = set.intersection(*names_by_recording)
    for track in sorted(recordings[0].tracks, key=lambda track: -track.rate_hz):
        if names := [item.name for item in filter(predicate, track.channels) if item.name in common_names]:
            return names
    return []


def scale_block(block: Block, factors: Floats) -> Block:
    """Multiply a block by the result of `ModelInputs.get_unit_factors`."""
    return block if (factors == 1).all() else replace(block, values=block.values * factors)


POSITION_NAMES = {
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
    "distance": ("distance", "dist", "position", "pos", "odometer", "chainage"),
}
_IGNORED_WORDS = {"gps", "gnss", "vehicle", "deg", "m", "km", "kmh", "s"}
_CONDITION_WORDS = {"altitude", "speed", "heading", "load", "cell", "pressure", "temperature"}
_NON_VIBRATION_WORDS = {"time", "timestamp", "index", "sample", "label"}.union(
    _CONDITION_WORDS, *POSITION_NAMES.values()
)


def split_name(name: str) -> list[str]:
    """Return the significant words of a name in lower case: `GPS_Lat_deg` gives `lat`."""
    words = "".join(character if character.isalpha() else " " for character in name.casefold()).split()
    return [word for word in words if word not in _IGNORED_WORDS]


def _is_vibration_candidate(channel: Channel) -> bool:
    """Return False for time, position and condition channels, which would leak the recording's identity."""
    words = set(split_name(channel.name))
    is_acceleration = channel.unit.casefold() in ("g", "m/s^2", "m/s2", "m/s²")  # `lat` may be lateral
    is_condition = bool(words) and words <= _NON_VIBRATION_WORDS
    return channel.role in _SENSOR_ROLES and (is_acceleration or not is_condition)


def _get_unit_factor(actual: Channel, expected: Channel) -> float:
    if actual.unit == expected.unit or not actual.unit or not expected.unit:
        return 1.0
    try:
        quantity = units.get_registry().Quantity(1.0, units.parse_unit(actual.unit))
        return units.convert_quantity(quantity, expected.unit, difference=True)
    except RefusedError:
        raise RefusedError(
            f"channel {actual.name} is in {actual.unit}, but the model was trained on it in {expected.unit}."
        ) from None
