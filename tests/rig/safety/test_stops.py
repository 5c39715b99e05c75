"""Stop sequences that are interrupted, escalated or not confirmed."""

import pytest

from rig import protocol
from rig import units as u
from rig.machine.composite import CompositeMachine
from tests.rig.rigs import (
    KGF,
    KMH,
    STATE,
    find_event_time_s,
    get_state_at,
    join_event_texts,
    single_take,
)
from tests.rig.safety.fault_helpers import at_each_phase


def test_an_axis_that_climbs_during_a_gentle_stop_makes_it_urgent(run, mocker):
    set_setpoint = CompositeMachine.send_setpoint

    def set_wrong_load(machine, name, value):
        set_setpoint(machine, name, 600 * KGF if (name, value) == ("load", 0.0) else value)

    mocker.patch.object(CompositeMachine, "send_setpoint", set_wrong_load)

    @protocol
    def long_hold(rig):
        rig.reach(**STATE)
        rig.hold(60 * u.s)

    trial = run(long_hold, commands={20: "stop"}, expect="failed")
    assert trial.run.trip == "uncommanded motion" and find_event_time_s(trial, "retract", 20) < 20.6


def test_a_drum_that_ignores_the_brake_is_left_to_the_watchdog(run, mocker):
    mocker.patch.object(CompositeMachine, "brake_drum")
    trial = run(single_take, faults=["overspeed@19s"], expect="failed")
    assert "The heartbeat ends" in join_event_texts(trial, "alarm")
    assert find_event_time_s(trial, "watchdog") - find_event_time_s(trial, "retract", 19) < 3
    assert trial.run.at_rest and trial.truth[-1].at_rest


@pytest.mark.parametrize("delay_s", [1, 10, 13, 15, 20])
def test_a_late_setpoint_changes_neither_a_take_nor_a_stop(run, delay_s):
    trial = run(single_take, faults=[f"late-write@7s+{delay_s}s"], commands={21: "stop"}, expect="stopped")
    assert all(abs(state.load_n - 300 * KGF) < 20 * KGF for state in trial.truth if 16 < state.time_s < 21)
    trial.simulation.clock.sleep_until(60)
    assert trial.simulation.plant.state.at_rest and find_event_time_s(trial, "watchdog") > 21


@pytest.mark.parametrize("time_s", [10, 19, 24])
def test_a_jammed_carriage_raises_an_alarm_and_the_drum_is_still_stopped(run, time_s):
    trial = run(single_take, faults=[f"jam@{time_s}s"], commands={time_s + 1: "stop"}, expect="failed")
    assert "STOP NOT CONFIRMED (retract)" in join_event_texts(trial, "alarm") and not trial.run.at_rest
    assert trial.truth[-1].speed_m_s == 0


@at_each_phase
def test_the_operators_stop_is_gentle_and_a_second_does_not_cut_it_short(run, time_s):
    trial = run(single_take, commands={time_s: "stop", time_s + 0.2: "stop"}, expect="stopped")
    assert get_state_at(trial, find_event_time_s(trial, "brake", time_s)).speed_m_s < 0.5 * KMH
    assert trial.truth[-1].at_rest and not trial.truth[-1].supply_shut
    assert "will not be cut short" in join_event_texts(trial, "info")


def test_a_burst_during_a_gentle_stop_makes_it_an_urgent_one(run):
    trial = run(single_take, commands={19: "stop"}, faults=["burst@19.3s"], expect="failed")
    assert find_event_time_s(trial, "shut_air") - 19.3 <= 0.2 and "Burst" in trial.run.reason


def test_a_fault_in_the_controller_itself_still_ends_at_rest(run, mocker):
    mocker.patch("rig.control.takes.TakeExecutor.record_take", side_effect=KeyError("a bug"))
    trial = run(single_take, expect="failed")
    assert trial.run.trip == "error" and trial.truth[-1].at_rest
