import contextlib
from functools import partial

import pytest

from rig.clock import RealClock
from rig.machine import open_link
from rig.machine.doctor.links import check_link
from rig.machine.doctor.watch import sample_sources
from tests.rig.machine.fake_plc import COMMAND_WORD_EDITS, make_settings, serve_plc

pytestmark = pytest.mark.realtime


@pytest.fixture
def plc():
    with serve_plc() as server:
        yield server
        assert not server.writes


def join_findings(plc, result, *edits):
    rig = make_settings(plc, *edits)
    findings = check_link(rig, "plc", RealClock(), partial(open_link, rig))
    return " | ".join(finding.text for finding in findings if finding.result == result)


def test_swapped_words_fail_and_the_right_order_is_confirmed(plc):
    assert "confirmed by load, speed" in join_findings(plc, "ok")
    assert not join_findings(plc, "FAILED")
    assert 'set modbus.plc.word_order = "little"' in join_findings(plc, "FAILED", ('"little"', '"big"'))


def test_one_swapped_value_points_to_its_address_and_zeros_confirm_nothing(plc):
    plc.words |= {(3, 10): 0x4060, (3, 11): 0}
    assert "modbus.plc.read.load is plausible only with its words swapped" in join_findings(plc, "FAILED")
    plc.words |= {(3, 10): 0, (4, 40): 0, (4, 41): 0}
    assert "no 32-bit value confirms" in join_findings(plc, "warning")


def test_a_plc_with_one_connection_needs_that_key(plc):
    plc.max_client_count = 1
    assert "set connections = 1 in [modbus.plc]" in join_findings(plc, "FAILED")
    assert "the guard will hold" in join_findings(
        plc, "ok", ("device_id = 7", "device_id = 7\nconnections = 1")
    )


def test_registers_that_cannot_serve_a_run_are_named(plc):
    too_fine = "scale = 0.0001", "scale = 0.00001"
    assert "modbus.plc.write.set_pressure cannot hold 380 kPa" in join_findings(plc, "FAILED", too_fine)
    assert "raise settling.pressure" in join_findings(plc, "warning", ("scale = 0.01", "scale = 0.1"))
    assert "write.retract.bit needs a readable word" in join_findings(plc, "FAILED", *COMMAND_WORD_EDITS)


def test_watch_shows_words_and_scaled_values_and_outlasts_a_failure(plc):
    with contextlib.closing(sample_sources(make_settings(plc))) as samples:
        rows = {row.name: row[2:] for row in next(samples)}
        assert rows["load"] == ("holding 10", "3.5 (hex 0000 4060)", "3.5 kN", "356.9 kgf")
        assert rows["local"] == ("holding 13 bit 9", "0000_0010_0000_0000", "1", "yes")
        plc.exception_codes = [4]
        assert "device failure" in next(samples)[0].value
        assert len(next(samples)) == len(rows)
