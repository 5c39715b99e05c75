"""The lock file that a run's process holds, which distinguishes a run in progress from an interrupted one."""

from pathlib import Path

from filelock import FileLock, Timeout

from acquisition.campaign import PathInput

LOCK_FILE_NAME = "alive.lock"


def get_run_directory(campaign: PathInput, run: str) -> Path:
    return Path(campaign) / "runs" / run


def get_live_directory(campaign: PathInput, run: str) -> Path:
    """Return the directory of the run's lock, status and commands."""
    return get_run_directory(campaign, run) / "live"


def is_alive(live_directory: Path) -> bool:
    """Whether the run's process exists. The operating system releases the lock however the process ends."""
    lock_path = live_directory / LOCK_FILE_NAME
    if not lock_path.exists():
        return False
    try:
        with FileLock(lock_path).acquire(timeout=0.03, poll_interval=0.01):  # Another reader may be probing.
            return False
    except Timeout:
        return True
    except OSError:  # The campaign is on a read-only disk.
        return False
