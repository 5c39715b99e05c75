"""The served simulator, through unpatched pyvisa-py, pymodbus, asyncua and nidaqmx."""

import csv
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from nidaqmx.errors import DaqNotFoundError

from acquisition.axes import AXES
from acquisition.daq import ni_session
from acquisition.daq.interface import DaqLostError, DaqOverrunError, acquire_samples
from acquisition.errors import RefusedError
from rig import machine as machines
from rig import settings
from rig.jobs.instruments import simulate
from rig.machine.interface import MachineError
from tests.rig.instrument_fixtures import connect_machine, make_custom_rig_text
from tests.rig.rigs import wait_until
from tests.support import COMMAND

pytestmark = pytest.mark.realtime

needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="there are no pseudo-terminals")
LINKS = [
    "scpi",
    "modbus",
    "opcua",
    *(pytest.param(link, marks=needs_pty) for link in ("scpi-serial", "modbus-rtu")),
]


def spin_up(machine):
    for axis, value in zip(AXES, (600, 190e3, 3), strict=True):
        machine.release_axis(axis)
        machine.send_setpoint(axis, value)


def test_a_mix_of_scpi_and_modbus_drives_the_machine_and_a_second_client_stops_it(served, edit_template):
    to_plc = '[machine.pressure]\nlink = "drum"', '[machine.pressure]\nlink = "plc"'
    rig = edit_template(to_plc, text=served.rig_file.read_text("utf-8"))
    with connect_machine(rig) as machine, connect_machine(rig) as guard:
        assert machine.simulated
        assert machine.identity.count("SIMULATED") == 2
        spin_up(machine)
        wait_until(lambda: served.plant.state[1:4] == pytest.approx((600, 190e3, 3), rel=0.01))
        assert [machine.read().values[axis] for axis in AXES] == pytest.approx((600, 190e3, 3), rel=0.1)
        guard.retract_tire()
        guard.brake_drum()
        guard.shut_air()
        wait_until(lambda: machine.read().retracted and served.plant.state.at_rest)
        assert machine.read().supply_shut


@pytest.mark.parametrize("link", LINKS)
def test_flags_refusals_the_watchdog_and_a_lost_link_cross_the_wire(tmp_path, link):
    with (
        simulate(tmp_path, link=link) as served,
        connect_machine(settings.load_settings(served.rig_file)) as machine,
    ):
        assert machine.simulated
        spin_up(machine)
        with pytest.raises(MachineError, match="refused"):
            machine.send_setpoint("speed", 100)
        machine.arm_watchdog(0.2)
        wait_until(lambda: machine.read().watchdog_tripped)
        for fault, flag in (("local", "local"), ("emergency-stop", "emergency_stop")):
            assert not getattr(machine.read(), flag)
            served.plant.inject_fault(fault)
            wait_until(lambda flag=flag: getattr(machine.read(), flag))
        served.plant.inject_fault(f"link-lost@0s+{served.plant.state.time_s + 2.5}s")
        lost = machine.read()
        assert "no answer" in lost.errors["load"]
        assert lost.ages_s["load"] > 0.9
        wait_until(lambda: not machine.read().errors)


@pytest.mark.parametrize("link", ["scpi", "modbus"])
def test_a_write_that_is_delivered_late_is_reported(tmp_path, link):
    with (
        simulate(tmp_path, link=link) as served,
        connect_machine(settings.load_settings(served.rig_file)) as machine,
    ):
        machine.release_axis("speed")
        served.plant.inject_fault(f"late-write@0s+{served.plant.state.time_s + 1.2}s")
        time.sleep(0.05)  # A fault begins at the plant's next step.
        assert not machine.late_write_possible
        machine.send_setpoint("speed", 3)
        assert machine.late_write_possible
        machine.send_setpoint("speed", 0)
        wait_until(lambda: served.plant.state.speed_m_s > 1)


@needs_pty
def test_a_second_client_is_kept_off_a_serial_line(tmp_path):
    with simulate(tmp_path, link="scpi-serial") as served:
        rig = settings.load_settings(served.rig_file)
        with connect_machine(rig) as machine:
            with pytest.raises(RefusedError, match="takes one connection"):
                connect_machine(rig)
            assert not machine.read().errors
        with connect_machine(rig) as successor:
            assert not successor.read().errors


