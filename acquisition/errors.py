"""User-facing errors, each with its command's exit code."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class TirerigError(Exception):
    """The message names the value, its location, and the remedy."""

    exit_code = 1


class RefusedError(TirerigError):
    """The job was refused before anything was moved or written."""

    exit_code = 2


class FailedError(TirerigError):
    """The job started and could not be completed."""


class WriteError(FailedError, OSError):
    """A file could not be written. The message names it; `__cause__` is the operating system's error."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, which only the optional dependency group `extra` installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise RefusedError(
            f'This needs {module}, from the "{extra}" extra. '
            f'In the tirerig source directory, run: pip install -c constraints.txt ".[{extra}]"'
        ) from error


@contextmanager
def prefix_refusal(prefix: str) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise RefusedError(f"{prefix}: {error}") from None
