"""Unpatched pyvisa-py against an instrument with scripted faults."""

import contextlib
import socketserver
import sys
import time

import pytest

from acquisition.errors import RefusedError
from rig.machine.interface import MachineError
from rig.simulator.servers.serial_port import serve_serial_port
from tests.rig.instrument_fixtures import connect_machine, serve_handler
from tests.rig.rigs import wait_until

pytestmark = pytest.mark.realtime

needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="there are no pseudo-terminals")
RESOURCE = '"TCPIP::drum.invalid::5025::SOCKET"'
DELAY_S = 0.35  # Longer than the link's timeout.


class InstrumentHandler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        instrument = self.server
        with contextlib.suppress(OSError):
            for line in self.rfile:
                instrument.requests.append(request := line.decode().strip())
                if actions := instrument.actions.get(request):
                    if actions.pop(0)(self.wfile) == "disconnect":
                        return
                elif request == "*CLS":
                    instrument.handle_clear()
                elif request == "SYST:ERR?" and instrument.errors:
                    self.wfile.write(instrument.errors.pop(0) + instrument.termination)
                elif request.endswith("?"):
                    self.wfile.write(instrument.replies.get(request, b"0") + instrument.termination)


@pytest.fixture
def instrument():
    with serve_handler(InstrumentHandler) as server:
        server.requests, server.actions, server.errors = [], {}, []
        server.handle_clear, server.termination = server.errors.clear, b"\r\n"
        server.replies = {"*IDN?": b"ACME,D1,7,2", "MEAS:LOAD?": b"+4.025E+03", "MEAS:PRES?": b"210"}
        yield server


@pytest.fixture
def connect(instrument, edit_template):
    with contextlib.ExitStack() as stack:

        def connect_edited(*edits, baud_rate=None):
            port = instrument.server_address[1]
            resource = f'"TCPIP::127.0.0.1::{port}::SOCKET"'
            if baud_rate:
                path = stack.enter_context(serve_serial_port(port, baud_rate))
                resource = f'"ASRL{path}::INSTR"\nbaud_rate = {baud_rate}'
            rig = edit_template((RESOURCE, resource), ('"500 ms"', '"250 ms"'), *edits)
            return stack.enter_context(connect_machine(rig))

        yield connect_edited


def list_commands(instrument):
    return [request for request in instrument.requests if not request.endswith("?") and request != "*CLS"]


def test_connecting_sends_no_command_and_a_real_identity_is_not_simulated(instrument, connect):
    machine = connect()
    assert (machine.identity, machine.simulated, list_commands(instrument)) == (
        "drum: ACME,D1,7,2",
        False,
        [],
    )


def test_numbers_are_in_the_links_units_and_each_command_is_confirmed(instrument, connect):
    machine = connect(('load = "N"', 'load = "kgf"'), ('"kPa"', '"psi"'), ('"degC"', '"°F"'))
    instrument.replies |= {"MEAS:TEMP?": b"212", "STAT:LOC?": b"ON"}
    reading = machine.read()
    assert list(reading.values.values()) == pytest.approx([4025 * 9.80665, 210 * 6894.757, 0, 373.15, 0])
    assert reading.local
    machine.send_setpoint("speed", 25)
    assert instrument.requests[-2:] == ["SOUR:SPE 90", "SYST:ERR?"]


def test_an_entry_may_have_a_scale_or_be_an_inverted_bit_of_a_shared_status_word(instrument, connect):
    machine = connect(
        ('"MEAS:LOAD?"', '{ query = "MEAS:LOAD?", scale = -1 }'),
        ('"SOUR:LOAD {}"', '{ command = "SOUR:LOAD {}", scale = -1 }'),
        ('"STAT:LOC?"', '{ query = "STAT:OPER?", bit = 4 }'),
        ('"STAT:EST?"', '{ query = "STAT:OPER?", bit = 0, invert = true }'),
    )
    instrument.replies |= {"MEAS:LOAD?": b"-3000", "STAT:OPER?": b"#H11"}
    instrument.requests.clear()
    reading = machine.read()
    machine.send_setpoint("load", 2000)
    assert (reading.load_n, reading.local, reading.emergency_stop) == (3000, True, False)
    assert (instrument.requests.count("STAT:OPER?"), list_commands(instrument)) == (1, ["SOUR:LOAD -2000"])


def test_a_refusal_is_reported_and_not_repeated(instrument, connect):
    machine = connect()
    instrument.actions["SOUR:LOAD 5"] = [lambda _: instrument.errors.append(b'-222,\t"Data out of range"')]
    with pytest.raises(MachineError, match="Data out of range"):
        machine.send_setpoint("load", 5)
    assert (list_commands(instrument), machine.late_write_possible) == (["SOUR:LOAD 5"], False)


@pytest.mark.parametrize("supports_clear", [True, False])
def test_an_error_left_in_the_queue_is_not_attributed_to_the_next_command(
    instrument, connect, supports_clear
):
    if not supports_clear:
        instrument.handle_clear = lambda: instrument.errors.append(b'-113,"Undefined header"')
    machine = connect()
    instrument.errors += [b'-410,"Query INTERRUPTED"'] * 3
    machine.send_setpoint("load", 500)
    assert list_commands(instrument) == ["SOUR:LOAD 500"]


