"""Atomic and durable file writes, whose errors name the file."""

import contextlib
import os
import re
import shutil
import socket
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from pathlib import Path

from acquisition.errors import WriteError

_HOST_ID = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_TEMPORARY_NAME = re.compile(r"\.(?:partial|exporting)-(?:(?P<pid>\d+)(?:@(?P<host>\w{8}))?-)?.*")
_MAX_TEMPORARY_AGE_S = 24 * 3600
_REPLACE_ATTEMPTS, _REPLACE_RETRY_S = 20, 0.05  # A virus scanner or a reader holds a file briefly.
_deferred_errors: ContextVar[list[str]] = ContextVar("deferred_errors")


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds. Raises WriteError naming `path`.

    With `sync`, the content and the directory entry are on the disk on return, and the content is kept if
    `path` is locked (see `replace_file`). A symbolic link is written through, and an existing file keeps its
    permissions. A device or pipe is written directly.
    """
    with translate_write_errors(path):
        if path.exists() and not path.is_file():
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_leftovers_once(target.parent)
        temporary = target.with_name(make_temporary_name("partial", target.name))
        try:
            yield temporary
            if sync:
                sync_file(temporary)
            with contextlib.suppress(OSError):  # The target is new, or the file system has no modes.
                shutil.copymode(target, temporary)
            replace_file(temporary, target, keep_if_locked=sync)
        finally:
            with contextlib.suppress(OSError):  # It is gone, or a failed writer still has it open.
                temporary.unlink()
        if sync:
            sync_directory(target.parent)


def replace_file(source: Path, target: Path, *, keep_if_locked: bool = True) -> None:
    """Move `source` to `target`, which Windows denies while any program has `target` open.

    `source` is then kept beside it, as `NAME (2).EXT` or the next free number, and WriteError names both.
    """
    for attempt in range(1, _REPLACE_ATTEMPTS + 1):
        try:
            source.replace(target)
            return
        except PermissionError:
            if attempt == _REPLACE_ATTEMPTS and not keep_if_locked:
                raise
            time.sleep(_REPLACE_RETRY_S)
    candidates = (target.with_stem(f"{target.stem} ({number})") for number in count(2))
    kept = source.rename(next(path for path in candidates if not os.path.lexists(path)))
    message = f"{target} is open in another program, or is protected. The new content is in {kept}."
    if (deferred := _deferred_errors.get(None)) is None:
        raise WriteError(message)
    deferred.append(message)


@contextmanager
def defer_locked_file_errors() -> Iterator[None]:
    """Go on to the block's other outputs if `replace_file` finds one locked, and raise at the end."""
    if _deferred_errors.get(None) is not None:  # The outer block raises.
        yield
        return
    messages: list[str] = []
    token = _deferred_errors.set(messages)
    try:
        yield
    finally:
        _deferred_errors.reset(token)
    if messages:
        raise WriteError(" ".join(messages))


def describe_os_error(error: OSError) -> str:
    """Python reports a sharing violation on Windows as "Permission denied"."""
    may_be_locked = sys.platform == "win32" and isinstance(error, PermissionError)
    return f"{error.strerror or error}{'; it may be open in another program' * may_be_locked}"


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Turn an OSError into a WriteError that names `path`, since a failed write() names no file."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        other = Path(error.filename) if isinstance(error.filename, str) else path
        is_related = other.name.endswith(path.name) or is_temporary(other)
        cause = f"{describe_os_error(error)}{'' if is_related else f' ({other})'}"
        write_error = WriteError(f"{path} cannot be written: {cause}.")
        write_error.errno = error.errno
        raise write_error from error


def sync_file(path: Path) -> None:
    with path.open("r+b") as file:  # Windows flushes only a handle with write access.
        os.fsync(file.fileno())


def sync_directory(directory: Path) -> None:
    """Make new and renamed entries durable. Windows and some network file systems have no such call."""
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_temporary_name(purpose: str, name: str = "") -> str:
    """Return a name, for `purpose` partial or exporting, from which `remove_leftovers` finds the writer."""
    return f".{purpose}-{os.getpid()}@{_HOST_ID}-{name}"


def is_temporary(path: Path) -> bool:
    return bool(_TEMPORARY_NAME.fullmatch(path.name))


def remove_leftovers(directory: Path) -> None:
    """Remove the `.partial-*` and `.exporting-*` entries of `directory` whose writer has died."""
    for path in directory.glob(".*-*"):
        match = _TEMPORARY_NAME.fullmatch(path.name)
        with contextlib.suppress(OSError):  # Another process may remove it first.
            if match and _is_abandoned(path, match):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _is_abandoned(path: Path, match: re.Match[str]) -> bool:
    import psutil

    if match["host"] in (None, _HOST_ID) and not (match["pid"] and psutil.pid_exists(int(match["pid"]))):
        return True
    return time.time() - path.stat().st_mtime > _MAX_TEMPORARY_AGE_S


_remove_leftovers_once = cache(remove_leftovers)
