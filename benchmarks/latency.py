"""Latency of stops, through the real client libraries: `python -m benchmarks.latency`."""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.recording import COMMAND
from rig.jobs.instruments import simulate

FAILURES = ("burst", "kill -9, guard", "frozen controller, guard", "frozen PC, watchdog")
SCRIPT = """from rig import protocol, units as u
@protocol
def steady(rig):
    rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=20 * u.kph)
    rig.record(40 * u.s)
"""


def measure_stop_delay_s(directory: Path, failure: str) -> float:
    with simulate(directory / "rig", watchdog="watchdog" in failure) as rig:
        arguments = ["run", directory.parent / "steady.py", "--rig", rig.rig_file, "--out", directory / "out"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        controller = psutil.Popen([*COMMAND, *arguments, "--yes"], **streams)
        while rig.plant.state.load_n < 1000 and controller.poll() is None:
            time.sleep(0.037)  # Not a multiple of the control cycle.
        frozen_processes = []
        if failure.startswith("frozen"):
            frozen_processes = [controller, *controller.children()] if "watchdog" in failure else [controller]
        event_count, start_s = len(rig.plant.events), time.perf_counter()
        if failure == "burst":
            rig.plant.inject_fault("burst")
        elif failure.startswith("kill"):
            controller.kill()
        for process in frozen_processes:
            process.suspend()
        while len(rig.plant.events) == event_count and time.perf_counter() - start_s < 10:
            time.sleep(0.001)
        delay_s = time.perf_counter() - start_s
        for process in frozen_processes:
            process.resume()
        controller.wait()
        time.sleep(1)  # The guard confirms the stop.
    return delay_s


def measure_stops(directory: Path) -> None:
    print("From a failure to the machine's receipt of its stop (targets: a burst 200 ms, the others 2 s)")
    for index, failure in enumerate(FAILURES):
        delays_s = [measure_stop_delay_s(directory / f"{index}-{attempt}", failure) for attempt in range(3)]
        print(f"  {failure}: {', '.join(f'{1000 * delay_s:.0f}' for delay_s in delays_s)} ms", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        (Path(temporary_directory) / "steady.py").write_text(SCRIPT)
        measure_stops(Path(temporary_directory))
