"""`rig.drive` with a Python model, and the rules that hold for every kind of model."""

import math
import time
from itertools import pairwise

import numpy as np
import pytest

from acquisition.errors import RefusedError
from rig import protocol, settings
from rig import units as u
from rig.jobs import running
from rig.simulator import Simulation
from tests.rig.instrument_fixtures import make_custom_rig_text
from tests.rig.rigs import KGF, KMH, STATE, assert_safe_order, make_small_settings
from tests.rig.scripting.drive.helpers import assert_gentle_stop, get_final_state, prefix_reach, read_cycles


@pytest.mark.parametrize("rate_hz", [5, 20, 100])
def test_the_true_state_follows_the_model_and_the_take_records_it(run, rate_hz):
    def add_downforce(reading):
        speed = (50 + 4 * min(reading.time.m_as("s"), 3)) * u.kph
        return {"load": (200 + reading.speed.m_as("kph") ** 2 / 25) * u.kgf, "speed": speed}

    @protocol
    def drive_lap(rig):
        rig.reach(**STATE)
        rig.drive(add_downforce, 6 * u.s, rate=rate_hz * u.Hz, label="lap")

    trial = run(drive_lap)
    state, (take,), (drive,), cycles = (
        get_final_state(trial),
        trial.takes,
        trial.run.drives,
        read_cycles(trial),
    )
    assert (state.speed_m_s / KMH, state.load_n / KGF) == pytest.approx((62, 200 + 62**2 / 25), rel=0.01)
    assert (take.label, take.duration_s, take.trainable) == ("lap", 6, True)
    assert (drive.cycle_count, drive.missed_count, len(cycles)) == (6 * rate_hz, 0, 6 * rate_hz)
    assert drive.period.median_s == pytest.approx(1 / rate_hz)
    assert all(0 <= int(row["sample"]) - take.first_sample <= 60_000 for row in cycles)
    assert [float(row["load_request [kgf]"]) for row in cycles] == pytest.approx(
        [200 + float(row["speed [km/h]"]) ** 2 / 25 for row in cycles]
    )


def test_a_step_is_ramped_and_the_limited_time_is_recorded(run):
    @protocol
    def step_load(rig):
        rig.reach(**STATE)
        rig.drive(lambda reading: {"load": 500 * u.kgf, "speed": None}, 4 * u.s)

    assert "will lag for 1.95 s" in running.check(step_load).warnings[0]
    trial = run(step_load)
    assert np.diff([float(row["load_set [kgf]"]) for row in read_cycles(trial)]).max() == pytest.approx(5)
    assert trial.run.drives[0].limited_s == {"load": pytest.approx(2, abs=0.06)}


def test_a_model_lands_and_lifts_the_tire_in_the_safe_order(run):
    def lift_briefly(reading):
        load_kgf = 0 if 18 < reading.time.m_as("s") < 22 else 300
        return {"load": load_kgf * u.kgf, "pressure": 210 * u.kPa, "speed": 40 * u.kph}

    @protocol
    def from_rest(rig):
        rig.drive(lift_briefly, 45 * u.s)

    trial = run(from_rest)
    assert_safe_order(trial.truth)
    landings = [now for before, now in pairwise(trial.truth) if now.load_n and not before.load_n]
    assert len(landings) == 2 and landings[0].pressure_pa > 205e3
    assert get_final_state(trial).load_n / KGF == pytest.approx(300, abs=3)
    assert trial.run.drives[0].cycle_count == len(read_cycles(trial)) == 900


def test_a_further_axis_moves_only_while_the_tire_rolls(run):
    @protocol
    def stop_with_camber(rig):
        rig.reach(**STATE | {"speed": 5 * u.kph})
        sleep_once = lambda reading: {"camber": 4 * u.deg, "speed": (0 if reading.time else 5) * u.kph}  # noqa: E731
        rig.drive(sleep_once, 8 * u.s)

    cycles = read_cycles(run(stop_with_camber, rig=settings.parse_settings(make_custom_rig_text())))
    speeds = {row["speed_set [km/h]"] for row in cycles if float(row["camber_set [deg]"]) < 4}
    assert speeds == {"5.0"} and cycles[-1]["speed_set [km/h]"] == "0.0"


