"""The shipped protocols."""

import pkgutil

import numpy as np
import pytest

from acquisition.errors import RefusedError
from rig import units as u
from rig.jobs import running, verdicts
from rig.scripting.api import Rig
from tests.rig.rigs import KGF, KMH, assert_safe_order, make_small_settings


def test_the_papers_campaign_has_its_states_and_checks_between_them():
    plan = running.check("paper_campaign")
    takes = [step for step in plan.steps if step.take]
    trained = [step.conditions for step in takes if "check" not in step.text]
    loads = [round(state.load_n / KGF) for state in trained]
    assert len({state.to_tuple() for state in trained}) == 60 and len(takes) == 68
    assert all(set(loads[index : index + 10]) == set(range(150, 421, 30)) for index in range(0, 60, 10))
    assert loads[:10] != sorted(loads[:10]) and "check" not in takes[0].text
    correlations = np.corrcoef([range(60), *zip(*(state.to_tuple() for state in trained), strict=True)])[
        0, 1:
    ]
    assert np.abs(correlations).max() < 0.15  # of each axis with the order of takes, and so with warming
    assert sum(round(step.conditions.load_n / KGF) % 30 == 15 for step in takes if "check" in step.text) >= 6
    assert {round(step.duration_s) for step in takes} == {60}


def test_a_matrix_as_a_spreadsheet_saves_it(run, tmp_path):
    table = tmp_path / "states.csv"
    table.write_text(
        "Tire 7\nLoad [kN];Pressure [bar];Speed [km/h];Dwell [s];Repeats;Label;Check\n"
        "2,5;2,2;40;2;2;=A;\n\n3;2;40;;;;yes\n",
        encoding="utf-16",
    )
    trial = run("matrix", values={"table": table, "dwell": "3 s"})
    assert [(take.conditions.load_n, take.duration_s, take.label, take.role) for take in trial.takes] == [
        *[(2500, 2, "=A", "take"), (2500, 2, "=A", "take"), (3000, 3, "", "check")]
    ]
    assert (trial.run.directory / "inputs" / "table-states.csv").read_bytes() == table.read_bytes()


def test_a_matrix_row_past_a_limit_is_named(tmp_path):
    (tmp_path / "states.csv").write_text("load [kgf],pressure [kPa],speed [km/h]\n300,200,50\n3000,200,50\n")
    with pytest.raises(RefusedError, match=r"states\.csv, row 3: the load of 3000 kgf is past the limit"):
        running.check("matrix", values={"table": tmp_path / "states.csv"})


def test_a_lap_is_replayed_as_one_take_each_time(run, tmp_path):
    (tmp_path / "lap.csv").write_text("time [s],load [kgf],speed [km/h]\n0,300,50\n4,400,70\n8,250,45\n")
    trial = run("lap_replay", values={"trace": tmp_path / "lap.csv", "laps": 2})
    assert [(take.tags, take.duration_s, take.trainable) for take in trial.takes] == [
        *[({"lap": "1"}, 8, True), ({"lap": "2"}, 8, True)]
    ]
    assert max(state.speed_m_s for state in trial.truth) / KMH == pytest.approx(70, abs=3)


def test_a_load_ramp_covers_its_range(run):
    trial = run("load_ramp", values={"dwell": "10 s", "repeats": 1})
    with trial.campaign.open_recording(trial.takes[0]) as reader:
        loads_kgf = reader.read_reading_columns()["load_n"] / KGF
    assert loads_kgf.min() < 145 and loads_kgf.max() > 410


def test_vertical_stiffness_finds_the_simulated_tires(run):
    trial = run("vertical_stiffness", values={"pressures": "200 kPa", "dwell": "1 s"})
    (result,) = trial.run.results
    assert result.unit == "N/mm"
    assert result.value * 1000 == pytest.approx(
        trial.simulation.plant.scene.tire.stiffness_at(200e3), rel=0.02
    )


@pytest.mark.parametrize(
    ("name", "pressure_kpa", "holds"),
    [
        ("endurance", 180, [(0, 0, 180), (85, 120, 240), (90, 120, 360), (100, 120, 1440)]),
        ("low_pressure", 140, [(0, 0, 120), (100, 120, 90)]),
        ("high_speed", 220, [(0, 0, 180), (85, 80, 120), (85, 140, 30), (85, 150, 30), (85, 160, 30)]),
    ],
)
def test_fmvss_139_has_the_methods_steps(name, pressure_kpa, holds):
    plan = running.check(f"fmvss139_{name}", values={"rating": "100 kgf"})
    hold_steps = [step for step in plan.steps if step.text.startswith("hold")]
    assert {step.conditions.pressure_pa for step in hold_steps} == {pressure_kpa * 1000}
    assert [
        (
            round(step.conditions.load_n / KGF),
            round(step.conditions.speed_m_s / KMH),
            round(step.duration_s / 60),
        )
        for step in hold_steps
    ] == [*holds, (0, 0, 20)]


