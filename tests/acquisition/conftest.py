import itertools
import math
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from acquisition.blocks import Conditions
from acquisition.campaign import Campaign
from acquisition.recorder import ReadingRow, Recorder, SampleChunk
from acquisition.recording import Channel, Recording, Track
from acquisition.signals import Signal
from rig.jobs.files import import_files


class ImportedRecording:
    """The single recording that an import added."""

    def __init__(self, directory, imported):
        self.campaign, self.recording = Campaign(directory), imported.recording
        self.notes = " ".join(imported.notes)
        self.track = self.recording.find_track()
        self.units = {
            channel.name: channel.unit for track in self.recording.tracks for channel in track.channels
        }

    def __getitem__(self, name):
        with self.campaign.open_recording(self.recording) as reader:
            return reader.read_values([name])[0]

    def get_rate_hz(self, name):
        return self.recording.find_track([name]).rate_hz

    @property
    def times(self):
        with self.campaign.open_recording(self.recording) as reader:
            return reader.read_times_s(self.track)


@pytest.fixture
def import_single(tmp_path):
    """Import a path, or text or bytes saved as `name`, into a new campaign."""
    numbers = itertools.count()

    def import_single(content, name="signal.csv", **options):
        directory, path = tmp_path / f"campaign{next(numbers)}", content
        if isinstance(content, str | bytes):
            path = tmp_path / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        (imported,) = import_files(path, directory, **options)
        return ImportedRecording(directory, imported)

    return import_single


@pytest.fixture
def write_signal_file(tmp_path):
    def write_signal_file(name, first_value=1.5):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"time [s],az [g]\n0,{first_value}\n0.01,2\n", encoding="utf-8")
        return tmp_path / name

    return write_signal_file


@pytest.fixture
def out(tmp_path):
    return tmp_path / "campaign"


@pytest.fixture
def record_take(out):
    """Record a run's take of 20 samples with a further axis and signal, and declare its outcome."""

    def record_take(faults=(), events=()):
        campaign, observer = Campaign.open_or_create(out), Mock()
        setpoints = {"load": 980.665, "pressure": 2e5, "speed": 10.0, "camber": math.radians(2)}
        take = Recording(
            "take",
            (Track("signals", 10.0, (Channel("az", "g"),)),),
            conditions=Conditions.from_mapping(setpoints),
            signals=(Signal("camber", "deg", is_axis=True), Signal("oil", "degC")),
            run="run001",
            tire="T-1",
        )
        rows = [
            ReadingRow(sample, 0.0, setpoints | {"camber": math.radians(1.9), "oil": oil_k}, setpoints, 0, 0)
            for sample, oil_k in [(0, 313.15), (5, 315.15)]
        ]
        chunk = SampleChunk(0, 20, np.arange(20, dtype=np.int16)[None], rows, events, take, True)
        Recorder(campaign, 10.0, observer, durable=False).push(chunk)
        closed = replace(observer.on_closed.call_args.args[0], faults=faults)
        campaign.declare_recordings([closed])
        return campaign, closed

    return record_take
