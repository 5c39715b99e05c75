"""Unpatched pymodbus against a PLC that is implemented byte by byte."""

import time

import pytest

from acquisition.errors import RefusedError
from rig.machine.interface import MachineError
from tests.rig.instrument_fixtures import connect_machine
from tests.rig.machine.fake_plc import COMMAND_WORD_EDITS, make_settings, serve_plc
from tests.rig.rigs import wait_until

pytestmark = pytest.mark.realtime

COMMAND_WORD = 3, 104


@pytest.fixture
def plc():
    with serve_plc() as server:
        yield server


@pytest.mark.parametrize("identity_reply", [bytes([43 + 128, 1]), None, "disconnect"])
def test_every_kind_of_register_is_read_from_a_plc_without_identification(plc, identity_reply):
    plc.identity_reply = identity_reply
    with connect_machine(make_settings(plc)) as machine:
        reading = machine.read()
    assert list(reading.values.values()) == pytest.approx([3500, 220e3, 20, 268.15])
    assert (reading.local, reading.retracted, reading.supply_shut) == (True, True, None)
    assert not machine.simulated


def test_offset_negative_scale_and_invert_apply_in_both_directions(plc):
    edits = (
        ("address = 12, scale = 0.01", "address = 12, scale = -0.01, offset = 4"),
        ("address = 102, scale = 0.0001", "address = 102, scale = -0.01, offset = 4"),
        ("bit = 9", "bit = 9, invert = true"),
        ('address = 5, table = "coil"', 'address = 5, table = "coil", invert = true'),
    )
    with connect_machine(make_settings(plc, *edits)) as machine:
        reading = machine.read()
        machine.send_setpoint("pressure", 180e3)
        machine.retract_tire()
    assert (reading.pressure_pa, reading.local) == (pytest.approx(180e3), False)
    assert plc.writes[:2] == ["06 00 66 00 dc", "05 00 05 00 00"]


def test_a_stop_and_a_release_each_come_with_a_zero_setpoint(plc):
    with connect_machine(make_settings(plc)) as machine:
        machine.send_setpoint("load", 3500)
        machine.retract_tire()
        machine.send_setpoint("load", 3500)
        machine.release_axis("load")
    zero_load = "10 00 64 00 02 04 00 00 00 00"
    assert plc.writes == [
        "10 00 64 00 02 04 00 00 40 60",
        "05 00 05 ff 00",
        zero_load,
        zero_load,
        "05 00 05 00 00",
    ]


def test_multiple_writes_use_only_functions_15_and_16(plc):
    with connect_machine(
        make_settings(plc, ("device_id = 7", 'device_id = 7\nwrites = "multiple"'))
    ) as machine:
        machine.send_setpoint("pressure", 220e3)
        machine.retract_tire()
    assert plc.writes[:2] == ["10 00 66 00 01 02 55 f0", "0f 00 05 00 01 01 01"]


def test_a_value_that_does_not_fit_is_not_sent_and_a_refused_stop_still_zeroes_the_setpoint(plc):
    with connect_machine(make_settings(plc)) as machine:
        with pytest.raises(MachineError, match="does not fit the uint16 at 102"):
            machine.send_setpoint("pressure", 700e3)
        with pytest.raises(MachineError, match=r"holding 999 was refused \(illegal address\)"):
            machine.brake_drum()
        assert not machine.late_write_possible
    assert plc.writes == ["06 03 e7 00 04", "06 00 67 00 00"]


def test_a_register_that_the_plc_lacks_is_refused_on_connecting(plc):
    del plc.words[3, 20]
    with pytest.raises(RefusedError, match="reading holding 20 to 20 was refused"):
        connect_machine(make_settings(plc))


