"""The dry run plans a script, or refuses it with its line."""

import contextlib
import subprocess
import sys
import threading

import pytest

from acquisition.errors import RefusedError
from rig import protocol
from rig import units as u
from rig.jobs import running
from rig.scripting import setpoint_planner
from rig.scripting.executor import ScriptError
from rig.scripting.protocol_file import list_scripts
from tests.rig.rigs import KGF, make_small_settings
from tests.support import run_tirerig

REACH_LINE = "rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph)"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rig.reach(load=300)", "has no unit"),
        ("rig.reach(load=300 * u.kPa)", "not a load"),
        ("rig.reach(speed=float('nan') * u.kph)", "not a finite number"),
        ("rig.reach(load=1001 * u.kgf)", r"1001 kgf is past the limit of 1000 kgf \(tire.max_load\)"),
        ("rig.reach(speed=251 * u.kph)", "past the limit of 250 km/h"),
        ("rig.reach(speed=-5 * u.kph)", "negative"),
        ("rig.reach(pressure=50 * u.kPa)", "a load needs at least 100 kPa"),
        ("rig.tolerance(load=(0 * u.kgf, 1500 * u.kgf))", "middle of its tolerance"),
        ("rig.reach()", "Name at least one"),
        ("rig.record(10)", "has no unit"),
        ("rig.record(-1 * u.s)", "longer than zero"),
        ("rig.record(5 * u.hour)", "outside 0.1 s to 4 h"),
        ("rig.record(2 * u.s, obstacles=[(3 * u.s, 'cleat')])", "past the take"),
        ("rig.hold(3000 * u.hour)", "lasts over 2000 h"),
        ("rig.follow({'time': [0, 5] * u.s, 'load': [300, 0] * u.kgf})", "touches zero"),
        ("rig.follow({'time': [0, 5] * u.s, 'load': [300, 2000] * u.kgf})", "past the limit"),
        ("rig.follow({'time': [0, 0] * u.s, 'load': [300, 200] * u.kgf})", "row 2: its time is not after"),
        ("rig.follow({'time': [0, 5], 'load': [300, 200] * u.kgf})", "has no unit"),
        ("rig.wait_until(lambda reading: reading.lod > 0, 5 * u.s)", "AttributeError"),
        ("rig.wait_until(lambda reading: rig.hold(1 * u.s), 5 * u.s)", "may only read"),
        ("rig.verdict('fine')", "not a verdict"),
        ("1 / 0", "ZeroDivisionError"),
        ("rig.reach(load=3 u.kgf)", "SyntaxError"),
    ],
)
def test_a_mistake_is_refused_with_its_line_before_anything_is_written(script, tmp_path, line, cause):
    with pytest.raises(RefusedError, match=f"mine.py, line 6: .*{cause}"):
        running.run(script(f"{REACH_LINE}\n{line}"), tmp_path / "out", simulate=True, yes=True)
    assert not (tmp_path / "out").exists()


def test_the_lowest_of_the_machine_tire_and_sensor_limits_counts(script):
    path = script("rig.reach(speed=120 * u.kph)")
    assert running.check(path, make_small_settings(sensor={"max_speed": "120 km/h"})).steps
    with pytest.raises(RefusedError, match=r"sensor\.max_speed"):
        running.check(path, make_small_settings(sensor={"max_speed": "119 km/h"}))


def test_a_load_in_kg_is_its_weight(script):
    plan = running.check(script("rig.reach(load=300 * u.kg, pressure=2 * u.bar)"))
    assert plan.steps[0].conditions.load_n == pytest.approx(300 * KGF)


def test_endless_steps_are_refused(monkeypatch):
    @protocol
    def loop_forever(rig):
        while True:
            rig.hold(1 * u.s)

    monkeypatch.setattr(setpoint_planner, "MAX_STEPS", 500)
    with pytest.raises(RefusedError, match="the protocol has more than 500 steps"):
        running.check(loop_forever)


def test_a_function_that_never_ends_is_refused_and_leaves_no_thread():
    @protocol
    def loop_forever(rig):
        while True:
            pass

    with pytest.raises(RefusedError, match="never end"):
        running.check(loop_forever, make_small_settings(interlocks={"script_timeout": "0.5 s"}))
    for thread in threading.enumerate():
        if thread.name == "script":
            thread.join(10)
            assert not thread.is_alive()


def test_a_refusal_that_the_script_catches_is_still_reported_with_its_signal(script):
    with pytest.raises(ScriptError, match="line 6") as refusal:
        running.check(script("try:\n    rig.reach(speed=900 * u.kph)\nexcept BaseException:\n    pass"))
    assert (refusal.value.original.signal, refusal.value.original.value_si) == ("speed", pytest.approx(250))


