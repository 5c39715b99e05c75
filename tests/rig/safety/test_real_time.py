"""Real processes and the real client libraries, against the served simulator."""

import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass

import psutil
import pytest

from acquisition.campaign import Campaign, split_contiguous
from rig.control import history
from rig.jobs.instruments import simulate
from rig.jobs.verifying import verify
from rig.simulator.motion import STEP_S
from rig.telemetry.attach import AttachedRun
from tests.rig.rigs import KGF, assert_replay_matches, read_stored_estimates, wait_until
from tests.support import COMMAND, run_tirerig

pytestmark = pytest.mark.realtime
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send this signal")

FAST_SETTINGS = {
    '"100 kgf/s"': '"300 kgf/s"',
    '"8 km/h/s"': '"15 km/h/s"',
    '"1.5 s"  # within': '"0.2 s"  # within',
    'crawl_speed = "5 km/h"': 'crawl_speed = "20 km/h"',
    'script_timeout = "10 s"': 'script_timeout = "3 s"',
}
ROLL = "rig.reach(load=200 * u.kgf, speed=20 * u.kph)\n"


@dataclass
class RunProcess:
    process: psutil.Popen
    served: object
    out: object

    @property
    def plant(self):
        return self.served.plant

    def wait_for_state(self, state):
        attached = AttachedRun(self.out, "run001")
        wait_until(
            lambda: self.process.poll() is not None or getattr(attached.read_status(), "state", "") == state
        )
        assert self.process.poll() is None, self.process.communicate()
        return self.plant.state.time_s

    def wait_for_stop_s(self, after_s):
        stops, after_s = ("retract", "watchdog"), after_s - STEP_S  # the state's time is rounded up
        return wait_until(
            lambda: [when for when, name in list(self.plant.events) if name in stops and when >= after_s]
        )[0]

    def wait_for_end(self):
        output = self.process.communicate(timeout=60)[0]
        assert self.plant.state.at_rest, output
        return history.runs(Campaign(self.out))[0]

    def wait_for_confirmed_rest(self):
        """On Windows the output ends with the controller, while the guard may still be stopping."""
        wait_until(lambda: history.runs(Campaign(self.out))[0].at_rest)
        return self.wait_for_end()

    def find_child(self, module):
        return next(child for child in self.process.children() if module in " ".join(child.cmdline()))


@pytest.fixture
def start_run(script, tmp_path):
    with ExitStack() as stack:

        def start_process(body, *options, **simulator):
            served = stack.enter_context(simulate(tmp_path / "rig", **simulator))
            text = served.rig_file.read_text(encoding="utf-8")
            served.rig_file.write_text(
                re.sub("|".join(FAST_SETTINGS), lambda old: FAST_SETTINGS[old[0]], text), encoding="utf-8"
            )
            command = [
                "run",
                script(body),
                "--rig",
                served.rig_file,
                "--out",
                tmp_path / "out",
                "--yes",
                *options,
            ]
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = psutil.Popen([*COMMAND, *map(str, command)], text=True, **pipes)
            stack.callback(lambda: process.poll() is None and (process.kill(), process.communicate()))
            return RunProcess(process, served, tmp_path / "out")

        yield start_process


def test_a_run_loses_no_sample_holds_the_rig_and_replays_as_it_was_live(start_run, force_model, tmp_path):
    body = """
        rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph)
        print("a script may print")
        rig.record(4 * u.s)
    """
    running = start_run(body, "--model", force_model)
    running.wait_for_state("moving")
    second = run_tirerig(
        "run", "load_sweep", "--rig", running.served.rig_file, "--out", tmp_path / "second", "--yes"
    )
    assert second.returncode == 2 and "Another run holds this rig" in second.stderr
    record, campaign = running.wait_for_end(), Campaign(running.out)
    assert (running.process.returncode, record.simulated, record.gaps) == (0, True, [])
    (chain,) = split_contiguous(campaign.list_recordings())
    assert [(item.role, item.trainable) for item in chain] == [
        ("transition", False),
        ("take", True),
        ("transition", False),
    ]
    assert chain[1].tracks[0].samples == 40_000 and chain[1].details["contacts"] >= 24
    assert sum(item.duration_s for item in chain) == pytest.approx(record.duration_s, abs=1)
    assert sum(row["status"] == "ok" for row in read_stored_estimates(record)) > 20
    assert_replay_matches(read_stored_estimates(record), campaign, force_model, 5000)
    assert not [name for _, name in running.plant.events if name in ("watchdog", "shut_air")]


