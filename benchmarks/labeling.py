"""The labeler's accuracy with and without its network, and its time and memory.

python -m benchmarks.labeling [accuracy] [loose] [revolutions] [speed]
"""

import csv
import shutil
import sys
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

from acquisition.blocks import Block, Conditions
from acquisition.campaign import Campaign
from acquisition.recording import Recording
from acquisition.tdms.writer import RecordingWriter
from benchmarks.measure import SHARED, measure_command, measure_min_seconds
from labeling.campaigns import label
from labeling.contacts import Contact
from labeling.finder import Finder
from labeling.labels import Labels
from rig.cli.options import print_table
from rig.jobs import models
from rig.jobs.files import import_files
from rig.jobs.revolutions import revolutions
from rig.simulator import Tire, simulate_recording
from rig.simulator.tire import REFERENCE_TEMPERATURE_K
from tests.support import add_recording

RING = SHARED / "data" / "ring-tire"
WORKING = SHARED / "data" / "working-tire"
KGF = 9.80665
TIRES = {  # the tire, its speeds in km/h, its loads in kgf, and the rest of the rig
    "0.68 m, 30-70 km/h": (Tire(), (30, 50, 70), (150, 240, 330, 420), {}),
    "0.58 m, 60-250 km/h, inverted, 60 Hz": (
        Tire(diameter_m=0.58, polarity=-1),
        (60, 140, 250),
        (150, 280, 420),
        {"mains_hz": 60},
    ),
    "1.05 m, 20-90 km/h, 60 Hz": (
        Tire(diameter_m=1.05, contact_length_m=0.09, stiffness_n_m=900e3),
        (20, 45, 90),
        (1000, 1700, 2300, 3000),
        {"mains_hz": 60},
    ),
    "0.68 m, rough drum": (Tire(), (40, 80, 120), (150, 280, 420), {"surface": "rough"}),
}


def score_labels(accepted, truth):
    """The clean contacts kept and due, then the bad ones among those accepted, and all accepted.

    Both are by recording: the samples of the accepted contacts, and the true centres with whether each
    is spoiled. A contact counts within 5°. A recording's first three and its last need not be found.
    """
    kept = due = bad = 0
    for name, (centres, spoiled) in truth.items():
        near = abs(accepted[name][:, None] - centres[~spoiled]) <= np.median(np.diff(centres)) * 5 / 360
        needed = np.isin(centres[~spoiled], centres[3:-1])
        kept, due = kept + (near.any(axis=0) & needed).sum(), due + needed.sum()
        bad += (~near.any(axis=1)).sum()
    return kept, due, bad, sum(len(accepted[name]) for name in truth)


def simulate_campaign(directory, tire, speeds, loads, rig, seconds=60, seed=7000):
    """One take for each speed and load, with a contact in ten spoiled. Returns the truth."""
    truth = {}
    for number, (speed, load) in enumerate(product(speeds, loads)):
        options = {"channels": ["radial"], "tire": tire, "spoiled_share": 0.1, "seed": seed + number} | rig
        take = simulate_recording(seconds, load * KGF, 200e3 + 20e3 * (number % 2), speed / 3.6, **options)
        truth[take.save(directory, f"take_{seed + number}").name] = take.centres, take.spoiled
    return truth