def load_fmvss(name):
    """As a function it runs in this process, where `short_holds` applies."""
    return pkgutil.resolve_name(f"protocols.fmvss139_{name}:fmvss139_{name}")


@pytest.fixture
def short_holds(monkeypatch):
    hold = Rig.hold
    monkeypatch.setattr(Rig, "hold", lambda rig, duration, **options: hold(rig, duration / 600, **options))


@pytest.mark.usefixtures("short_holds")
@pytest.mark.parametrize("name", ["endurance", "low_pressure", "high_speed"])
def test_fmvss_139_never_falls_below_its_minimums_and_awaits_inspection(run, name):
    trial = run(load_fmvss(name))
    assert trial.run.verdict == "awaiting inspection"
    assert not [event for event in trial.run.events if event.level in ("warning", "alarm")]
    assert max(state.load_n for state in trial.truth) > (0.85 if name == "high_speed" else 1) * 615 * KGF
    assert_safe_order(trial.truth)


@pytest.mark.usefixtures("short_holds")
@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"answers": ["passed"]}, "passed"),
        ({"faults": ["outlier:load@50s", "outlier:temperature@52s"], "answers": ["passed"]}, "passed"),
        ({"answers": ["tire failed"]}, "tire failed"),
        ({"faults": ["burst@55s"]}, "tire failed"),
        ({"faults": ["leak@45s+16s"]}, "tire failed"),
        ({"faults": ["emergency-stop@55s"]}, "test invalid"),
        ({"commands": {55: "pause", 56: "continue"}, "answers": ["passed"]}, "test invalid"),
        ({"commands": {48: "skip"}, "answers": ["passed"]}, "test invalid"),
        ({"faults": ["overspeed@47s+0.5s"], "answers": ["passed"]}, "test invalid"),
    ],
)
def test_verdicts(run, options, verdict):
    expect = "done" if verdict == "passed" else "failed"
    assert (
        run(
            load_fmvss("low_pressure"), rig=make_small_settings(daq=None), expect=expect, **options
        ).run.verdict
        == verdict
    )


@pytest.mark.usefixtures("short_holds")
def test_an_unattended_test_is_inspected_later(tmp_path):
    assert (
        running.run(load_fmvss("low_pressure"), tmp_path / "out", simulate=True).verdict
        == "awaiting inspection"
    )
    record = verdicts.inspect(tmp_path / "out", "Failed", operator="Shift B", note="A split in the sidewall.")
    assert record.verdict == "tire failed" and "Shift B" in record.verdict_reason
    with pytest.raises(RefusedError, match="No test"):
        verdicts.inspect(tmp_path / "out", "passed")


@pytest.mark.usefixtures("short_holds")
@pytest.mark.parametrize(("gain", "verdict"), [(0.96, "awaiting inspection"), (0.94, "tire failed")])
def test_the_final_pressure_is_compared_with_the_specified_one(run, monkeypatch, gain, verdict):
    """Every reading is low by the same factor, so the ratio to a measured start would always be 1."""

    def read_low(rig):
        reading = read(rig)
        reading.pressure = gain * 140 * u.kPa
        return reading

    read = Rig.read
    monkeypatch.setattr(Rig, "read", read_low)
    assert (
        run(load_fmvss("low_pressure"), rig=make_small_settings(daq=None), expect=None).run.verdict == verdict
    )


def test_reference_takes_are_two_loads_after_a_warm_up():
    plan = running.check("reference_takes")
    assert plan.steps[1].text == "hold 60 s"
    assert [round(step.conditions.load_n / KGF) for step in plan.steps if step.take] == [190, 380]


def test_a_list_of_surfaces_may_be_separated_either_way():
    for text in ("dry; wet", "dry,wet"):
        plan = running.check("road_surfaces", values={"surfaces": text})
        mounts = [step.text for step in plan.steps if step.text.startswith("mount")]
        assert mounts == ["mount the dry surface", "mount the wet surface"]


def test_the_quarter_car_adds_the_downforce_of_the_measured_speed(run):
    values = {"lap_time": "20 s", "top_speed": "80 km/h", "downforce": "100 kgf", "undulation": "0 mm"}
    trial = run("quarter_car", values=values)
    fastest = max(trial.truth, key=lambda state: state.speed_m_s)
    assert (fastest.speed_m_s / KMH, fastest.load_n / KGF) == pytest.approx((80, 320), rel=0.01)
    assert trial.run.drives[0].limited_s == {}


def test_the_estimated_force_is_held(run, force_model):
    trial = run("hold_force", values={"force": "310 kgf", "duration": "15 s"}, models=[force_model])
    assert max(state.load_n for state in trial.truth) / KGF == pytest.approx(310, abs=4)
    assert "no valid force estimate" in run("hold_force", expect="failed").run.reason
