"""The simulator with a rig file's own axes, signals, limits and channels, and with imperfect gauges."""

from itertools import pairwise
from math import isnan, radians

import pytest

from acquisition.errors import RefusedError
from rig import settings
from rig.simulator import Simulation
from rig.simulator.gauges import Gauge
from tests.rig.instrument_fixtures import make_custom_rig_text


@pytest.fixture(scope="module")
def custom_rig():
    return settings.parse_settings(make_custom_rig_text())


def read_for(simulation, machine, duration_s):
    readings = []
    for _ in range(round(duration_s / 0.05)):
        simulation.clock.sleep_until(simulation.clock.get_time_s() + 0.05)
        readings.append(machine.read())
    return readings


def test_a_custom_axis_follows_and_each_signal_is_inside_its_limits(custom_rig, start_rolling):
    simulation = Simulation(custom_rig)
    machine = simulation.connect()
    machine.send_setpoint("camber", radians(-3))
    start_rolling(simulation)
    machine.observe_samples(simulation.daq.start(), simulation.daq.read(500))
    reading = machine.read()
    assert list(reading.values) == list(custom_rig.signals)
    assert reading.values["camber"] == pytest.approx(radians(-3), abs=1e-4)
    assert reading.values["ambient"] == 296.15
    true_force_n = simulation.plant.state.signals["spindle_force"]
    assert reading.values["spindle_force"] == pytest.approx(true_force_n, abs=0.1)
    assert 15 < true_force_n < 40
    assert (reading.typed, reading.errors) == ({"tread"}, {})


def test_a_rig_file_larger_than_the_default_machine_is_simulated_to_its_limits(edit_template, start_rolling):
    limits = ('"1400 kgf"', '"9000 kgf"'), ('"1000 kgf"', '"8000 kgf"'), ('"100 kgf/s"', '"900 kgf/s"')
    pressures = ('"400 kPa"', '"1000 kPa"'), ('"380 kPa"', '"900 kPa"'), ('"100 kPa"', '"700 kPa"')
    simulation = Simulation(edit_template(*limits, *pressures))
    start_rolling(simulation, 78_000, 900e3, 20)
    assert simulation.plant.state[1:4] == pytest.approx((78_000, 900e3, 20), rel=0.01)
    assert simulation.plant.state.travel_m < 0.031


def test_nan_ages_only_its_own_signal(custom_rig):
    simulation = Simulation(custom_rig, faults=["nan:ambient@1s+2s"])
    readings = read_for(simulation, simulation.connect(), 4)
    during = readings[49]
    assert during.ages_s["ambient"] == pytest.approx(1.5)
    assert {name for name, age_s in during.ages_s.items() if age_s} == set(during.errors) == {"ambient"}
    assert during.values["ambient"] == 296.15
    assert isnan(during.get_fresh("ambient", 1.0))
    assert readings[-1].get_fresh("ambient", 1.0) == 296.15


def test_drift_passes_the_limit_and_a_jammed_axis_stays(custom_rig):
    simulation = Simulation(custom_rig, faults=["drift:ambient@0s", "jam:camber@0s"])
    simulation.connect().send_setpoint("camber", 0.05)
    simulation.clock.sleep_until(10.5)
    assert simulation.plant.state.signals["ambient"] > custom_rig.signals["ambient"].max.value
    assert simulation.plant.state.signals["camber"] == 0
    with pytest.raises(RefusedError, match="Did you mean 'ambient'"):
        simulation.plant.inject_fault("nan:ambiant")


def test_a_coarse_slow_gauge_changes_in_steps_at_its_interval():
    simulation = Simulation(faults=["gauge-steps@0s", "slow-gauge@0s"])
    machine = simulation.connect()
    machine.release_axis("pressure")
    machine.send_setpoint("pressure", 380e3)
    values_psi = [reading.pressure_pa / 6894.757 for reading in read_for(simulation, machine, 5)]
    assert values_psi == pytest.approx([round(value) for value in values_psi])
    changes = [index for index, (old, new) in enumerate(pairwise(values_psi)) if old != new]
    assert {second - first for first, second in pairwise(changes)} == {12}


def test_outliers_are_single_readings_and_a_sign_can_be_inverted():
    gauges = {"temperature": Gauge(outlier_probability=0.2, outlier_size=100)}
    simulation = Simulation(gauges=gauges, faults=["outlier:load@1s", "inverted:pressure@0s"])
    readings = read_for(simulation, simulation.connect(), 10)
    outliers = [index for index, reading in enumerate(readings) if reading.values["temperature"] != 296.15]
    assert min(second - first for first, second in pairwise(outliers)) >= 20
    assert sum(reading.load_n > 1000 for reading in readings) == 1
    assert readings[0].pressure_pa == pytest.approx(-180e3, rel=0.01)


def test_a_late_write_restarts_a_drum_that_has_no_latch(edit_template):
    rig = edit_template(('brake = "SPE:BRAK"', ""), ('release_speed = "SPE:REL"', ""))
    simulation = Simulation(rig, faults=["late-write@0s+5s"])
    machine = simulation.connect()
    machine.send_setpoint("speed", 10)
    assert machine.late_write_possible
    machine.brake_drum()
    assert read_for(simulation, machine, 4.9)[-1].speed_m_s == 0
    assert read_for(simulation, machine, 5)[-1].speed_m_s > 9


def test_a_reversed_drum_turns_until_it_is_braked_and_a_stalled_one_stops(start_rolling):
    simulation = Simulation(faults=["reverse@0s"])
    machine = simulation.connect()
    assert machine.read().speed_m_s == pytest.approx(-80 / 3.6, abs=0.1)
    assert not simulation.plant.state.at_rest
    machine.brake_drum()
    assert read_for(simulation, machine, 3)[-1].speed_m_s == 0
    simulation = Simulation(faults=["drum-stall@20s"])
    stalled = read_for(simulation, start_rolling(simulation), 3)[-1]
    assert (stalled.speed_m_s, stalled.retracted) == (0, False)
