"""Reads Racelogic VBOX files (.vbo), whose time column is the UTC time of day as HHMMSS.SS."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TextIO

import numpy as np

from acquisition import units
from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from acquisition.importing.header import Header
from acquisition.importing.layout import SPACES, Layout, split_line
from acquisition.importing.source import Column, LazyColumn, ReadOptions, Source, check_channel_count
from acquisition.importing.text_table import read_text_table
from acquisition.recording import Channel

_DAY_S = 86400
_STANDARD_CHANNEL = re.compile(  # [channel units] has no entry for these.
    r"satellites|time|latitude|longitude|heading|height|(vertical )?velocity( \S+)?|(long|lat) accel g"
    r"|glonass.*|gps.*|imu kalman.*|solution.type|velocity.quality|event.*|trigger.*|avi.*|sampleperiod",
    re.I,
)


@contextmanager
def read(file: TextIO, lines: Sequence[str], options: ReadOptions) -> Iterator[Source]:
    """`lines` are the first lines of `file`."""
    sections: dict[str, list[str]] = {}
    section: list[str] = []
    for line in lines:
        if title := re.fullmatch(r"\[([a-z ]+)\]", line.strip().lower()):
            section = sections[title[1]] = []
        else:
            section.append(line.strip())
    if "data" not in sections:
        raise RefusedError("it is a VBOX file without a [data] section.")
    header_line_count = [line.strip().lower() for line in lines].index("[data]") + 1
    name_line = " ".join(sections["column names"]).strip()
    separator = "," if "," in name_line else SPACES
    names = [name for name in split_line(name_line, separator) if name]
    check_channel_count(len(names))
    if "time" not in map(str.lower, names):
        raise RefusedError("its [column names] have no `time`.")
    channels = [
        Channel("time", "s") if name.lower() == "time" else Channel(name, unit)
        for name, unit in zip(names, _find_units(sections, len(names)), strict=True)
    ]
    header = Header(channels, [0.0] * len(names), {}, False)
    layout = Layout(separator, ".", False, header_line_count, ["number"] * len(names), header, 0)
    with read_text_table(file, layout, options) as source:
        source.format_name = "VBOX"
        source.origins = {
            "names": ["[column names]"],
            "units": [f"[{name}]" for name in ("header", "channel units") if name in sections],
            "time": ["the column 'time', as HHMMSS.SS"],
        }
        if source.channels and (clock_times := source.channels[0].times_s) is not None:
            times_s = _convert_clock_times(clock_times)
            source.channels = [replace(signal, times_s=times_s) for signal in source.channels]
        yield source


def _find_units(sections: dict[str, list[str]], column_count: int) -> list[str]:
    """Units end the names in [header]; [channel units] has those of all channels or of the further ones."""
    titles = [title for title in sections.get("header", []) if title]
    titles = titles if len(titles) == column_count else [""] * column_count
    last_words = [title.rpartition(" ")[2] if " " in title else "" for title in titles]
    found = [word if units.is_common_unit(word) or word == "knots" else "" for word in last_words]
    listed = "\n".join(sections.get("channel units", [])).rstrip().splitlines()
    further = [index for index, title in enumerate(titles) if not _STANDARD_CHANNEL.fullmatch(title)]
    with_period = [index for index, title in enumerate(titles) if title.lower() == "sampleperiod"] + further
    for indices in (range(column_count), further, with_period):
        if len(indices) == len(listed):
            for index, unit in zip(indices, listed, strict=True):
                found[index] = found[index] or unit.replace("(null)", "")
            break
    return found


def _convert_clock_times(clock_times: Column) -> Column:
    """Convert HHMMSS.SS to seconds from the first sample, also across midnight."""

    def read_time_of_day_s(start: int, stop: int) -> Floats:
        values = clock_times[start:stop]
        with np.errstate(invalid="ignore"):  # A time that is not finite is refused later.
            return values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100

    first_s = read_time_of_day_s(0, 1)[0]

    def read_elapsed_s(start: int, stop: int) -> Floats:
        elapsed_s = read_time_of_day_s(start, stop) - first_s
        return np.round(elapsed_s + _DAY_S * (elapsed_s < -_DAY_S / 2), 6)

    return LazyColumn(len(clock_times), read_elapsed_s)
