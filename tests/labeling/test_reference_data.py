import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import resample_poly

from acquisition.errors import RefusedError
from rig.jobs.files import import_files
from rig.jobs.labels import label
from tests.support import SHARED, add_recording, needs_shared

pytestmark = needs_shared

LINER, RING = SHARED / "data" / "inner-liner", SHARED / "data" / "ring-tire"
CENTRES_S = np.array([2528, 4802, 7075, 9344, 11612, 13880, 16144, 18408, 20670]) / 25_600


def assert_finds_the_real_contacts(labels):
    assert abs(labels.sample / labels.source.track.rate_hz - CENTRES_S).max() < 0.001
    assert labels.accepted.sum() >= 8


def test_a_real_recording_of_under_a_second(tmp_path):
    import_files([LINER / "accel_80kmh.csv"], tmp_path, rate="25.6kHz", speed="80km/h")
    assert_finds_the_real_contacts(label(tmp_path).require_recording("accel_80kmh"))


def test_the_same_inverted_offset_and_resampled(tmp_path):
    values = np.loadtxt(LINER / "accel_80kmh.csv", delimiter=",", skiprows=1)
    values = resample_poly(1.65 - values / 1000, 25, 64)
    add_recording(tmp_path, "volts", 10_000, dict(zip("xyz", values.T, strict=True)), unit="V")
    assert_finds_the_real_contacts(label(tmp_path).require_recording("volts"))


def test_a_piezo_harvester_is_no_accelerometer(tmp_path):
    import_files([LINER / "1_20_1.tdms", LINER / "2_20_2.tdms"], tmp_path)
    with pytest.raises(RefusedError, match="Voltage_1, Voltage_3"):
        label(tmp_path)
    assert [len(take) for take in label(tmp_path, channel="Voltage_3")] == [0, 0]


def test_the_ring_tire_meets_its_targets(tmp_path):
    import_files((), tmp_path / "ring", table=RING / "train.csv")
    label(tmp_path / "ring", csv=tmp_path / "labels.csv")
    command = [
        sys.executable,
        SHARED / "score.py",
        "labels",
        tmp_path / "labels.csv",
        RING / "train-truth.csv",
    ]
    scored = subprocess.run(command, capture_output=True, text=True)
    assert scored.returncode == 0, scored.stdout
