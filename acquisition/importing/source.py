"""The result of every format's reader: channels whose values are read lazily, in chunks."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import RefusedError
from acquisition.recording import Channel, Recording, RecordingEvent
from acquisition.stored_format import SIMULATED

MAX_FILE_BYTES = 256 << 30
MAX_CHANNELS = 4096
MAX_RATE_HZ = 10e6
CHUNK_SAMPLES = 1 << 18  # samples
TIME_COLUMN_NOTE = "The first column rises evenly and is taken as the time in seconds."

_SPELLINGS = {
    1e-9: "ns nanoseconds",
    1e-6: "us μs usec microseconds",
    1e-3: "ms msec millis milliseconds",
    1.0: "s sec secs second seconds sekunden",
    60.0: "min minutes",
    3600.0: "h hours",
    86400.0: "d days",
}
_SECONDS_PER_UNIT = {word: seconds for seconds, words in _SPELLINGS.items() for word in words.split()}
_TIME_NAME = re.compile(
    r"(?:(?:elapsed|rel|relative|abs|absolute|test|sample|run|running|total|date|unix|epoch)[ _]?)?"
    r"(?:time(?:[ _]?stamps?)?|zeit(?:stempel)?|temps|tiempo|tempo|时间)(?:[mnu]?s|sec)?(?![a-z]).*"
    r"|(?:t|et|elapsed)(?:[ _/]+(?:m|n|u|μ)?s(?:ec)?)?|x_value|seconds(?:_elapsed)?"
)


class Column(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, interval: slice, /) -> NDArray[Any]: ...


@dataclass(frozen=True, eq=False)
class LazyColumn:
    """A column that is fetched by `read(start, stop)`."""

    length: int
    read: Callable[[int, int], NDArray[Any]]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, interval: slice, /) -> NDArray[Any]:
        start, stop, _ = interval.indices(self.length)
        return self.read(start, stop)


def read_chunks(column: Column) -> Iterator[NDArray[Any]]:
    return (column[start : start + CHUNK_SAMPLES] for start in range(0, len(column), CHUNK_SAMPLES))


def truncate_column(column: Column, length: int) -> Column:
    return LazyColumn(length, lambda start, stop: column[start:stop])


@dataclass(frozen=True)
class SourceChannel:
    channel: Channel
    values: Column  # as stored: counts, if the channel has a scale
    rate_hz: float | None = None  # as the file states it
    start_s: float = 0.0
    times_s: Column | None = None  # Takes precedence over `rate_hz`.
    group: str = ""  # Distinguishes channels of the same name.

    @property
    def name(self) -> str:
        return self.channel.name


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for a format's reader."""

    rate_hz: float | None = None
    decimal: str = ""
    scratch_directory: Path | None = None  # for temporary files, which may be as large as the source


@dataclass
class Source:
    format_name: str
    channels: list[SourceChannel] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What was omitted or assumed.
    origins: dict[str, list[str]] = field(default_factory=dict)  # Where the file states names, units or time.
    started: str = ""
    simulated: bool = False
    faults: tuple[str, ...] = ()  # Of a failed take that tirerig exported.
    original: Recording | None = None  # if tirerig recorded the file
    readings: dict[str, NDArray[Any]] = field(default_factory=dict)
    events: list[RecordingEvent] = field(default_factory=list)

    def apply_export_metadata(self, metadata: Mapping[str, object]) -> None:
        """Adopt the SIMULATED mark and the faults from a file's metadata, if tirerig exported it."""
        self.simulated |= str(metadata.get("source")) == SIMULATED
        if str(metadata.get("software")).startswith("tirerig") and "faults" in metadata:
            self.faults = (str(metadata["faults"]),)

    def note_origin(self, subject: str, origin: str) -> None:
        if origin not in (origins := self.origins.setdefault(subject, [])):
            origins.append(origin)

    def format_provenance(self) -> str:
        parts = [
            f"{subject} from {format_names(origins)}" for subject, origins in self.origins.items() if origins
        ]
        return f"Read as {self.format_name}{': ' * bool(parts)}{'; '.join(parts)}."

    def note_omitted(self, names: Sequence[str], reason: str) -> None:
        if names:
            self.notes.append(f"Left out, {reason}: {format_names(names)}.")


