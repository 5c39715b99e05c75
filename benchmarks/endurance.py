"""Long runs on the in-process simulator, and the dry run: `python -m benchmarks.endurance`.

Name parts to run only those: `checks`, `campaign` and `endurance` (the 34-hour test, a few minutes).
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from acquisition.campaign import Campaign
from benchmarks.measure import measure_command
from rig.control import history
from rig.jobs import running
from rig.telemetry.status import Status
from tests.support import run_tirerig

RUNAWAY_LINES = {
    "asks for steps without end": "while True: rig.hold(1 * u.s)",
    "computes without end": "while True: pass",
    "builds a huge list": "list(range(10**9))",
}


def measure_checks(directory: Path) -> None:
    for name in ("fmvss139_endurance", "paper_campaign"):
        print(f"check {name}: {measure_command('check', name).seconds:.2f} s")
    for row_count in (600, 6000):
        table = directory / "matrix.csv"
        rows = "300,200,50\n400,200,50\n" * (row_count // 2)
        table.write_text(f"load [kgf],pressure [kPa],speed [km/h]\n{rows}")
        cost = measure_command("check", "matrix", "--set", f"table={table}")
        print(f"check matrix of {row_count} rows: {cost.seconds:.2f} s")
    for behaviour, line in RUNAWAY_LINES.items():
        script = directory / "runaway.py"
        script.write_text(f"from rig import protocol, units as u\n@protocol\ndef runaway(rig):\n    {line}\n")
        start_s = time.perf_counter()
        code = run_tirerig("check", script).returncode
        print(f"a script that {behaviour}: exit code {code} after {time.perf_counter() - start_s:.1f} s")


def measure_campaign(directory: Path) -> None:
    cost = measure_command("run", "paper_campaign", "--simulate", "--yes", "--out", directory / "paper")
    (run,) = history.runs(Campaign(directory / "paper"))
    print(
        f"paper_campaign, 8 x 10 kHz: {run.duration_s / 60:.0f} min in {cost.seconds:.1f} s, "
        f"{run.duration_s / cost.seconds:.0f} times real time (target 50), {cost.peak_mb:.0f} MB"
    )
    print(f"verify: {measure_command('verify', directory / 'paper').seconds:.1f} s")


def measure_endurance(directory: Path) -> None:
    memory_mb: dict[int, float] = {}
    process, start_s, campaign = psutil.Process(), time.perf_counter(), directory / "endurance"

    def sample_memory(status: Status) -> None:
        memory_mb[int(status.elapsed_s // 3600)] = process.memory_info().rss / 1e6

    run = running.run("fmvss139_endurance", campaign, simulate=True, yes=True, watch=sample_memory)
    seconds, recordings = time.perf_counter() - start_s, Campaign(campaign).list_recordings()
    print(
        f"fmvss139_endurance: {run.duration_s / 3600:.1f} h in {seconds:.0f} s, {run.verdict}; "
        f"{len(recordings)} files, {sum(recording.size_bytes for recording in recordings) / 1e6:.0f} MB"
    )
    print("  memory by hour:", ", ".join(f"{hour}: {memory_mb[hour]:.0f} MB" for hour in (0, 4, 12, 24, 36)))


PARTS = {"checks": measure_checks, "campaign": measure_campaign, "endurance": measure_endurance}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(scratch))
