"""What a run needs of the PC: no sleep, and process signals that end in an orderly stop."""

from __future__ import annotations

import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rig.child_process import is_child_confined_to_job, start_program

_STOP_SIGNAL_LABELS = {"SIGINT": "Ctrl-C", "SIGBREAK": "Ctrl-Break", "SIGTSTP": "Ctrl-Z"} | {
    name: name for name in ("SIGTERM", "SIGHUP", "SIGQUIT")
}
_CONSOLE_EVENT_LABELS = {2: "closing the window", 5: "logoff", 6: "shutdown"}  # by CTRL_*_EVENT


def list_host_warnings() -> list[str]:
    """Return what the operator must know of this PC before a run on a machine."""
    if not is_child_confined_to_job():
        return []
    return [
        "The guard cannot leave the Windows job object that tirerig was started in. If the program that "
        "started tirerig ends that job, the guard dies with the controller, and only the machine's watchdog "
        "can stop it. Start tirerig from a Command Prompt instead."
    ]


@contextmanager
def inhibit_sleep() -> Iterator[bool]:
    """Keep the PC from sleeping. Yield False if the system offers no way to."""
    if sys.platform == "win32":
        import ctypes

        continuous, system_required = 0x80000000, 0x1
        set_state = ctypes.windll.kernel32.SetThreadExecutionState
        try:
            yield bool(set_state(ctypes.c_uint(continuous | system_required)))
        finally:
            set_state(ctypes.c_uint(continuous))
    else:
        is_macos = sys.platform == "darwin"
        command = ["caffeinate", "-i"] if is_macos else ["systemd-inhibit", "--why=A tire test is running"]
        if not shutil.which(command[0]):
            yield False
            return
        # `cat` exits when its input closes, which happens however this process ends.
        with start_program([*command, "cat"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL):
            yield True


@contextmanager
def handle_stop_signals(request_stop: Callable[[str], None]) -> Iterator[None]:
    """Pass each signal's label to `request_stop`. No signal raises, so none interrupts a stop or a write."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name, label in _STOP_SIGNAL_LABELS.items():
                number = getattr(signal, name, None)
                if number and not (name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN):  # nohup
                    previous_handler = signal.signal(number, lambda *_, label=label: request_stop(label))
                    stack.callback(signal.signal, number, previous_handler or signal.SIG_DFL)
        stack.enter_context(_handle_console_close(request_stop))
        yield


@contextmanager
def _handle_console_close(request_stop: Callable[[str], None]) -> Iterator[None]:
    """Windows ends the process when this handler returns, or after 5 s. The guard then finishes the stop."""
    if sys.platform == "win32":
        from ctypes import WINFUNCTYPE, windll, wintypes

        is_closing = threading.Event()

        def handle_event(event: int) -> bool:
            if label := _CONSOLE_EVENT_LABELS.get(event):
                is_closing.set()
                request_stop(label)
                time.sleep(3600)
            return False  # Ctrl-C and Ctrl-Break go on to the signal handlers.

        handler = WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)(handle_event)
        windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            if not is_closing.is_set():  # Removal would wait for the running handler.
                windll.kernel32.SetConsoleCtrlHandler(handler, False)
    else:
        yield
