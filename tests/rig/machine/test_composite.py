"""Axes set by hand, values from the DAQ, and links that lack commands."""

import math
import re

import pytest

from acquisition.errors import RefusedError
from rig import settings
from rig.machine.interface import MachineError
from rig.simulator import Simulation
from tests.rig.instrument_fixtures import make_custom_rig_text


class FakeOperator:
    def __init__(self):
        self.prompts, self.answers, self.alarms = {}, {}, []

    def ask(self, axis, text, answer):
        self.prompts[axis], self.answers[axis] = text, answer

    def raise_alarm(self, text):
        self.alarms.append(text)


def replace_axis(axis, lines):
    return f'[machine.{axis}]\nlink = "drum"', f"[machine.{axis}]\n{lines}"


@pytest.fixture
def manual_machine(edit_template):
    operator = FakeOperator()
    rig = edit_template(*(replace_axis(axis, 'link = "hand"') for axis in ("load", "pressure", "speed")))
    return Simulation(rig).connect(operator), operator


def test_a_typed_value_is_marked_and_awaited(manual_machine):
    machine, operator = manual_machine
    machine.send_setpoint("load", 300 * 9.80665)
    assert "300 kgf" in operator.prompts["load"]
    assert machine.read().waiting == {"load"}
    assert math.isnan(machine.read().load_n)
    operator.answers["load"]("2,95 kN")
    reading = machine.read()
    assert (reading.load_n, reading.waiting, reading.retracted, reading.ages_s["load"]) == (
        2950,
        set(),
        False,
        0,
    )
    assert "load" in reading.typed
    assert not machine.has_watchdog


@pytest.mark.parametrize("typed", ["300", "300 kPa", "-5 kgf", "yes"])
def test_a_wrong_answer_is_refused_and_the_prompt_stays(manual_machine, typed):
    machine, operator = manual_machine
    machine.send_setpoint("load", 3000)
    with pytest.raises(RefusedError):
        operator.answers["load"](typed)
    assert machine.read().waiting == {"load"}


def test_a_stop_by_hand_is_an_alarm_and_unknown_until_confirmed(manual_machine):
    machine, operator = manual_machine
    machine.send_setpoint("load", 3000)
    earlier = operator.answers["load"]
    machine.retract_tire()
    machine.retract_tire()
    machine.send_setpoint("load", 3000)
    assert operator.alarms == ["Lift the tire off the drum NOW."]
    earlier("")
    assert machine.read().retracted is None
    operator.answers["load"]("")
    assert (machine.read().retracted, machine.read().load_n) == (True, 0)


def test_a_stop_that_is_answered_with_a_load_is_not_confirmed(manual_machine):
    machine, operator = manual_machine
    machine.retract_tire()
    operator.answers["load"]("50 kgf")
    assert machine.read().retracted is False


def test_an_axis_known_to_be_at_rest_raises_no_alarm(manual_machine):
    machine, operator = manual_machine
    machine.send_setpoint("speed", 0)
    operator.answers["speed"]("")
    machine.brake_drum()
    assert operator.alarms == []


def test_a_manual_stop_without_an_operator_raises(edit_template):
    with pytest.raises(MachineError, match="no operator"):
        Simulation(edit_template(replace_axis("speed", 'link = "hand"'))).connect().brake_drum()


def test_the_daq_measures_an_axis_and_the_machine_takes_over_when_samples_stop(edit_template, start_rolling):
    rig = edit_template(
        replace_axis("load", 'link = "drum"\nmeasured_by = "Load_Cell"'), ('"0.5 mV/N"', '"5 mV/kgf"')
    )
    simulation = Simulation(rig, faults=["load-cell-offset@0s"])
    machine = start_rolling(simulation)
    machine.observe_samples(simulation.daq.start(), simulation.daq.read(500))
    reading = machine.read()
    assert (reading.load_n, reading.machine_load_n) == pytest.approx((3400, 3000), abs=50)
    simulation.clock.sleep_until(22)
    assert (machine.read().load_n, machine.read().ages_s["load"]) == (pytest.approx(3000, abs=50), 0)


