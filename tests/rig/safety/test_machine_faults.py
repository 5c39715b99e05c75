"""Faults of the machine, at several phases of a run, against the simulator's true state."""

import pytest

from rig import protocol
from rig import units as u
from tests.rig.rigs import (
    KGF,
    KMH,
    STATE,
    assert_safe_order,
    find_event_time_s,
    join_event_texts,
    make_small_settings,
    single_take,
)
from tests.rig.safety.fault_helpers import assert_files_verify, at_each_phase


@at_each_phase
def test_a_burst_stops_the_machine_within_200_ms_retract_first(run, time_s):
    trial = run(single_take, faults=[f"burst@{time_s}s"], expect="failed")
    stop_events = [(when_s, name) for when_s, name in trial.simulation.plant.events if when_s >= time_s]
    assert stop_events[0][1] == "retract" and {name for _, name in stop_events} == {
        "retract",
        "shut_air",
        "brake",
    }
    assert max(find_event_time_s(trial, name, time_s) for _, name in stop_events) - time_s <= 0.2
    assert max(state.travel_m for state in trial.truth) < 0.03  # the rim stays off the drum
    assert trial.run.trip == "burst" and trial.run.at_rest and trial.truth[-1].at_rest
    assert_files_verify(trial, time_s)


@at_each_phase
@pytest.mark.parametrize("fault", ["emergency-stop", "local"])
def test_an_emergency_stop_or_local_mode_ends_the_run_and_nothing_restarts(run, fault, time_s):
    trial = run(single_take, faults=[f"{fault}@{time_s}s+0.5s"], expect="failed")
    assert trial.run.trip == fault.replace("-", " ")
    assert trial.truth[-1].at_rest and trial.truth[-1].supply_shut
    assert not any(
        name.startswith("release") for when_s, name in trial.simulation.plant.events if when_s > time_s
    )
    assert_files_verify(trial, time_s)


@at_each_phase
@pytest.mark.parametrize(("fault", "stopped_by"), [("link-lost", "watchdog"), ("frozen", "retract")])
def test_without_readings_the_machine_stops_and_its_state_is_unknown(run, fault, stopped_by, time_s):
    trial = run(single_take, faults=[f"{fault}@{time_s}s"], expect="failed")
    assert find_event_time_s(trial, stopped_by, time_s) - time_s < 2
    assert trial.simulation.plant.state.at_rest
    assert (trial.run.trip, trial.run.at_rest) == ("link", False)
    assert trial.run.reason.startswith("STOP NOT CONFIRMED")
    assert_files_verify(trial, time_s)


def test_a_link_that_recovers_confirms_the_stop_and_restarts_nothing(run):
    trial = run(single_take, faults=["link-lost@19s+3s"], expect="failed")
    assert trial.run.at_rest and trial.truth[-1].at_rest


def test_readings_that_stall_briefly_reject_the_take(run):
    trial = run(single_take, faults=["frozen@19s+0.8s"])
    assert [take.result for take in trial.run.takes] == ["rejected", "done"]


@pytest.mark.parametrize("time_s", [10, 19, 24])
@pytest.mark.parametrize("fault", ["overload", "overspeed"])
def test_an_axis_that_runs_away_is_stopped_long_before_its_limit(run, fault, time_s):
    trial = run(single_take, faults=[f"{fault}@{time_s}s"], expect="failed")
    assert trial.run.trip == fault
    assert max(state.load_n for state in trial.truth) < 600 * KGF
    assert max(state.speed_m_s for state in trial.truth) < 80 * KMH
    assert_safe_order(trial.truth)
    assert_files_verify(trial, time_s)