def test_a_busy_plc_is_asked_again_and_one_that_stays_busy_is_reported(plc):
    with connect_machine(make_settings(plc)) as machine:
        plc.exception_codes = [6, 6, 5]
        machine.send_setpoint("speed", 10)
        assert plc.words[3, 103] == 36
        plc.exception_codes = [6]
        assert not machine.read().errors
        plc.exception_codes = [6] * 1000
        with pytest.raises(MachineError, match="busy"):
            machine.send_setpoint("speed", 0)


def test_a_gateway_timeout_counts_as_an_unanswered_write(plc):
    with connect_machine(make_settings(plc)) as machine:
        plc.exception_codes = [11]
        machine.send_setpoint("speed", 10)
        assert machine.late_write_possible


def test_each_link_toggles_its_own_heartbeat(plc):
    edit = "address = 104", 'address = 8, table = "coil"'
    with (
        serve_plc() as other_plc,
        connect_machine(make_settings(plc, edit)) as first,
        connect_machine(make_settings(other_plc, edit)) as second,
    ):
        while len(plc.writes) < 3 or len(other_plc.writes) < 3:
            first.feed_watchdog()
            second.feed_watchdog()
            time.sleep(0.05)
        assert (
            plc.writes[:3] == other_plc.writes[:3] == ["05 00 08 ff 00", "05 00 08 00 00", "05 00 08 ff 00"]
        )


@pytest.mark.parametrize("is_readback_stale", [False, True])
def test_a_heartbeat_keeps_the_stop_bits_and_the_other_bits_of_its_word(plc, is_readback_stale):
    rig = make_settings(plc, *COMMAND_WORD_EDITS)
    assert rig.links["plc"].is_exclusive
    plc.words[COMMAND_WORD] = 0x8000
    with connect_machine(rig) as machine:
        if is_readback_stale:
            plc.cached_words[COMMAND_WORD] = 0x8000
        machine.retract_tire()
        machine.brake_drum()
        machine.feed_watchdog()
        assert plc.words[COMMAND_WORD] == 0x8083
        plc.cached_words.clear()
        machine.release_axis("load")
        assert plc.words[COMMAND_WORD] == 0x8082
        plc.words[COMMAND_WORD] |= 1  # The PLC's own stop.
        wait_until(lambda: machine.feed_watchdog() or not plc.words[COMMAND_WORD] & 0x80)
        assert plc.words[COMMAND_WORD] == 0x8003


def test_a_word_that_was_read_before_a_timeout_is_never_written_back(plc):
    plc.words[COMMAND_WORD] = 0
    with connect_machine(make_settings(plc, *COMMAND_WORD_EDITS)) as machine:

        def delay_reply():
            plc.words[COMMAND_WORD] = 1  # The PLC stops the machine meanwhile.
            time.sleep(0.4)

        plc.before_reply = [delay_reply]
        machine.feed_watchdog()
        time.sleep(0.3)
    assert plc.writes == ["06 00 68 00 81"]


def test_an_abandoned_connection_is_reset_so_that_nothing_is_retransmitted(plc):
    with connect_machine(make_settings(plc)) as machine:
        plc.before_reply = [lambda: time.sleep(0.4)]
        machine.send_setpoint("speed", 10)
        assert machine.late_write_possible
        wait_until(lambda: plc.reset_count == 1)


def test_more_adjacent_registers_than_one_request_holds_are_read(plc):
    names = [f"probe{index}" for index in range(64)]
    entries = "".join(
        f'{name} = {{ address = {200 + 2 * index}, type = "int32" }}\n' for index, name in enumerate(names)
    )
    tables = "".join(f'[signals.{name}]\nlink = "plc"\nunit = ""\n' for name in names)
    plc.words |= {(3, 200 + offset): 0 if offset % 2 else offset // 2 for offset in range(128)}
    rig = make_settings(plc, ("[modbus.plc.write]\n", f"{entries}{tables}[modbus.plc.write]\n"))
    with connect_machine(rig) as machine:
        values = machine.read().values
    assert [values[name] for name in names] == list(range(64))
