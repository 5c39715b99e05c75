"""Locks on instrument addresses, shared by all users and processes of this PC."""

import hashlib
import os
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock


def lock_address(address: str, role: str, timeout_s: float = 0.0) -> AbstractContextManager[object]:
    """Acquire the lock of `role` on `address`, whichever rig file names it, or raise `TimeoutError`."""
    normalized = address.casefold().replace("localhost", "127.0.0.1").replace("tcpip0", "tcpip")
    directory = Path(os.environ["PROGRAMDATA"] if sys.platform == "win32" else "/tmp")
    path = directory / f"tirerig-{role}-{hashlib.sha256(normalized.encode()).hexdigest()[:16]}.lock"
    return FileLock(path, mode=0o666, thread_local=False).acquire(timeout=timeout_s)
