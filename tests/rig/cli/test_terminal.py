"""The paper's rig, on which every axis is set by hand, run from a terminal."""

import os
import re
import select
import subprocess
import sys

import pytest

from acquisition.campaign import Campaign
from rig.control import history
from rig.settings import read_template
from tests.support import COMMAND

pytestmark = [
    pytest.mark.realtime,
    pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal"),
]

DIALOGUE = [
    ("is everyone clear?", "y"),
    ("Set the pressure to 200 kPa", "205"),
    ("not a number with a unit", "205 kPa"),
    ("Set the load to 40 kgf", ""),
    ("Set the speed to 5 km/h", ""),
    ("Set the load to 300 kgf", ""),
    ("Set the speed to 50 km/h", "49,5 km/h"),
    ("recording", "n"),
    ("Type the note", "[red]a note"),
    ("[red]a note", "q"),
    ("Lift the tire off the drum, then confirm", ""),
    ("Stop the drum, then confirm", ""),
]


def test_an_operator_confirms_sets_each_axis_leaves_a_note_and_stops(script, tmp_path):
    rig = tmp_path / "rig.toml"
    without_daq = re.sub(
        r"(?s)\[daq\].*?\n\[limits\]", "[limits]", read_template().replace("leaves out [daq]", "")
    )
    rig.write_text(without_daq.replace('link = "drum"', 'link = "hand"'), encoding="utf-8")
    path = script("rig.reach(load=300 * u.kgf, pressure=2 * u.bar, speed=50 * u.kph)\nrig.record(1 * u.min)")
    keyboard, terminal = os.openpty()
    command = [*COMMAND, "run", path, "--rig", rig, "--out", tmp_path / "out"]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            for expected_text, typed in DIALOGUE:
                screen = b""
                while expected_text.encode() not in screen:
                    assert select.select([keyboard], [], [], 60)[0], screen
                    screen += os.read(keyboard, 1)
                os.write(keyboard, f"{typed}\n".encode())
            process.wait(60)
        finally:
            process.kill()
            os.close(keyboard)
    (run,) = history.runs(Campaign(tmp_path / "out"))
    assert (process.returncode, run.outcome, run.at_rest, run.simulated) == (1, "stopped", True, False)
    assert "[red]a note" in [event.text for event in run.events]
    take = Campaign(tmp_path / "out").find_recording(run.takes[0].recording)
    assert take.details["typed"] == ["load", "pressure", "speed"]
