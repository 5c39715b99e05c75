"""Runs one background job at a time, and keeps its progress for the page."""

import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from acquisition.errors import RefusedError
from rig.console.worker import ProgressMessage, PromptMessage, TableMessage, Update, WorkerCall

_CLEANUP_TIMEOUT_S = 3.0


@dataclass(frozen=True)
class JobResult:
    text: str
    link_text: str = ""
    link_path: str = ""  # relative to the data directory


@dataclass
class Job:
    kind: str
    title: str
    subject: str = ""  # the campaign or the model that it changes
    uses_rig: bool = False
    id: str = field(default_factory=lambda: uuid4().hex)
    state: Literal["working", "cancelling", "done", "failed", "cancelled"] = "working"
    progress: ProgressMessage = field(default_factory=lambda: ProgressMessage("Starting", 0, 0))
    prompt: PromptMessage | None = None
    prompt_count: int = 0
    table: list[list[str]] = field(default_factory=list)  # The first row is the header.
    result: JobResult | None = None
    error: dict[str, str] | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("working", "cancelling")

    def apply_update(self, message: Update) -> None:
        if isinstance(message, PromptMessage):
            self.prompt_count += 1
            self.prompt = message
        elif isinstance(message, TableMessage):
            self.table = message.rows
        else:
            self.progress = message


class JobRunner:
    def __init__(self) -> None:
        self.latest: Job | None = None
        self._lock = threading.Lock()
        self._call: WorkerCall
        self._receiver: threading.Thread

    def start_job(
        self,
        job: Job,
        function: Callable[..., JobResult],
        scratch_directory: Path | None = None,
        **arguments: Any,
    ) -> Job:
        """Call `function` in a worker process. `scratch_directory` is removed when the job has ended."""
        with self._lock:
            self.refuse_if_active()
            self.latest, self._call = job, WorkerCall(function, **arguments)
            self._receiver = threading.Thread(
                target=self._receive_messages, args=(job, scratch_directory), daemon=True
            )
            self._receiver.start()
        return job

    def refuse_if_active(self) -> None:
        if self.latest and self.latest.is_active:
            raise RefusedError(f"Another job is running: {self.latest.title}. Wait for it, or cancel it.")

    def release_rig(self) -> None:
        """End the live values, and refuse while another job uses the rig."""
        if self.latest and self.latest.kind == "watch":
            self.cancel_job()
        if self.latest and self.latest.uses_rig:
            self.refuse_if_active()

    def continue_job(self, prompt_count: int) -> None:
        """Answer the job's prompt, unless a later one has replaced it."""
        with self._lock:
            if self.latest and self.latest.prompt and self.latest.prompt_count == prompt_count:
                self.latest.prompt = None
                self._call.send(True)

    def cancel_job(self) -> None:
        """Return when the job's processes have ended."""
        with self._lock:
            if self.latest and self.latest.is_active:
                self.latest.state = "cancelling"
                self._call.close(_CLEANUP_TIMEOUT_S)
                self._call.kill_process_tree()
                self._receiver.join()

    def dismiss_job(self) -> None:
        with self._lock:
            if self.latest and not self.latest.is_active:
                self.latest = None

    def _receive_messages(self, job: Job, scratch_directory: Path | None) -> None:
        message = self._call.wait_for_result(job.apply_update)
        if scratch_directory:
            shutil.rmtree(scratch_directory, ignore_errors=True)
        job.prompt, job.result, job.error = None, message.value, message.error
        job.state = "done" if job.result else "cancelled" if job.state == "cancelling" else "failed"