@posix
@pytest.mark.parametrize(
    ("signals", "state", "link"),
    [
        (["SIGINT", "SIGINT"], "recording", "scpi"),
        (["SIGTERM"], "settling", "modbus"),
        (["SIGHUP"], "moving", "scpi"),
    ],
)
def test_a_signal_ends_in_a_confirmed_stop(start_run, signals, state, link):
    running = start_run(ROLL + "rig.record(60 * u.s)", link=link)
    running.wait_for_state(state)
    for name in signals:
        running.process.send_signal(getattr(signal, name))
        time.sleep(0.3)
    record = running.wait_for_end()
    assert (running.process.returncode, record.outcome, record.at_rest) == (1, "stopped", True)
    assert {finding.condition for finding in verify(running.out)} == {"ok"}


def test_after_kill_9_the_guard_stops_a_machine_without_a_watchdog_and_under_a_second_is_lost(start_run):
    running = start_run(ROLL + "rig.record(60 * u.s)", watchdog=False)
    began_s, children = running.wait_for_state("recording"), running.process.children()
    time.sleep(2)
    killed_s = running.plant.state.time_s
    running.process.kill()
    assert running.wait_for_stop_s(killed_s) - killed_s < 2
    record = running.wait_for_confirmed_rest()
    assert record.outcome == "interrupted" and running.plant.state.supply_shut
    cut = Campaign(running.out).list_recordings()[-1]
    assert cut.interrupted and cut.duration_s >= killed_s - began_s - 1
    wait_until(
        lambda: not any(item.is_running() and item.status() != psutil.STATUS_ZOMBIE for item in children)
    )


def test_when_the_guard_dies_too_the_machines_watchdog_stops_it(start_run):
    running = start_run(ROLL + "rig.hold(60 * u.s)")
    wait_until(lambda: running.plant.state.load_n > 100 * KGF)
    killed_s = running.plant.state.time_s
    running.process.suspend()
    running.find_child("guard").kill()
    running.process.kill()
    assert running.wait_for_stop_s(killed_s) - killed_s < 2
    wait_until(lambda: running.plant.state.at_rest)
    assert not running.wait_for_end().at_rest  # No process confirmed it.


def test_the_guard_stops_a_frozen_controller_which_restarts_nothing_when_it_wakes(start_run):
    running = start_run(ROLL + "rig.hold(60 * u.s)", watchdog=False)
    frozen_s = running.wait_for_state("settling")
    running.process.suspend()
    assert running.wait_for_stop_s(frozen_s) - frozen_s < 2
    running.process.resume()
    assert running.wait_for_end().outcome == "failed"
    assert not [
        name for when_s, name in running.plant.events if when_s > frozen_s and name.startswith("release")
    ]


def test_a_script_that_hangs_cannot_starve_the_loop_and_aborts_the_run(start_run):
    running = start_run(ROLL + "if rig.read().load != 200 * u.kgf:\n    time.sleep(1000)")
    record = running.wait_for_end()
    assert record.trip == "script" and "line 6" in record.reason and not record.gaps
    assert "watchdog" not in [name for _, name in running.plant.events]


@pytest.mark.parametrize(
    ("fault", "trip"), [("burst", "burst"), ("unplug", "daq"), ("link-lost+2.5s", "link")]
)
def test_a_fault_through_the_real_drivers(start_run, fault, trip):
    running = start_run(ROLL + "rig.record(60 * u.s)")
    kind, plus, lasts = fault.partition("+")
    running.plant.inject_fault(f"{kind}@{running.wait_for_state('recording') + 0.5}s{plus}{lasts}")
    record = running.wait_for_end()
    assert (running.process.returncode, record.trip, record.at_rest) == (1, trip, True)
    assert [take.result for take in record.takes] == ["rejected"]
