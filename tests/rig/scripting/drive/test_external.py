"""`rig.drive` with an outside simulator, by UDP on loopback and by a virtual CAN bus."""

import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager

import can
import cantools
import pytest

from acquisition.errors import RefusedError
from rig import protocol
from rig import units as u
from rig.jobs import running
from rig.scripting.drive.loading import SHIPPED_DBC
from tests.rig.rigs import KGF, KMH, STATE, make_small_settings
from tests.rig.scripting.drive.helpers import assert_gentle_stop, get_final_state, prefix_reach, read_cycles

pytestmark = pytest.mark.realtime

SIMULATOR = """
import itertools, json, socket, sys, psutil
address, action = ("127.0.0.1", int(sys.argv[1])), sys.argv[2]
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.settimeout(0.05)
sequences = itertools.count()
def send_fields(**fields):
    link.sendto(json.dumps({"sequence": next(sequences), **fields}).encode(), address)
while True:
    try:
        reading = json.loads(link.recv(4096))
    except OSError:
        send_fields(reading=-1)
        continue
    if reading["time [s]"] == 0.5:
        exec(action)
    load_n = 2400 + 4 * reading["speed [m/s]"] ** 2
    send_fields(reading=reading["reading"], **{"load [N]": load_n}, speed="52 km/h")
"""
BAD_DATAGRAMS = [
    b"\xff\x00",
    b"[1]",
    b'{"load": "500 kgf"}',
    b'{"sequence": "9999", "load": "500 kgf"}',
    b'{"sequence": 0, "load": "500 kgf"}',
]


@pytest.fixture
def port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def drive_by_udp(run, script, port):
    def run_drive(action, **options):
        path = script(prefix_reach(f"rig.drive('udp://:{port}', 2 * u.s)"))
        with subprocess.Popen([sys.executable, "-c", SIMULATOR, str(port), action]) as simulator:
            try:
                return run(path, **options)
            finally:
                simulator.kill()

    return run_drive


def test_the_true_state_follows_a_udp_process_whose_bad_datagrams_are_counted(drive_by_udp):
    trial = drive_by_udp(f"for data in {BAD_DATAGRAMS}: link.sendto(data, address)")
    state = get_final_state(trial)
    assert (state.load_n, state.speed_m_s / KMH) == pytest.approx((2400 + 4 * (52 * KMH) ** 2, 52), rel=0.01)
    assert trial.run.drives[0].ignored_count == len(BAD_DATAGRAMS)
    assert max(float(row["load_set [kgf]"]) for row in read_cycles(trial)) < 335


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("psutil.Process().kill()", "gave no answer for 1 s"),
        ("psutil.Process().suspend()", "gave no answer for 1 s"),
        ("send_fields(**{'load [N]': float('nan')})", "load is nan N"),
        ("send_fields(load='3 m')", "load is 3 m, which is not a load"),
        ("send_fields(camber='1 deg')", "'camber' is not an axis"),
    ],
)
def test_a_killed_frozen_or_wrong_udp_process_ends_at_rest(drive_by_udp, action, cause):
    assert_gentle_stop(drive_by_udp(action, expect="failed"), cause)


def test_an_absent_simulator_ends_at_rest_without_a_take(run, script, port):
    rig = make_small_settings(interlocks={"script_timeout": "2 s"})
    trial = run(script(prefix_reach(f"rig.drive('udp://:{port}', 2 * u.s)")), rig=rig, expect="failed")
    assert f"no valid message arrived on udp://127.0.0.1:{port}" in trial.run.reason
    assert trial.run.at_rest and not trial.takes


def test_a_port_that_is_in_use_is_refused_before_anything_moves(run, script, port, tmp_path):
    path = script(prefix_reach(f"rig.drive('udp://:{port}', 2 * u.s)"))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other_program:
        other_program.bind(("127.0.0.1", port))
        with pytest.raises(RefusedError, match=rf"line \d+: udp://127.0.0.1:{port} cannot be opened"):
            run(path)
    assert not (tmp_path / "campaign").exists()


def test_a_can_bus_that_cannot_be_opened_is_refused_before_anything_moves(run, script, mocker, tmp_path):
    mocker.patch("can.Bus", side_effect=can.CanInitializationError("no adapter"))
    with pytest.raises(RefusedError, match="can://virtual/bench cannot be opened: no adapter"):
        run(script(prefix_reach("rig.drive('can://virtual/bench', 2 * u.s)")))
    assert not (tmp_path / "campaign").exists()


