"""The description of a recording: its tracks, channels, conditions and provenance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Conditions, Floats
from acquisition.errors import RefusedError
from acquisition.signals import Signal, merge_signals

Role = Literal["take", "check", "transition", "snapshot", "log"]
"""A take is trained on and a check never is. A transition is the signal between them, a snapshot a
part kept of a long run's signal, and a log has the slow readings alone."""


class RecordingEvent(NamedTuple):
    """An event on the sample clock. `text` is for people; code reads `kind` and `value` only."""

    sample: int
    text: str
    kind: Literal["message", "obstacle"] = "message"
    value: str = ""  # An obstacle's type, such as `cleat`.

    @classmethod
    def for_obstacle(cls, sample: int, obstacle_type: str) -> RecordingEvent:
        return cls(sample, f"obstacle: {obstacle_type}", "obstacle", obstacle_type)


@dataclass(frozen=True)
class InputSetup:
    """The settings of the DAQ input that measured a channel, as the device reported them."""

    physical_channel: str
    product: str
    measurement: str  # voltage, iepe, bridge, thermocouple or encoder
    full_scale_count: int  # The magnitude of counts at which the input saturates.
    input_range: float = 0.0  # In V; in V/V for a bridge, and in degC for a thermocouple.
    terminal_configuration: str = ""  # Empty, like `coupling`, if the device has no such setting.
    coupling: str = ""
    excitation: float = 0.0  # In A for IEPE, and in V for a bridge.
    filter_delay_s: float = 0.0  # The stored samples are already advanced by this delay.


@dataclass(frozen=True)
class Channel:
    name: str
    unit: str = ""
    role: str = ""  # radial, circumferential, lateral, load, pressure, speed, spindle, strain; or unknown
    scale: tuple[float, ...] = ()  # Polynomial from raw counts to `unit`, constant term first.
    setup: InputSetup | None = field(default=None, compare=False)

    def apply_scale(self, stored: NDArray[Any]) -> Floats:
        """Convert raw values to `unit`. Live and replayed data both use this, so they are bit-identical."""
        values = np.asarray(stored, dtype=np.float64)
        if len(self.scale) == 2:  # A linear scale takes half the time of polyval.
            return values * self.scale[1] + self.scale[0]
        return np.polynomial.polynomial.polyval(values, self.scale) if self.scale else values


@dataclass(frozen=True)
class Gap:
    before_sample: int
    missing_s: float


@dataclass(frozen=True)
class Track:
    """Channels that share a rate and a length: one group of the TDMS file."""

    name: str
    rate_hz: float
    channels: tuple[Channel, ...]
    samples: int = 0
    start_s: float = 0.0
    time_channel: str = ""  # If sampling is non-uniform, the stored channel of times in seconds.
    gaps: tuple[Gap, ...] = ()

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @property
    def duration_s(self) -> float:
        return self.samples / self.rate_hz

    def get_channel(self, name: str) -> Channel:
        return self.channels[self.names.index(name)]


@dataclass(frozen=True)
class Recording:
    """One TDMS file. A run's recordings never span a gap: the next one begins after it."""

    name: str
    tracks: tuple[Track, ...]
    role: Role = "take"
    conditions: Conditions = field(default_factory=Conditions)  # Setpoints, or values stated on import.
    label: str = ""
    tags: dict[str, str] = field(default_factory=dict)  # further labels, by name
    group: str = ""  # A train/test split never divides a group.
    simulated: bool = False
    started: str = ""  # ISO 8601
    run: str = ""  # empty if imported
    first_sample: int = 0  # on the run's sample clock
    faults: tuple[str, ...] = ()  # why the take failed
    details: dict[str, Any] = field(default_factory=dict)  # a take's quality, an import's source
    size_bytes: int = 0
    checksum: str = ""  # SHA-256; empty unless the file was closed normally.
    interrupted: bool = False  # The file is unclosed or truncated; `tracks` has the readable lengths.
    signals: tuple[Signal, ...] = ()  # Recorded or stated signals. The built-in ones need not be listed.
    tire: str = ""  # The identity of the tire, from the run or the import; empty if unknown.
    sensor: str = ""  # The identity of the sensor in the tire, likewise.

    @property
    def signals_by_name(self) -> dict[str, Signal]:
        """The built-in signals, followed by the further ones."""
        return merge_signals(self.signals)

    @property
    def trainable(self) -> bool:
        return self.role == "take" and not self.faults and not self.interrupted

    @property
    def has_outcome(self) -> bool:
        """Whether the recording is judged as good or failed, as a take or a check is."""
        return self.role in ("take", "check")

    @property
    def source_run(self) -> str:
        """The run that recorded it, here or in the campaign that it was imported from."""
        return self.run or self.details.get("run", "")

    @property
    def duration_s(self) -> float:
        return max((track.duration_s for track in self.tracks), default=0.0)

    def find_track(self, names: Sequence[str] = ()) -> Track:
        """Return the fastest track that has all the channels `names`."""
        with self.add_name_to_errors():
            return find_track(self.tracks, names)

    @contextmanager
    def add_name_to_errors(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            raise RefusedError(f"Recording {self.name}: {error}") from None


def find_track(tracks: Sequence[Track], names: Sequence[str] = ()) -> Track:
    """Return the fastest of `tracks` that has all the channels `names`."""
    if matching_tracks := [track for track in tracks if set(names) <= set(track.names)]:
        return max(matching_tracks, key=lambda track: (track.rate_hz, track.samples))
    channel_names = [name for track in tracks for name in track.names]
    if not channel_names:
        raise RefusedError("there is no signal.")
    for name in names:
        if name not in channel_names:
            hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, channel_names, 1))
            raise RefusedError(f"there is no channel {name!r}, only {', '.join(channel_names)}.{hint}")
    raise RefusedError(f"the channels {', '.join(names)} differ in rate or length.")
