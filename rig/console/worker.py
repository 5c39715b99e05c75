"""Calls a function of `rig.console.worker_functions` in a child process, so that STOP never waits for it."""

import gc
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import psutil

from acquisition.errors import FailedError, TirerigError
from rig.child_process import ChildProcess, Connection
from rig.console.page_errors import describe_error, translate_advice


class ProgressMessage(NamedTuple):
    stage: str
    done: int
    total: int


class PromptMessage(NamedTuple):
    """The worker waits until the parent sends True."""

    text: str
    button: str


class TableMessage(NamedTuple):
    rows: list[list[str]]  # The first is the header.


Update = ProgressMessage | PromptMessage | TableMessage


class ResultMessage(NamedTuple):
    value: Any = None
    error: dict[str, str] | None = None  # from `describe_error`


class CancelledError(BaseException):
    """The parent has closed the connection. It is no `Exception`, so that no library catches it."""


class WorkerContext:
    """The first argument of every worker function."""

    def __init__(self, parent: Connection) -> None:
        self._parent = parent

    def report_progress(self, stage: str, done: int, total: int) -> None:
        if not self._parent.is_connected:
            raise CancelledError
        self._parent.send(ProgressMessage(stage, done, total))

    def show_table(self, rows: Sequence[Sequence[str]]) -> None:
        """The first row is the header."""
        self._parent.send(TableMessage([list(map(translate_advice, row)) for row in rows]))

    def wait_for_operator(self, prompt: str, button: str = "Continue") -> bool:
        """Show `prompt`, and return True once the operator has pressed `button`."""
        self._parent.send(PromptMessage(prompt, button))
        try:
            return bool(self._parent.read_message(None))
        except EOFError:
            raise CancelledError from None


class WorkerCall(ChildProcess):
    """One process for one call of `function(context, **arguments)`. `close` cancels it."""

    def __init__(self, function: Callable[..., object], **arguments: Any) -> None:
        super().__init__(f"{__name__}:execute_call")
        self.send((function, arguments))

    def wait_for_result(self, on_update: Callable[[Update], object] = lambda message: None) -> ResultMessage:
        try:
            while not isinstance(message := self.read_message(None), ResultMessage):
                on_update(message)
        except EOFError:
            error = FailedError("Its process ended unexpectedly. The console's window has the details.")
            message = ResultMessage(error=describe_error(error))
        self.close(0)
        return message


def execute_call(parent: Connection) -> None:
    if sys.platform == "win32":  # A run on the same PC has priority.
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(5)
    gc.set_threshold(50_000)  # Imports create no garbage, and collecting takes a tenth of their time.
    try:
        function, arguments = parent.read_message(None)
        parent.send(ResultMessage(function(WorkerContext(parent), **arguments)))
    except CancelledError:
        pass
    except Exception as error:
        if not isinstance(error, TirerigError | OSError):
            traceback.print_exc()
            error = FailedError(f"Internal error: {error!r}. The console's window has the details.")
        parent.send(ResultMessage(error=describe_error(error)))
