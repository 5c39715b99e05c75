"""Runs on a serial line, which takes one connection, with no watchdog behind the guard."""

import sys

import pytest

from rig.machine.interface import CommandRefusedError
from rig.safety.shared_link import SharedLink
from tests.rig.rigs import wait_until
from tests.rig.safety.test_real_time import ROLL, start_run  # noqa: F401 (a fixture)

# ruff: noqa: F811

pytestmark = [
    pytest.mark.realtime,
    pytest.mark.skipif(sys.platform == "win32", reason="there are no pseudo-terminals"),
]


def start_loaded_run(start_run, link):
    running = start_run(ROLL + "rig.hold(60 * u.s)", link=link, watchdog=False)
    wait_until(lambda: running.plant.state.load_n > 1000 or running.process.poll() is not None)
    assert running.process.poll() is None, running.process.communicate()
    return running, running.plant.state.time_s


def test_the_guard_stops_a_frozen_controller_which_then_wakes_and_finishes_its_record(start_run):
    running, frozen_s = start_loaded_run(start_run, "modbus-rtu")
    running.process.suspend()
    assert running.wait_for_stop_s(frozen_s) - frozen_s < 2.5
    running.process.resume()
    record = running.wait_for_end()
    assert (record.outcome, record.at_rest) == ("failed", True)
    assert not [name for time_s, name in running.plant.events if time_s > frozen_s and "release" in name]


@pytest.mark.parametrize("action", ["kill", "suspend"])
def test_without_its_guard_the_controller_connects_and_stops_the_machine(start_run, action):
    running, _ = start_loaded_run(start_run, "scpi-serial")
    getattr(running.find_child("guard"), action)()
    record = running.wait_for_end()
    assert (running.process.returncode, record.at_rest) == (1, True)


def test_after_a_takeover_the_controller_can_only_stop_the_machine(mocker):
    link = mocker.Mock()
    shared = SharedLink(link, 0.1)
    shared.is_taken_over = True
    for command, value in (("set_load", 100.0), ("set_pressure", 2e5), ("release_speed", 0.0)):
        with pytest.raises(CommandRefusedError):
            shared.execute_request(command, value)
    allowed = [("set_load", 0.0), ("brake", 0.0), ("set_camber", 0.01)]
    for request in allowed:
        shared.execute_request(*request)
    assert [call.args for call in link.write.call_args_list] == allowed
