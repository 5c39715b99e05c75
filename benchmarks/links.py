"""One protocol, a burst, a kill and a freeze on each kind of link, against the machine's true state.

    python -m benchmarks.links [LINK...] [SCENARIO...]

Every machine has the axes and signals of ../shared/foreign_plc.py. For a kill and a freeze it has no
watchdog, so that only the guard can stop it. True states have a resolution of 0.1 s.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
import tomlkit

from benchmarks.measure import SHARED
from benchmarks.recording import COMMAND

sys.path.append(str(SHARED))

PLC_HABITS = {
    "foreign-plc": {},
    "other-plc": {"newtons_a_count": 0.5, "gauge_step_bar": 0.07, "gauge_full_bar": 10.0, "drum_m": 2.0}
    | {
        "retract": 15,
        "brake": 9,
        "shut_air": 4,
        "heartbeat": 0,
        "pump": 3,
        "reply_s": 0.025,
        "busy_share": 0.06,
    },
}
LINKS = (*PLC_HABITS, "opcua", "modbus-rtu", "scpi-serial")
SCENARIOS = ("protocol", "burst", "kill", "freeze")
BURST_S = 25.0
LOAD_KGF, SPEED_KMH, CAMBER_DEG = 200, 20, -1.5
SCRIPT = f"""from rig import protocol, units as u
@protocol
def cambered(rig, dwell=60 * u.s):
    rig.reach(load={LOAD_KGF} * u.kgf, pressure=200 * u.kPa, speed={SPEED_KMH} * u.kph,
              camber={CAMBER_DEG} * u.deg)
    rig.result("ambient", rig.read().ambient)
    rig.record(dwell)
"""
TIME, LOAD, PRESSURE, SPEED, CAMBER = range(5)  # The columns of truth.csv.


def write_rig_file(link: str, path: Path) -> None:
    """Write the foreign PLC's rig file for another kind of link."""
    import foreign_plc

    document = tomlkit.parse(foreign_plc.rig_file(foreign_plc.Habits(), 502)).unwrap()
    plc = document.pop("modbus")["plc"]
    reads, writes, table = plc["read"], plc["write"], {"units": plc["units"]}
    if link == "modbus-rtu":
        table |= {"serial_port": "COM1", "baud_rate": 19200, "read": reads, "write": writes}
    elif link == "opcua":
        table |= {"endpoint": "opc.tcp://plc.invalid"}
        table |= {key: {name: f"ns=2;s={name}" for name in plc[key]} for key in ("read", "write")}
    else:
        table |= {
            "resource": "ASRL1::INSTR",
            "baud_rate": 115_200,
            "read": {name: f"{name}?" for name in reads},
        }
        table["write"] = {name: name + " {}" * name.startswith("set_") for name in writes}
    path.write_text(tomlkit.dumps(document | {link.partition("-")[0]: {"plc": table}}))


@contextlib.contextmanager
def serve_machine(link: str, scenario: str, directory: Path) -> Iterator[None]:
    if link in PLC_HABITS:
        code = f"import foreign_plc as plc; plc.main(plc.Habits(**{PLC_HABITS[link]}))"
        command, burst = [sys.executable, "-B", "-c", code, directory], ["--burst-at", str(BURST_S)]
    else:
        write_rig_file(link, directory / "lab.toml")
        command = [*COMMAND, "simulate", "--rig", directory / "lab.toml", "--out", directory]
        burst = ["--fault", f"burst@{BURST_S}s"]
    options = {"protocol": [], "burst": burst}.get(scenario, ["--no-watchdog"])
    working_directory = SHARED if link in PLC_HABITS else None
    with subprocess.Popen([*command, *options], cwd=working_directory, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: (directory / "rig.toml").exists() and (directory / "rig.toml").stat().st_size)
            yield
        finally:
            server.terminate()


def wait_until(condition: Callable[[], object], timeout_s: float = 60.0) -> None:
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            raise TimeoutError
        time.sleep(0.02)


def read_truth(directory: Path) -> np.ndarray:
    lines = (directory / "truth.csv").read_text().split("\n")[1:-1]
    return np.array([line.split(",") for line in lines] or [[0] * 6], dtype=float)


def is_at_state(truth: np.ndarray) -> np.ndarray:
    errors = np.abs(truth[:, [LOAD, PRESSURE, SPEED, CAMBER]] - [LOAD_KGF, 200, SPEED_KMH, CAMBER_DEG])
    return (errors < [5, 8.4, 0.5, 0.1]).all(axis=1)


def is_at_rest(truth: np.ndarray) -> np.ndarray:
    return (truth[:, LOAD] < 1) & (truth[:, SPEED] < 0.1) & (np.abs(truth[:, CAMBER]) < 0.1)


def run_scenario(link: str, scenario: str, directory: Path) -> str:
    (directory / "cambered.py").write_text(SCRIPT)
    command = [*COMMAND, "run", directory / "cambered.py", "--rig", directory / "rig.toml", "--yes"]
    command += ["--out", directory / "out", *(["--set", "dwell=3s"] if scenario == "protocol" else [])]
    with serve_machine(link, scenario, directory), (directory / "log.txt").open("w") as log:
        run = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            wait_until(lambda: is_at_state(read_truth(directory))[-1] or run.poll() is not None)
            event_s = BURST_S
            if scenario in ("kill", "freeze") and run.poll() is None:
                event_s = read_truth(directory)[-1, TIME]
                (run.kill if scenario == "kill" else run.suspend)()
            else:
                run.wait(90)
            wait_until(lambda: is_at_rest(read_truth(directory))[-1], 20)
            time.sleep(1.5)  # For the guard's journal entry.
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                run.kill()
    truth = read_truth(directory)
    if not is_at_state(truth).any() or not is_at_rest(truth)[-1]:
        return f"FAILED: {(directory / 'log.txt').read_text()[-400:]}"
    entries = [json.loads(line) for line in (directory / "out" / "journal.jsonl").read_text().splitlines()]
    last = [entry for entry in entries if entry["kind"] in ("run_end", "guard")][-1]
    text = f"exit code {run.wait()}, journal: {last.get('outcome', 'guard')} {last.get('trip', '')}".rstrip()
    text += f", rest confirmed: {last['at_rest']}"
    text += f", pump bit kept: {truth[:, 5].all()}" if link in PLC_HABITS else ""
    if scenario == "protocol":
        return f"{text}; at the state for {is_at_state(truth).sum() / 10:.1f} s, then at rest"
    after = truth[truth[:, TIME] >= event_s]
    unloading_s, unloaded_s, rest_s = (
        after[np.flatnonzero(~mask)[-1] + 1, TIME] - event_s
        for mask in (after[:, LOAD] < 0.9 * LOAD_KGF, after[:, LOAD] < 1, is_at_rest(after))
    )
    text += f"; load falling after {unloading_s:.1f} s"
    return f"{text}, off after {unloaded_s:.1f} s, at rest after {rest_s:.1f} s"


def main() -> None:
    links = [name for name in LINKS if name in sys.argv] or LINKS
    for link in links:
        for scenario in [name for name in SCENARIOS if name in sys.argv] or SCENARIOS:
            with tempfile.TemporaryDirectory() as directory:
                print(f"{link}, {scenario}: {run_scenario(link, scenario, Path(directory))}", flush=True)


if __name__ == "__main__":
    main()