def test_a_hand_axis_measured_by_the_daq_is_not_typed_and_goes_stale_without_it(edit_template):
    changes = ('role = "load"', 'role = "pressure"'), ('"0.5 mV/N"', '"2 V/bar"')
    simulation = Simulation(
        edit_template(replace_axis("pressure", 'link = "hand"\nmeasured_by = "load_cell"'), *changes)
    )
    machine = simulation.connect(FakeOperator())
    machine.observe_samples(simulation.daq.start(), simulation.daq.read(500))
    assert machine.read().pressure_pa == pytest.approx(180e3, rel=1e-3)
    assert not machine.read().typed
    simulation.clock.sleep_until(3)
    assert machine.read().ages_s["pressure"] > 2.9


def test_a_link_without_stop_commands_is_sent_zero_but_never_vents(start_rolling):
    simulation = Simulation(
        settings.parse_settings(re.sub(r"(?m)^(retract|brake|shut_air) = .*", "", settings.read_template()))
    )
    machine = start_rolling(simulation)
    machine.retract_tire()
    machine.brake_drum()
    machine.send_setpoint("load", 3000)
    with pytest.raises(MachineError, match="Shut the air supply by hand"):
        machine.shut_air()
    simulation.clock.sleep_until(30)
    assert simulation.plant.state.at_rest
    assert simulation.plant.state.pressure_pa == pytest.approx(200e3, rel=0.01)


def test_a_link_that_is_only_read_gives_the_temperature(edit_template):
    thermometer = (
        '[scpi.ir]\nresource = "x"\nunits = { temperature = "degC" }\nread = { temperature = "T?" }\n'
    )
    rig = edit_template(('temperature = "MEAS:TEMP?"', ""), ("[daq]\n", f"{thermometer}[daq]\n"))
    assert list(rig.links) == ["drum", "ir"]
    assert Simulation(rig).connect().read().values["temperature"] == pytest.approx(296.15)


def test_a_manual_signal_is_entered_at_a_prompt_and_may_be_negative():
    operator = FakeOperator()
    machine = Simulation(settings.parse_settings(make_custom_rig_text())).connect(operator)
    machine.request_entry("tread")
    assert machine.read().waiting == {"tread"}
    with pytest.raises(RefusedError):
        operator.answers["tread"]("7 kg")
    operator.answers["tread"]("-0,25 in")
    assert (machine.read().values["tread"], machine.read().waiting) == (pytest.approx(-0.00635), set())


def test_a_repeated_manual_setpoint_keeps_its_open_prompt(manual_machine):
    machine, operator = manual_machine
    machine.send_setpoint("speed", 0)
    first_answer = operator.answers["speed"]
    machine.send_setpoint("speed", 0)
    first_answer("")
    assert not machine.read().waiting


def test_the_simulated_machine_moves_to_what_the_operator_enters(edit_template):
    operator, simulation = FakeOperator(), Simulation(edit_template(replace_axis("load", 'link = "hand"')))
    machine = simulation.connect(operator)
    machine.send_setpoint("load", 3000)
    operator.answers["load"]("2900 N")
    machine.read()
    simulation.clock.sleep_until(1)
    assert simulation.plant.state.load_n == pytest.approx(2900)


def test_a_signal_that_only_the_daq_measures_goes_stale_when_samples_stop():
    simulation = Simulation(settings.parse_settings(make_custom_rig_text()))
    machine = simulation.connect()
    machine.observe_samples(simulation.daq.start(), simulation.daq.read(500))
    simulation.clock.sleep_until(3)
    reading = machine.read()
    assert (
        {name for name, age_s in reading.ages_s.items() if age_s > 2}
        == set(reading.errors)
        == {"spindle_force"}
    )
