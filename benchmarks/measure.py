"""Timing and peak memory, measured the same way in every benchmark."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

SHARED = Path(__file__).parents[2] / "shared"


class Cost(NamedTuple):
    seconds: float
    peak_mb: float  # resident, of the process and its children together
    output: str
    largest_mb: float  # of any one of those processes


def measure_min_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start_s = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_s)
    return min(times)


def measure_python(*arguments: object) -> Cost:
    """Run Python with these arguments in a new process, which must succeed."""
    with tempfile.TemporaryFile("w+") as log:
        start_s, peak, largest = time.perf_counter(), 0, 0
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)], stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                sizes = [member.memory_info().rss for member in processes]
                peak, largest = max(peak, sum(sizes)), max(largest, *sizes)
            time.sleep(0.02)
        seconds = time.perf_counter() - start_s
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise SystemExit(f"{arguments} ended with {process.returncode}:\n{output}")
    return Cost(seconds, peak / 1e6, output, largest / 1e6)


def measure_command(*arguments: object) -> Cost:
    """Run a `tirerig` command in a new process. The time includes start-up."""
    return measure_python("-m", "rig", *arguments)
