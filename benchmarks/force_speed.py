"""The default force model on the ring tire: time, memory, size and score, beside the full-size network.

python -m benchmarks.force_speed
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.force_data import RING, import_list, print_score
from benchmarks.measure import measure_command, measure_min_seconds
from estimation.force import task
from estimation.force.estimator import build_paper_inputs
from estimation.force.model_format import decode_force_model
from estimation.force.published import PublishedNetwork
from estimation.force.recipe import PAPER
from estimation.force.revolutions import Revolutions
from labeling.contacts import Contact
from labeling.finder import Finder
from learning.loop import limit_to_single_thread
from learning.model_file import load_model
from tests.support import add_recording


def measure_median_ms(function, items):
    times_s = []
    for item in items:
        start_s = time.perf_counter()
        function(item)
        times_s.append(time.perf_counter() - start_s)
    return 1e3 * float(np.median(times_s))


def print_revolution_time(campaign, recording_name, model):
    """Time each revolution separately, on one thread. Return the median in ms, and one revolution."""
    recording, force_model = campaign.find_recording(recording_name), decode_force_model(model)
    track, axes, variant, _ = force_model.select_channels(recording.tracks)
    names = [axis.name for axis in axes]
    with campaign.open_recording(recording) as reader:
        whole = next(reader.read_blocks(names, track.samples))
        blocks = list(reader.read_blocks(names, int(track.rate_hz * 0.02)))
    finder = Finder(track.rate_hz)
    contacts = [event for event in finder.push(whole) if isinstance(event, Contact)]
    singles = [
        (contact, Revolutions.from_contacts([contact], finder.history, len(axes), variant.signal_names))
        for contact in contacts
    ]

    def estimate_single(single):
        contact, revolution = single
        force_model.labeler.classify_contacts([contact])
        variant.estimator.compute_force_kgf(revolution, variant.predict_linear(revolution), np.zeros(1))

    def stream_blocks():
        stream = task.open_stream(model, recording.tracks)
        return [stream.push(block) for block in blocks]

    with np.errstate(all="ignore"):  # for the spoiled segments
        median_ms = measure_median_ms(estimate_single, singles * 3)
    print(f"Labeler, alignment, linear model, network and forest: {median_ms:.3f} ms a revolution")
    stream_ms = 1e3 * measure_min_seconds(stream_blocks) / len(contacts)
    print(f"The whole stream in 20 ms blocks: {stream_ms:.3f} ms a revolution")
    return median_ms, singles[0][1]


def train_and_report(campaign, path):
    training = measure_command("train", "force", campaign.directory, "--out", path)
    print(training.output[training.output.index("Validation") :], end="")
    print(f"Labeling and training: {training.seconds:.0f} s, {training.peak_mb:.0f} MB")
    print(f"Model file: {path.stat().st_size / 1e6:.2f} MB")


def print_long_run_time(campaign, recording_name, model_path, scratch, repeat_count=120):
    """Time `estimate` of one recording repeated to two hours, on one core and on all."""
    recording = campaign.find_recording(recording_name)
    with campaign.open_recording(recording) as reader:
        track = recording.tracks[0]
        values = np.tile(reader.read_values(track.names).astype(np.float32), repeat_count)
    signals = {
        replace(channel, scale=(0.0, 1.0)): row for channel, row in zip(track.channels, values, strict=True)
    }
    add_recording(scratch / "long", "long", track.rate_hz, signals, conditions=recording.conditions)
    tables = []
    for core_count in (1, os.cpu_count()):
        with patch.dict(os.environ, LOKY_MAX_CPU_COUNT=str(core_count)):
            cost = measure_command(
                "estimate", scratch / "long", "--model", model_path, "--csv", scratch / "long.csv"
            )
        tables.append((scratch / "long.csv").read_bytes())
        minutes = repeat_count * recording.duration_s / 60
        print(f"One run of {minutes:.0f} minutes on {core_count} cores: {cost.seconds:.1f} s")
    print(f"The estimates are {'the same' if tables[0] == tables[1] else 'DIFFERENT'}.")


def main(scratch):
    campaign, unseen = import_list(scratch, RING, "train"), import_list(scratch, RING, "unseen")
    path, table = scratch / "force.model", scratch / "forces.csv"
    train_and_report(campaign, path)
    duration_s = sum(recording.duration_s for recording in campaign.list_recordings())
    cost = measure_command("estimate", campaign.directory, "--model", path, "--csv", table)
    print(f"Estimating: {duration_s / cost.seconds:.0f} times real time, {cost.peak_mb:.0f} MB")
    print_long_run_time(campaign, "KG_270_50_220", path, scratch)
    default_ms, revolution = print_revolution_time(campaign, "KG_270_50_220", load_model(path))
    inputs = [torch.from_numpy(array) for array in build_paper_inputs(revolution).values()]
    network = PublishedNetwork(PAPER, *inputs, torch.ones(1, 1)).eval()
    with limit_to_single_thread(), torch.inference_mode():
        paper_ms = measure_median_ms(lambda _: network(*inputs), range(15))
    print(f"Full-size network in eager PyTorch: {paper_ms:.1f} ms, {paper_ms / default_ms:.0f} times as long")
    measure_command("estimate", unseen.directory, "--model", path, "--csv", table)
    print_score(table, RING / "unseen-truth.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