def format_names(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def check_channel_count(count: int) -> None:
    if count > MAX_CHANNELS:
        raise RefusedError(f"it has {count:,} channels, and the limit is {MAX_CHANNELS:,}.")


def convert_step_to_rate(step_s: float) -> float:
    """Return 1 / `step_s` without rounding noise: files state 10 kHz as 9.999999999999999e-05 s."""
    if not 0 < step_s < math.inf:
        raise RefusedError(f"it states a time step of {step_s:g} s, which must be above 0.")
    rounded_hz = float(f"{1 / step_s:.9g}")
    return rounded_hz if abs(rounded_hz * step_s - 1) < 1e-13 else 1 / step_s


def get_seconds_per_unit(unit: str) -> float | None:
    return _SECONDS_PER_UNIT.get(unit.casefold())


def is_time_channel(channel: Channel) -> bool:
    """Return whether the name and unit of `channel` denote time. `T [°C]` does not."""
    has_time_unit = channel.unit in ("", "-") or get_seconds_per_unit(channel.unit) is not None
    return has_time_unit and bool(_TIME_NAME.fullmatch(channel.name.casefold()))


def looks_like_time(column: Column, given_hz: float | None) -> bool:
    """Return whether `column` increases uniformly: at `given_hz`, or else in steps below 1 s."""
    steps = np.diff(column[:1000].astype(float))
    if len(steps) < 2 or not (steps > 0).all():
        return False
    median_step, long_step = np.quantile(steps, [0.5, 0.9], method="lower")
    return bool(
        long_step < 1.1 * median_step
        and (abs(median_step * given_hz - 1) < 0.05 if given_hz else median_step < 1)
    )


def convert_to_seconds(time: SourceChannel, source: Source) -> Column:
    """Convert a time column to seconds, by the unit in its header or its name."""
    name, first_values = time.channel.name, time.values[:2]
    source.note_origin("time", repr(name) if name else "the first column")
    words = [time.channel.unit, *re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", name)]
    factor = next(filter(None, map(get_seconds_per_unit, words)), None)
    if factor is None and first_values[0] > 1e11:  # Unix time; choose the unit that gives a current date.
        factor = next((candidate for candidate in (1e-3, 1e-6) if first_values[0] * candidate < 1e11), 1e-9)
    elif factor is None:
        if 36526 < first_values[0] < 73051 and first_values[-1] - first_values[0] < 2e-5:
            raise RefusedError(f"{name!r} may hold a spreadsheet's dates. Add [d] or [s] to its header.")
        factor = 1.0
        source.notes.append(f"{name!r} has no unit and is taken as seconds.")

    def read(start: int, stop: int) -> NDArray[Any]:
        values = time.channel.apply_scale(time.values[start:stop])
        return values * factor if factor >= 1 else values / round(1 / factor)  # so 9 ms is exactly 0.009

    return LazyColumn(len(time.values), read)


def convert_timestamps(timestamps: Column, source: Source) -> Column:
    """Convert UTC datetime64 values to seconds from the first, which becomes the source's start time."""
    first = timestamps[:1][0]
    source.note_origin("time", "the timestamps")
    source.started = source.started or f"{first}+00:00"
    return LazyColumn(
        len(timestamps), lambda start, stop: (timestamps[start:stop] - first) / np.timedelta64(1, "s")
    )


def assign_time_columns(signals: Sequence[SourceChannel], source: Source) -> list[SourceChannel]:
    """Return `signals` without the time columns; each becomes the times of the channels of its length."""
    times: dict[int, Column] = {}
    remaining = []
    for signal in signals:
        length = len(signal.values)
        if signal.values[:1].dtype.kind == "M":
            times.setdefault(length, convert_timestamps(signal.values, source))
        # LabVIEW states 1 Hz when the rate is unknown.
        elif is_time_channel(signal.channel) and signal.rate_hz in (None, 1.0) and length not in times:
            times[length] = convert_to_seconds(signal, source)
        else:
            remaining.append(signal)
    return [
        replace(signal, times_s=times.get(len(signal.values), signal.times_s))
        if signal.rate_hz in (None, 1.0)
        else signal
        for signal in remaining
    ]