def test_an_imported_protocol_is_checked_too(tmp_path):
    (tmp_path / "mine.py").write_text("from protocols.load_sweep import load_sweep")
    with pytest.raises(RefusedError, match="900 km/h"):
        running.check(tmp_path / "mine.py", values={"speed": "900 km/h"})


def test_the_plan_is_updated_with_the_operators_answers(run, script):
    path = script("for _ in range(int(rig.ask('How many?', ['1', '3']))):\n    rig.record(0.2 * u.s)")
    trial = run(path, answers=["3"])
    assert len(trial.run.planned) == 1
    assert running.compute_updated_plan(trial.campaign.directory, "run001").take_count == 3


def test_the_plan_is_compared_with_a_models_range(force_model):
    assert not running.check("changing_load", models=[force_model]).warnings
    (warning,) = running.check("load_sweep", values={"loads": "200; 700 kgf"}, models=[force_model]).warnings
    assert "load 700 kgf is outside" in warning
    with pytest.raises(RefusedError, match=r"no estimate in any state.*speed 120 km/h"):
        running.check("load_sweep", values={"speed": "120 km/h"}, models=[force_model])


def test_the_plan_predicts_duration_and_disk(run):
    plan = running.check("load_sweep", make_small_settings())
    trial = run("load_sweep")
    assert plan.take_count == len(trial.takes) == 5
    assert 1 <= plan.duration_s / trial.run.duration_s < 1.25
    assert (
        1
        <= plan.disk_bytes / sum(recording.size_bytes for recording in trial.campaign.list_recordings())
        < 1.3
    )


def test_a_wait_counts_at_its_timeout_and_read_gives_the_setpoints(script):
    body = f"{REACH_LINE}\nassert rig.read().load == 300 * u.kgf\n"
    body += "rig.wait_until(lambda reading: False, 2 * u.hour)"
    assert running.check(script(body)).steps[2].duration_s == pytest.approx(7200)


def test_check_shows_what_the_machine_cannot_follow(tmp_path):
    lap = tmp_path / "lap.csv"
    lap.write_text("time [s],load [kgf],speed [km/h]\n0,300,50\n10,350,60\n11,600,60\n20,300,50\n")
    (warning,) = running.check("lap_replay", values={"trace": lap}).warnings
    assert "cannot follow the load for 1 s of the trace, from 10 s" in warning
    assert "250 kgf/s" in warning


def test_each_value_is_echoed_as_it_was_parsed():
    info = running.check("load_sweep", values={"loads": "2,5; 3,5 kN"}).protocol
    assert info.echoes["loads"] == "2.5; 3.5 kN = 254.929; 356.901 kgf"
    assert info.echoes["speed"] == "50 km/h"


def test_a_wrong_parameter_is_named():
    with pytest.raises(ScriptError, match="The parameter speed") as refusal:
        running.check("load_sweep", values={"speed": "50"})
    assert refusal.value.original.name == "speed"


def test_a_protocol_is_described_without_its_required_parameters():
    info = running.describe_protocol("matrix")
    assert [(parameter.name, parameter.kind) for parameter in info.parameters] == [
        ("table", "file"),
        ("dwell", "quantity"),
        ("shuffle", "flag"),
    ]


def test_a_dangling_link_does_not_hide_the_other_scripts(script, tmp_path):
    path = script("pass")
    (tmp_path / "directory.py").mkdir()
    with contextlib.suppress(OSError):  # Windows needs a privilege for links.
        (tmp_path / "dangling.py").symlink_to("absent.py")
    assert list_scripts(tmp_path) == {"mine": path}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def mine(rig): pass", "no protocol"),
        ("@protocol\ndef a(rig): pass\n@protocol\ndef b(rig): pass", "Keep one"),
        ("@protocol\ndef mine(): pass", "takes no rig"),
        ("@protocol\ndef mine(rig): yield", "plain function"),
        ("@protocol\ndef mine(rig, speed): pass", "--set speed=VALUE"),
    ],
)
def test_a_file_that_is_no_protocol_is_refused(tmp_path, text, cause):
    (tmp_path / "mine.py").write_text(f"from rig import protocol\n{text}\n")
    with pytest.raises(RefusedError, match=cause):
        running.check(tmp_path / "mine.py")


def test_the_command_exits_with_2_and_names_the_nearest_protocol():
    refused = run_tirerig("check", "load_swep")
    assert (refused.returncode, "Did you mean 'load_sweep'?" in refused.stderr) == (2, True)


def test_check_imports_neither_torch_nor_the_web_stack():
    program = (
        "import sys; from rig.cli import app\n"
        "app(['check', 'fmvss139_endurance'], standalone_mode=False)\n"
        "print({'torch', 'sklearn', 'onnxruntime', 'nicegui', 'fastapi', 'grpc'} & set(sys.modules))"
    )
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "Duration: about 37 h" in output
    assert output.endswith("set()\n")
