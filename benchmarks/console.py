"""The time of every console call and view on a small and a large campaign, and the Live view's update rate.

python -m benchmarks.console [--size small] [--size large] [--size live]

The console records each campaign on the simulator, with two channels. Force models are linear:
`benchmarks.everything` times the default method.
"""

import argparse
import os
import re
import shutil
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from acquisition.stored_format import JOURNAL_FILE, MARKER_FILE
from rig.cli.options import print_table
from rig.jobs import instruments, models, running
from tests.rig.console.harness import CHROMIUM, Console, launch_chromium, type_text, write_rig_file
from tests.support import ROOT

SIZES = {"small": (8, 0), "large": (320, 200)}  # takes, and further campaigns in the data directory
PROTOCOL = """
from rig import protocol, units as u

@protocol
def states(rig, take_count=8):
    rig.begin_test("Benchmark")
    for index in range(take_count):
        load, speed = 150 + 40 * (index % 8), (50, 30, 70, 40)[index // 8 % 4]
        rig.reach(load=load * u.kgf, pressure=200 * u.kPa, speed=speed * u.kph)
        rig.record((5 if index else 90) * u.s)  # The first take fills the Review view's overlay.
    rig.verdict("awaiting inspection")
"""
READY_SELECTORS = {
    "run": "#plan-facts dd",
    "live": "#readouts .digits",
    "review": "#segments canvas",
    "models": "#card dd",
    "campaigns": "#run-list p",
    "rig": "#no-calibration",
}
LIVE_DURATION_S = 10
ENDURANCE_HOURS = (0, 4)
KEY_TIMEOUT_S = 20
VIEWPORT = {"width": 1920, "height": 1080}

# Resolves to the seconds since navigation began, at the first frame that shows the element.
_WAIT_UNTIL_VISIBLE = """selector => new Promise((resolve, reject) => {
    const poll = () => document.querySelector(selector)?.checkVisibility()
        ? resolve(performance.now() / 1000) : requestAnimationFrame(poll);
    poll();
    setTimeout(() => reject(new Error(`${selector} is not visible after 60 s`)), 60000);
})"""
_RECORD_UPDATE_TIMES = """seconds => new Promise(resolve => {
    const times = [];
    new MutationObserver(() => times.push(performance.now() / 1000))
        .observe(document.getElementById("scope-plot"), {attributes: true});
    setTimeout(() => resolve(times), 1000 * seconds);
})"""


class TimedConsole(Console):
    """Enters in `results` each action's seconds, with a call's CPU time or a job's and its peak memory."""

    def __init__(self, results: dict[str, str], *arguments: object) -> None:
        start_s = time.perf_counter()
        super().__init__(*arguments)
        self.call_api("get_status")
        self.results = results
        results.setdefault("start the console", f"{time.perf_counter() - start_s:.2f}")

    def time_call(self, name: str, /, **arguments: object):
        """`name` is the call's name, and may have a remark after a space."""
        start_s, start_cpu_s = time.perf_counter(), get_cpu_s(self.process)
        response = self.call_api(name.split()[0], **arguments)
        cpu_s = get_cpu_s(self.process) - start_cpu_s
        self.results[name] = f"{time.perf_counter() - start_s:.2f} (CPU {cpu_s:.2f})"
        return response

    def time_job(self, name: str, /, **arguments: object) -> None:
        earlier_processes = set(self.process.children(recursive=True))
        start_s, peak_bytes, cpu_s = time.perf_counter(), 0, {}
        self.call_api(name.split()[0], **arguments)
        while (job := self.call_api("get_status")["job"])["state"] == "working":
            with suppress(psutil.Error):
                workers = set(self.process.children(recursive=True)) - earlier_processes
                peak_bytes = max(peak_bytes, sum(worker.memory_info().rss for worker in workers))
                cpu_s |= {worker: get_cpu_s(worker) for worker in workers}
            time.sleep(0.05)
        if job["state"] != "done":
            raise SystemExit(f"{name}: {job['error']}")
        cost = f"CPU {sum(cpu_s.values()):.1f}, {peak_bytes / 1e6:.0f} MB"
        self.results[name] = f"{time.perf_counter() - start_s:.2f} ({cost})"


def get_cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def measure_run_calls(console: TimedConsole, take_count: int) -> None:
    console.save_protocol("states", PROTOCOL)
    console.time_call("get_setup")
    plan = console.time_call("check_protocol", protocol="states", values={"take_count": str(take_count)})
    identity = {"operator": "operator", "tire": "T-1"}
    console.time_call("start_run", check_id=plan["check_id"], campaign="campaign", pace=1000, **identity)
    key = console.wait_for_state("recording")["key"]
    console.time_call("send_command", key=key, command={"action": "note", "text": "A note."})
    while not console.call_api("get_status")["run"]["outcome"]:
        time.sleep(2)
    console.time_call("get_status", live={"channel": "", "span_s": 1e9})
    console.time_call("get_run_record", key=key)
    console.time_call("dismiss_runs")
    verdict = {"run": "run001", "test": 1, "verdict": "passed", "inspector": "inspector"}
    console.time_call("enter_verdict", campaign="campaign", **verdict)


