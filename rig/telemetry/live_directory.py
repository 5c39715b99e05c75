"""Status subscriber that writes a run's live directory and reads the commands left there.

`rig.telemetry.attach` is the other end.
"""

import contextlib
import json
import math
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from acquisition.atomic import atomic_write
from acquisition.recording import Track
from rig.capture.acquirer import Acquirer
from rig.control.messages import Command
from rig.control.operator_channel import OperatorChannel
from rig.telemetry import attach
from rig.telemetry.status import Status

_WATCH_TIMEOUT_S = 5.0
_MAX_DISPLAY_RATE_HZ = 50_000


class LiveDirectory:
    def __init__(
        self, directory: Path, operator: OperatorChannel, acquirer: Acquirer, track: Track | None
    ) -> None:
        self._directory, self._operator, self._acquirer, self._track = directory, operator, acquirer, track
        (directory / attach.COMMAND_DIRECTORY).mkdir(parents=True, exist_ok=True)

    def update(self, status: Status) -> None:
        self._forward_commands()
        marker = self._directory / attach.WATCH_MARKER_FILE
        self._operator.watched = marker.exists() and time.time() - marker.stat().st_mtime < _WATCH_TIMEOUT_S
        self._write_status(status)
        if status.outcome:
            with contextlib.suppress(OSError):  # Windows cannot delete a file that a console is reading.
                (self._directory / attach.WAVEFORM_FILE).unlink()
        elif self._operator.watched:
            self._write_waveform()

    def _forward_commands(self) -> None:
        for path in sorted((self._directory / attach.COMMAND_DIRECTORY).glob("[!.]*")):
            content = path.read_bytes()
            path.unlink()  # Before it is queued, so that no command is executed twice.
            with contextlib.suppress(ValueError):
                self._operator.commands.put(attach.get_adapter(Command).validate_json(content))

    def _write_status(self, status: Status) -> None:
        with atomic_write(self._directory / attach.STATUS_FILE, sync=False) as partial:
            partial.write_text(json.dumps(status, default=_to_builtin), encoding="utf-8")

    def _write_waveform(self) -> None:
        """Write the latest contiguous blocks, decimated to at most `_MAX_DISPLAY_RATE_HZ`."""
        blocks = self._acquirer.recent.copy()
        if not blocks or not self._track:
            return
        contiguous = [blocks.pop()]
        while blocks and blocks[-1][0] + blocks[-1][1].shape[1] == contiguous[-1][0]:
            contiguous.append(blocks.pop())
        first_sample, stride = contiguous[-1][0], math.ceil(self._track.rate_hz / _MAX_DISPLAY_RATE_HZ)
        counts = np.concatenate(
            [block[:, -start % stride :: stride] for start, block in reversed(contiguous)], axis=1
        )
        track = replace(self._track, rate_hz=self._track.rate_hz / stride)
        with atomic_write(self._directory / attach.WAVEFORM_FILE, sync=False) as partial:
            np.savez(
                partial,
                track=np.frombuffer(attach.get_adapter(Track).dump_json(track), np.uint8),
                first_sample=math.ceil(first_sample / stride),
                counts=counts,
            )


def _to_builtin(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else vars(value)
