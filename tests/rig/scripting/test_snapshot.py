"""A run executes and records the bytes that the dry run read."""

import pickle
import shutil

import pytest

from acquisition.errors import RefusedError
from rig.jobs import instruments, running, verifying
from rig.simulator import Simulation
from tests.rig.rigs import KGF, make_small_settings

INFLATE = "rig.reach(pressure=200 * u.kPa)"


def write_trace(path, load_kgf):
    path.write_text(f"time [s],load [kgf]\n0,{load_kgf}\n1,{load_kgf}\n")
    return path


def list_notes(record):
    return [event.text for event in record.events if event.level == "note"]


def get_max_load_kgf(trial):
    return round(max(state.load_n for state in trial.truth) / KGF, -1)


def test_a_checked_plan_runs_and_records_its_own_bytes_after_every_file_is_edited(run, script, tmp_path):
    trace, helper = write_trace(tmp_path / "lap.csv", 150), tmp_path / "helper.py"
    helper.write_text("NAME = 'checked'")
    (tmp_path / "own.txt").write_text("checked too")
    body = f"import helper\n{INFLATE}\nrig.follow({str(trace)!r})\n"
    body += "rig.note(helper.NAME)\nrig.note(own.read_text())"
    path = script(body, "own=__import__('pathlib').Path()")
    originals = [file.read_bytes() for file in (path, helper, trace)]
    plan = running.check(path, make_small_settings(), {"own": tmp_path / "own.txt"})
    script("rig.reach(load=900 * u.kgf)")
    write_trace(trace, 900)
    helper.write_text("NAME = 'edited'")
    (tmp_path / "own.txt").unlink()

    trial = run(pickle.loads(pickle.dumps(plan)))
    assert (get_max_load_kgf(trial), list_notes(trial.run)) == (150, ["checked", "checked too"])
    stored_paths = ("protocol.py", "modules/helper.py", "inputs/lap.csv")
    assert [(trial.run.directory / name).read_bytes() for name in stored_paths] == originals
    assert set(trial.run.checksums) == {*stored_paths, "rig.toml", "inputs/own-own.txt"}


def test_an_edit_during_the_confirmation_or_the_run_changes_nothing(script, tmp_path):
    trace = write_trace(tmp_path / "lap.csv", 150)
    simulation, loads_n = Simulation(make_small_settings()), []
    simulation.plant.watchers.append(lambda state: loads_n.append(state.load_n) or write_trace(trace, 900))
    running.run("lap_replay", tmp_path / "out", simulate=simulation, values={"trace": trace})
    assert max(loads_n) / KGF == pytest.approx(150, abs=2)


def test_a_plan_is_refused_if_the_rig_file_has_changed(tmp_path):
    instruments.init(tmp_path)
    rig_path = tmp_path / "rig.toml"
    plan = running.check("load_sweep", rig_path)
    rig_path.write_bytes(rig_path.read_bytes().replace(b'"250 km/h"', b'"40 km/h"'))
    with pytest.raises(RefusedError, match="rig file has changed since the dry run"):
        running.run(plan, tmp_path / "out", rig=rig_path, simulate=True)


def test_a_file_that_only_the_run_needs_is_recorded_when_it_is_read(run, script, tmp_path):
    trace = write_trace(tmp_path / "hot.csv", 200)
    path = script(f"{INFLATE}\nif rig.ask('Hot?', ['no', 'yes']) == 'yes':\n    rig.follow({str(trace)!r})")
    trial = run(path, answers=["yes"])
    assert [file.stored_path for file in trial.run.files] == ["inputs/hot.csv"]
    assert (trial.run.directory / "inputs" / "hot.csv").read_bytes() == trace.read_bytes()
    assert {finding.condition for finding in verifying.verify(trial.campaign.directory)} == {"ok"}


def test_a_file_that_the_script_generates_is_read_each_time(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = """
        for load in (200, 300):
            with open("generated.csv", "w") as file:
                file.write(f"time [s],load [kgf]\\n0,{load}\\n1,{load}\\n")
            rig.follow("generated.csv")
    """
    plan = running.check(script(body))
    assert [round(step.conditions.load_n / KGF) for step in plan.steps if step.take] == [200, 300]
    assert not plan.call.snapshot.inputs


def test_each_check_imports_the_current_version_of_a_package_beside_the_script(script, tmp_path):
    (tmp_path / "shared_steps").mkdir()
    path = script("from shared_steps.names import NAME\nimport statistics\nrig.note(NAME)")
    for name in ("one", "two"):
        (tmp_path / "shared_steps" / "names.py").write_text(f"NAME = {name!r}")
        plan = running.check(path)
        assert plan.steps[0].text == f"note: {name}"
    assert list(plan.call.snapshot.modules) == ["shared_steps.names"]
    shutil.rmtree(tmp_path / "shared_steps")
    assert list_notes(running.run(plan, tmp_path / "out", simulate=True)) == ["two"]


@pytest.mark.parametrize(
    ("directory", "protocol", "rig_path"),
    [
        (".", "lab/protocols/fmvss139_endurance.py", None),
        (".", "fmvss139_endurance", "lab/rig.toml"),
        ("lab", "fmvss139_endurance", None),
        ("lab/protocols", "fmvss139_endurance", None),
    ],
)
def test_a_laboratorys_edited_copies_replace_the_shipped_ones(
    tmp_path, monkeypatch, directory, protocol, rig_path
):
    instruments.init(tmp_path / "lab")
    for name, old, new in [
        ("_fmvss139", b"20 * u.min", b"25 * u.min"),
        ("fmvss139_endurance", b", 24)", b", 26)"),
    ]:
        path = tmp_path / "lab" / "protocols" / f"{name}.py"
        path.write_bytes(path.read_bytes().replace(old, new))
    monkeypatch.chdir(tmp_path / directory)
    assert {"hold 25 min", "hold 26 h"} <= {step.text for step in running.check(protocol, rig_path).steps}


def test_a_name_with_two_different_copies_is_refused(tmp_path, monkeypatch):
    instruments.init(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "load_sweep.py").write_text("print('an unrelated program')")
    assert running.check("load_sweep").call.snapshot.path.parent.name == "protocols"
    (tmp_path / "load_sweep.py").write_text("# another version of the protocol")
    with pytest.raises(RefusedError, match="ambiguous"):
        running.check("load_sweep")
