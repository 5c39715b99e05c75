"""Opens a file with the reader that its magic bytes select."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acquisition.errors import RefusedError, TirerigError, WriteError
from acquisition.importing.source import MAX_FILE_BYTES, ReadOptions, Source
from acquisition.stored_format import FAILED_TAKE_MARK, SIMULATED

_HEAD_BYTES = 512
_READERS = {  # By a pattern of the first bytes. Imported on use, because most load a large library.
    rb"TDSm": "tdms.read",
    rb"MATLAB": "mat.read",
    rb"MDF     |UnFinMF ": "mdf.read",
    rb"PAR1": "parquet.read",
    rb"PK\x03\x04": "text.read_workbook",
    rb"(RIFF|RIFX|RF64)....WAVE": "wav.read",
    rb"FORMAT[ \0].{121}NUM_HEADER_BLOCKS": "rpc3.read",
    rb"(\xef\xbb\xbf)?(\s*\n)? {4}-1 *\r?\n +(15|18|55|58|82|151|164|1858|24\d\d)[b\s]": "uff.read",
}
_UNSUPPORTED = {
    b"TDSh": "it is only the index of a TDMS file. Import the .tdms file.",
    b"\xd0\xcf\x11\xe0": "it is an old or protected Excel file. Save it as .xlsx or CSV.",
    b"\x1f\x8b": "it is compressed. Unpack it first.",
}


def check_file(path: Path) -> None:
    if not path.is_file():
        raise RefusedError(
            f"{path} is a directory, not a file." if path.is_dir() else f"There is no file {path}."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise RefusedError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB. Split it.")


@contextmanager
def open_source(path: Path, options: ReadOptions) -> Iterator[Source]:
    """Yield the file's channels. An error while they are read becomes a RefusedError that names `path`."""
    check_file(path)
    with path.open("rb") as file:
        magic_bytes = file.read(_HEAD_BYTES)
    module, function = next(
        (_READERS[magic] for magic in _READERS if re.match(magic, magic_bytes, re.S)), "text.read"
    ).split(".")
    try:
        for magic, cause in _UNSUPPORTED.items():
            if magic_bytes.startswith(magic):
                raise RefusedError(cause)
        with getattr(importlib.import_module(f"{__package__}.{module}"), function)(path, options) as source:
            source.simulated |= SIMULATED in path.name
            if FAILED_TAKE_MARK in path.name and not source.faults:
                source.faults = (f"its name has {FAILED_TAKE_MARK}",)
            yield source
    except WriteError:
        raise
    except TirerigError as error:
        raise type(error)(f"{path}: {error}") from error
    except Exception as error:  # The libraries raise arbitrary types for a damaged file.
        if isinstance(error, OSError) and error.errno:  # A system error, such as a full disk.
            raise
        raise RefusedError(
            f"{path} is damaged or of an unknown kind ({type(error).__name__}: {error})."
        ) from error
