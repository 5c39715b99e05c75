"""From a reading to the setpoint that it causes, at 100 Hz, beside Crappy: `python -m benchmarks.drive`.

Every loop reads the speed and sets a load from it, through the same client library and the same served
simulator. A latency runs from the request of the reading until the machine has confirmed the setpoint.
tirerig also records 8 x 10 kHz through nidaqmx and checks its interlocks. Crappy does neither.
A deadline is missed if a period has no reading, or its setpoint is not confirmed within that period.
"""

import argparse
import csv
import logging
import math
import tempfile
import time
from pathlib import Path

import crappy
import numpy as np

from benchmarks.measure import measure_python
from benchmarks.recording import serve_simulator
from rig import machine, settings
from rig.clock import RealClock
from rig.jobs import running

RATE_HZ = 100
SCRIPT = f"""import math
from rig import protocol, units as u
def compute_load(reading):
    return {{"load": (2500 + 200 * math.sin(reading.time.m_as("s")) + reading.speed.m_as("m/s") ** 2) * u.N}}
@protocol
def loop(rig, duration=1 * u.min):
    rig.reach(load=2700 * u.N, pressure=200 * u.kPa, speed=50 * u.kph)
    rig.drive(compute_load, duration, rate={RATE_HZ} * u.Hz)
"""
# The frequency of the blocks after the reading; None is a busy loop, which is Crappy's fastest.
CRAPPY_LAYOUTS = {"Crappy, every block at 100 Hz": RATE_HZ, "Crappy, model and output in busy loops": None}


class DrumMachine(crappy.inout.InOut):
    def __init__(self, rig_path: Path, latency_path: Path | None = None) -> None:
        super().__init__()
        self._rig_path, self._latency_path, self._latencies_s = rig_path, latency_path, []

    def open(self) -> None:
        self._machine = machine.connect(settings.load_settings(self._rig_path), RealClock())
        self._machine.release_axis("load")

    def get_data(self) -> list[float]:
        requested_s = time.perf_counter()
        return [time.time(), requested_s, self._machine.read().speed_m_s]

    def set_cmd(self, requested_s: float, load_n: float) -> None:
        self._machine.send_setpoint("load", load_n)
        self._latencies_s.append(time.perf_counter() - requested_s)

    def close(self) -> None:
        if self._latency_path:
            self._machine.retract_tire()
            np.save(self._latency_path, self._latencies_s)
        self._machine.close()


class LoadModel(crappy.blocks.Block):
    def __init__(self, frequency_hz: float | None, duration_s: float) -> None:
        super().__init__()
        self.freq, self._duration_s = frequency_hz, duration_s

    def loop(self) -> None:
        if reading := self.recv_last_data(fill_missing=False):
            load_n = 2500 + 200 * math.sin(reading["t(s)"]) + reading["speed"] ** 2
            self.send({"requested": reading["requested"], "load": load_n})
            if reading["t(s)"] > self._duration_s:
                self.stop()


def run_crappy(rig_path: str, latency_path: str, layout: str, duration_s: float) -> None:
    frequency_hz, paths = CRAPPY_LAYOUTS[layout], {"rig_path": Path(rig_path)}
    labels, commands = ["t(s)", "requested", "speed"], ["requested", "load"]
    writer = crappy.blocks.IOBlock(
        "DrumMachine", labels, commands, freq=frequency_hz, latency_path=Path(latency_path), **paths
    )
    reader = writer if frequency_hz else crappy.blocks.IOBlock("DrumMachine", labels, freq=RATE_HZ, **paths)
    model = LoadModel(frequency_hz, duration_s)
    crappy.link(reader, model)
    crappy.link(model, writer)
    crappy.start(log_level=logging.WARNING)


def print_row(name: str, latencies_s: np.ndarray, missed_count: int, cycle_count: int) -> float:
    median, p99, worst = 1000 * np.percentile(latencies_s, [50, 99, 100])
    print(
        f"  {name}: median {median:.1f}, 99% {p99:.1f}, worst {worst:.1f} ms; "
        f"{missed_count} of {cycle_count} deadlines missed ({missed_count / cycle_count:.3%})",
        flush=True,
    )
    return p99


def measure_loops(directory: Path, duration_s: float, peer_duration_s: float, link: str) -> None:
    (directory / "loop.py").write_text(SCRIPT)
    print(f"Reading to setpoint at {RATE_HZ} Hz over {link} (targets: 99% within 10 ms, under 0.1% missed)")
    with serve_simulator(directory / "rig", "--link", link) as rig_path:
        values = {"duration": f"{duration_s} s"}
        run = running.run(directory / "loop.py", directory / "out", rig=rig_path, values=values, yes=True)
        (drive,) = run.drives
        with (run.directory / drive.table).open(newline="") as file:
            cells = [row["latency [ms]"] for row in csv.DictReader(file)]
        latencies_s = np.array([float(cell) / 1000 for cell in cells if cell])
        name = f"tirerig ({len(run.gaps)} gaps in the recording)"
        own_p99 = print_row(name, latencies_s, drive.missed_count, drive.cycle_count)
        for layout in CRAPPY_LAYOUTS:
            arguments = (str(rig_path), str(directory / "crappy.npy"), layout, peer_duration_s)
            measure_python("-c", f"from benchmarks.drive import run_crappy; run_crappy{arguments}")
            latencies_s = np.load(directory / "crappy.npy")
            cycle_count = max(round(peer_duration_s * RATE_HZ), len(latencies_s))
            missed_count = cycle_count - int((latencies_s <= 1 / RATE_HZ).sum())
            p99 = print_row(layout, latencies_s, missed_count, cycle_count)
            print(f"    tirerig's 99th percentile is {own_p99 / p99:.2f} of that (target: at most 0.5)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of tirerig's loop")
    parser.add_argument("--peer-minutes", type=float, default=1, help="of each of Crappy's loops")
    parser.add_argument("--link", default="modbus", help="as for `tirerig simulate`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure_loops(Path(scratch), 60 * options.minutes, 60 * options.peer_minutes, options.link)
