"""Helpers that tests of several packages use."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from acquisition.campaign import Campaign
from acquisition.recording import Channel, Recording, Track
from acquisition.tdms.writer import RecordingWriter

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data in ../shared is absent")
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="tests a mechanism of Windows")

COMMAND = [sys.executable, "-m", "rig"]


def run_tirerig(*arguments, **options):
    """Run the command in a process of its own."""
    options = {"stdin": subprocess.DEVNULL, "timeout": 600, "encoding": "utf-8"} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)


def lock_file(path):
    """Return a context in which `path` cannot be replaced. Outside Windows, its error is simulated."""
    if sys.platform == "win32":
        return path.open("rb")
    replace = os.replace

    def replace_unless_locked(source, target):
        if Path(target) == path.resolve():
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    return mock.patch.object(os, "replace", replace_unless_locked)


def add_recording(directory, name, rate_hz, signals, *, unit="g", **metadata):
    """Store arrays, by channel name or Channel, as a finished recording of the campaign in `directory`."""
    campaign = Campaign.open_or_create(directory)
    channels = tuple(key if isinstance(key, Channel) else Channel(key, unit) for key in signals)
    recording = Recording(name, (Track("signals", rate_hz, channels),), **metadata)
    writer = RecordingWriter(campaign.get_recording_path(recording), recording)
    columns = {
        channel.name: np.asarray(values) for channel, values in zip(channels, signals.values(), strict=True)
    }
    writer.write({"signals": columns})
    recording = writer.close()
    campaign.declare_recordings([recording], durable=False)
    return recording
