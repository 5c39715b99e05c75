import pytest

from rig import settings
from rig.machine.doctor import examine_rig
from rig.simulator import Simulation
from rig.simulator.gauges import Gauge
from tests.rig.instrument_fixtures import make_custom_rig_text
from tests.support import run_tirerig


def list_findings(simulation, *results):
    findings = examine_rig(simulation.settings, simulation.clock, simulation.connect, lambda: simulation.daq)
    return {f"{finding.part}: {finding.text}" for finding in findings if finding.result in results}


def test_a_healthy_rig_passes_and_is_marked_simulated():
    simulation = Simulation(settings.parse_settings(make_custom_rig_text()))
    assert list_findings(simulation, "warning", "FAILED") == {
        "machine: it is SIMULATED",
        "daq: it is SIMULATED",
    }


@pytest.mark.parametrize(
    ("fault", "part", "cause"),
    [
        ("local", "machine", "local mode"),
        ("emergency-stop", "machine", "scpi.drum.read.emergency_stop.invert"),
        ("frozen", "machine", "frozen: no change of scpi.drum.read.life"),
        ("link-lost", "machine", "no answer"),
        ("nan:temperature", "machine", "no reading of temperature"),
        ("inverted:pressure", "pressure", "a negative scale inverts the sign"),
        ("reverse", "speed", "scpi.drum.read.speed"),
        ("unplug", "daq", "gone"),
        ("stall", "daq", "stalled"),
        ("hum", "radial", "mains hum"),
        ("flat-lead", "radial", "its bias is 0.00 V, not 1.65 V"),
        ("railed-lead", "lateral", "clipped"),
        ("floating-lead", "radial", "bias resistors"),
        ("load-cell-offset", "load_cell", "it reads 40.8 kgf"),
    ],
)
def test_a_fault_is_found_and_named(fault, part, cause):
    failures = list_findings(Simulation(faults=[f"{fault}@0s"]), "FAILED")
    assert any(text.startswith(part) and cause in text for text in failures), failures


@pytest.mark.parametrize(
    ("name", "gain", "result", "cause"),
    [
        ("pressure", 100, "FAILED", "not plausible: check scpi.drum.units.pressure"),
        ("pressure", 0.01, "warning", "below tire.min_pressure"),
        ("ambient", 1.2, "FAILED", "above signals.ambient.max"),
    ],
)
def test_a_wrong_unit_is_found_with_its_key(name, gain, result, cause):
    simulation = Simulation(settings.parse_settings(make_custom_rig_text()), gauges={name: Gauge(gain=gain)})
    assert any(text.startswith(name) and cause in text for text in list_findings(simulation, result))


def test_a_turning_tire_is_not_reported_as_noisy(start_rolling):
    simulation = Simulation()
    start_rolling(simulation)
    assert not list_findings(simulation, "FAILED")


def test_each_missing_capability_is_a_warning(edit_template):
    manual_speed = '[machine.speed]\nlink = "drum"', '[machine.speed]\nlink = "hand"'
    keys = "life", "travel", "temperature", "shut_air", "arm_watchdog", "feed_watchdog", "release_load"
    rig = edit_template(manual_speed, *((f'\n{key} = "', '\n# "') for key in keys))
    warnings = " ".join(list_findings(Simulation(rig), "warning"))
    expected = (
        "speed: set by hand",
        "no shut_air",
        "no watchdog",
        "no life",
        "travel",
        "temperature",
        "no release_load",
    )
    assert [text for text in expected if text not in warnings] == []


@pytest.mark.realtime
def test_the_command_moves_nothing_and_fails_on_a_fault(served):
    assert run_tirerig("doctor", "--rig", served.rig_file).returncode == 0
    watched = run_tirerig("doctor", "--rig", served.rig_file, "--watch", "--duration", "0s")
    rows = {tuple(line.split()[:2]): line.split()[2:] for line in watched.stdout.splitlines()}
    assert rows["drum", "retracted"] == ["STAT:RETR?", "1", "1", "yes"]
    assert float(rows["daq", "radial"][2]) == pytest.approx(1.65, abs=0.001)
    served.plant.inject_fault("flat-lead")
    failed = run_tirerig("doctor", "--rig", served.rig_file)
    assert (failed.returncode, "radial" in failed.stderr, "SIMULATED" in failed.stdout) == (1, True, True)
    assert served.plant.state.at_rest
    assert not served.plant.events