@pytest.mark.parametrize(
    ("termination", "keys"),
    [(b"\0\n", ""), (b"\n\0", ""), (b"\0", 'termination = "\\u0000"\nwrite_termination = "\\n"')],
)
def test_a_nul_at_the_end_of_a_reply_is_accepted(instrument, connect, termination, keys):
    instrument.termination = termination
    machine = connect(('identity = ""', f'{keys}\nidentity = ""'))
    machine.send_setpoint("load", 500)
    assert machine.read().load_n == 4025


def reply_late(stream):
    time.sleep(DELAY_S)
    stream.write(b"4025\n")


def reply_in_two_parts(stream):
    stream.write(b"40")
    time.sleep(DELAY_S)
    stream.write(b"25\n")


def reply_without_end(stream):
    for _ in range(20):
        stream.write(b"1")
        time.sleep(0.05)


def disconnect_client(stream):
    return "disconnect"


@pytest.mark.parametrize(
    ("action", "baud_rate"),
    [
        (reply_late, None),
        (reply_in_two_parts, None),
        (reply_without_end, None),
        (disconnect_client, None),
        (lambda stream: stream.write(b"\xb0\n"), None),
        (lambda stream: stream.write(b"OK\n"), None),
        pytest.param(reply_late, 115_200, marks=needs_pty),
        pytest.param(reply_in_two_parts, 115_200, marks=needs_pty),
    ],
)
def test_a_broken_reply_never_answers_another_query(instrument, connect, action, baud_rate):
    machine = connect(baud_rate=baud_rate)
    instrument.actions["MEAS:LOAD?"] = [action]
    for _ in range(3):
        reading = machine.read()
        assert (reading.load_n, reading.pressure_pa) == (4025, 210e3)
        time.sleep(0.1)
    assert not reading.errors
    assert instrument.requests.count("*IDN?") >= 2


@needs_pty
def test_a_serial_port_gets_the_settings_of_the_rig_file(connect, mocker):
    import termios

    spy = mocker.spy(termios, "tcsetattr")
    connect(('identity = ""', 'stop_bits = 2\nflow_control = "rts_cts"\nidentity = ""'), baud_rate=57_600)
    _, _, control_flags, _, speed, *_ = spy.call_args.args[2]
    expected_flags = termios.CSTOPB | termios.CRTSCTS
    assert (speed, control_flags & expected_flags) == (termios.B57600, expected_flags)


def test_a_stop_arrives_although_the_idle_connection_was_closed(instrument, connect):
    machine = connect()
    instrument.actions["STAT:WDOG?"] = [lambda stream: stream.write(b"0\n") and "disconnect"]
    machine.read()
    time.sleep(0.1)
    machine.retract_tire()
    assert list_commands(instrument) == ["LOAD:RETR", "SOUR:LOAD 0"]


def test_an_unconfirmed_stop_raises(instrument, connect):
    machine = connect()
    instrument.actions["LOAD:RETR"] = [lambda _: time.sleep(DELAY_S)] * 2
    with pytest.raises(MachineError, match=r"retract: no answer"):
        machine.retract_tire()


def test_an_unanswered_setpoint_is_reported_even_if_its_retry_succeeds(instrument, connect):
    machine = connect()
    instrument.actions["SOUR:SPE 36"] = [lambda _: time.sleep(DELAY_S)]
    machine.send_setpoint("speed", 10)
    assert machine.late_write_possible


def test_another_instrument_at_the_address_is_sent_nothing(instrument, connect):
    machine = connect()
    instrument.replies["*IDN?"] = b"ACME,Oven,1,1"
    instrument.actions["MEAS:LOAD?"] = [disconnect_client]
    assert "another instrument answers now" in machine.read().errors["load"]
    with pytest.raises(MachineError):
        machine.send_setpoint("speed", 10)
    assert not list_commands(instrument)


def test_not_a_number_holds_and_ages_only_its_own_signal(instrument, connect):
    machine = connect(('life = "STAT:LIFE?"', ""))
    machine.read()
    instrument.replies |= {"MEAS:LOAD?": b"9.91E37", "MEAS:PRES?": b"20"}
    time.sleep(0.1)
    reading = machine.read()
    assert (reading.load_n, reading.pressure_pa, list(reading.errors)) == (4025, 20e3, ["load"])
    assert reading.ages_s["load"] >= reading.ages_s["pressure"] + 0.1


def test_a_silent_thermometer_on_its_own_link_does_not_block_the_machines_polls(instrument, connect):
    resource = f"TCPIP::127.0.0.1::{instrument.server_address[1]}::SOCKET"
    table = f'[scpi.ir]\nresource = "{resource}"\ntimeout = "5 s"\n'
    table += 'units.temperature = "degC"\nread.temperature = "T?"\n'
    machine = connect(
        ('temperature = "MEAS:TEMP?"', ""), ('life = "STAT:LIFE?"', ""), ("[daq]\n", f"{table}[daq]\n")
    )
    instrument.actions["T?"] = [lambda _: None]
    wait_until(lambda: machine.read().ages_s["temperature"] > 0.5, timeout_s=3)
    assert not machine.read().errors


def test_a_wrong_identity_or_an_unknown_query_is_refused_on_connecting(instrument, connect):
    with pytest.raises(RefusedError, match="names itself 'ACME,D1,7,2', not 'B1008'"):
        connect(('identity = ""', 'identity = "B1008"'))
    instrument.actions["MEAS:TRAV?"] = [lambda _: None] * 2
    with pytest.raises(RefusedError, match=r"no answer to MEAS:TRAV\?"):
        connect()
