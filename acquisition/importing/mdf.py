"""Reads ASAM MDF files, as physical values."""

import gc
import logging
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import import_extra
from acquisition.importing.source import LazyColumn, ReadOptions, Source, SourceChannel, check_channel_count
from acquisition.recording import Channel
from acquisition.stored_format import SIMULATED

_TIME_SYNC_TYPE = 1  # a master channel's sync type; others are angle, distance and index
_MAY_BE_INVALID = 0b11  # of a channel's flags

_ReadRecords = Callable[[int, int, int], list[Any]]


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Source]:
    asammdf = import_extra("asammdf", "formats")
    logging.getLogger("asammdf").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        # Given a path, asammdf reads a whole group for any interval. It needs the path, however, to
        # finalize a copy of a file that its logger did not close.
        raw = stack.enter_context(path.open("rb"))
        path_or_file = path if raw.peek(7).startswith(b"UnFinMF") else raw
        try:
            file = stack.enter_context(
                asammdf.MDF(path_or_file, temporary_folder=options.scratch_directory, use_display_names=False)
            )
        except Exception as error:
            _release_failed_reader(error)
            raise
        check_channel_count(sum(len(group.channels) - 1 for group in file.groups))

        @lru_cache(1)  # a group is stored record by record, so its channels are read together
        def read_records(group: int, start: int, stop: int) -> list[Any]:
            channels = [(None, group, index) for index in range(len(file.groups[group].channels))]
            return file.select(
                channels,
                record_offset=start,
                record_count=stop - start,
                copy_master=False,
                ignore_value2text_conversions=True,
            )

        start_time = file.header.start_time
        started = start_time.isoformat() if start_time.year > 1970 else ""
        source = Source("MDF", started=started, simulated=SIMULATED in file.header.comment)
        source.note_origin("names and units", "the channel blocks")
        source.note_origin("time", "each group's master channel")
        source.apply_export_metadata(dict(re.findall(r"(?m)^(\w+): (.*)$", file.header.description)))
        omitted_names = [
            name
            for group in range(len(file.groups))
            for name in _add_group(source, file, group, read_records)
        ]
        source.note_omitted(omitted_names, "not holding single numbers")
        yield source


def _release_failed_reader(error: Exception) -> None:
    """Finalize asammdf's half-built object: Windows cannot delete the temporary file that it holds open."""
    previous_hook, sys.unraisablehook = sys.unraisablehook, lambda _: None  # Its `__del__` raises.
    try:
        traceback.clear_frames(error.__traceback__)
        gc.collect()
    finally:
        sys.unraisablehook = previous_hook


def _read_times_s(file: Any, group: int, start: int, stop: int) -> NDArray[Any]:
    step = (1 << 21) // len(file.groups[group].channels)  # Reading a time loads its whole record.
    firsts = range(start, stop, step)
    return np.concatenate(
        [file.get_master(group, None, offset, min(step, stop - offset)) for offset in firsts]
    )


def _add_group(source: Source, file: Any, index: int, read_records: _ReadRecords) -> list[str]:
    """Add the channels of group `index`, and return the names of those that are not scalar numbers."""
    group, master = file.groups[index], file.masters_db.get(index)
    length = group.channel_group.cycles_nr
    times_s = None
    if (
        master is not None
        and getattr(group.channels[master], "sync_type", _TIME_SYNC_TYPE) == _TIME_SYNC_TYPE
    ):
        times_s = LazyColumn(length, partial(_read_times_s, file, index))

    def read_values(number: int, start: int, stop: int) -> NDArray[Any]:
        signal = read_records(index, start, stop)[number]
        if not getattr(group.channels[number], "flags", 0) & _MAY_BE_INVALID:
            return signal.samples
        invalid = False if signal.invalidation_bits is None else signal.invalidation_bits
        return np.where(invalid, np.nan, signal.samples.astype(float))

    name, omitted_names = getattr(group.channel_group, "acq_name", "") or f"group {index + 1}", []
    for number, first in enumerate(read_records(index, 0, 1) if length else ()):
        if first.samples.ndim > 1 or first.samples.dtype.kind not in "biuf":
            omitted_names.append(first.name)
        elif number != master or times_s is None:
            column = LazyColumn(length, partial(read_values, number))
            source.channels.append(
                SourceChannel(Channel(first.name, first.unit.strip()), column, times_s=times_s, group=name)
            )
    return omitted_names
