"""Executes a protocol apart from the control loop: a file in a child process, a function in a thread.

The script sends its `ProtocolInfo` and then a `StepRequest` for each step, and waits for a reply to each.
Its last message is `ScriptEnd`.
"""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from acquisition.errors import RefusedError, TirerigError
from rig.child_process import Inbox
from rig.scripting import parameters, script_process
from rig.scripting.api import Rig
from rig.scripting.protocol_file import ProtocolInfo, load_protocol
from rig.scripting.snapshot import CapturedFile, Snapshot, SnapshotReader
from rig.settings import Settings

MAX_MEMORY_BYTES = 1 << 30
_START_TIMEOUT_S = 60.0
_MEMORY_POLL_INTERVAL_S = 0.05


class ScriptCall(NamedTuple):
    snapshot: Snapshot
    settings: Settings
    values: Mapping[str, str] | None = None  # the typed parameters; None skips parsing them
    seed: int = 0


class StepRequest(NamedTuple):
    step: Any  # a step, a model's output, or whether the condition of a wait is met
    line: int


class ScriptEnd(NamedTuple):
    error: str = ""
    original: TirerigError | None = None  # the error without its source location, if tirerig raised it
    result: Any = None


class ScriptError(RefusedError):
    """A refusal that names the script's line. `original` is the underlying error, if tirerig raised it."""

    def __init__(self, message: str, original: TirerigError | None = None) -> None:
        super().__init__(message)
        self.original = original


class Endpoint(Protocol):
    def send(self, message: object) -> None: ...
    def read_message(self, timeout_s: None) -> Any: ...


Task = Callable[[ScriptCall, Endpoint], ScriptEnd]


def add_source_location(snapshot: Snapshot, line: int, problem: object) -> str:
    return f"{snapshot.path.name}{f', line {line}' if line else ''}: {problem}"


def execute_script(
    call: ScriptCall, parent: Endpoint, exchange: Callable[[Any], Any] | None = None
) -> ScriptEnd:
    """Execute the script in this thread. `parent` replies to its messages or, in a dry run, `exchange`."""
    filename = str(call.snapshot.path)

    def exchange_with_parent(message: object) -> Any:
        parent.send(message)
        return parent.read_message(None)

    def send_step(step: object) -> Any:
        if isinstance(step, Exception):  # A model has failed, in the middle of a step.
            return get_reply(_describe_exception(step, call.snapshot, find_line()))
        return get_reply(StepRequest(step, find_line()))

    def find_line() -> int:
        frame = inspect.currentframe()
        while frame and frame.f_code.co_filename != filename:
            frame = frame.f_back
        return frame.f_lineno if frame else 0

    get_reply = exchange or exchange_with_parent
    reader = SnapshotReader(call.snapshot, parent.send)
    try:
        with contextlib.nullcontext() if call.snapshot.function else reader.redirect_access():
            function = load_protocol(call.snapshot)
            info, arguments = _parse_arguments(function, call.values, reader)
            get_reply(info)
            rig = Rig(send_step, reader.read_input, call.settings, call.seed, is_dry_run=bool(exchange))
            function(rig, **arguments)
    except BaseException as error:
        return _describe_exception(error, call.snapshot)
    return ScriptEnd()


def _parse_arguments(
    function: Callable[..., object], typed: Mapping[str, str] | None, reader: SnapshotReader
) -> tuple[ProtocolInfo, dict[str, Any]]:
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise RefusedError("a protocol is a plain function, without `yield` or `async`.")
    declared = parameters.describe_parameters(function)
    info = ProtocolInfo(function.__name__, inspect.getdoc(function) or "", declared)
    if typed is None:
        return info, {}
    arguments = parameters.parse_arguments(function, typed, reader.has_file)
    for parameter in declared:
        name, value = parameter.name, arguments[parameter.name]
        info.values[name] = info.echoes[name] = parameters.format_value(value)
        if isinstance(value, Path) and reader.has_file(value):
            reader.read_input(value)
            info.inputs[name] = reader.get_input_name(value)
        elif name in typed:
            info.echoes[name] = parameters.format_parsed_value(parameter, typed[name])
    return info, arguments


