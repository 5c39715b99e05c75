import os
import sys

import pytest

from acquisition.errors import RefusedError
from tests.rig.rigs import make_small_settings, single_take


def make_settings(*command):
    return make_small_settings(notify={"command": list(command)})


def test_a_notify_script_on_the_path_is_called_by_its_bare_name(run, script, tmp_path, monkeypatch):
    (directory := tmp_path / "lab tools").mkdir()
    if sys.platform == "win32":
        (directory / "notify.cmd").write_text("@echo %TIRERIG_EVENT%> %1\n")
    else:
        (directory / "notify").write_text('#!/bin/sh\necho "$TIRERIG_EVENT" > "$1"\n')
        (directory / "notify").chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)
    run(script("rig.hold(1 * u.s)"), rig=make_settings("notify", str(tmp_path / "the event")))
    assert (tmp_path / "the event").read_text().strip() == "end"


def test_a_notify_file_that_needs_an_interpreter_is_refused(run, script, tmp_path):
    (path := tmp_path / "send_mail.py").write_text("print('sent')\n")
    path.chmod(0o755)
    with pytest.raises(RefusedError, match=r"notify\.command: .*send_mail\.py"):
        run(script("rig.hold(1 * u.s)"), rig=make_settings(str(path)))


def test_a_notify_command_that_fails_leaves_a_warning(run, script):
    trial = run(script("rig.hold(1 * u.s)"), rig=make_settings(sys.executable, "-c", "raise SystemExit(3)"))
    assert "notify.command failed with exit code 3." in [event.text for event in trial.run.events]


def test_the_notify_command_is_called_on_an_alarm_and_at_the_end(run, tmp_path):
    program = (
        "from os import environ; from sys import argv\n"
        "open(argv[1] + environ['TIRERIG_EVENT'], 'w').write(environ['TIRERIG_MESSAGE'])"
    )
    rig = make_small_settings(notify={"command": [sys.executable, "-c", program, f"{tmp_path}/"]})
    run(single_take, rig=rig, faults=["burst@5s"], expect="failed")
    assert (tmp_path / "alarm").read_text().startswith("Burst")
    assert (tmp_path / "end").read_text().startswith("single_take failed. Burst")


def test_a_notify_command_that_does_not_exist_is_refused_before_the_run(run):
    with pytest.raises(RefusedError, match=r"notify\.command"):
        run(single_take, rig=make_small_settings(notify={"command": ["no-such-program"]}))
