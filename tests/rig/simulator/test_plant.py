import errno
import subprocess
import sys
from itertools import pairwise

import pytest

from acquisition.daq.interface import DaqLostError, DaqOverrunError
from acquisition.errors import RefusedError
from rig.clock import RealClock, VirtualClock
from rig.machine.interface import MachineError
from rig.simulator import Simulation
from rig.simulator.faults import Fault


def advance_time(simulation, duration_s):
    simulation.clock.sleep_until(simulation.clock.get_time_s() + duration_s)
    return simulation.plant.state


def test_connecting_moves_nothing_and_setpoints_wait_for_a_release():
    simulation = Simulation()
    machine = simulation.connect()
    machine.send_setpoint("load", 3000)
    machine.send_setpoint("speed", 10)
    assert advance_time(simulation, 10).at_rest
    assert machine.simulated
    assert machine.read().retracted


def test_axes_follow_within_their_rates_and_settle(start_rolling):
    simulation, states = Simulation(), []
    simulation.plant.watchers.append(states.append)
    start_rolling(simulation, 9000, 250e3, 60)
    assert simulation.plant.state[1:4] == pytest.approx((9000, 250e3, 60), rel=1e-3)
    steps = list(pairwise(states))
    assert max(new.speed_m_s - old.speed_m_s for old, new in steps) / 0.02 == pytest.approx(15 / 3.6)
    assert max(new.pressure_pa - old.pressure_pa for old, new in steps) / 0.02 == pytest.approx(
        30e3, rel=0.01
    )


def test_zero_lifts_the_tire_and_stops_the_drum(start_rolling):
    simulation = Simulation()
    machine = start_rolling(simulation)
    machine.send_setpoint("load", 0)
    machine.send_setpoint("speed", 0)
    assert advance_time(simulation, 0.2).load_n > 2000
    assert advance_time(simulation, 10).at_rest
    assert advance_time(simulation, 0).pressure_pa == pytest.approx(200e3, rel=0.01)


def test_a_stop_holds_against_another_client_until_released(start_rolling):
    simulation = Simulation()
    machine, guard = start_rolling(simulation), simulation.connect()
    guard.retract_tire()
    assert advance_time(simulation, 0.1).load_n == 0
    machine.send_setpoint("load", 3000)
    machine.release_axis("load")
    assert advance_time(simulation, 5).load_n == 0
    machine.send_setpoint("load", 3000)
    assert advance_time(simulation, 8).load_n == pytest.approx(3000, rel=0.01)


def test_capped_pressure_follows_the_gas_law(start_rolling):
    simulation = Simulation()
    start_rolling(simulation, 6000, 200e3, 40).shut_air()
    cold, hot = simulation.plant.state, advance_time(simulation, 1200)
    assert hot.temperature_k > cold.temperature_k + 30
    ratio = (hot.pressure_pa + 101_325) / (cold.pressure_pa + 101_325)
    assert ratio == pytest.approx(hot.temperature_k / cold.temperature_k, rel=1e-4)


def test_in_a_burst_the_force_loop_drives_the_rim_into_the_drum(start_rolling):
    simulation = Simulation(faults=["burst@20s"])
    start_rolling(simulation)
    assert advance_time(simulation, 0.3).load_n < 2000
    flat = advance_time(simulation, 4)
    assert flat.pressure_pa < 10e3
    assert flat.travel_m > 0.069


def test_a_regulator_hides_a_leak_that_a_capped_tire_shows(start_rolling):
    simulation = Simulation(faults=["leak@0s"])
    machine = start_rolling(simulation)
    assert advance_time(simulation, 30).pressure_pa > 199e3
    machine.shut_air()
    assert advance_time(simulation, 30).pressure_pa < 180e3


@pytest.mark.parametrize(
    ("fault", "field", "above"),
    [("overheat", "temperature_k", 330), ("overload", "load_n", 14e3), ("overspeed", "speed_m_s", 50)],
)
def test_a_runaway_goes_on_until_it_is_stopped(start_rolling, fault, field, above):
    simulation = Simulation()
    machine = start_rolling(simulation)
    simulation.plant.inject_fault(fault)
    assert getattr(advance_time(simulation, 10), field) > above
    machine.retract_tire()
    machine.brake_drum()
    assert advance_time(simulation, 10).at_rest


def test_a_jammed_carriage_never_confirms(start_rolling):
    simulation = Simulation(faults=["jam@20s"])
    machine = start_rolling(simulation)
    machine.retract_tire()
    assert advance_time(simulation, 10).load_n > 2900
    assert machine.read().retracted is False


def test_the_watchdog_stops_a_machine_that_is_not_fed(start_rolling):
    simulation = Simulation()
    machine = start_rolling(simulation)
    machine.arm_watchdog(1.5)
    for _ in range(5):
        assert advance_time(simulation, 1).load_n > 2900
        machine.feed_watchdog()
    assert advance_time(simulation, 1.7).load_n == 0
    assert advance_time(simulation, 3).at_rest
    assert machine.read().watchdog_tripped
    assert machine.read().supply_shut


