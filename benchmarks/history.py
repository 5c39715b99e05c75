"""The speed of `tirerig find`, and the coverage of the intervals of `tirerig compare`."""

import os
import shutil
import sys
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import psutil

from acquisition.stored_format import JOURNAL_FILE, MARKER_FILE
from benchmarks.measure import measure_command
from rig.jobs import comparing, running
from rig.report.comparison import compute_differences

CAMPAIGN_COUNT = 1000
REPEAT_COUNT = 6


def measure_find(directory: Path) -> None:
    """Each campaign is a copy of a simulated one, without the files that `find` does not open."""
    os.environ["XDG_CACHE_HOME"] = str(directory / "cache")
    for take_count in (5, 20):
        source, archive = directory / f"source{take_count}", directory / f"archive{take_count}"
        loads = "; ".join(str(150 + 4 * index) for index in range(take_count))
        running.run(
            "load_sweep",
            source,
            simulate=True,
            values={"loads": f"{loads} kgf", "dwell": "1 s"},
            tire="SERIAL",
        )
        journal = (source / JOURNAL_FILE).read_text(encoding="utf-8")
        for index in range(CAMPAIGN_COUNT):
            copy = archive / f"month{index % 12}" / f"campaign{index}"
            (copy / "runs" / "run001").mkdir(parents=True)
            shutil.copy(source / MARKER_FILE, copy)
            (copy / JOURNAL_FILE).write_text(journal.replace("SERIAL", f"T-{index % 100}"), encoding="utf-8")
        for call in ("first", "second", "third"):
            before = psutil.Process().cpu_times()
            cost = measure_command("find", archive, "--tire", "T-7")
            after = psutil.Process().cpu_times()
            cpu_s = (
                after.children_user + after.children_system - before.children_user - before.children_system
            )
            print(
                f"{call} call, {take_count} takes, {len(journal) / 1e3:.0f} kB: {cost.seconds:.2f} s, "
                f"{cpu_s:.2f} s of CPU. {cost.output.splitlines()[-1]}"
            )


def measure_coverage(directory: Path) -> None:
    """One tire with different noise: the true differences are zero."""
    campaigns = [directory / f"repeat{seed}" for seed in range(1, REPEAT_COUNT + 1)]
    for seed, campaign in enumerate(campaigns, 1):
        running.run("load_sweep", campaign, simulate=True, seed=seed)
        running.run("vertical_stiffness", campaign, simulate=True, seed=seed, values={"dwell": "1 s"})
    covered = defaultdict(list)
    for first, second in combinations(comparing.compare(campaigns).specimens, 2):
        for item in compute_differences(first, second):
            covered[item.quantity.partition(" at ")[0]].append(abs(item.difference) <= item.uncertainty)
    for quantity, flags in covered.items():
        print(f"{quantity}: {sum(flags) / len(flags):.0%} of {len(flags)} intervals contain 0")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("find", "coverage"):
        with tempfile.TemporaryDirectory() as scratch:
            {"find": measure_find, "coverage": measure_coverage}[name](Path(scratch))