@pytest.mark.parametrize("address", ["udp://:5005", "can://virtual/bench"])
def test_the_dry_run_opens_no_socket_or_bus(mocker, address):
    @protocol
    def drive_from_outside(rig):
        rig.drive(address, 60 * u.s)

    openers = [mocker.patch("socket.socket"), mocker.patch("can.Bus")]
    plan = running.check(drive_from_outside)
    assert plan.take_count == 1 and "checked only as they arrive" in plan.warnings[0]
    assert not any(opener.called for opener in openers)


@contextmanager
def serve_can_simulator(channel, frame_count):
    """Answer `frame_count` readings, and send three bad frames and a foreign one after the fifth."""
    database, is_finished = cantools.database.load_file(SHIPPED_DBC), threading.Event()
    setpoint, reading = map(database.get_message_by_name, ("LoadSetpoint", "Reading"))

    def send_frame(data, frame_id=setpoint.frame_id):
        bus.send(can.Message(arbitration_id=frame_id, data=data, is_extended_id=False))

    def answer_readings():
        counter, answer_count, load_n = 250, 0, 300 * KGF
        while answer_count < frame_count and not is_finished.is_set():
            if frame := bus.recv(0.05):
                if frame.arbitration_id != reading.frame_id:
                    continue
                answer_count += 1
                load_n = 2400 + 4 * (reading.decode(frame.data)["speed"] * KMH) ** 2
            elif answer_count:
                continue
            counter += 1
            send_frame(setpoint.encode({"load_set": load_n, "counter": counter % 256}))
            if answer_count == 5:
                for age in (0, 2):
                    send_frame(setpoint.encode({"load_set": 5000, "counter": (counter - age) % 256}))
                send_frame(b"\1")
                send_frame(b"\1", frame_id=7)

    with can.Bus(channel, "virtual") as bus:
        (thread := threading.Thread(target=answer_readings)).start()
        try:
            yield
        finally:
            is_finished.set()
            thread.join()


@pytest.mark.parametrize("frame_count", [1000, 10])
def test_the_true_state_follows_a_can_node_until_it_is_silent(run, frame_count):
    channel = uuid.uuid4().hex

    @protocol
    def drive_from_outside(rig):
        rig.reach(**STATE)
        rig.drive(f"can://virtual/{channel}", 2 * u.s)

    with serve_can_simulator(channel, frame_count):
        trial = run(drive_from_outside, expect=None)
    assert get_final_state(trial).load_n == pytest.approx(2400 + 4 * (50 * KMH) ** 2, rel=0.01)
    assert trial.run.drives[0].ignored_count == 3
    if frame_count < 40:
        assert_gentle_stop(trial, "gave no answer for 1 s")
    else:
        assert trial.run.outcome == "done"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('[0|0] "N" tirerig', '[0|0] "mm" tirerig', "load_set is 1 mm, which is not a load"),
        ("pressure_set", "camber_set", "'camber' is not an axis"),
        ("BO_ 1280", "BO_ x", "cannot be parsed"),
    ],
)
def test_a_dbc_file_that_does_not_fit_is_refused(script, tmp_path, old, new, cause):
    (dbc := tmp_path / "own.dbc").write_text(SHIPPED_DBC.read_text().replace(old, new))
    with pytest.raises(RefusedError, match=cause):
        running.check(script(f"rig.drive('can://virtual/bench', 2 * u.s, dbc={str(dbc)!r})"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_laboratorys_dbc_file_is_mapped_by_variables(script, tmp_path, encoding):
    text = SHIPPED_DBC.read_text().replace("load_set", "Fz").replace("reset", "reset (°)")
    (dbc := tmp_path / "own.dbc").write_text(text, encoding=encoding, newline="\r\n")
    body = f"rig.drive('can://virtual/bench', 2 * u.s, dbc={str(dbc)!r}, variables={{'Fz': 'load'}})"
    assert running.check(script(body)).take_count == 1
    with pytest.raises(RefusedError, match="Fz is 1 N, which is not a speed"):
        running.check(script(body.replace("'load'", "'speed'")))
