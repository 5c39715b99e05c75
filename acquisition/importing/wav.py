"""Reads WAV files with libsndfile. They state no unit, so integer samples become fractions of full scale."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import soundfile
from numpy.typing import NDArray

from acquisition.errors import RefusedError
from acquisition.importing.source import LazyColumn, ReadOptions, Source, SourceChannel
from acquisition.recording import Channel

_STORAGE = {"PCM_16": ("int16", (0.0, 2.0**-15)), "PCM_24": ("float32", ()), "FLOAT": ("float32", ())}


@contextmanager
def read(path: Path, options: ReadOptions) -> Iterator[Source]:
    try:
        file = soundfile.SoundFile(path)
    except soundfile.LibsndfileError as error:
        raise RefusedError(f"it is a damaged or unsupported WAV file. {error.error_string}") from None
    with file:
        dtype, scale = _STORAGE.get(file.subtype, ("float64", ()))

        @lru_cache(1)  # The channels are interleaved, so they are read together.
        def read_frames(start: int, stop: int) -> NDArray[Any]:
            file.seek(start)
            return file.read(stop - start, dtype, always_2d=True)

        def read_channel(index: int, start: int, stop: int) -> NDArray[Any]:
            return read_frames(start, stop)[:, index]

        source = Source("WAV")
        source.note_origin("rate", "the header")
        source.notes.append("WAV states no unit or calibration. The values are fractions of full scale.")
        if re.search(r"data *: \d+ \(should be", file.extra_info):
            source.notes.append(f"The file is cut short. {file.frames:,} samples a channel are recovered.")
        for index in range(file.channels):
            column = LazyColumn(file.frames, partial(read_channel, index))
            channel = Channel(f"ch{index + 1}", scale=scale)
            source.channels.append(SourceChannel(channel, column, float(file.samplerate)))
        yield source
