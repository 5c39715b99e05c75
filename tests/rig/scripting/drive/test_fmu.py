"""`rig.drive` with a compiled FMU."""

import math
import tempfile

import pytest

from acquisition.errors import RefusedError
from rig.jobs import running
from tests.rig.rigs import KMH
from tests.rig.scripting.drive.helpers import assert_gentle_stop, get_final_state, prefix_reach, read_cycles


def make_body(fmu, options=""):
    return prefix_reach(f"rig.drive({str(fmu)!r}, 5 * u.s, {options})")


@pytest.mark.parametrize("version", [2, 3])
def test_the_true_state_follows_an_fmu_that_a_pause_resets(run, script, build_fmu, version):
    fmu = build_fmu(version, output="Fz", speed="vx")
    options = "variables={'Fz': 'load', 'vx': 'speed'}, parameters={'weight': 3.2 * u.kN}"
    trial = run(script(make_body(fmu, options)), commands={19: "pause", 21: "continue"})
    final_load_n = 3200 + 4 * (50 * KMH) ** 2
    assert get_final_state(trial).load_n == pytest.approx(final_load_n, rel=0.005)
    loads_n = [9.80665 * float(row["load_request [kgf]"]) for row in read_cycles(trial, 1)]
    lag_n = [(final_load_n - 3000) * math.pow(0.95, index + 1) for index in range(100)]
    assert loads_n == pytest.approx([final_load_n - lag for lag in lag_n], abs=3)
    assert (trial.run.directory / "inputs" / "car.fmu").read_bytes() == fmu.read_bytes()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(1, "its process died"), (2, "car.fmu gave no answer"), (3, "DoStep failed"), (4, "the load is nan")],
)
def test_a_crashed_frozen_or_failed_fmu_ends_at_rest(
    run, script, build_fmu, tmp_path, monkeypatch, fault, cause
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    trial = run(script(make_body(build_fmu(), f"parameters={{'fault': {fault}}}")), expect="failed")
    assert_gentle_stop(trial, cause)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("build_options", "options", "cause"),
    [
        ({"unit": "mm"}, "", "load_set is 1 mm, which is not a load"),
        ({"unit": ""}, "", "load_set has no unit"),
        ({"output": "Fz"}, "", "car.fmu sets no axis"),
        ({"output": "camber_set"}, "", "'camber' is not an axis"),
        ({"output": "speed_set"}, "", "which is not a speed"),
        ({"speed": "vx"}, "", "input vx has no source"),
        ({"kind": "ModelExchange"}, "", "must be exported for co-simulation"),
        ({}, "variables={'Fz': 'load'}", "the model has no 'Fz'"),
        ({}, "parameters={'wieght': 3 * u.kN}", "has no 'wieght'.*weight"),
        ({}, "parameters={'weight': 3000}", "has no unit"),
        ({}, "parameters={'weight': 30 * u.kN}", r"at 0\.\d+ s of the drive, the load .* is past the limit"),
    ],
)
def test_an_fmu_that_does_not_fit_is_refused(script, build_fmu, build_options, options, cause):
    with pytest.raises(RefusedError, match=cause):
        running.check(script(make_body(build_fmu(**build_options), options)))


def test_a_file_that_is_no_fmu_is_refused(script, tmp_path):
    (tmp_path / "car.fmu").write_text("model")
    with pytest.raises(RefusedError, match=r"car\.fmu is not a readable FMU"):
        running.check(script(make_body(tmp_path / "car.fmu")))
