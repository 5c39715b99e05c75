import json
import re
import time

import pytest

from acquisition.errors import FailedError, RefusedError
from rig import settings
from rig.jobs.instruments import calibrate
from tests.support import run_tirerig

POINTS = "Reference [kgf];Output [mV]\n0;12,0\n100;502,0\n200;992,0\n400;1972,0\n"


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.toml").write_text(settings.read_template(), encoding="utf-8")
    return tmp_path / "rig.toml"


def write_points(rig, text):
    (rig.parent / "points.csv").write_text(text, encoding="utf-8")
    return rig.parent / "points.csv"


def test_the_fit_goes_into_the_rig_file_and_nothing_else_changes(rig):
    process = run_tirerig(
        "calibrate", "load_cell", "--rig", rig, "--points", write_points(rig, POINTS), "--apply", "--by", "A"
    )
    assert process.returncode == 0, process.stderr
    cell = settings.load_settings(rig).daq.find_channel("load_cell")
    assert (cell.sensitivity.volts_per_unit, cell.zero_v) == pytest.approx((0.0049 / 9.80665, 0.012))
    assert len(set(rig.read_text("utf-8").splitlines()) - set(settings.read_template().splitlines())) == 3
    record = json.loads((rig.parent / cell.calibration).read_text("utf-8"))
    assert (record["by"], record["accepted"], len(record["points"])) == ("A", True, 4)
    assert record["before"] == {"volts_per_unit": 0.0005, "zero_v": 0}


def test_without_apply_only_a_record_is_added_and_none_is_lost(rig):
    records = {calibrate(rig, "load_cell", points=write_points(rig, POINTS))[1] for _ in range(2)}
    assert sum(path.exists() for path in records) == 2
    assert rig.read_text("utf-8") == settings.read_template()


@pytest.mark.parametrize(
    ("channel", "points", "keys"),
    [
        ("lateral", "reference [m/s2],output [V]\n98.0665,0.007\n980.665,0.07\n", (0.0007, "g", 1.65)),
        ("strain_vertical", "reference [µm/m],output [V]\n0,0.1\n500,-0.9\n", (-0.002, "µm/m", 0.1)),
    ],
)
def test_an_accelerometer_keeps_its_bias_and_a_gauge_may_be_inverted(rig, channel, points, keys):
    for _ in range(2):
        calibrate(rig, channel, points=write_points(rig, points), apply=True, confirm_change=bool)
    channel_settings = settings.load_settings(rig).daq.find_channel(channel)
    assert (*channel_settings.sensitivity, channel_settings.zero_v) == pytest.approx(keys)


def test_points_off_a_line_are_kept_but_never_applied(rig):
    with pytest.raises(FailedError, match=r"the one at 1961\.3 N"):
        calibrate(rig, "load_cell", points=write_points(rig, POINTS.replace("992", "1292")), apply=True)
    (record,) = (rig.parent / "calibrations").iterdir()
    assert json.loads(record.read_text("utf-8"))["accepted"] is False
    assert rig.read_text("utf-8") == settings.read_template()


def test_quoted_keys_and_crlf_line_endings_are_preserved(rig):
    text = settings.read_template().replace('sensitivity = "0.5', '"sensitivity" = "0.5')
    rig.write_text(text, "utf-8", newline="\r\n")
    calibrate(rig, "load_cell", points=write_points(rig, POINTS), apply=True)
    assert b'"sensitivity" = "0.49966' in (content := rig.read_bytes())
    assert content.count(b"\n") == content.count(b"\r\n")


@pytest.mark.parametrize(
    ("options", "answer", "is_applied"),
    [([], "", False), ([], "y\n", False), ([], "apply\n", True), (["--accept-large-change"], "", True)],
)
def test_references_ten_times_too_small_need_a_confirmation(rig, options, answer, is_applied):
    points = write_points(rig, POINTS.replace("00;", "0;"))
    command = ["calibrate", "load_cell", "--rig", rig, "--points", points, "--apply", *options]
    process = run_tirerig(*command, stdin=None, input=answer)
    assert "from 0.5 mV/N to 4.996609 mV/N" in process.stdout
    assert process.returncode == (0 if is_applied else 2)
    assert (rig.read_text("utf-8") != settings.read_template()) == is_applied


def test_references_with_an_offset_are_not_applied_without_a_confirmation(rig):
    points = write_points(rig, "reference [N],output [V]\n1000,0\n5000,2\n")
    with pytest.raises(RefusedError, match=r"zero from 0\.000000 V to -0\.500000 V"):
        calibrate(rig, "load_cell", points=points, apply=True)
    assert rig.read_text("utf-8") == settings.read_template()


def test_failed_sync_leaves_the_rig_file_unchanged(rig, monkeypatch):
    def fail_for_rig_file(path):
        if path.name.endswith("rig.toml"):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("acquisition.atomic.sync_file", fail_for_rig_file)
    with pytest.raises(FailedError, match=r"rig\.toml cannot be written"):
        calibrate(rig, "load_cell", points=write_points(rig, POINTS), apply=True)
    assert rig.read_text("utf-8") == settings.read_template()


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ("reference,output [V]\n0,0\n1,1\n", "reference has no unit"),
        ("reference [bar],output [V]\n0,0\n1,1\n", "row 2"),
        ("reference [N],output [A]\n0,0\n1,1\n", "not a voltage"),
        ("reference [N],output [V]\n5,0\n5,1\n", "two different references"),
        ("reference [N],output [V]\n0,1\n500,1\n", "hardly follows"),
    ],
)
def test_bad_points_are_refused(rig, points, message):
    with pytest.raises(RefusedError, match=re.escape(message)):
        calibrate(rig, "load_cell", points=write_points(rig, points))
    assert not (rig.parent / "calibrations").exists()


@pytest.mark.realtime
def test_live_points_recover_the_true_sensitivity_from_a_wrong_one(served, rig):
    rig.write_text(served.rig_file.read_text("utf-8").replace('"0.5 mV/N"', '"0.8 mV/N"'), "utf-8")
    served.plant.execute_command("release_load")

    def apply_the_load(prompt):
        load_n = float(prompt.split()[1])
        served.plant.execute_command("set_load", load_n)
        while abs(served.plant.state.load_n - load_n) > 2:
            time.sleep(0.05)

    fitted, record = calibrate(rig, "load_cell", references=["1000 N", "3000 N"], wait=apply_the_load)
    assert fitted.volts_per_unit == pytest.approx(0.0005, rel=0.005)
    assert "SIMULATED" in json.loads(record.read_text("utf-8"))["source"]
