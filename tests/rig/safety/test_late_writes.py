"""A command that times out and is delivered later, through a proxy in front of the served simulator."""

import contextlib
import re
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import threading

import psutil
import pytest

from acquisition.campaign import Campaign
from rig import settings
from rig.control import history
from rig.jobs.instruments import simulate
from rig.run.guard_report import report_guard_action
from rig.safety.guard import Guard
from tests.rig.rigs import KGF, KMH, wait_until
from tests.support import COMMAND

pytestmark = [pytest.mark.realtime, pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")]

HOST = "127.0.0.1"
SETPOINT_REGISTERS = {"load": 100, "speed": 104}


class DelayingProxy(socketserver.ThreadingTCPServer):
    """Holds one request back, as the buffer of a gateway does, even if the client then disconnects."""

    daemon_threads = True

    def __init__(self, upstream_port):
        super().__init__((HOST, 0), None)
        self.upstream_address = (HOST, upstream_port)
        self.should_hold = lambda request: False
        self.held_request = None

    def deliver_request(self):
        with socket.create_connection(self.upstream_address) as upstream:
            upstream.sendall(self.held_request)
            upstream.shutdown(socket.SHUT_WR)
            upstream.recv(4096)

    def finish_request(self, client, client_address):
        with contextlib.suppress(OSError), socket.create_connection(self.upstream_address) as upstream:
            for connection in (upstream, client):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.forward_replies, args=(upstream, client), daemon=True).start()
            while request := client.recv(4096):
                if self.held_request is None and self.should_hold(request):
                    self.held_request = request
                    while client.recv(4096):  # Nothing on this connection is answered any more.
                        pass
                    return
                upstream.sendall(request)

    def forward_replies(self, upstream, client):
        with contextlib.suppress(OSError):
            while reply := upstream.recv(4096):
                client.sendall(reply)


def is_setpoint_request(request, axis):
    modbus_header = struct.pack(">BH", 16, SETPOINT_REGISTERS[axis])
    return request[7:10] == modbus_header or request.upper().startswith(f"SOUR:{axis[:3]}".upper().encode())


@contextlib.contextmanager
def start_proxied_run(directory, script_path, link, *, has_latches, watchdog):
    """Yield the run's process, the plant and the proxy."""
    with simulate(directory / "rig", link=link, watchdog=watchdog) as served:
        text = served.rig_file.read_text(encoding="utf-8")
        port = re.search(r"::(\d+)::SOCKET" if link == "scpi" else r"(?m)^port = (\d+)", text)
        with DelayingProxy(int(port[1])) as proxy:
            threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
            text = f"{text[: port.start(1)]}{proxy.server_address[1]}{text[port.end(1) :]}"
            text = re.sub(r"(?ms)^\[daq\].*?(?=^\[limits\])", "", text)
            if not has_latches:
                text = re.sub(r"(?m)^(retract|brake|release_load|release_speed) = .*\n", "", text)
                for axis in ("load", "speed"):
                    served.plant.set_directly(axis, 0.0)
            rig_path = directory / "proxied.toml"
            rig_path.write_text(text, encoding="utf-8")
            arguments = ["run", script_path, "--rig", rig_path, "--out", directory / "out", "--yes"]
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = psutil.Popen([*COMMAND, *map(str, arguments)], text=True, **pipes)
            children = []
            try:
                wait_until(lambda: served.plant.state.load_n or process.poll() is not None)
                assert process.poll() is None, process.communicate()
                children = process.children()
                yield process, served.plant, proxy
            finally:
                for started in (*children, process):
                    with contextlib.suppress(psutil.Error):
                        started.kill()
                process.communicate()
                proxy.shutdown()


@pytest.mark.parametrize("link", ["scpi", "modbus"])
def test_a_load_setpoint_that_arrives_during_a_stop_is_overridden(script, tmp_path, link):
    path = script("rig.reach(load=400 * u.kgf, speed=5 * u.kph)")
    with start_proxied_run(tmp_path, path, link, has_latches=True, watchdog=True) as (process, plant, proxy):
        wait_until(lambda: plant.state.load_n > 200 * KGF)
        proxy.should_hold = lambda request: is_setpoint_request(request, "load")
        wait_until(lambda: proxy.held_request)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: plant.state.load_n < 80 * KGF)
        states = []
        plant.watchers.append(states.append)
        proxy.deliver_request()
        output = process.communicate(timeout=30)[0]
        assert max(state.load_n for state in states) < 130 * KGF, output
        assert plant.state.at_rest and history.runs(Campaign(tmp_path / "out"))[0].at_rest
        wait_until(
            lambda: "watchdog" in [name for _, name in list(plant.events)], timeout_s=5
        )  # It stayed armed.


@pytest.mark.parametrize("link", ["scpi", "modbus"])
def test_the_guard_stops_a_drum_that_a_late_setpoint_restarts_after_the_run(script, tmp_path, link):
    path = script("rig.reach(load=50 * u.kgf, speed=40 * u.kph)")
    with start_proxied_run(tmp_path, path, link, has_latches=False, watchdog=False) as (
        process,
        plant,
        proxy,
    ):
        wait_until(lambda: plant.state.speed_m_s > 10 * KMH)
        proxy.should_hold = lambda request: is_setpoint_request(request, "speed")
        wait_until(lambda: proxy.held_request)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)
        assert plant.state.at_rest
        states = []
        plant.watchers.append(states.append)
        proxy.deliver_request()
        wait_until(
            lambda: "The guard took over" in history.runs(Campaign(tmp_path / "out"))[0].reason, timeout_s=15
        )
        assert 0 < max(state.speed_m_s for state in states) < 6 * KMH
        assert abs(plant.state.speed_m_s) < 0.5 * KMH
        rig = settings.load_settings(tmp_path / "proxied.toml")
        with contextlib.closing(Guard(rig, report_guard_action)) as next_guard:
            next_guard.wait_until_ready()  # The watching guard releases the rig to the next run.


def test_the_guard_keeps_watching_if_the_controller_is_killed_during_an_unanswered_write(script, tmp_path):
    path = script("rig.reach(load=50 * u.kgf, speed=40 * u.kph)")
    with start_proxied_run(tmp_path, path, "scpi", has_latches=False, watchdog=False) as (
        process,
        plant,
        proxy,
    ):
        wait_until(lambda: plant.state.speed_m_s > 10 * KMH)
        proxy.should_hold = lambda request: is_setpoint_request(request, "speed")
        wait_until(lambda: proxy.held_request)
        process.kill()
        wait_until(lambda: history.runs(Campaign(tmp_path / "out"))[0].at_rest)
        proxy.deliver_request()
        wait_until(lambda: plant.state.speed_m_s > 0)
        wait_until(lambda: plant.state.at_rest, timeout_s=10)
