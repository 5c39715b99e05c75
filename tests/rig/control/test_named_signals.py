"""A rig file with an axis and signals that the code does not know, from the script to the report."""

import csv
import math
import re
from itertools import pairwise

import pytest

from rig import protocol, settings
from rig import units as u
from tests.rig.instrument_fixtures import make_custom_rig_text
from tests.rig.rigs import STATE, join_event_texts
from tests.support import run_tirerig

# Only the DAQ channel of spindle_force is kept, since each channel costs simulation time.
RIG_TEXT = re.sub(r'\[\[daq.channels\]\]\nname = "(?!force_x)(.+\n)+', "", make_custom_rig_text())
RIG = settings.parse_settings(RIG_TEXT)


@protocol
def cambered_hold(rig):
    """The camber is reached at 5 s and the speed at 17 s."""
    rig.reach(**STATE, camber=3 * u.deg)
    rig.hold(20 * u.s)


def get_camber_deg(state):
    return math.degrees(state.signals["camber"])


def test_a_new_axis_and_signal_reach_the_export_and_the_report(script, tmp_path):
    rig_path, campaign = tmp_path / "rig.toml", tmp_path / "campaign"
    rig_path.write_text(RIG_TEXT.replace("camber", "toe_angle").replace("ambient", "oil"), encoding="utf-8")
    body = """
        rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph, toe_angle=-2 * u.deg)
        rig.record(2 * u.s)
        rig.result("oil at the end", rig.read().oil)
    """
    for arguments in (
        ["run", script(body), "--simulate", "--rig", rig_path, "--out", campaign, "--yes"],
        ["export", campaign, "--what", "readings", "--to", tmp_path / "export"],
        ["report", campaign],
    ):
        result = run_tirerig(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
    (take_path,) = (tmp_path / "export").glob("*take*.csv")
    with take_path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["toe_angle [deg]"]) for row in rows] == pytest.approx([-2] * len(rows), abs=0.1)
    assert rows and all(0 < float(row["oil [degC]"]) < 45 for row in rows)
    report = (campaign / "report.html").read_text(encoding="utf-8")
    assert "Toe angle [deg]" in report and "Oil [°C]" in report


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({}, "done"),
        ({"commands": {20: "pause", 45: "continue"}}, "done"),
        ({"commands": {20: "stop"}}, "stopped"),
        ({"faults": ["burst@20s"]}, "failed"),
    ],
)
def test_a_further_axis_is_ramped_to_rest_once_the_load_is_off(run, options, outcome):
    truth = run(cambered_hold, rig=RIG, expect=outcome, **options).truth
    assert max(map(get_camber_deg, truth)) == pytest.approx(3, abs=0.1)
    assert get_camber_deg(truth[-1]) == pytest.approx(0, abs=0.1)
    for before, after in pairwise(truth[::10]):
        change_deg = abs(get_camber_deg(after) - get_camber_deg(before))
        assert change_deg < (0.02 if before.load_n else 0.3)


def test_nothing_moves_after_an_emergency_stop(run):
    truth = run(cambered_hold, rig=RIG, faults=["emergency-stop@20s+0.5s"], expect="failed").truth
    assert get_camber_deg(truth[-1]) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(
    ("fault", "cause", "text"),
    [
        ("drift:camber", "axis limit", "machine.camber.max"),
        ("drift:ambient", "signal limit", "signals.ambient.max"),
        ("drift:spindle_force", "signal limit", "signals.spindle_force.max"),
        ("nan:camber", "signal lost", "camber"),
        ("nan:ambient", "signal lost", "ambient"),
    ],
)
def test_any_signal_trips_past_its_limit_or_without_a_value(run, fault, cause, text):
    trial = run(cambered_hold, rig=RIG, faults=[f"{fault}@20s"], expect="failed")
    assert (trial.run.trip, trial.run.at_rest) == (cause, True) and text in trial.run.reason


def test_a_lost_signal_without_a_limit_raises_one_alarm_and_the_run_continues(run):
    rig = settings.parse_settings(RIG_TEXT.replace('max = "45 degC"', ""))
    trial = run(cambered_hold, rig=rig, faults=["nan:ambient@20s"])
    assert join_event_texts(trial, "alarm").count("The ambient reading is older") == 1


def test_a_jammed_further_axis_raises_an_alarm_and_the_stop_is_still_confirmed(run):
    trial = run(cambered_hold, rig=RIG, faults=["jam:camber@19s"], commands={20: "stop"}, expect="stopped")
    assert trial.run.at_rest and "return camber to 0 deg" in join_event_texts(trial, "alarm")
