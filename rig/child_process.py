"""Starts child processes outside the terminal's process group, and exchanges pickled messages with them."""

import contextlib
import io
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import IO, Any

_EXIT_TIMEOUT_S = 5.0
_PROCESS_QUERY_INFORMATION = 0x400


def start_program(command: Sequence[str], **popen_options: Any) -> subprocess.Popen[bytes]:
    """Start `command` so that neither Ctrl-C, a closing terminal nor a closing job object reaches it."""
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        with contextlib.suppress(PermissionError):  # This process's job object forbids breakaway.
            return subprocess.Popen(
                command, **popen_options, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB
            )
        return subprocess.Popen(command, **popen_options, creationflags=flags)
    return subprocess.Popen(command, **popen_options, start_new_session=True)


def is_child_confined_to_job() -> bool:
    """Return whether a process from `start_program` stays in a Windows job object.

    It starts one to see, because breakaway from nested jobs succeeds although an outer job forbids it.
    """
    if sys.platform == "win32":
        from ctypes import byref, windll, wintypes

        is_in_job, kernel32 = wintypes.BOOL(True), windll.kernel32  # It stays true if a call fails.
        with start_program([sys.executable, "-ISc", "open(0).read()"], stdin=subprocess.PIPE) as probe:
            handle = wintypes.HANDLE(kernel32.OpenProcess(_PROCESS_QUERY_INFORMATION, False, probe.pid))
            kernel32.IsProcessInJob(handle, None, byref(is_in_job))
            kernel32.CloseHandle(handle)
        return bool(is_in_job)
    return False


def is_terminal(stream: IO[str] | None) -> bool:
    """Like `isatty`, which on Windows is also true of NUL and of a serial port."""
    if not (stream and stream.isatty()):
        return False
    if sys.platform == "win32":
        import msvcrt
        from ctypes import byref, windll, wintypes

        handle = wintypes.HANDLE(msvcrt.get_osfhandle(stream.fileno()))
        return bool(windll.kernel32.GetConsoleMode(handle, byref(wintypes.DWORD())))
    return True


def set_output_encoding() -> None:
    """Write UTF-8. On Windows, redirected output defaults to a code page that lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def close_output() -> None:
    """Send standard output and error to the null device, so that the reader of their pipe gets its EOF."""
    with open(os.devnull, "wb") as null:  # noqa: PTH123
        os.dup2(null.fileno(), 1)
        os.dup2(null.fileno(), 2)


class Inbox(SimpleQueue[Any]):
    """Messages from another thread or process. The sender ends them by putting `EOFError`."""

    def read_message(self, timeout_s: float | None) -> Any:
        """Return the next message, or None after `timeout_s`. Raise `EOFError` once the sender is gone."""
        try:
            message = self.get(timeout=timeout_s)
        except Empty:
            return None
        if message is EOFError:
            self.put(message)
            raise EOFError
        return message


class Connection:
    """One end of a message pipe. Background threads do the I/O, so a frozen peer blocks no caller.

    They handle only bytes: unpickling a message can import modules, which would race the caller's imports.
    """

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], on_disconnect: Callable[[], object]) -> None:
        self._inbox = Inbox()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._disconnected = threading.Event()
        self._writer = threading.Thread(target=self._write_messages, args=(outgoing,), daemon=True)
        self._writer.start()
        threading.Thread(target=self._read_messages, args=(incoming, on_disconnect), daemon=True).start()

    @property
    def is_connected(self) -> bool:
        """False once the peer has closed its end or exited. Received messages may still be queued."""
        return not self._disconnected.is_set()

    def send(self, message: object) -> None:
        self._outbox.put(pickle.dumps(pickle.dumps(message)))  # The outer pickle delimits the bytes.

    def read_message(self, timeout_s: float | None) -> Any:
        """Return the next message, or None after `timeout_s`. Raise `EOFError` once the peer is gone."""
        message = self._inbox.read_message(timeout_s)
        return message and pickle.loads(message)

    def close(self, timeout_s: float) -> None:
        """Close the outgoing pipe, waiting up to `timeout_s` for queued messages to be written."""
        self._outbox.put(None)
        self._writer.join(timeout_s)

    def _read_messages(self, incoming: IO[bytes], on_disconnect: Callable[[], object]) -> None:
        with contextlib.suppress(Exception), incoming:  # A truncated pickle can raise any exception.
            while True:
                self._inbox.put(pickle.load(incoming))
        self._disconnected.set()
        self._inbox.put(EOFError)
        on_disconnect()

    def _write_messages(self, outgoing: IO[bytes]) -> None:
        with contextlib.suppress(OSError), outgoing:
            while message := self._outbox.get():
                outgoing.write(message)
                outgoing.flush()


class ChildProcess(Connection):
    """Calls `target(connection)` in a new interpreter with this one's import path.

    `target` is "module:function". The child has no standard input, and its standard output goes to `stderr`,
    by default this process's. It outlives this process unless `exit_with_parent` is set.
    """

    def __init__(
        self, target: str, *, exit_with_parent: bool = False, stderr: IO[bytes] | int | None = None
    ) -> None:
        code = (
            f"import sys; sys.path[:] = {sys.path!r}; "
            f"from {__name__} import run_target; run_target({target!r}, {exit_with_parent})"
        )
        # On Windows a console handle would write to the child's own, hidden console. A pipe would be held
        # open for the child's lifetime, by its console host or by a virtual environment's launcher.
        if (
            sys.platform == "win32"
            and stderr is None
            and (is_terminal(sys.__stderr__) or not exit_with_parent)
        ):
            stderr = subprocess.PIPE
        self.process = start_program(
            [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
        )
        if self.process.stderr:
            threading.Thread(target=_copy_to_stderr, args=(self.process.stderr,), daemon=True).start()
        assert self.process.stdout and self.process.stdin
        super().__init__(self.process.stdout, self.process.stdin, on_disconnect=self.process.wait)

    @property
    def is_alive(self) -> bool:
        return self.is_connected and self.process.poll() is None

    def close(self, timeout_s: float) -> None:
        """Close the outgoing pipe, and wait up to `timeout_s` for the child to exit."""
        super().close(0)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout_s)

    def kill_process_tree(self) -> None:
        """Kill the child and its descendants."""
        import psutil

        descendants = []
        if self.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                descendants = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        for descendant in descendants:
            with contextlib.suppress(psutil.Error):
                descendant.kill()
        self.close(_EXIT_TIMEOUT_S)


def _copy_to_stderr(pipe: IO[bytes]) -> None:
    with contextlib.suppress(OSError), pipe, open(2, "wb", closefd=False) as stderr:
        for line in pipe:
            stderr.write(line)
            stderr.flush()


def run_target(target: str, exit_with_parent: bool) -> None:
    """Entry point of a `ChildProcess`. The pipes are taken before any import of `target` can print."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    set_output_encoding()
    function = pkgutil.resolve_name(target)
    parent = Connection(incoming, outgoing, lambda: os._exit(1) if exit_with_parent else None)
    try:
        function(parent)
    finally:
        parent.close(_EXIT_TIMEOUT_S)