def measure_import(console: TimedConsole) -> None:
    paths = sorted(console.data.glob("campaign/recordings/*_take_*.tdms"))
    console.time_call("begin_upload", size_bytes=sum(path.stat().st_size for path in paths))
    start_s = time.perf_counter()
    for path in paths:
        console.send_request("POST", f"/upload?name={path.name}", path.read_bytes(), X_Token=console.token)
    console.results["upload of the takes"] = f"{time.perf_counter() - start_s:.2f}"
    console.time_job("import_uploads", campaign="imported", table="", options={"tire": "T-2"})


def measure_campaign_calls(console: TimedConsole) -> None:
    campaign, model = {"campaign": "campaign"}, {"model": "force"}
    console.time_job("write_report unlabeled", **campaign)
    console.time_job("label_campaign", **campaign)
    console.time_job("train_model", task="force", name="force", method="linear", **campaign)
    console.time_job("adapt_model", campaign="imported", name="adapted", **model)
    console.time_job("score_model", **campaign, **model)
    for name in ("write_report", "verify_campaign", "measure_revolutions"):
        console.time_job(name, **campaign)
    console.time_job("compare_campaigns", campaigns=["campaign", "imported"])
    for what in ("signals", "segments", "states"):
        console.time_job(f"export_campaign {what}", what=what, format="parquet", **campaign)
    console.time_job("export_campaign estimates", what="estimates", format="csv", **campaign, **model)
    for name in ("dismiss_job", "get_catalog", "list_tasks", "list_export_options"):
        console.time_call(name)
    console.time_call("find_campaigns", filters={})
    console.time_call("find_campaigns again", filters={"tire": "T-1"})
    console.time_call("list_runs", **campaign)
    console.time_call("list_channels", **campaign)
    take = {"name": console.time_call("list_takes", **campaign)["takes"][0]["name"], **campaign}
    sample = console.time_call("get_take", **take)["sample"][0]
    console.time_call("get_segments", first_index=0, count=16, **take)
    console.time_call("correct_labels", action="confirm", sample=sample, author="reviewer", **take)
    console.time_call("undo_correction", author="reviewer", **campaign)


def measure_rig_calls(results: dict[str, str], directory: Path) -> None:
    """These use served instruments, and the points change the sensitivity enough to need a confirmation."""
    with (
        instruments.simulate(directory / "rig") as served,
        TimedConsole(results, directory, "--rig", served.rig_file) as console,
    ):
        console.time_call("describe_rig")
        unit = console.time_call("describe_display_units")["kinds"][0]["unit"]
        console.time_call("select_display_unit", unit=unit)
        console.time_job("check_rig")
        start_s = time.perf_counter()
        console.call_api("watch_values")
        console.wait_for_status(lambda status: status["job"]["table"])
        results["watch_values until the first"] = f"{time.perf_counter() - start_s:.2f}"
        console.time_call("cancel_job")

        console.start_run(campaign="stopped", values={"dwell": "10 min"})
        console.time_call("stop_run", key="")
        console.time_call("confirm_rest", key=console.wait_for_outcome()["key"])

        (directory / "points.csv").write_text("reference [N],output [V]\n0,0\n1000,0.6\n2000,1.2\n")
        calibration = {"channel": "load_cell", "by": "operator", "points": "points.csv"}
        console.time_job("calibrate_channel", **calibration)
        console.call_api("calibrate_channel", apply=True, **calibration)
        job = console.wait_for_status(lambda status: status["job"]["prompt"])["job"]
        console.time_call("continue_job", prompt_count=job["prompt_count"])


def measure_key_latency_s(page, key: str, selector: str) -> float:
    """Return the median time from a key press until the text of `selector` changes."""
    latencies_s = []
    for _ in range(3):
        page.wait_for_selector("#confirm:enabled")  # It is disabled for 700 ms after a confirmation.
        previous_text, start_s = page.inner_text(selector), time.perf_counter()
        page.keyboard.press(key)
        while page.inner_text(selector) == previous_text:
            if time.perf_counter() - start_s > KEY_TIMEOUT_S:
                raise SystemExit(f"The key {key} did not change {selector} within {KEY_TIMEOUT_S} s.")
        latencies_s.append(time.perf_counter() - start_s)
    return statistics.median(latencies_s)