@pytest.mark.parametrize(
    ("table", "fault", "trip"),
    [
        ({"tire": {"max_load": "310 kgf"}}, "overload", "overload"),
        ({"sensor": {"max_speed": "51 km/h"}}, "overspeed", "overspeed"),
        ({"limits": {"max_travel": "11 mm"}}, "overload", "travel"),
        ({"tire": {"max_temperature": "30 degC"}}, "overheat", "temperature"),
    ],
)
@pytest.mark.parametrize("time_s", [17, 24])
def test_a_measured_value_past_a_limit_trips(run, table, fault, trip, time_s):
    trial = run(single_take, rig=make_small_settings(**table), faults=[f"{fault}@{time_s}s"], expect="failed")
    ((name, limit),) = table.items()
    assert trial.run.trip == trip and f"{name}.{next(iter(limit))}" in trial.run.reason
    assert_safe_order(trial.truth)
    assert_files_verify(trial, time_s)


@pytest.mark.parametrize("time_s", [6.5, 10, 19, 24])
@pytest.mark.parametrize(
    ("fault", "causes"),
    [
        ("reverse", {"reverse rotation", "drum stall"}),
        ("inverted:speed", {"reverse rotation"}),
        ("drum-stall", {"drum stall"}),
    ],
)
def test_a_drum_that_stops_or_turns_backwards_under_load_trips(run, fault, causes, time_s):
    trial = run(single_take, faults=[f"{fault}@{time_s}s"], expect="failed")
    assert trial.run.trip in causes and find_event_time_s(trial, "retract", time_s) - time_s < 3
    assert not trial.truth[-1].load_n


def test_the_tire_is_never_landed_on_a_drum_that_turns_backwards(run):
    trial = run(single_take, faults=["reverse@0.5s"], expect="failed")
    assert trial.run.trip == "reverse rotation" and not any(state.load_n for state in trial.truth)


def test_a_load_with_the_wrong_sign_trips(run):
    assert run(single_take, faults=["inverted:load@19s"], expect="failed").run.trip == "sensor range"


@pytest.mark.parametrize("name", ["load", "pressure", "speed", "temperature", "travel"])
def test_one_outlier_in_a_take_or_a_hold_has_no_effect(run, name):
    trial = run(single_take, faults=[f"outlier:{name}@19s+1s", f"outlier:{name}@24s+1s"])
    assert [take.result for take in trial.run.takes] == ["done"]
    assert not join_event_texts(trial, "warning") + join_event_texts(trial, "alarm")


def test_a_gauge_that_shows_a_burst_and_recovers_does_not_fail_the_tire(run):
    trial = run(single_take, faults=["inverted:pressure@19s+0.6s"], expect="failed")
    assert trial.run.trip == "sensor range" and "Check the gauge" in trial.run.reason


def test_a_thermometer_without_a_value_stops_gently_and_the_stop_is_confirmed(run):
    trial = run(single_take, faults=["nan:temperature@19s"], expect="failed")
    assert (trial.run.trip, trial.run.at_rest) == ("signal lost", True) and "temperature" in trial.run.reason
    assert not trial.truth[-1].supply_shut


@protocol
def capped_hold(rig):
    rig.reach(**STATE)
    rig.cap()
    rig.hold(40 * u.s)


def test_capped_air_that_heats_past_its_limit_trips(run):
    rig = make_small_settings(tire={"max_pressure": "210 kPa"})
    assert run(capped_hold, rig=rig, faults=["overheat@20s"], expect="failed").run.trip == "overpressure"


@pytest.mark.parametrize("time_s", [0, 25])
def test_a_slow_leak_of_capped_air_trips(run, time_s):
    trial = run(capped_hold, faults=[f"leak@{time_s}s"], expect="failed")
    assert (
        trial.run.trip == "leak" and min(state.pressure_pa for state in trial.truth if state.load_n) > 175e3
    )
    assert_safe_order(trial.truth)


def test_a_tire_that_was_flat_from_the_start_is_never_loaded(run):
    @protocol
    def delayed_take(rig):
        rig.hold(1 * u.s)
        single_take(rig)

    trial = run(delayed_take, faults=["burst@0s"], expect="failed")
    assert not any(state.load_n for state in trial.truth) and trial.truth[-1].supply_shut