def test_a_burst_trips_while_the_model_sets_the_pressure(run):
    @protocol
    def vary_pressure(rig):
        rig.reach(**STATE)
        rig.drive(lambda reading: {"pressure": (220 - 20 * math.cos(reading.time.m / 3)) * u.kPa}, 30 * u.s)

    assert get_final_state(run(vary_pressure)).pressure_pa > 225e3
    assert run(vary_pressure, faults=["burst@25s"], expect="failed").run.trip in ("burst", "leak")


BAD_ANSWERS = [
    ({"load": 3000 * u.kgf}, "the load of 3000 kgf is past the limit"),
    ({"load": -5 * u.kgf}, "the load of -5 kgf is negative"),
    ({"pressure": 20 * u.kPa}, "but the pressure is 20 kPa"),
    ({"load": math.nan * u.kgf}, "load is nan kgf"),
    ({"load": 3 * u.m}, "load is 3 m, which is not a load"),
    ({"load": 300}, "load is 300, which has no unit"),
    ({"laod": 300 * u.kgf}, "'laod' is not an axis"),
    (None, "the model returned None"),
]


@pytest.mark.parametrize(("answer", "cause"), BAD_ANSWERS)
def test_a_bad_answer_is_refused_by_the_dry_run_or_else_stops_gently(run, answer, cause):
    is_hidden = False

    @protocol
    def give_bad_answer(rig):
        rig.reach(**STATE)
        is_good = is_hidden and rig.is_dry_run
        rig.drive(lambda reading: {} if is_good or reading.time < 1 * u.s else answer, 3 * u.s)

    with pytest.raises(RefusedError, match=cause):
        running.check(give_bad_answer)
    is_hidden = True
    trial = run(give_bad_answer, expect="failed")
    assert_gentle_stop(trial, cause)
    assert max(state.load_n for state in trial.truth) < 305 * KGF


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("1 / 0", "line 9: ZeroDivisionError"),
        ("rig.hold(1 * u.s)", "line 9: A model may only read"),
        ("psutil.Process().kill()", "its process died"),
        ("psutil.Process().suspend()", "the model fail_late gave no answer for 1 s"),
        ("raise SystemExit", "the script exited inside its model"),
    ],
)
def test_a_failed_killed_or_frozen_model_ends_at_rest(run, script, action, cause):
    body = f"""
        import psutil
        def fail_late(reading):
            if reading.time > 1 * u.s and not rig.is_dry_run:
                {action}
            return {{}}
        try:
            rig.drive(fail_late, 3 * u.s)
        except Exception:
            rig.reach(load=500 * u.kgf)
    """
    assert_gentle_stop(run(script(prefix_reach(body)), expect="failed"), cause)


def test_a_late_answer_holds_the_setpoint_and_is_counted(tmp_path):
    @protocol
    def slow_once(rig):
        def sleep_once(reading):
            if reading.time == 1 * u.s and not rig.is_dry_run:
                time.sleep(0.4)
            return {"load": (300 + 10 * reading.time.m) * u.kgf}

        rig.reach(**STATE)
        rig.drive(sleep_once, 3 * u.s)

    simulation = Simulation(make_small_settings(), pace=1000)
    record = running.run(slow_once, tmp_path / "out", simulate=simulation)
    cycles = read_cycles(type("Trial", (), {"run": record}))
    assert [row["missed"] for row in cycles[20:24]] == ["1"] * 4
    assert len({row["load_set [kgf]"] for row in cycles[19:24]}) == 1
    assert record.drives[0].missed_count == sum(row["missed"] == "1" for row in cycles)
    assert record.drives[0].latency.max_s >= 0.4 and float(cycles[-1]["load_set [kgf]"]) > 325


class Ramp:
    def __init__(self):
        self.loads_kgf = [300]

    def __call__(self, reading):
        self.loads_kgf.append(self.loads_kgf[-1] + 1)
        return {"load": self.loads_kgf[-1] * u.kgf}