def measure_views(browser, results: dict[str, str], directory: Path) -> None:
    """The console is new, so each view's time includes what its first use has to load."""
    os.utime(directory / "campaign")  # The views open the campaign that was modified last.
    with Console(directory) as console:
        for view, selector in READY_SELECTORS.items():
            page = browser.new_page(viewport=VIEWPORT)
            page.goto(f"{console.address}#{view}", wait_until="commit")
            results[f"view: {view}"] = f"{page.evaluate(_WAIT_UNTIL_VISIBLE, selector):.2f}"
            if view == "review":
                type_text(page, "#reviewer", "benchmark\n")
                results["key: reject"] = f"{measure_key_latency_s(page, 'r', '#position'):.2f}"
                results["key: confirm"] = f"{measure_key_latency_s(page, 'c', '#take-name'):.2f}"
            page.close()


def measure_size(browser, directory: Path, take_count: int, other_campaign_count: int) -> dict[str, str]:
    results: dict[str, str] = {}
    rig_file = write_rig_file(directory, "radial", "load_cell")
    with TimedConsole(results, directory, "--simulate", "--rig", rig_file) as console:
        measure_run_calls(console, take_count)
        measure_import(console)
        source = running.run("load_sweep", directory / "source", simulate=True, values={"dwell": "1 s"})
        for index in range(other_campaign_count):  # Only the files that a listing reads.
            (copy := directory / f"copy{index}").mkdir()
            for name in (MARKER_FILE, JOURNAL_FILE):
                shutil.copy(source.directory.parents[1] / name, copy)
        measure_campaign_calls(console)
        results["the console's memory after those [MB]"] = f"{console.process.memory_info().rss / 1e6:.0f}"
    measure_views(browser, results, directory)
    if not other_campaign_count:
        measure_rig_calls(results, directory)
        check_all_calls_are_timed(results)
    return results


def check_all_calls_are_timed(results: dict[str, str]) -> None:
    scripts = " ".join(path.read_text(encoding="utf-8") for path in ROOT.glob("rig/console/static/*.js"))
    if missing := set(re.findall(r'callApi\("(\w+)"', scripts)) - {name.split()[0] for name in results}:
        raise SystemExit(f"These calls of the page are not timed: {sorted(missing)}.")


def measure_update_rate(page, console: Console) -> str:
    start_cpu_s = get_cpu_s(console.process)
    intervals_s = np.diff(page.evaluate(_RECORD_UPDATE_TIMES, LIVE_DURATION_S))
    core_fraction = (get_cpu_s(console.process) - start_cpu_s) / LIVE_DURATION_S
    return (
        f"{1 / intervals_s.mean():.1f} updates a second, the longest interval {intervals_s.max():.2f} s; "
        f"the console uses {core_fraction:.0%} of a core and {console.process.memory_info().rss / 1e6:.0f} MB"
    )


def measure_live_view(browser, directory: Path) -> None:
    running.run("load_sweep", directory / "training", simulate=True, values={"dwell": "10 s"})
    models.train("force", directory / "training", directory / "force.model", method="linear")
    with Console(directory) as console:
        page = browser.new_page(viewport=VIEWPORT)
        page.goto(f"{console.address}#live")
        console.start_run(values={"dwell": "10 min"}, models=["force"])
        console.wait_for_state("recording")
        print(f"Live force in real time: {measure_update_rate(page, console)}.")
        console.call_api("stop_run", key="")
        console.wait_for_outcome()

        console.start_run("fmvss139_endurance", pace=300)
        page.select_option("#span", label="All")
        for hours in ENDURANCE_HOURS:
            for time_s in range(0, 3600 * hours + 1, 1800):  # In steps, because one wait may last only 30 s.
                console.wait_for_status(lambda status, time_s=time_s: status["run"]["elapsed_s"] >= time_s)
            print(f"Endurance at pace 300, from hour {hours}: {measure_update_rate(page, console)}.")
        console.process.suspend()
        start_s = time.perf_counter()
        page.evaluate(_WAIT_UNTIL_VISIBLE, "#lost")
        print(f"A suspended console shows as disconnected after {time.perf_counter() - start_s:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", action="append", choices=[*SIZES, "live"], help="by default, all three")
    parts = parser.parse_args().size or [*SIZES, "live"]
    if not CHROMIUM:
        raise SystemExit("This benchmark needs chromium on PATH.")
    with tempfile.TemporaryDirectory() as scratch, launch_chromium() as browser:
        os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_CACHE_HOME"] = str(Path(scratch, "user"))
        columns = {
            name: measure_size(browser, Path(scratch, name), *size)
            for name, size in SIZES.items()
            if name in parts
        }
        if columns:
            actions = dict.fromkeys(action for column in columns.values() for action in column)
            rows = [[action, *(column.get(action) for column in columns.values())] for action in actions]
            print_table(["seconds", *columns], rows)
        if "live" in parts:
            measure_live_view(browser, Path(scratch, "live"))


if __name__ == "__main__":
    main()
