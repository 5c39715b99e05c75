"""The recorder alone, and recording without loss through nidaqmx: `python -m benchmarks.recording`.

Name parts to run only those: `alone`, `blocks` (short reads), `fastest` (8 x 500 kHz) and `busy` (beside
`train`).
"""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from nptdms import ChannelObject, TdmsWriter

from acquisition.campaign import Campaign, split_contiguous
from acquisition.recorder import ReadingRow, Recorder, SampleChunk
from acquisition.recording import Channel, Recording, Track
from benchmarks.measure import measure_command
from rig import machine, settings
from rig.control import history
from rig.jobs import running

COMMAND = [sys.executable, "-m", "rig"]


@contextmanager
def serve_simulator(directory: Path, *options: str) -> Iterator[Path]:
    """The rig file of `tirerig simulate`, which runs in a process of its own."""
    with subprocess.Popen(
        [*COMMAND, "simulate", "--out", directory, *options], stdout=subprocess.DEVNULL
    ) as server:
        try:
            while not (directory / "rig.toml").exists() and server.poll() is None:
                time.sleep(0.1)
            yield directory / "rig.toml"
        finally:
            server.terminate()


class _NullObserver:
    def on_opened(self, recording): ...
    def on_written(self, counts, rows): ...
    def on_closed(self, recording): ...


def measure_cpu_seconds(work) -> float:
    times = []
    for attempt in range(3):
        began = time.process_time()
        work(attempt)
        times.append(time.process_time() - began)
    return min(times)


def measure_recorder(directory: Path) -> None:
    counts = np.random.default_rng(0).integers(-3000, 3000, (8, 600_000), dtype=np.int16)
    track = Track("signals", 10_000, tuple(Channel(f"ch{n}", "g", scale=(0.0, 0.26)) for n in range(8)))
    campaign = Campaign.open_or_create(directory / "alone")
    values = dict.fromkeys(("load", "pressure", "speed", "temperature", "travel"), 1.0)

    def write_with_recorder(attempt: int) -> None:
        writing = Recorder(campaign, 10_000, _NullObserver(), durable=True)
        for start in range(0, 600_000, 200):  # as on a rig: 20 ms blocks, and 20 readings a second
            rows = [
                ReadingRow(sample, 1.0, values, values, 1.0, 1.0)
                for sample in range(start + -start % 500, start + 200, 500)
            ]
            opens = None if start else Recording(f"take{attempt}", (track,))
            writing.push(
                SampleChunk(start, start + 200, counts[:, start : start + 200], rows, new_recording=opens)
            )
        writing.close()

    def make_nptdms_writer(samples: int):
        def write(attempt: int) -> None:
            with TdmsWriter(directory / f"plain{attempt}.tdms") as writer:
                for start in range(0, 600_000, samples):
                    block = counts[:, start : start + samples] * 0.26
                    writer.write_segment(
                        [ChannelObject("signals", f"ch{n}", row) for n, row in enumerate(block)]
                    )

        return write

    print("60 s of 8 x 10 kHz, in CPU seconds (target 0.1):")
    writers = {
        "the recorder, with readings, journal, fsync and checksum": write_with_recorder,
        "plain npTDMS in float64, a segment for each 20 ms block": make_nptdms_writer(200),
        "plain npTDMS in float64, a segment for each 0.5 s": make_nptdms_writer(5000),
    }
    for name, writer in writers.items():
        print(f"  {name}: {measure_cpu_seconds(writer):.3f}")


def measure_short_reads(directory: Path, duration_s: float = 5.0) -> None:
    """The delay is from a block's last sample to the return of its read.

    The server's clock is unknown, so the least delay is taken as the round trip of a read that need not wait.
    """
    print("8 x 10 kHz through nidaqmx and gRPC; the simulator runs in a process of its own:")
    with serve_simulator(directory / "blocks") as rig:
        daq = machine.connect_daq(settings.load_settings(rig))
        (server,) = psutil.Process().children()
        for block_samples in (20, 50, 200):
            daq.start()
            start_s, cpu_s = time.perf_counter(), np.array([time.process_time(), sum(server.cpu_times()[:2])])
            delays_ms, position = [], 0
            while position < duration_s * 10_000:  # As in a run, a reader that is behind reads more at once.
                due_count = max(int(((time.perf_counter() - start_s) * 10_000 - position) / block_samples), 1)
                daq.read(due_count * block_samples)
                read_s = time.perf_counter() - start_s
                for _ in range(due_count):
                    position += block_samples
                    delays_ms.append(1000 * (read_s - position / 10_000))
            cpu_s = [time.process_time(), sum(server.cpu_times()[:2])] - cpu_s
            time.sleep(20 * block_samples / 10_000)
            round_trip_ms = 1000 * min(timeit.repeat(partial(daq.read, block_samples), number=1, repeat=20))
            daq.stop()
            median_ms, p99_ms = np.percentile(delays_ms, [50, 99]) - min(delays_ms) + round_trip_ms
            print(
                f"  {block_samples / 10:g} ms blocks: delay {median_ms:.2f} ms, 99% within {p99_ms:.2f} ms; "
                f"client {cpu_s[0] / duration_s:.0%} and server {cpu_s[1] / duration_s:.0%} of a core"
            )


def record_60_seconds(directory: Path, rate: str) -> str:
    with serve_simulator(directory / "rig", "--rate", rate) as rig:
        options = ["--set", "loads=300kgf", "--set", "dwell=60s", "--yes"]
        cost = measure_command("run", "load_sweep", "--rig", rig, "--out", directory / "out", *options)
    campaign = Campaign(directory / "out")
    (run,) = history.runs(campaign)
    takes = [
        (recording.tracks[0].samples, recording.trainable)
        for recording in campaign.list_recordings()
        if recording.role == "take"
    ]
    interval_count = len(split_contiguous(campaign.list_recordings()))
    return (
        f"{len(run.gaps)} gaps, {interval_count} contiguous interval in {run.duration_s:.0f} s; "
        f"takes (samples a channel, good): {takes}; {cost.peak_mb:.0f} MB with the guard and the script"
    )


def measure_max_rate(directory: Path) -> None:
    print("8 x 500 kHz:", record_60_seconds(directory / "fastest", "500kHz"))


def measure_under_load(directory: Path) -> None:
    running.run("load_sweep", directory / "training", simulate=True, values={"dwell": "60 s"})
    done = threading.Event()

    def train(number: int) -> None:
        command = [
            *COMMAND,
            "train",
            "force",
            directory / f"copy{number}",
            "--out",
            directory / f"{number}.model",
        ]
        while not done.is_set():
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as training:
                while training.poll() is None and not done.wait(0.1):
                    pass
                training.terminate()

    trainers = [threading.Thread(target=train, args=(number,)) for number in range(psutil.cpu_count())]
    for number, trainer in enumerate(trainers):
        shutil.copytree(directory / "training", directory / f"copy{number}")
        trainer.start()
    psutil.cpu_percent()
    try:
        result = record_60_seconds(directory / "busy", "10kHz")
        print(f"8 x 10 kHz beside {len(trainers)} x train (CPU {psutil.cpu_percent():.0f}% busy): {result}")
    finally:
        done.set()
        for trainer in trainers:
            trainer.join()


PARTS = {
    "alone": measure_recorder,
    "blocks": measure_short_reads,
    "fastest": measure_max_rate,
    "busy": measure_under_load,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, part in PARTS.items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))