def test_a_rig_files_own_axes_and_signals_are_served(tmp_path):
    (tmp_path / "lab.toml").write_text(make_custom_rig_text(), encoding="utf-8")
    with simulate(tmp_path / "served", rig=tmp_path / "lab.toml") as served:
        with connect_machine(settings.load_settings(served.rig_file)) as machine:
            machine.send_setpoint("camber", -0.005)
            wait_until(lambda: machine.read().values["camber"] == pytest.approx(-0.005, abs=1e-4))
            assert machine.read().values["ambient"] == pytest.approx(296.15)
        header = (tmp_path / "served" / "truth.csv").read_text().splitlines()[0]
    assert header.endswith("camber [deg],ambient [degC],spindle_force [N],tread [mm]")


def test_a_register_map_of_scaled_counts_coils_and_command_bits_is_served(tmp_path):
    text = settings.read_template().replace('link = "drum"', 'link = "plc"')
    for old, new in [
        (
            'address = 0, type = "float32"',
            'address = 0, table = "input", type = "int16", scale = -2, offset = 50',
        ),
        ("address = 9, bit = 3", 'address = 21, table = "discrete", invert = true'),
        ("address = 106", "address = 106, bit = 0"),
        ("address = 107", "address = 106, bit = 1"),
        ("address = 110", "address = 106, bit = 7"),
        ("address = 108", 'address = 19, table = "coil"'),
        ("port = 502", 'port = 502\nwrites = "multiple"'),
    ]:
        text = text.replace(old, new)
    (tmp_path / "lab.toml").write_text(text, encoding="utf-8")
    with (
        simulate(tmp_path / "served", rig=tmp_path / "lab.toml") as served,
        connect_machine(settings.load_settings(served.rig_file)) as machine,
    ):
        spin_up(machine)
        wait_until(lambda: machine.read().load_n == pytest.approx(600, abs=20))
        assert (machine.read().emergency_stop, machine.read().supply_shut) == (False, False)
        machine.arm_watchdog(0.1)
        wait_until(lambda: served.plant.state.at_rest)
        machine.arm_watchdog(0)
        spin_up(machine)
        wait_until(lambda: served.plant.state.speed_m_s > 1)


def test_a_reader_gets_calibrated_samples_that_are_continuous(served):
    served.plant.inject_fault("hum")
    rig = settings.load_settings(served.rig_file)
    track, counts = acquire_samples(daq := machines.connect_daq(rig), 1)
    assert counts.shape == (8, 10_000)
    assert daq.simulated
    # One sample lost or repeated would break the hum's phase.
    hum = track.get_channel("radial").apply_scale(counts[0])
    assert np.abs(hum[200:] - hum[:-200]).max() < 3
    assert (hum.mean(), hum.std()) == pytest.approx((0, 25 / 0.62 / 2**0.5), abs=0.1)


def test_the_rate_and_the_range_are_those_that_the_device_chose(served, edit_template):
    rig = edit_template(
        ('"10000 Hz"', '"25.6 kHz"'), ('"5 V"', '"1.9 V"'), text=served.rig_file.read_text("utf-8")
    )
    track, counts = acquire_samples(machines.connect_daq(rig), 0.2)
    assert track.rate_hz == 100e6 / 3906
    assert track.channels[0].scale[1] == pytest.approx(0.4 * track.channels[1].scale[1])
    assert track.channels[0].apply_scale(counts[0]).mean() == pytest.approx(0, abs=0.1)


def test_a_stall_gives_the_samples_that_came_and_then_raises(served):
    daq = machines.connect_daq(settings.load_settings(served.rig_file))
    daq.start()
    daq.read(2000)
    time.sleep(0.1)
    served.plant.inject_fault("stall")
    requested = round(10_000 * served.plant.state.time_s)
    partial = daq.read(requested)
    assert 900 < partial.shape[1] < requested
    assert np.ptp(partial, axis=1).max() < 30  # each row is one channel, whose biases differ by thousands
    with pytest.raises(DaqLostError, match="stalled"):
        daq.read(100)
    daq.stop()


