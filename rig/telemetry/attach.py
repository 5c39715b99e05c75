"""Observes and commands a run from another process, through the files in its live directory.

The run never waits for these files, so an observer cannot disturb it.
"""

import contextlib
import json
import time
import uuid
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from acquisition.atomic import atomic_write
from acquisition.blocks import Floats
from acquisition.campaign import PathInput
from acquisition.recording import Channel, Track
from rig.control.journal_lock import LOCK_FILE_NAME, get_live_directory, is_alive
from rig.control.messages import Command
from rig.control.states import State
from rig.telemetry.status import Status

STATUS_FILE = "status.json"
WAVEFORM_FILE = "signal.npz"
WATCH_MARKER_FILE = "watched"
COMMAND_DIRECTORY = "commands"
get_adapter = cache(TypeAdapter)  # Building one takes up to 15 ms.


class Waveform(NamedTuple):
    track: Track  # Its rate is that of `values`, which are decimated if the DAQ is faster than 50 kHz.
    first_sample: int  # at that rate
    values: Floats  # one row per channel, in the channel's unit


class AttachedRun:
    """A run in progress, or one that has ended. The cost of a call does not depend on the run's length."""

    def __init__(self, campaign: PathInput, run: str) -> None:
        self.campaign, self.run = Path(campaign), run
        self._directory = get_live_directory(campaign, run)
        self._status: Status | None = None

    def read_status(self) -> Status | None:
        """Return the latest status, or None before the first. The call tells the run that it is observed."""
        if self._status and self._status.outcome:
            return self._status
        was_alive = is_alive(self._directory)
        with contextlib.suppress(OSError, ValueError):  # Windows denies access while the file is replaced.
            status = get_adapter(Status).validate_json((self._directory / STATUS_FILE).read_bytes())
            self._status = status
            if not status.outcome and was_alive:
                (self._directory / WATCH_MARKER_FILE).touch()
        if self._status and not self._status.outcome and not was_alive:
            self._status = replace(
                self._status,
                state=State.UNKNOWN,
                outcome="interrupted",
                reason="The controller process ended unexpectedly.",
                prompt=None,
                allowed_actions=(),
            )
        return self._status

    def read_waveform(self) -> Waveform | None:
        """Return the last two seconds of every channel. The run writes them only while it is observed."""
        try:
            with np.load(self._directory / WAVEFORM_FILE) as stored:
                track = get_adapter(Track).validate_json(stored["track"].tobytes())
                values = list(map(Channel.apply_scale, track.channels, stored["counts"]))
                return Waveform(track, int(stored["first_sample"]), np.stack(values))
        except OSError:
            return None

    def send(self, command: Command) -> None:
        """Queue a command, which the run executes within about 0.1 s."""
        path = self._directory / COMMAND_DIRECTORY / f"{time.time_ns()}-{uuid.uuid4().hex}.json"
        with atomic_write(path, sync=False) as partial:
            partial.write_text(json.dumps(asdict(command)), encoding="utf-8")


def list_live_files(directory: PathInput, file_name: str) -> list[Path]:
    """Return that file of each run in the campaign `directory`, or in the campaigns directly within it."""
    pattern = (get_live_directory("", "*") / file_name).as_posix()
    return sorted(path for prefix in ("", "*/") for path in Path(directory).glob(prefix + pattern))


def attach_to_file(live_file: Path) -> AttachedRun:
    return AttachedRun(live_file.parents[3], live_file.parents[1].name)


def find_active_runs(directory: PathInput) -> list[AttachedRun]:
    """Return the runs in progress in the campaign `directory`, or in the campaigns directly within it."""
    return [
        attach_to_file(lock) for lock in list_live_files(directory, LOCK_FILE_NAME) if is_alive(lock.parent)
    ]