class RampWithReset(Ramp):
    def reset(self):
        self.loads_kgf = [300]


def make_ramp_function():
    load_kgf = 300

    def ramp_load(reading):
        nonlocal load_kgf
        load_kgf += 1
        return {"load": load_kgf * u.kgf}

    return ramp_load


@pytest.mark.parametrize("make_model", [Ramp, RampWithReset, make_ramp_function])
@pytest.mark.parametrize("commands", [{19: "pause", 21: "continue"}, {19: "redo"}])
def test_a_pause_or_a_redo_starts_again_with_the_model_reset(run, make_model, commands):
    @protocol
    def ramp_load(rig):
        rig.reach(**STATE)
        rig.drive(make_model(), 5 * u.s)

    trial = run(ramp_load, commands=commands)
    assert [take.result for take in trial.run.takes] == ["rejected", "done"]
    cycles = read_cycles(trial, 1)
    assert [float(row["load_request [kgf]"]) for row in cycles] == list(range(301, 401))
    assert float(cycles[0]["time [s]"]) == 0 and float(cycles[0]["load [kgf]"]) == pytest.approx(300, abs=10)


def test_a_resume_repeats_the_interrupted_drive_from_the_end_state_of_the_completed_one(run):
    @protocol
    def two_drives(rig):
        rig.reach(**STATE)
        rig.drive(Ramp(), 3 * u.s)
        rig.drive(lambda reading: {"speed": (50 + reading.time.m) * u.kph}, 5 * u.s)

    assert len(run(two_drives, commands={22: "stop"}, expect="stopped").run.drives) == 2
    trial = run(two_drives, resume=True)
    (drive,), cycles = trial.run.drives, read_cycles(trial)
    assert (drive.take, drive.cycle_count, cycles[0]["load_set [kgf]"]) == (2, 100, "360.0")


def test_a_model_gets_an_estimate_only_while_its_status_is_ok(run, force_model):
    forces = []

    @protocol
    def collect_estimates(rig):
        rig.reach(**STATE)
        rig.drive(lambda reading: forces.append(reading.estimates.force) or {}, 8 * u.s)

    trial = run(collect_estimates, models=[force_model], faults=["flat-lead@20s"], expect="failed")
    dry_forces, first_forces, last_force = forces[:160], forces[160:200], forces[-1]
    assert set(dry_forces) == {None} and last_force is None
    assert [force.m_as("kgf") for force in first_forces] == pytest.approx([300] * 40, abs=10)
    assert float(read_cycles(trial)[0]["force_estimate [kgf]"]) == pytest.approx(first_forces[0].m_as("kgf"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dict, 1 * u.s", "Give an instance"),
        ("{}, 1 * u.s", "must be a function"),
        ("'absent.fmu', 1 * u.s", "absent.fmu cannot be read"),
        ("len, 1 * u.s, rate=200 * u.Hz", "rate is 200 Hz, but must be from 1 to 100 Hz"),
        ("len, 1 * u.s, rate=50", "has no unit"),
        ("len, 1 * u.s, timeout=60 * u.s", "timeout is 60 s"),
        ("len, 1 * u.s, parameters={'mass': 1}", "parameters does not apply to a Python model"),
        ("lambda reading: {'load': 3 * u.N}, 1 * u.s", "too small for the rig to hold"),
    ],
)
def test_a_bad_argument_is_refused_with_its_line(script, arguments, cause):
    with pytest.raises(RefusedError, match=f"line 6: .*{cause}"):
        running.check(script(prefix_reach(f"rig.drive({arguments})")))


def test_an_axis_that_is_set_by_hand_cannot_be_driven(script):
    rig = make_small_settings(machine={"pressure": {"link": "hand"}})
    with pytest.raises(RefusedError, match="set by hand or capped on this rig, so it cannot follow a model"):
        running.check(script("rig.drive(lambda reading: {'pressure': 2 * u.bar}, 1 * u.s)"), rig)