@pytest.mark.parametrize("watchdog", [True, False])
def test_a_disarmed_or_absent_watchdog_stops_nothing(start_rolling, watchdog):
    simulation = Simulation(watchdog=watchdog)
    machine = start_rolling(simulation)
    machine.arm_watchdog(1)
    if watchdog:
        machine.arm_watchdog(0)
    assert machine.has_watchdog == watchdog
    assert advance_time(simulation, 10).load_n > 2900


def test_nothing_restarts_after_an_emergency_stop(start_rolling):
    simulation = Simulation(faults=["emergency-stop@20s+5s"])
    machine = start_rolling(simulation)
    assert advance_time(simulation, 3).at_rest
    assert machine.read().emergency_stop
    with pytest.raises(MachineError, match="emergency stop"):
        machine.release_axis("speed")
    assert advance_time(simulation, 20).at_rest
    assert not machine.read().emergency_stop


def test_local_mode_refuses_setpoints_but_executes_stops(start_rolling):
    simulation = Simulation(faults=["local@10s"])
    machine = start_rolling(simulation)
    assert machine.read().local
    with pytest.raises(MachineError, match="local mode"):
        machine.send_setpoint("load", 100)
    machine.retract_tire()
    assert advance_time(simulation, 1).load_n == 0


@pytest.mark.parametrize("fault", ["frozen", "link-lost"])
def test_readings_age_while_frozen_or_unreachable(start_rolling, fault):
    simulation = Simulation(faults=[f"{fault}@20.1s+3s"])
    machine = start_rolling(simulation)
    fresh = machine.read()
    advance_time(simulation, 2)
    stale = machine.read()
    assert (stale.load_n, stale.ages_s["load"], bool(stale.errors)) == (fresh.load_n, 2, fault == "link-lost")
    advance_time(simulation, 2)
    assert not any(machine.read().ages_s.values())


def test_an_overrun_happens_once_and_the_daq_restarts():
    daq = Simulation(faults=["overrun@1s"]).daq
    daq.start()
    daq.read(9000)
    with pytest.raises(DaqOverrunError):
        daq.read(2000)
    daq.start()
    assert daq.read(5000).shape == (8, 5000)


def test_a_late_reader_overruns_the_buffer():
    simulation = Simulation()
    simulation.daq.start()
    advance_time(simulation, 10.1)
    with pytest.raises(DaqOverrunError):
        simulation.daq.read(100)


@pytest.mark.parametrize("fault", ["unplug", "stall"])
def test_a_lost_daq_raises(fault):
    daq = Simulation(faults=[f"{fault}@1s"]).daq
    daq.start()
    with pytest.raises(DaqLostError) as raised:
        daq.read(12_000)
    assert not isinstance(raised.value, DaqOverrunError)


def test_the_disk_fills_on_time():
    simulation = Simulation(faults=["disk_full@1min"])
    with simulation.open_instruments() as instruments:
        instruments.check_disk()
        advance_time(simulation, 60)
        with pytest.raises(OSError) as raised:
            instruments.check_disk()
    assert raised.value.errno == errno.ENOSPC


def test_a_crash_ends_the_process_with_no_clean_up():
    script = (
        "from rig.simulator import Simulation\n"
        "try: Simulation(faults=['crash@0s']).connect().read()\n"
        "finally: print('cleaned up')"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (1, b"", b"")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("brust@2s", "Did you mean 'burst'"),
        ("burst", "burst@20s"),
        ("burst@20", "unit"),
        ("nan@1s", "nan:load"),
        ("hum@-1s", "0 s or later"),
    ],
)
def test_a_malformed_fault_is_refused(text, message):
    with pytest.raises(RefusedError, match=message):
        Fault.from_text(text)


def test_a_machine_without_arm_watchdog_has_its_own_timeout_but_does_not_trip_at_rest(
    edit_template, start_rolling
):
    simulation = Simulation(edit_template(('arm_watchdog = "SYST:WDOG {}"', "")))
    simulation.connect().feed_watchdog()
    advance_time(simulation, 5)
    machine = start_rolling(simulation)
    assert not machine.read().watchdog_tripped
    machine.feed_watchdog()
    assert advance_time(simulation, 1.9).load_n > 2900
    assert advance_time(simulation, 0.4).load_n == 0


@pytest.mark.realtime
def test_a_paced_clock_is_no_faster_than_its_pace():
    wall, clock = RealClock(), VirtualClock(pace=20)
    for step in range(1, 41):
        clock.sleep_until(step / 10)
    assert clock.get_time_s() == 4
    assert wall.get_time_s() >= 0.2