def _describe_exception(error: BaseException, snapshot: Snapshot, default_line: int = 0) -> ScriptEnd:
    if isinstance(error, SystemExit) and not error.code:
        return ScriptEnd()
    filename = str(snapshot.path)
    frames = traceback.walk_tb(error.__traceback__)
    lines = [default_line, *(line for frame, line in frames if frame.f_code.co_filename == filename)]
    problem = str(error) if isinstance(error, TirerigError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename == filename:
        lines, problem = [error.lineno or 0], f"SyntaxError: {error.msg}"
    is_importable = type(error).__module__.startswith(("rig.", "acquisition."))  # so that it can be unpickled
    original = error if isinstance(error, TirerigError) and is_importable else None
    return ScriptEnd(add_source_location(snapshot, lines[-1], problem), original)


class Script(ABC):
    """The controller's end of a script that is executing."""

    def __init__(self, call: ScriptCall) -> None:
        self.snapshot = call.snapshot
        self.on_capture: Callable[[CapturedFile], object] = lambda captured: None

    def receive_message(self, timeout_s: float) -> Any:
        """Return the next message, or None after `timeout_s`. Captured files are added to `snapshot`."""
        while isinstance(message := self._read_message(timeout_s), CapturedFile):
            self.snapshot = self.snapshot.add_file(message)
            self.on_capture(message)
        return message

    @abstractmethod
    def send_reply(self, value: object) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """End the script, also if it is in an endless loop."""

    @abstractmethod
    def _read_message(self, timeout_s: float) -> Any: ...


def start_script(call: ScriptCall, task: Task = execute_script) -> Script:
    return (ThreadScript if call.snapshot.function else ProcessScript)(call, task)


class _ThreadEndpoint:
    def __init__(self) -> None:
        self.messages, self.replies = Inbox(), Inbox()

    def send(self, message: object) -> None:
        self.messages.put(message)

    def read_message(self, timeout_s: None) -> Any:
        if (reply := self.replies.get()) is SystemExit:
            self.replies.put(reply)  # A `finally` block may request further steps.
            raise SystemExit
        return reply


class ThreadScript(Script):
    def __init__(self, call: ScriptCall, task: Task = execute_script) -> None:
        super().__init__(call)
        self._endpoint = endpoint = _ThreadEndpoint()
        self._thread = threading.Thread(
            target=lambda: endpoint.send(task(call, endpoint)), name="script", daemon=True
        )
        self._thread.start()

    def send_reply(self, value: object) -> None:
        self._endpoint.replies.put(value)

    def close(self) -> None:
        self.send_reply(SystemExit)
        self._thread.join(0.2)
        if self._thread.is_alive() and self._thread.ident:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident), ctypes.py_object(SystemExit)
            )

    def _read_message(self, timeout_s: float) -> Any:
        return self._endpoint.messages.read_message(timeout_s)


class ProcessScript(Script):
    """It cannot starve the control loop or exhaust the memory, and it ends with the controller."""

    def __init__(self, call: ScriptCall, task: Task = execute_script) -> None:
        super().__init__(call)
        self._scratch = script_process.make_temporary_directory()
        self._child = script_process.start_task(partial(task, call), self._scratch.name)
        self._interpreter: Any = None  # On Windows this is a child of the process that was started.
        self._is_reusable = self._is_closed = False
        self._next_poll_s, self._line = 0.0, 0

    def send_reply(self, value: object) -> None:
        self._child.send(value)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            if self._is_reusable:
                script_process.release_process(self._child)
            else:
                self._child.kill_process_tree()
            self._scratch.cleanup()

    def _read_message(self, timeout_s: float) -> Any:
        import psutil

        try:
            if not self._interpreter:
                if not (process_id := self._child.read_message(_START_TIMEOUT_S)):
                    return self._make_failure(f"its process did not start within {_START_TIMEOUT_S:g} s.")
                self._interpreter = psutil.Process(process_id)
            return self._poll_child(time.perf_counter() + timeout_s)
        except (EOFError, psutil.NoSuchProcess):
            return self._make_failure("its process died.")

    def _poll_child(self, deadline_s: float) -> Any:
        while True:
            if (now_s := time.perf_counter()) >= self._next_poll_s:
                self._next_poll_s = now_s + _MEMORY_POLL_INTERVAL_S
                if self._interpreter.memory_info().rss > MAX_MEMORY_BYTES:
                    self._interpreter.kill()
                    problem = f"it exceeds {MAX_MEMORY_BYTES >> 30} GiB, the limit of memory."
                    return self._make_failure(problem)
            message = self._child.read_message(max(min(deadline_s, self._next_poll_s) - now_s, 0.0))
            if isinstance(message, script_process.TaskResult):
                self._is_reusable = message.is_process_reusable
                return message.value
            if isinstance(message, StepRequest):
                self._line = message.line
            if message is not None or time.perf_counter() >= deadline_s:
                return message

    def _make_failure(self, problem: str) -> ScriptEnd:
        location = "after this line, " * bool(self._line)
        return ScriptEnd(add_source_location(self.snapshot, self._line, location + problem))
