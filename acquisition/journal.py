"""An append-only log of JSON lines that stays readable if it is truncated at any byte."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from acquisition.atomic import sync_directory, translate_write_errors

JournalEntry = dict[str, Any]

_ENTRY_START = b'{"kind": "'  # as `append` writes it
_MAX_TOKEN_LENGTH = len("-Infinity")
_LOCK_OFFSET = 1 << 40  # Past any content, because a Windows lock also excludes readers.
_LOCK_TIMEOUT_S = 2.0


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, kind: str, /, *, durable: bool = True, **fields: Any) -> JournalEntry:
        """Append an entry. With `durable`, it is on the disk when this returns."""
        entry = {"kind": kind, "time": get_timestamp(), **fields}
        line = json.dumps(entry).encode() + b"\n"
        with translate_write_errors(self.path), self.path.open("a+b") as file:
            with _exclude_other_writers(file):
                if size := file.seek(0, os.SEEK_END):
                    file.seek(-1, os.SEEK_END)
                    if file.read(1) != b"\n":  # Terminate a line that a crash truncated.
                        line = b"\n" + line
                file.write(line)
                file.flush()
            if durable:
                os.fsync(file.fileno())
        if durable and not size:
            sync_directory(self.path.parent)
        return entry

    def read_entries(self, *kinds: str) -> Iterator[JournalEntry]:
        """Yield the complete entries of `kinds`, or of every kind, oldest first."""
        starts = tuple(_ENTRY_START + f'{kind}"'.encode() for kind in kinds)
        for line in self._read_lines():
            if kinds and not line.startswith(starts) and line.startswith(_ENTRY_START):
                continue  # It is of another kind, so it need not be parsed.
            try:
                entry = _decode_entry(line)
            except ValueError:
                continue
            if not kinds or entry["kind"] in kinds:
                yield entry

    def is_corrupt(self) -> bool:
        """Return whether any line is neither an entry nor the truncated start of one, as a crash leaves."""
        for line in self._read_lines():
            try:
                _decode_entry(line.partition(b"\0")[0].rstrip())  # A power cut can leave NUL bytes.
            except json.JSONDecodeError as error:
                is_at_end = error.pos >= len(error.doc) - _MAX_TOKEN_LENGTH
                if not is_at_end and not error.msg.startswith("Unterminated string"):
                    return True
            except ValueError:
                return True
        return False

    def _read_lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb", buffering=1 << 16) as file:
                yield from file


@contextmanager
def _exclude_other_writers(file: BinaryIO) -> Iterator[None]:
    """On Windows an append is a seek and then a write, so concurrent writers would overwrite each other.

    After the timeout the block runs without the lock, whose holder must then be frozen.
    """
    if sys.platform != "win32":
        yield
        return
    import msvcrt

    def try_locking(mode: int) -> bool:
        file.seek(_LOCK_OFFSET)
        try:
            msvcrt.locking(file.fileno(), mode, 1)
        except OSError:
            return False
        return True

    deadline_s = time.monotonic() + _LOCK_TIMEOUT_S
    while not try_locking(msvcrt.LK_NBLCK) and time.monotonic() < deadline_s:
        time.sleep(0.001)
    try:
        yield
    finally:
        try_locking(msvcrt.LK_UNLCK)


def _decode_entry(line: bytes) -> JournalEntry:
    entry = json.loads(line)
    if not isinstance(entry, dict) or "kind" not in entry:
        raise ValueError("The line is not an object with a kind.")
    return entry
