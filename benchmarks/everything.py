"""Every command and its Python function at three sizes, with peak memory and a plain library call beside it.

All data is simulated, on a tire and with seeds that nothing was tuned to.
"""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from acquisition.campaign import Campaign
from acquisition.tables.csv_writer import write_csv
from acquisition.units import M_S_PER_KMH, N_PER_KGF
from benchmarks.measure import measure_command, measure_python
from rig import Rig, protocol
from rig.jobs import instruments, running
from rig.simulator import Tire, simulate_recording

SIZES = {"small": (8, 10), "paper": (32, 60), "tenfold": (320, 60)}  # takes, and the seconds of each
TIRE = Tire(diameter_m=0.61, polarity=-1)
ROAD_CHANNELS = ["radial", "spindle_vertical", "strain_vertical"]
EACH_FILE = "import glob, nptdms\nfor name in glob.glob('source/recordings/*.tdms'):\n    "
RADIAL = "nptdms.TdmsFile.read(name)['signals']['radial'][:]"


class Job(NamedTuple):
    name: str
    command: str
    function: str  # in rig.jobs
    baseline: str = ""  # a minimal script with the same libraries
    scales_with_size: bool = True
    is_in_release: bool = True  # Whether version 0.1.0 has the command.


def make_task_jobs(task: str, campaign: str) -> list[Job]:
    model = f"{task}.model"
    return [
        Job(
            f"train {task}",
            f"train {task} {campaign} --out {model}",
            f"models.train('{task}', '{campaign}', '{model}')",
        ),
        Job(
            f"estimate {task}",
            f"estimate {campaign} --model {model} --csv {task}.csv",
            f"models.estimate('{campaign}', '{model}', '{task}.csv')",
        ),
    ]


JOBS = [
    Job("--help", "--help", "", scales_with_size=False),
    Job("init", "init lab", "instruments.init('lab')", scales_with_size=False),
    Job(
        "doctor",
        "doctor --rig ../served/rig.toml",
        "instruments.doctor('../served/rig.toml')",
        scales_with_size=False,
    ),
    Job(
        "calibrate",
        "calibrate load_cell --rig lab/rig.toml --points points.csv",
        "instruments.calibrate('lab/rig.toml', 'load_cell', points='points.csv')",
        scales_with_size=False,
    ),
    Job("units", "units", "", scales_with_size=False, is_in_release=False),
    Job(
        "verdict",
        "verdict tested passed",
        "verdicts.inspect('tested', 'passed')",
        scales_with_size=False,
        is_in_release=False,
    ),
    Job(
        "check",
        "check matrix --set table=matrix.csv",
        "running.check('matrix', None, {'table': 'matrix.csv'})",
    ),
    Job(
        "run",
        "run matrix --set table=matrix.csv --simulate --out run --yes",
        "running.run('matrix', 'run', simulate=True, values={'table': 'matrix.csv'}, yes=True)",
    ),
    Job("report", "report run", "reports.report('run')"),
    Job(
        "import",
        "import --list list.csv --out tire",
        "files.import_files((), 'tire', table='list.csv')",
        EACH_FILE + RADIAL,
    ),
    Job("info", "info tire", "info.info('tire')"),
    Job("verify", "verify tire", "verifying.verify('tire')"),
    Job(
        "revolutions",
        "revolutions tire --csv revolutions.csv",
        "revolutions.revolutions('tire', csv='revolutions.csv')",
        is_in_release=False,
    ),
    Job(
        "compare",
        "compare source tire",
        "comparing.compare(['source', 'tire'], 'page.html')",
        is_in_release=False,
    ),
    Job("find", "find .", "finding.find('.')", is_in_release=False),
    Job("label", "label tire --csv labels.csv", "labels.label('tire', csv='labels.csv')"),
    Job("label again", "label tire", "labels.label('tire')"),
    *make_task_jobs("force", "tire"),
    Job("evaluate force", "evaluate tire --model force.model", "models.evaluate('tire', 'force.model')"),
    Job(
        "estimate a run",
        "estimate run --model force.model --csv run.csv",
        "models.estimate('run', 'force.model', 'run.csv')",
    ),
    Job(
        "adapt",
        "adapt references --model force.model --out adapted.model",
        "models.adapt('references', 'force.model', 'adapted.model')",
        scales_with_size=False,
        is_in_release=False,
    ),
    Job(
        "monitor 60 s",
        "monitor --simulate --model force.model --duration 60s",
        "running.monitor(['force.model'], simulate=True, duration='60 s')",
        scales_with_size=False,
    ),
    Job(
        "export",
        "export tire --to exported --format parquet",
        "export.export('tire', 'exported', 'parquet')",
        EACH_FILE + "nptdms.TdmsFile.read(name)['signals'].as_dataframe(True).to_parquet('plain.parquet')",
    ),
    Job(
        "rainflow",
        "rainflow tire --channel radial",
        "fatigue.rainflow('tire', 'radial')",
        "import pylife.stress.rainflow as rf\n"
        + EACH_FILE
        + f"rf.FourPointDetector(rf.FullRecorder()).process({RADIAL})",
    ),
    *(job for task in ("surface", "anomaly", "fatigue", "maneuver") for job in make_task_jobs(task, "road")),
    Job("demo", "demo --out demo", "demo.demo('demo')", scales_with_size=False),
]


