import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from rig.child_process import ChildProcess, is_terminal
from tests.support import ROOT, windows_only

TIMEOUT_S = 60

TARGETS = """
import subprocess, sys, time
print("printed on import", flush=True)

def echo_message(parent):
    print("printed by the target: Δ", flush=True)
    parent.send(parent.read_message(None))

def sleep_forever(parent):
    parent.send("ready")
    time.sleep(600)

def report_disconnect(parent):
    try:
        parent.read_message(None)
    except EOFError:
        parent.send(parent.is_connected)

def start_grandchild(parent):
    parent.send(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)
    time.sleep(600)
"""


@pytest.fixture(autouse=True)
def target_module(tmp_path, monkeypatch):
    (tmp_path / "child_targets.py").write_text(TARGETS, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)


def test_a_large_last_message_arrives_whole_and_printed_text_goes_to_stderr(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    message = {"payload": bytes(range(256)) * 20_000}
    with (tmp_path / "stderr").open("wb") as stderr:
        child = ChildProcess("child_targets:echo_message", stderr=stderr)
    child.send(message)
    assert child.read_message(TIMEOUT_S) == message
    with pytest.raises(EOFError):
        child.read_message(TIMEOUT_S)
    child.close(TIMEOUT_S)
    assert (child.is_alive, child.process.returncode) == (False, 0)
    lines = (tmp_path / "stderr").read_text("utf-8").splitlines()
    assert lines == [
        "printed on import",
        "printed by the target: Δ",
    ]


def test_a_child_outlives_the_connection_by_default():
    child = ChildProcess("child_targets:report_disconnect", stderr=subprocess.DEVNULL)
    child.close(TIMEOUT_S)
    assert child.read_message(TIMEOUT_S) is False


def test_exit_with_parent_ends_a_busy_child():
    child = ChildProcess("child_targets:sleep_forever", exit_with_parent=True, stderr=subprocess.DEVNULL)
    assert child.read_message(TIMEOUT_S) == "ready"
    assert child.read_message(0.01) is None
    child.close(TIMEOUT_S)
    assert child.process.returncode == 1


def test_kill_ends_descendants():
    child = ChildProcess("child_targets:start_grandchild", stderr=subprocess.DEVNULL)
    grandchild = psutil.Process(child.read_message(TIMEOUT_S))
    child.kill_process_tree()
    deadline = time.monotonic() + TIMEOUT_S
    try:
        while grandchild.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    except psutil.NoSuchProcess:
        pass
    assert not child.is_alive


def test_the_null_device_is_not_a_terminal():
    with Path(os.devnull).open() as null:
        assert not is_terminal(null)


@windows_only
def test_a_console_is_a_terminal_and_shows_what_a_child_prints(tmp_path):
    program = """
import ctypes, msvcrt, os, sys, time
from rig.child_process import ChildProcess, is_terminal
console = open("CONOUT$", "w")
os.dup2(console.fileno(), 2)
sys.path.append(sys.argv[1])
child = ChildProcess("child_targets:echo_message")
child.send("")
screen, count, deadline = ctypes.create_unicode_buffer(400), ctypes.c_ulong(), time.monotonic() + 60
while "target: " not in screen.value and time.monotonic() < deadline:
    time.sleep(0.1)
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(buffer := os.open("CONOUT$", os.O_RDWR)))
    ctypes.windll.kernel32.ReadConsoleOutputCharacterW(handle, screen, 399, 0, ctypes.byref(count))
    os.close(buffer)
print(is_terminal(console), ascii(screen.value))
"""
    command = [sys.executable, "-c", program, tmp_path]
    output = subprocess.check_output(command, cwd=ROOT, text=True, creationflags=subprocess.CREATE_NO_WINDOW)
    assert output.startswith("True") and r"printed by the target: \u0394" in output


class ThreadName:
    """Unpickles to the name of the thread that unpickles it."""

    def __reduce__(self):
        return eval, ("__import__('threading').current_thread().name",)


def echo_message(parent):
    parent.send(parent.read_message(None))


def test_a_message_is_unpickled_by_its_reader_so_that_no_import_races_another():
    child = ChildProcess(f"{__name__}:echo_message")
    child.send(ThreadName())
    assert child.read_message(60) == "MainThread"
    child.close(5)