def test_an_overrun_can_be_restarted_and_an_unplugged_device_cannot(served):
    daq = machines.connect_daq(settings.load_settings(served.rig_file))
    daq.start()
    daq.read(100)
    served.plant.inject_fault("overrun")
    with pytest.raises(DaqOverrunError, match="-200279"):
        for _ in range(100):
            assert daq.read(1000).shape == (8, 1000)  # the count in the error comes with no samples
    daq.start()
    assert daq.read(1000).shape == (8, 1000)
    served.plant.inject_fault("unplug")
    for call in (lambda: daq.read(100), daq.start):
        with pytest.raises(DaqLostError, match="is gone"):
            call()
    daq.stop()


def test_a_reply_of_over_four_megabytes_arrives(tmp_path):
    with simulate(tmp_path, rate="500 kHz") as served:
        daq = machines.connect_daq(settings.load_settings(served.rig_file))
        daq.start()
        assert daq.read(300_000).shape == (8, 300_000)
        daq.stop()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Dev1"', '"Dev2"', "Dev2 does not exist"),
        ('"ai7"', '"ai9"', "on Dev1/ai9: The DAQ Dev1 has no such terminal"),
        ('"10 V"', '"20 V"', "range"),
    ],
)
def test_a_wrong_device_input_or_range_is_refused(served, edit_template, old, new, message):
    with pytest.raises(RefusedError, match=message):
        machines.connect_daq(edit_template((old, new), text=served.rig_file.read_text("utf-8")))


@pytest.mark.parametrize("link", ["scpi", "modbus"])
def test_instruments_that_are_gone_are_refused_and_never_simulated_instead(tmp_path, link):
    with simulate(tmp_path, link=link) as served:
        rig = settings.load_settings(served.rig_file)
        daq = machines.connect_daq(rig)
        daq.start()
    with pytest.raises(DaqLostError, match="does not answer"):
        daq.read(100)
    daq.stop()
    with pytest.raises(RefusedError, match=r"127\.0\.0\.1"):
        connect_machine(rig)
    with pytest.raises(RefusedError, match="does not answer"):
        machines.connect_daq(rig)


def test_a_daq_server_that_hangs_is_given_up(edit_template, monkeypatch):
    monkeypatch.setattr(ni_session, "_RPC_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        rig = edit_template(('server = ""', f'server = "127.0.0.1:{mute.getsockname()[1]}"'))
        with pytest.raises(RefusedError, match="DEADLINE_EXCEEDED"):
            machines.connect_daq(rig)


def test_a_missing_driver_is_named(mocker):
    mocker.patch("nidaqmx.Task", side_effect=DaqNotFoundError("Could not find NI-DAQmx"))
    with pytest.raises(RefusedError, match="driver is not installed"):
        machines.connect_daq(settings.parse_settings(settings.read_template()))


def test_the_command_writes_its_rig_file_and_the_truth_of_a_burst(tmp_path):
    arguments = ["simulate", "--out", tmp_path, "--fault", "burst@1s", "--no-watchdog"]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert "SIMULATED" in server.stdout.readline()
            with connect_machine(settings.load_settings(tmp_path / "rig.toml")) as machine:
                assert not machine.has_watchdog
            wait_until(lambda: "\n2.0," in (tmp_path / "truth.csv").read_text())
        finally:
            server.terminate()
    rows = list(csv.reader((tmp_path / "truth.csv").read_text().splitlines()))
    assert rows[0] == ["time_s", "load_kgf", "pressure_kpa", "speed_kmh"]
    truth = np.array(rows[1:21], dtype=float)
    assert truth[:, 0] == pytest.approx(np.arange(1, 21) / 10)
    assert truth[9, 2] == 180
    assert truth[19, 2] < 1


def test_it_never_overwrites_a_real_rig_file_or_shares_a_directory(served, tmp_path):
    (tmp_path / "rig.toml").write_text("# the real one")
    for directory, faults, message in (
        (tmp_path, [], "would be lost"),
        (served.rig_file.parent, [], "Another simulator"),
        (tmp_path / "new", ["disk-full@1s"], "run --simulate"),
    ):
        with pytest.raises(RefusedError, match=message), simulate(directory, faults=faults):
            pass
    assert (tmp_path / "rig.toml").read_text() == "# the real one"
    assert served.rig_file.exists()
