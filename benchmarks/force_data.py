"""The ring tire and the working tire, as the force benchmarks need them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from acquisition.campaign import Campaign
from acquisition.progress import ignore_progress
from benchmarks.measure import SHARED
from estimation.force.input_selection import select_inputs
from estimation.force.load_cell import LoadSource
from estimation.force.loading import load_training_set, read_revolutions
from estimation.force.revolutions import Revolutions
from estimation.force.training_set import TrainingSet
from estimation.interface import Options
from labeling.contacts import Contact
from labeling.finder import Finder
from rig.jobs.files import import_files

RING, WORKING = SHARED / "data" / "ring-tire", SHARED / "data" / "working-tire"


def import_list(scratch: Path, tire: Path, name: str) -> Campaign:
    """Import the list `name` of `tire`, such as `train` or `unseen`."""
    if not tire.is_dir():
        print(f"Skipped: {tire} is absent.")
        raise SystemExit
    import_files((), scratch / name, table=tire / f"{name}.csv")
    return Campaign(scratch / name)


def load_training_data(scratch: Path, tire: Path) -> TrainingSet:
    loaded = load_training_set(import_list(scratch, tire, "train"), Options("linear"), ignore_progress)
    return select_inputs(loaded.data).data


def load_between_states(scratch: Path) -> TrainingSet:
    """Return the ring tire's clean contacts between the trained states, with their true forces."""
    campaign, truth = import_list(scratch, RING, "unseen"), pd.read_csv(RING / "unseen-truth.csv")
    parts, forces_kgf, recordings = [], [], []
    clean = truth[truth.recording.str.startswith("between") & (truth.spoiled == 0)]
    for name, rows in clean.groupby("recording"):
        recordings.append(campaign.find_recording(name))
        track = recordings[-1].find_track()
        finder = Finder(track.rate_hz)
        with campaign.open_recording(recordings[-1]) as reader:
            events = finder.push(next(reader.read_blocks(track.names, track.samples)))
        centres = rows["sample"].to_numpy()[1:]
        contacts = [
            event for event in events if isinstance(event, Contact) and abs(centres - event.centre).min() < 5
        ]
        parts.append(read_revolutions([(finder.history, contacts)], LoadSource(), 1, ())[0])
        forces_kgf.append(np.interp([contact.centre for contact in contacts], rows["sample"], rows.force_kgf))
    indices = np.repeat(np.arange(len(parts)), list(map(len, forces_kgf)))
    return TrainingSet(
        Revolutions.from_parts(parts), np.concatenate(forces_kgf), indices, recordings, track.channels, ()
    )


def print_score(table: Path, truth: Path, *target_kgf: float) -> None:
    sys.stdout.flush()
    subprocess.run([sys.executable, SHARED / "score.py", "forces", table, truth, *map(str, target_kgf)])
