"""How fast the simulator is in-process, and whether its server sustains the DAQ's maximum.

python -m benchmarks.simulator [SECONDS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from acquisition.axes import AXES
from benchmarks.measure import measure_min_seconds
from rig import machine, settings
from rig.clock import RealClock
from rig.machine.instruments import CYCLE_S
from rig.machine.interface import Machine
from rig.simulator import Simulation, simulate_recording


def start_rolling(drum: Machine) -> None:
    for axis, value in zip(AXES, (3000.0, 200e3, 70 / 3.6), strict=True):
        drum.release_axis(axis)
        drum.send_setpoint(axis, value)


def measure_in_process(duration_s: float, cycles_per_read: int, *, signal: bool) -> float:
    """Return the speed as a multiple of real time, with the machine polled 20 times a second."""
    simulation = Simulation()
    drum, daq = simulation.connect(), simulation.daq
    start_rolling(drum)
    samples = round(daq.start().rate_hz * CYCLE_S * cycles_per_read)
    start_s = time.perf_counter()
    for cycle in range(1, round(duration_s / CYCLE_S) + 1):
        simulation.clock.sleep_until(cycle * CYCLE_S)
        drum.read()
        if cycle % cycles_per_read == 0:
            (daq.read if signal else daq.read_deferred)(samples)
    return duration_s / (time.perf_counter() - start_s)


def measure_served(duration_s: float) -> None:
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "rig", "simulate", "--out", directory, "--rate", "500kHz"]
        server = psutil.Popen(command, stdout=subprocess.PIPE)
        try:
            server.stdout.readline()
            rig, clock = settings.load_settings(Path(directory, "rig.toml")), RealClock()
            drum, daq = machine.connect(rig, clock), machine.connect_daq(rig)
            start_rolling(drum)
            rate_hz = daq.start().rate_hz
            start_s, server_cpu, client_cpu = (
                clock.get_time_s(),
                sum(server.cpu_times()[:2]),
                time.process_time(),
            )
            samples, backlog_s = 0, 0.0
            while samples < duration_s * rate_hz:
                samples += daq.read(round(CYCLE_S * rate_hz)).shape[1]  # an overrun would raise
                backlog_s = max(backlog_s, clock.get_time_s() - start_s - samples / rate_hz)
                drum.read()
            elapsed_s = clock.get_time_s() - start_s
            print(
                f"served, 8 x 500 kHz: {samples:,} samples a channel in {elapsed_s:.1f} s, none lost; "
                f"worst backlog {backlog_s:.2f} s; "
                f"server {(sum(server.cpu_times()[:2]) - server_cpu) / elapsed_s:.0%} of a core, "
                f"client {(time.process_time() - client_cpu) / elapsed_s:.0%}"
            )
            daq.stop()
            drum.close()
        finally:
            server.terminate()
            server.wait()


def main() -> None:
    print(
        f"in-process, 8 x 10 kHz read every 50 ms: {measure_in_process(120, 1, signal=True):.0f} x real time"
    )
    print(
        f"in-process, 8 x 10 kHz read every 0.5 s: {measure_in_process(120, 10, signal=True):.0f} x real time"
    )
    print(f"in-process, signal skipped: {measure_in_process(3600, 10, signal=False):.0f} x real time")
    print(
        f"simulate_recording, 60 s of 4 channels: {measure_min_seconds(lambda: simulate_recording(60)):.2f} s"
    )
    measure_served(float(sys.argv[1]) if sys.argv[1:] else 60)


if __name__ == "__main__":
    main()
