"""A run is a process of its own, which any console can observe and none can disturb."""

import subprocess
import threading
import time

import psutil
import pytest

from acquisition.campaign import Campaign
from rig.control import history
from rig.jobs.instruments import simulate
from tests.rig.console.harness import Console, kill_at_once
from tests.support import COMMAND

pytestmark = pytest.mark.realtime

LONG_DWELL = {"dwell": "1 h"}
LIVE = {"channel": "", "span_s": 1e9}


def get_load(status):
    return next(signal["measured"] for signal in status["run"]["signals"] if signal["name"] == "load")


def test_a_run_outlives_its_console_and_the_next_one_attaches(console):
    console.start_run(values=LONG_DWELL, pace=10)
    before = console.wait_for_state("recording")
    with pytest.raises(ValueError, match="A run is in progress"):
        console.start_run(campaign="other")
    process = console.find_run_process()
    try:
        console.process.kill()
        with Console(console.data) as second:
            after = second.wait_for_status(
                lambda status: status["run"]["elapsed_s"] > before["elapsed_s"] + 20
            )["run"]
            assert (after["key"], after["state"]) == (before["key"], "recording")
            status = second.wait_for_status(
                lambda status: status["live"]["trends"]["time_s"][0] < 1, live=LIVE
            )
            trends = status["live"]["trends"]["signals"]
            assert trends["speed"][0] == pytest.approx(0, abs=1)  # It can only come from the recordings.
            assert trends["load"][-1] == pytest.approx(150, abs=10)
            second.call_api("stop_run", key=after["key"])
            assert second.wait_for_outcome()["state"] == "at rest"
    finally:
        if psutil.wait_procs([process], 10)[1]:
            process.kill()
    (run,) = history.runs(Campaign(console.data / "campaign"))
    assert (run.outcome, run.gaps) == ("stopped", [])


def test_it_attaches_to_a_run_from_the_command_line_and_shows_when_that_dies(console):
    options = ["--simulate", "--yes", "--pace", "10", "--set", "dwell=1h", "--out", console.data / "typed"]
    with psutil.Popen([*COMMAND, "run", "load_sweep", *options], stdin=subprocess.DEVNULL) as process:
        try:
            status = console.wait_for_status(
                lambda status: (status["live"]["scope"] or {}).get("contact"), live=LIVE
            )
            assert (status["run"]["campaign"], status["run"]["simulated"]) == ("typed", True)
            assert len(status["live"]["scope"]["contact"]["latest"]) == 251
            process.suspend()
            assert console.wait_for_state("unknown")["frozen"]
        finally:
            process.kill()
    dead = console.wait_for_outcome()
    assert (dead["outcome"], dead["state"]) == ("interrupted", "unknown")
    with pytest.raises(ValueError, match="has ended"):
        console.call_api("send_command", key=dead["key"], command={"action": "continue"})
    with Console(console.data) as later:
        assert later.call_api("get_status")["run"]["outcome"] == "interrupted"


def test_a_stop_during_the_start_is_not_lost(console):
    starter = threading.Thread(target=console.start_run, kwargs={"values": LONG_DWELL})
    starter.start()
    while starter.is_alive():
        try:
            console.call_api("stop_run", key="")
            break
        except ValueError:  # The start has not reached the console yet.
            time.sleep(0.01)
    starter.join()
    assert console.wait_for_outcome()["outcome"] == "stopped"


def test_on_a_rig_an_unknown_state_is_cleared_only_by_feedback(tmp_path):
    with (
        simulate(tmp_path / "rig", watchdog=False) as served,
        Console(tmp_path / "data", "--rig", served.rig_file) as console,
    ):
        console.start_run(values=LONG_DWELL)
        status = console.wait_for_status(lambda status: get_load(status) > 20)
        assert (status["simulate"], status["run"]["fault_kinds"], status["run"]["simulated"]) == (
            False,
            [],
            True,
        )
        controller = console.find_run_process()
        kill_at_once([controller, *controller.children()])
        key = console.wait_for_outcome()["key"]

        console.call_api("dismiss_runs")
        with pytest.raises(ValueError, match="not at rest"):
            console.call_api("confirm_rest", key=key, inspected_axes=["load", "speed"])
        with pytest.raises(ValueError, match="state is unknown"):
            console.start_run()
        assert console.call_api("get_status")["run"]["state"] == "unknown"

        served.plant.execute_command("retract")
        served.plant.execute_command("brake")
        console.wait_for_status(lambda status: served.plant.state.at_rest)
        assert console.call_api("confirm_rest", key=key) == []
        console.wait_for_state("at rest")
        console.call_api("dismiss_runs")
        assert console.call_api("get_status")["run"] is None
    assert history.runs(Campaign(tmp_path / "data" / "campaign"))[0].at_rest


def test_a_machine_that_has_a_new_address_is_asked_there(tmp_path):
    with (
        simulate(tmp_path / "rig") as served,
        Console(tmp_path / "data", "--rig", served.rig_file) as console,
    ):
        console.start_run(values=LONG_DWELL)
        console.wait_for_state("moving")
    with Console(console.data, "--rig", served.rig_file) as restarted:
        key = restarted.wait_for_state("unknown")["key"]
        with pytest.raises(ValueError, match="Check the cable"):
            restarted.call_api("confirm_rest", key=key)
        with simulate(tmp_path / "rig"):
            restarted.call_api("confirm_rest", key=key)
        restarted.wait_for_state("at rest")
