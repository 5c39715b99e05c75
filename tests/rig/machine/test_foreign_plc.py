"""Whole runs on a PLC that was programmed without tirerig in mind, against its true state."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest

from tests.rig.rigs import wait_until
from tests.support import SHARED, needs_shared, run_tirerig

pytestmark = [pytest.mark.realtime, needs_shared]

BODY = """
    rig.reach(load=60 * u.kgf, pressure=185 * u.kPa, speed=8 * u.kph, camber=-0.5 * u.deg)
    rig.result("ambient", rig.read().ambient)
    rig.hold({hold_s} * u.s)
"""


@contextlib.contextmanager
def serve_plc(directory, *options):
    with subprocess.Popen([sys.executable, SHARED / "foreign_plc.py", directory, *options]) as plc:
        try:
            wait_until(
                lambda: (
                    (directory / "truth.csv").exists()
                    and (directory / "truth.csv").read_text().count("\n") > 2
                )
            )
            yield
        finally:
            plc.terminate()


def run_protocol(directory, script, hold_s):
    path = script(BODY.format(hold_s=hold_s))
    return run_tirerig("run", path, "--rig", directory / "rig.toml", "--out", directory / "out", "--yes")


def test_a_protocol_holds_its_state_and_ends_at_rest_with_the_other_bits_untouched(tmp_path, script):
    with serve_plc(tmp_path):
        result = run_protocol(tmp_path, script, hold_s=1)
    assert result.returncode == 0, result.stderr
    truth = np.loadtxt(tmp_path / "truth.csv", delimiter=",", skiprows=1)[:, 1:]
    assert (np.abs(truth - [60, 185, 8, -0.5, 1]) < [1, 1, 0.1, 0.02, 0.5]).all(axis=1).sum() >= 10
    assert truth[-1, [0, 2, 3]] == pytest.approx([0, 0, 0], abs=0.1)
    assert truth[:, 4].all()  # The pump's bit.


@pytest.mark.parametrize(("pressed_at_s", "exit_code"), [(0, 2), (15, 1)])
def test_an_active_low_emergency_stop_refuses_or_ends_the_run(tmp_path, script, pressed_at_s, exit_code):
    with serve_plc(tmp_path, "--stop-pressed-at", str(pressed_at_s)):
        result = run_protocol(tmp_path, script, hold_s=60)
    assert result.returncode == exit_code
    assert "emergency stop" in result.stdout + result.stderr
