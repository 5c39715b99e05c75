"""The child process in which scripts execute. One is kept idle, because starting it takes half a second."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import io
import os
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from rig.child_process import ChildProcess, Connection

_MAX_PENDING_OUTPUT_BYTES = 4 << 20
_OUTPUT_FLUSH_TIMEOUT_S = 0.3
_SCRATCH_VARIABLE = "TIRERIG_SCRATCH_DIRECTORY"

_idle_processes: list[ChildProcess] = []
_pool_lock = threading.Lock()


class TaskResult(NamedTuple):
    value: Any
    is_process_reusable: bool


def prestart_process() -> None:
    """Start the idle process now, so that its imports overlap with the caller's."""
    release_process(_acquire_process())


def make_temporary_directory() -> TemporaryDirectory[str]:
    """In the child it is inside a directory of the parent's, so that a killed script leaves no files."""
    return TemporaryDirectory(dir=os.environ.get(_SCRATCH_VARIABLE), ignore_cleanup_errors=True)


def start_task(task: Any, scratch_directory: str) -> ChildProcess:
    """Call `task(connection)` in a child with this process's directory, environment and import path.

    The child sends its process ID, then the task's own messages, then a `TaskResult`.
    """
    process = _acquire_process()
    process.send((task, Path.cwd(), {**os.environ, _SCRATCH_VARIABLE: scratch_directory}, sys.path))
    return process


def release_process(process: ChildProcess) -> None:
    with _pool_lock:
        if not _idle_processes:
            _idle_processes.append(process)
            return
    process.kill_process_tree()


def _acquire_process() -> ChildProcess:
    with _pool_lock:
        if _idle_processes and (process := _idle_processes.pop()).is_alive:
            return process
    return ChildProcess(f"{__name__}:serve_tasks", exit_with_parent=True)


@atexit.register
def _kill_idle_process() -> None:
    for process in _idle_processes:
        process.process.kill()
        process.close(1.0)


def serve_tasks(parent: Connection) -> None:
    """Entry point of the child."""
    import_libraries("rig.scripting.dry_run")  # before any script's timeout begins
    output = _NonBlockingOutput()
    stream = io.TextIOWrapper(output, sys.stderr.encoding, "backslashreplace", write_through=True)
    while True:
        task, directory, environment, sys.path[:] = parent.read_message(None)
        os.chdir(directory)
        os.environ.clear()
        os.environ.update(environment)
        importlib.invalidate_caches()
        sys.stdout = sys.stderr = stream
        thread_count = threading.active_count()
        parent.send(os.getpid())
        value = task(parent)
        is_flushed = output.wait_until_written(_OUTPUT_FLUSH_TIMEOUT_S)
        os.chdir(os.sep)  # Windows cannot delete a process's working directory.
        is_clean = is_flushed and not stream.closed and threading.active_count() == thread_count
        parent.send(TaskResult(value, is_clean))


def import_libraries(module_name: str) -> None:
    """Import pint and a module quickly. Call it only at the start of a process of tirerig's own."""
    gc.disable()  # Imports create no garbage, and collecting takes a tenth of their time.
    sys.modules.setdefault("dask", None)  # type: ignore[arg-type]  # pint would spend 0.1 s on importing it.
    importlib.import_module("rig").units  # noqa: B018
    if not sys.modules["dask"]:
        del sys.modules["dask"]
    importlib.import_module(module_name)
    gc.freeze()
    gc.enable()


class _NonBlockingOutput(io.BufferedIOBase):
    """Standard error, written by a thread. If nothing reads it, output is dropped instead of blocking."""

    name = "<stderr>"

    def __init__(self) -> None:
        self._pending = bytearray()
        self._changed = threading.Condition()
        threading.Thread(target=self._write_pending, daemon=True).start()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        with self._changed:
            if len(self._pending) < _MAX_PENDING_OUTPUT_BYTES:
                self._pending += data
                self._changed.notify_all()
        return len(data)

    def wait_until_written(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._pending, timeout_s)

    def _write_pending(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending)
                chunk = bytes(self._pending[:1024])  # On Windows, a blocked write is lost whole.
            written_count = len(chunk)
            with contextlib.suppress(OSError):  # The reader has closed the pipe.
                written_count = os.write(self.fileno(), chunk)
            with self._changed:
                del self._pending[:written_count]
                self._changed.notify_all()
