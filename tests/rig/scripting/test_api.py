"""Axes and signals by name, and quantities of any registry, in every call of the script API."""

from math import degrees

import pint
import pytest

from acquisition.errors import RefusedError
from rig import protocol, settings
from rig import units as u
from rig.jobs import running
from tests.rig.instrument_fixtures import make_custom_rig_text
from tests.rig.rigs import KGF, STATE
from tests.support import run_tirerig

CUSTOM_RIG = settings.parse_settings(make_custom_rig_text())


def test_a_further_axis_and_signal_work_in_every_call(run):
    @protocol
    def vary_camber(rig):
        rig.tolerance(camber=(0 * u.deg, 0.4 * u.deg))
        rig.reach(**STATE, camber=-2 * u.deg)
        rig.result("camber", rig.read().camber)
        rig.follow({"time": [0, 4] * u.s, "camber": [-2, 1] * u.deg})
        rig.wait_until(lambda reading: reading.camber > 0.9 * u.deg and reading.ambient.m > 0, 5 * u.s)
        assert rig.read().spindle_force < 500 * u.N
        rig.rest()
        rig.result("camber at rest", rig.read().camber)

    plan = running.check(vary_camber, CUSTOM_RIG)
    assert [step.text for step in plan.steps[:2]] == [
        "tolerance: camber -0 deg +0.4 deg",
        "reach 300 kgf, 200 kPa, 50 km/h, camber -2 deg",
    ]
    assert degrees(plan.setpoints["camber"].min()) == pytest.approx(-2)
    trial = run(vary_camber, rig=CUSTOM_RIG)
    assert [result.value for result in trial.run.results] == pytest.approx([-1.8, 0.2], abs=0.1)
    assert degrees(max(state.signals["camber"] for state in trial.truth)) == pytest.approx(1, abs=0.3)


def test_a_matrix_with_a_further_axis_runs_on_the_simulated_rig_file(tmp_path):
    (tmp_path / "rig.toml").write_text(make_custom_rig_text(), encoding="utf-8")
    (tmp_path / "states.csv").write_text(
        "load [kgf],pressure [kPa],speed [km/h],Camber [deg]\n300,200,50,-1.5\n"
    )
    arguments = "run matrix --set table=states.csv --set dwell=1s --simulate --rig rig.toml --yes --out out"
    completed = run_tirerig(*arguments.split(), cwd=tmp_path)
    assert completed.returncode == 0, completed.stderr
    assert "camber -1.5 deg" in completed.stdout and "SIMULATED" in completed.stdout


def test_a_trace_file_may_have_a_further_axis(tmp_path):
    (tmp_path / "lap.csv").write_text(
        "time [s],load [kgf],speed [km/h],camber [rad]\n0,300,50,0\n9,300,50,0.02\n"
    )
    plan = running.check("lap_replay", CUSTOM_RIG, {"trace": tmp_path / "lap.csv"})
    assert plan.setpoints["camber"].max() == 0.02


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rig.reach(camber=60 * u.deg)", r"machine\.camber\.max"),
        ("rig.follow({'time': [0, 90] * u.s, 'camber': [0, -60] * u.deg})", r"machine\.camber\.min"),
        ("rig.reach(camber=2 * u.kgf)", "camber is 2"),
        ("rig.reach(chamber=2 * u.deg)", "Did you mean 'camber'"),
        ("rig.reach(ambient=u.Quantity(20, 'degC'))", "only measured"),
        ("rig.read().ambiant", "Did you mean 'ambient'"),
    ],
)
def test_a_wrong_name_or_value_is_refused_with_its_line(script, line, cause):
    with pytest.raises(RefusedError, match=f"line 5: .*{cause}"):
        running.check(script(line), CUSTOM_RIG)


def test_every_call_accepts_quantities_of_another_registry():
    @protocol
    def use_plain_pint(rig):
        rig.snapshots(pint.Quantity(2, "s"), every=pint.Quantity(1, "min"))
        rig.tolerance(load=pint.Quantity(5, "kg"))
        rig.reach(load=pint.Quantity(300, "kgf"), pressure=pint.Quantity(2, "bar"))
        rig.hold(pint.Quantity(1, "min"))
        rig.record(pint.Quantity(3, "s"), obstacles=[(pint.Quantity(1, "s"), "cleat")])
        rig.follow({"time": pint.Quantity([0, 9], "s"), "load": pint.Quantity([300, 200], "kg")})
        rig.wait_until(lambda reading: True, pint.Quantity(5, "s"))
        rig.result("stiffness", pint.Quantity(250, "N/mm"))

    planned = running.check(use_plain_pint).steps
    assert [planned[index].text for index in (1, 2, 3, 7)] == [
        "tolerance: load -5 kgf +5 kgf",
        "reach 300 kgf, 200 kPa",
        "hold 60 s",
        "result: stiffness = 250 N/mm",
    ]
    assert planned[5].conditions.load_n == pytest.approx(200 * KGF)


@pytest.mark.parametrize(("header", "cell"), [("camber [deg]", "2"), ("camber", "2 deg")])
def test_a_column_for_an_axis_that_the_rig_lacks_is_named(tmp_path, header, cell):
    table, rows = tmp_path / "table.csv", f"1,300,200,50,new tire,{cell}\n2,300,200,50,,{cell}\n"
    table.write_text(f"time [s],load [kgf],pressure [kPa],speed [km/h],remark,{header}\n{rows}")
    with pytest.raises(RefusedError, match=r"the column camber \[deg\] is not an axis of this rig"):
        running.check("matrix", values={"table": table})
    (warning,) = running.check("lap_replay", values={"trace": table, "laps": 2}).warnings
    assert warning.endswith("are not run: camber [deg].")