@protocol
def end_awaiting_inspection(rig: Rig) -> None:
    rig.begin_test("benchmark")
    rig.verdict("awaiting inspection", "It was not run.")


def make_inputs(directory: Path, takes: int, seconds: int) -> None:
    """A tire's files to import, a matrix of the same states, and a third as much of road with labels."""
    states = [(150 + 40 * (take % 8), 200, (50, 30, 70, 40)[take // 8 % 4]) for take in range(takes)]
    files = []
    for take, (load_kgf, pressure_kpa, speed_kmh) in enumerate(states):
        state = (load_kgf * N_PER_KGF, pressure_kpa * 1e3, speed_kmh * M_S_PER_KMH)
        recording = simulate_recording(seconds, *state, channels=["radial"], tire=TIRE, seed=7000 + take)
        stored = recording.save(directory / "source", f"take_{take}")
        files.append(Campaign(directory / "source").get_recording_path(stored))
        surface = ("dry", "wet", "rough")[take % 3]
        strikes = [(time_s, ("cleat", "pothole")[time_s // 4 % 2]) for time_s in range(2, 20, 4)]
        road = {"channels": ROAD_CHANNELS, "surface": surface, "obstacles": strikes, "tire": TIRE}
        simulate_recording(20, *state, **road, seed=8000 + take).save(
            directory / "road", f"take_{take}", label=surface
        )
    for load_kgf in (190, 390):
        state = (load_kgf * N_PER_KGF, 200e3, 50 * M_S_PER_KMH)
        reference = simulate_recording(15, *state, channels=["radial"], tire=TIRE, seed=9000 + load_kgf)
        reference.save(directory / "references", f"at_{load_kgf}")
    running.run(end_awaiting_inspection, directory / "tested", simulate=True)
    columns = ["load [kgf]", "pressure [kPa]", "speed [km/h]"]
    write_csv(
        directory / "list.csv",
        ["file", *columns],
        [(file, *state) for file, state in zip(files, states, strict=True)],
    )
    write_csv(directory / "matrix.csv", [*columns, "duration [s]"], [(*state, seconds) for state in states])
    write_csv(directory / "points.csv", ["reference [N]", "output [V]"], [(0, 0), (2000, 1), (4000, 2)])


def measure_function_seconds(call: str, directory: Path) -> float:
    """Time `call` in a new process, excluding interpreter start-up and the import of its module."""
    module = call.partition(".")[0]
    lines = [
        f"from rig.jobs import {module}",
        "began = perf_counter()",
        call,
        "print(perf_counter() - began)",
    ]
    program = "\n".join(["from time import perf_counter", *lines])
    with contextlib.chdir(directory):
        return float(measure_python("-c", program).output.split()[-1])


def measure_release(job: Job, checkout: Path, directory: Path) -> str:
    with contextlib.chdir(directory), mock.patch.dict(os.environ, PYTHONPATH=str(checkout)):
        return f"{measure_command(*shlex.split(job.command)).seconds:.2f}"


def measure_jobs(size: str, jobs: list[Job], functions: bool, release: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        by_command, by_function = Path(scratch, "command"), Path(scratch, "function")
        make_inputs(by_command, *SIZES[size])
        by_release = Path(scratch, "release")
        for directory in [by_function] * functions + [by_release] * bool(release):
            shutil.copytree(by_command, directory)
        print(
            f"\n{size:18} {'command [s]':>12} {'MB: one':>8} {'all':>5} {'Python [s]':>11} {'plain [s]':>10}"
            f" {'release [s]':>12}"
        )
        for job in jobs:
            served = instruments.simulate(Path(scratch, "served")) if "served" in job.command else None
            with served or contextlib.nullcontext(), contextlib.chdir(by_command):
                cost = measure_command(*shlex.split(job.command))
                baseline = f"{measure_python('-c', job.baseline).seconds:.2f}" if job.baseline else "-"
                function = (
                    f"{measure_function_seconds(job.function, by_function):.2f}"
                    if functions and job.function
                    else "-"
                )
                released = measure_release(job, release, by_release) if release and job.is_in_release else "-"
            memory = f"{cost.largest_mb:8.0f} {cost.peak_mb:5.0f}"
            print(
                f"{job.name:18} {cost.seconds:12.2f} {memory} {function:>11} {baseline:>10} {released:>12}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", action="append", choices=SIZES, help="by default, all three")
    parser.add_argument("--only", metavar="PATTERN", default="", help="the jobs whose names match")
    parser.add_argument("--commands-only", action="store_true", help="leave out the Python functions")
    parser.add_argument("--release", type=Path, help="the absolute path of a checkout to time alongside")
    options = parser.parse_args()
    for size in options.size or SIZES:
        jobs = [
            job
            for job in JOBS
            if re.search(options.only, job.name) and (job.scales_with_size or size == "small")
        ]
        measure_jobs(size, jobs, not options.commands_only, options.release)


if __name__ == "__main__":
    main()
