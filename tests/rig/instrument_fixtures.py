"""Rig files, simulated instruments and loopback servers that the tests of `rig` share."""

import contextlib
import socketserver
import threading

import pytest

from acquisition.axes import AXES
from rig import machine, settings
from rig.clock import RealClock
from rig.jobs.instruments import simulate


@pytest.fixture
def edit_template():
    """Return a function that parses the template after replacing the first occurrence of each old text."""

    def parse_edited(*pairs, text=None):
        text = text or settings.read_template()
        for old, new in pairs:
            assert old in text
            text = text.replace(old, new, 1)
        return settings.parse_settings(text)

    return parse_edited


@pytest.fixture
def start_rolling():
    """Return a function that brings a simulation to a steady state and returns its machine."""

    def reach_steady_state(simulation, load_n=3000.0, pressure_pa=200e3, speed_m_s=15.0):
        drum = simulation.connect()
        for axis, value in zip(AXES, (load_n, pressure_pa, speed_m_s), strict=True):
            drum.release_axis(axis)
            drum.send_setpoint(axis, value)
        simulation.clock.sleep_until(simulation.clock.get_time_s() + 20)
        return drum

    return reach_steady_state


@pytest.fixture
def served(tmp_path):
    with simulate(tmp_path / "served") as rig:
        yield rig


def connect_machine(rig_settings):
    return contextlib.closing(machine.connect(rig_settings, RealClock()))


@contextlib.contextmanager
def serve_handler(handler_class):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler_class) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def replace_links(link_name, tables):
    """Return the template with `tables` in place of its links, and without a DAQ."""
    text = settings.read_template().replace('link = "drum"', f'link = "{link_name}"')
    return text[: text.index("[scpi.drum]")] + tables + text[text.index("[limits]") :]


CUSTOM_SIGNAL_TABLES = """
[machine.camber]
link = "drum"
min = "-6 deg"
max = "6 deg"
rest = "0 deg"
ramp = "1 deg/s"
tolerance = "0.1 deg"

[signals.ambient]
link = "drum"
max = "45 degC"

[signals.spindle_force]
measured_by = "force_x"
min = "-100 N"
max = "500 N"

[signals.tread]
link = "hand"
unit = "mm"

[[daq.channels]]
name = "force_x"
input = "ai8"
sensitivity = "10 mV/N"
"""


def make_custom_rig_text():
    """Return the template with the axis camber and a signal from each kind of source."""
    text = settings.read_template().replace(
        'travel = "mm" }', 'travel = "mm", camber = "deg", ambient = "degF" }', 1
    )
    text = text.replace(
        'life = "STAT:LIFE?"', 'camber = "MEAS:CAMB?"\nambient = "MEAS:AMB?"\nlife = "STAT:LIFE?"'
    )
    return (
        text.replace('retract = "LOAD', 'set_camber = "SOUR:CAMB {}"\nretract = "LOAD') + CUSTOM_SIGNAL_TABLES
    )