def import_reference_campaign(directory, part, tire_directory=RING):
    """Import one list of a reference tire. Return the truth: centres and spoiled flags by recording."""
    import_files((), directory, table=tire_directory / f"{part}.csv")
    rows = defaultdict(list)
    with (tire_directory / f"{part}-truth.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            rows[row["recording"]].append((int(row["sample"]), int(row["spoiled"])))
    return {name: (np.array(found)[:, 0], np.array(found)[:, 1] == 1) for name, found in rows.items()}


def add_noise(campaign, directory):
    """The same recordings with more noise, and 60 Hz hum of 6% of the shallowest dip."""
    random = np.random.default_rng(7000)
    for recording in campaign.list_recordings():
        with campaign.open_recording(recording) as reader:
            values = reader.read_values(["radial"])[0]
        hum = np.sin(np.arange(len(values)) * 2 * np.pi * 60 / 10_000)
        values += 0.001 * hum + random.normal(0, 0.0006, len(values))
        add_recording(directory, recording.name, 10_000, {"radial": values}, unit="V")
    return Campaign(directory)


def run_ablation(labels, labeler, truth):
    """Scores of the finder alone, with a limit on the misfit, and with the network."""
    variants = defaultdict(dict)
    for entry in labels:
        contacts = entry.contacts(np.arange(len(entry)))
        sound = contacts["fault"] == ""
        within = labeler.shapes.compute_network_inputs(contacts).excess.max(axis=1) <= 0
        judged = [verdict.accepted for verdict in labeler.classify_contacts(contacts)]
        for variant, rows in enumerate((sound, sound & within, judged)):
            variants[variant][entry.recording.name] = entry.sample[rows]
    scores = [score_labels(accepted, truth) for accepted in variants.values()]
    return [scores[0][1], *(f"{due - kept} + {bad}" for kept, due, bad, _ in scores)]


def measure_accuracy(scratch):
    rows = []
    if RING.is_dir():
        truth = import_reference_campaign(scratch / "ring", "train")
        trained = label(Campaign(scratch / "ring"))
        rows.append(["ring tire", *run_ablation(trained, trained.labeler, truth)])
        noisy = label(add_noise(trained.campaign, scratch / "noisy"))
        rows.append(["the same with noise and hum added", *run_ablation(noisy, noisy.labeler, truth)])
        truth = import_reference_campaign(scratch / "unseen", "unseen")
        unseen = label(Campaign(scratch / "unseen"))
        rows.append(["ring tire, 20 other states", *run_ablation(unseen, unseen.labeler, truth)])
        inside = {name: contacts for name, contacts in truth.items() if not name.startswith("outside")}
        rows.append(["16 of those, by the first labeler", *run_ablation(unseen, trained.labeler, inside)])
    if WORKING.is_dir():
        for part in ("train", "unseen", "worn", "twin"):
            truth = import_reference_campaign(scratch / f"working-{part}", part, WORKING)
            labels = label(Campaign(scratch / f"working-{part}"))
            rows.append([f"working tire, {part}", *run_ablation(labels, labels.labeler, truth)])
            if part == "train":
                trained = labels
            elif part == "unseen":
                inside = {name: truth[name] for name in truth if not name.startswith("outside")}
                rows.append(
                    ["unseen, by the labeler of train", *run_ablation(labels, trained.labeler, inside)]
                )
    for number, (name, setup) in enumerate(TIRES.items()):
        truth = simulate_campaign(scratch / f"tire{number}", *setup, seed=7000 + 100 * number)
        labels = label(Campaign(scratch / f"tire{number}"))
        rows.append([name, *run_ablation(labels, labels.labeler, truth)])
    print("Errors: clean contacts rejected + bad ones accepted. All tires are simulated.")
    print_table(["tire", "clean", "finder alone", "without the network", "with the network"], rows)


def measure_loose_sensor(scratch):
    """Label and train on twelve takes, with and without three more from a sensor that has come loose."""
    simulate_campaign(scratch / "intact", *TIRES["0.68 m, 30-70 km/h"], seconds=20)
    simulate_campaign(scratch / "test", Tire(), (40, 60), (200, 290, 380), {}, seconds=10, seed=8000)
    shutil.copytree(scratch / "intact", scratch / "loose")
    options = {"channels": ["radial"], "faults": ["loose-sensor@0s"]}
    for index, (speed_kmh, load_kgf) in enumerate([(30, 200), (50, 290), (70, 380)]):
        take = simulate_recording(20, load_kgf * KGF, 200e3, speed_kmh / 3.6, seed=index, **options)
        take.save(scratch / "loose", f"loose_{index}")
    labels = label(Campaign(scratch / "loose"))
    accepted = np.concatenate([labels.require_recording(f"loose_{index}").accepted for index in range(3)])
    print(f"Simulated loose sensor: {accepted.sum()} of its {len(accepted)} contacts were accepted.")
    for name in ("intact", "loose"):
        models.train("force", scratch / name, scratch / f"{name}.model", method="linear")
        models.estimate(scratch / "test", scratch / f"{name}.model", scratch / "forces.csv")
        answered = pd.read_csv(scratch / "forces.csv").query("status == 'ok'")
        error_kgf = (answered["force_kgf"] - answered["measured_kgf"]).abs().mean()
        print(f"  Linear force model, {name} campaign: MAE {error_kgf:.3f} kgf on {len(answered)} contacts")


def measure_revolutions(scratch):
    names, rows = ["contact_angle_deg", "rolling_radius_mm", "contact_length_mm"], []
    radial = np.loadtxt(SHARED / "data/inner-liner/accel_80kmh.csv", delimiter=",", skiprows=1)[:, 2]
    variants = {
        "real": (25_600, radial),
        "real, in volts and inverted": (25_600, 1.65 - radial / 1000),
        "real, at half the rate": (12_800, signal.resample_poly(radial, 1, 2)),
    }
    for name, (rate_hz, values) in variants.items():
        add_recording(
            scratch / name, "liner", rate_hz, {"z": values}, conditions=Conditions(speed_m_s=80 / 3.6)
        )
        (state,) = revolutions(scratch / name).states
        rows.append([name, *(state.means[column] for column in names)])
    tire, errors = Tire(), []
    simulate_campaign(scratch / "geometry", *TIRES["0.68 m, 30-70 km/h"], seconds=20)
    for state in revolutions(scratch / "geometry").states:
        load_n, pressure_pa = state.means["load"], state.means["pressure"]
        angle_rad = 2 * tire.compute_half_contact_rad(load_n, pressure_pa, REFERENCE_TEMPERATURE_K)
        radius_mm = 1000 * (tire.diameter_m / 2 - load_n / tire.stiffness_at(pressure_pa) / 3)
        truth = np.degrees(angle_rad), radius_mm, radius_mm * angle_rad
        errors.append(np.subtract([state.means[column] for column in names], truth))
    print_table(["signal", *names], [*rows, ["simulator, largest error", *np.abs(errors).max(axis=0)]])
    import_reference_campaign(scratch / "ring-geometry", "train")
    cost = measure_command("revolutions", scratch / "ring-geometry", "--csv", scratch / "revolutions.csv")
    print(f"The ring tire's 32 minutes, unlabeled: {cost.seconds:.1f} s, {cost.peak_mb:.0f} MB")


def write_long_recording(directory, minutes):
    minute = simulate_recording(60, channels=["radial"], spoiled_share=0.1)
    campaign, recording = (
        Campaign.open_or_create(directory),
        Recording("long", (minute.track,), simulated=True),
    )
    writer = RecordingWriter(campaign.get_recording_path(recording), recording)
    for _ in range(minutes):
        writer.write({minute.track.name: {"radial": minute.counts[0]}})
    campaign.declare_recordings([writer.close()])


def measure_commands(scratch):
    rows = []

    def time_command(name, directory):
        cost = measure_command("label", directory, "--csv", scratch / "labels.csv")
        rows.append([name, f"{cost.seconds:.1f}", round(cost.peak_mb)])

    setup = Tire(), (30, 45, 55, 70), np.linspace(150, 420, 8), {}
    simulate_campaign(scratch / "short", Tire(), (50,), (300,), {}, seconds=1)
    time_command("one second", scratch / "short")
    if RING.is_dir():
        import_reference_campaign(scratch / "timed-ring", "train")
        time_command("the ring tire's 32 minutes", scratch / "timed-ring")
    write_long_recording(scratch / "unbroken", minutes=320)
    time_command("320 minutes in one recording", scratch / "unbroken")
    for tenth in range(10):
        simulate_campaign(scratch / "long", *setup, seed=100 * tenth)
    time_command("320 takes of a minute", scratch / "long")
    simulate_campaign(scratch / "long", Tire(), (50,), (300,), {}, seed=5000)
    time_command("the same after one more take", scratch / "long")
    print_table(["tirerig label --csv, training included", "s", "peak MB"], rows)
    return Labels(Campaign(scratch / "long")).labeler


def find_contacts(values, block):
    finder = Finder(10_000)
    blocks = (Block(start, values[None, start : start + block]) for start in range(0, len(values), block))
    return [entry for block in blocks for entry in finder.push(block) if isinstance(entry, Contact)]


def find_peaks_with_scipy(values):
    """The usual script: the paper's filter, peaks, and a window round each. It cannot run live."""
    smooth = signal.sosfiltfilt(signal.butter(4, 350, fs=10_000, output="sos"), values)
    peaks, _ = signal.find_peaks(-smooth, prominence=0.5 * np.ptp(np.percentile(smooth, [1, 99])))
    period = np.median(np.diff(peaks))
    return np.interp(peaks[:, None] + np.linspace(-1, 1, 251) * period / 8, np.arange(len(values)), smooth)


def measure_speed(scratch):
    labeler = measure_commands(scratch)
    values = simulate_recording(60, channels=["radial"], spoiled_share=0.1, seed=1).values()
    contacts = find_contacts(values, len(values))
    workloads = {
        "finder, stored data": lambda: find_contacts(values, 1 << 18),
        "finder, live blocks of 20 ms": lambda: find_contacts(values, 200),
        "SciPy's filter and find_peaks": lambda: find_peaks_with_scipy(values),
        "labeler, one at a time": lambda: [labeler.classify_contacts([contact]) for contact in contacts],
        "labeler, in batches": lambda: labeler.classify_contacts(contacts),
    }
    seconds = {name: measure_min_seconds(workload, 5) for name, workload in workloads.items()}
    print_table(
        ["a minute at 50 km/h, one thread", "µs a revolution", "times real time"],
        (
            [name, round(duration_s / len(contacts) * 1e6), round(60 / duration_s)]
            for name, duration_s in seconds.items()
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        parts = {
            "accuracy": measure_accuracy,
            "loose": measure_loose_sensor,
            "revolutions": measure_revolutions,
            "speed": measure_speed,
        }
        for name in sys.argv[1:] or parts:
            parts[name](Path(directory))
