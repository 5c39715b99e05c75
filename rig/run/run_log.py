"""A run's output other than its signal: journal entries, its directory, and calls to `notify.command`."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.tdms.writer import compute_checksum
from rig.child_process import start_program
from rig.control.journal_format import JournalWriter
from rig.control.journal_lock import get_live_directory, get_run_directory
from rig.control.messages import Event
from rig.worker import Worker

_NOTIFY_TIMEOUT_S = 30.0
_WINDOWS_PROGRAM_SUFFIXES = (".exe", ".com", ".bat", ".cmd")  # Others in PATHEXT need a shell.


def resolve_notify_command(command: tuple[str, ...]) -> tuple[str, ...]:
    """Return `command` with its program's absolute path. Refuse one that the system cannot start."""
    if not command:
        return ()
    if not (found := shutil.which(command[0])):
        raise RefusedError(
            f"notify.command: there is no program {command[0]!r}, so no alarm would be passed on."
        )
    program = Path(found).absolute()
    if sys.platform == "win32":
        is_program = program.suffix.lower() in _WINDOWS_PROGRAM_SUFFIXES
    else:
        with program.open("rb") as file:
            is_program = (head := file.read(256)).startswith(b"#!") or b"\0" in head
    if not is_program:
        raise RefusedError(
            f"notify.command: {program} is not a program, so no alarm would be passed on. "
            'Name its interpreter first, as in ["python", "send_mail.py"].'
        )
    return (str(program), *command[1:])


class RunLog(JournalWriter):
    """With a `backlog`, a thread does the writing, so that a slow disk never blocks the control loop."""

    def __init__(
        self, campaign: Campaign, run: str, notify_command: tuple[str, ...], backlog: int | None
    ) -> None:
        super().__init__(campaign, run, durable=backlog is not None)
        self.directory = get_run_directory(campaign.directory, run)
        self.free_bytes = float("inf")
        self._notify_command = notify_command
        self._worker: Worker[Callable[[], object]] = Worker("journal", lambda task: task(), backlog)
        self._notify_watchers: list[threading.Thread] = []

    @property
    def failure(self) -> Exception | None:
        return self._worker.failure

    def submit_task(self, task: Callable[[], object]) -> None:
        if not self._worker.submit_item(task, wait=False):
            self._worker.failure = self._worker.failure or TimeoutError("the journal's write queue is full")

    def measure_disk(self) -> None:
        """Request an update of `free_bytes`."""
        self.submit_task(lambda: setattr(self, "free_bytes", shutil.disk_usage(self.campaign.directory).free))

    def compute_checksums(self) -> dict[str, str]:
        """Return the SHA-256 of each permanent file in the run's directory, by relative path."""
        live_directory = get_live_directory(self.campaign.directory, self.run)
        return {
            path.relative_to(self.directory).as_posix(): compute_checksum(path)
            for path in sorted([*self.directory.glob("*"), *self.directory.glob("*/*")])
            if path.is_file() and path.parent != live_directory
        }

    def send_notification(self, event: str, message: str) -> None:
        """Start `notify.command`. The texts go in environment variables, never into the command line."""
        if self._notify_command:
            self.submit_task(partial(self._start_notify_command, event, message))

    def flush(self) -> None:
        self._worker.flush()

    def close(self) -> None:
        self._worker.close()
        for watcher in self._notify_watchers:
            watcher.join(_NOTIFY_TIMEOUT_S)

    def _start_notify_command(self, event: str, message: str) -> None:
        texts = {
            "EVENT": event,
            "MESSAGE": message,
            "RUN": self.run,
            "CAMPAIGN": str(self.campaign.directory),
        }
        environment = os.environ | {f"TIRERIG_{name}": text.replace("\0", "") for name, text in texts.items()}
        try:
            command = resolve_notify_command(self._notify_command)
            process = start_program(command, stdin=subprocess.DEVNULL, env=environment)
        except (OSError, ValueError, RefusedError) as error:
            self._write_warning(f"notify.command could not be started: {error}")
            return
        watcher = threading.Thread(target=self._watch_notify_process, args=(process,), daemon=True)
        watcher.start()
        self._notify_watchers = [*filter(threading.Thread.is_alive, self._notify_watchers), watcher]

    def _watch_notify_process(self, process: subprocess.Popen[bytes]) -> None:
        if exit_code := process.wait():
            self._write_warning(f"notify.command failed with exit code {exit_code}.")

    def _write_warning(self, text: str) -> None:
        """Write directly, because the queue may be closing."""
        JournalWriter(self.campaign, self.run).write_event(Event(0, 0, 0, "warning", text))
