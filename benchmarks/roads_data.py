"""Data and helpers that the surface and anomaly benchmarks share."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import process_time

import numpy as np

from acquisition.blocks import Block
from acquisition.campaign import Campaign
from acquisition.progress import ignore_progress
from benchmarks.measure import SHARED
from estimation import interface
from learning.splits import assign_grouped_folds
from rig.jobs import files


class ReferenceSet:
    """A campaign with the values of its recordings in memory."""

    def __init__(self, directory: Path) -> None:
        self.campaign = Campaign(directory)
        self.recordings = self.campaign.list_recordings()
        self.labels = np.array([recording.label for recording in self.recordings])
        self.signals = {}
        for recording in self.recordings:
            with self.campaign.open_recording(recording) as reader:
                self.signals[recording.name] = reader.read_values(recording.find_track().names)

    @classmethod
    def from_shared(cls, name: str, directory: Path) -> "ReferenceSet":
        if not (directory / name).exists():
            files.import_files((), directory / name, table=SHARED / "data" / name / "list.csv")
        return cls(directory / name)

    def assign_random_folds(self, seed: int) -> np.ndarray:
        return assign_grouped_folds(range(len(self.labels)), 5, seed, list(self.labels))

    def iterate_splits(self, folds: np.ndarray) -> Iterator[tuple[list, list]]:
        """Yield the training and the test recordings of each fold."""
        for fold in np.unique(folds):
            sides = (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            yield tuple([self.recordings[index] for index in side] for side in sides)

    def train_model(self, task: str, method: str, recordings: Sequence, **settings: str):
        subset = Campaign(self.campaign.directory)
        subset.list_recordings = lambda: recordings
        return interface.task(task).train(
            subset, interface.Options(method, settings=settings), ignore_progress
        )


def measure_cpu(function: Callable, *arguments, **options) -> tuple:
    """Return the function's result and its CPU time in seconds."""
    start_s = process_time()
    return function(*arguments, **options), process_time() - start_s


def stream_values(model, recording, values: np.ndarray) -> list:
    stream = interface.task(model.card.task).open_stream(model, recording.tracks)
    return [*stream.push(Block(0, values, starts_recording=True)), *stream.finish()]


def format_scores(scores: dict) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
