"""Latency from a segment's last sample to its datagram: `python -m benchmarks.publish [SECONDS]`.

`tirerig run` records 8 x 10 kHz through nidaqmx and PyVISA, and publishes the default force model's
estimates. The simulator and the receiver share this process, so a sample's true time is known, and the
transit of the DAQ's read is included.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.recording import COMMAND
from rig.jobs import models, running
from rig.jobs.instruments import simulate
from rig.simulator.daq import SimulatedDaq

SPEEDS_KMH = (30, 100, 250)
SCRIPT = """from rig import protocol, units as u
@protocol
def steady(rig):
    for speed in {speeds}:
        rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=speed * u.kph)
        rig.record({duration_s} * u.s)
"""


def train_model(directory: Path) -> Path:
    for speed in SPEEDS_KMH:
        values = {"speed": f"{speed} km/h", "dwell": f"{450 / speed:.0f} s"}
        running.run("load_sweep", directory / "training", simulate=True, values=values)
    models.train("force", directory / "training", directory / "force.model")
    return directory / "force.model"


def measure_delays_ms(directory: Path, model: Path, duration_s: float) -> dict[str, list[float]]:
    """Return the delays of each take. A segment ends an eighth of a revolution after its contact."""
    script = directory / "steady.py"
    script.write_text(SCRIPT.format(speeds=SPEEDS_KMH, duration_s=duration_s), encoding="utf-8")
    start_times_s, start_daq = [], SimulatedDaq.start

    def start_and_log_time(daq: SimulatedDaq) -> object:
        start_times_s.append(time.perf_counter())
        return start_daq(daq)

    delays_ms, previous_s = defaultdict(list), 0.0
    with (
        mock.patch.object(SimulatedDaq, "start", start_and_log_time),
        simulate(directory / "rig") as rig,
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(60)
        address = f"udp://127.0.0.1:{receiver.getsockname()[1]}"
        options = ["--rig", rig.rig_file, "--out", directory / "out", "--model", model, "--publish", address]
        with subprocess.Popen([*COMMAND, "run", script, *options, "--yes"], stdout=subprocess.DEVNULL):
            while not (message := json.loads(receiver.recv(65535)))["ended"]:
                contact_s = message["run_time_s"]
                last_sample_s = start_times_s[-1] + contact_s + (contact_s - previous_s) / 8
                if message["status"] == "ok" and "take" in message["recording"]:
                    delays_ms[message["recording"]].append(1e3 * (time.perf_counter() - last_sample_s))
                previous_s = contact_s
    return delays_ms


def main() -> None:
    duration_s = float(sys.argv[1]) if len(sys.argv) > 1 else 60
    with tempfile.TemporaryDirectory() as scratch:
        delays_ms = measure_delays_ms(Path(scratch), train_model(Path(scratch)), duration_s)
    print("From a segment's last sample to its datagram (target: 99% within 10 ms)")
    for speed, delays in zip(SPEEDS_KMH, delays_ms.values(), strict=True):
        median, p99, worst = np.percentile(delays, [50, 99, 100])
        print(
            f"  {speed} km/h, {len(delays)} turns: median {median:.1f}, 99% {p99:.1f}, worst {worst:.1f} ms"
        )


if __name__ == "__main__":
    main()
