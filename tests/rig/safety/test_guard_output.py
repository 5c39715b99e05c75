"""A guard that outlives its run must not keep the reader of the run's output waiting."""

import os
import subprocess
import sys
import time

import psutil

from rig.child_process import close_output
from tests.support import ROOT

CONTROLLER = """
from rig.child_process import ChildProcess
child = ChildProcess("tests.rig.safety.test_guard_output:watch_silently")
print(child.read_message(60))
"""


def watch_silently(parent):
    close_output()
    parent.send(os.getpid())
    time.sleep(120)


def test_the_output_ends_with_the_controller_while_the_guard_still_watches():
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", CONTROLLER], cwd=ROOT, **pipes) as controller:
        guard = psutil.Process(int(controller.stdout.readline()))
        try:
            controller.communicate(timeout=20)
            assert guard.is_running()
        finally:
            guard.kill()
