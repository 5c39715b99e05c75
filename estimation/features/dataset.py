"""Feature rows of the windows of stored recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats, Integers
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from acquisition.recording import Recording
from estimation.features.vectors import FeatureExtractor
from estimation.windows import ModelInputs, WindowBuffer

VALIDATION_NOTE = "The model was trained on these recordings, so this is its validation: "
_MAX_OVERLAPPED_ROWS = 1200


@dataclass(frozen=True)
class FeatureTable:
    campaign: Campaign
    recordings: Sequence[Recording]
    inputs: ModelInputs
    window_samples: int
    rows: Floats
    recording_index: Integers  # each row's index in `recordings`
    start: Integers
    is_aligned: NDArray[np.bool_]  # True for the non-overlapping windows that `estimate` uses


def compute_feature_table(
    campaign: Campaign,
    recordings: Sequence[Recording],
    inputs: ModelInputs,
    features: FeatureExtractor,
    progress: Progress,
    overlapped: Sequence[bool] | bool = False,
) -> FeatureTable:
    """Compute a row for each window with a signal. `overlapped` recordings give up to four times as many."""
    length, overlaps = features.samples, np.broadcast_to(overlapped, len(recordings))
    windows = np.array([recording.find_track(inputs.names).samples // length for recording in recordings])
    if not windows.any():
        longest_s = max(recording.duration_s for recording in recordings)
        raise RefusedError(
            f"The longest recording lasts {longest_s:g} s, less than a window of "
            f"{length / inputs.rate_hz:g} s. Train with a shorter --window."
        )
    overlap_factor = next(
        (n for n in (4, 3, 2) if length % n == 0 and n * windows[overlaps].sum() <= _MAX_OVERLAPPED_ROWS), 1
    )
    jobs = list(zip(recordings, np.where(overlaps, length // overlap_factor, length).tolist(), strict=True))
    work = partial(_compute_rows, campaign, inputs, features)
    entries = [
        (row, index, start, is_aligned)
        for index, recording_rows in enumerate(parallel_map(work, jobs, "Computing features", progress))
        for row, start, is_aligned in recording_rows
    ]
    if not entries:
        raise RefusedError(
            f"In every window one of {', '.join(inputs.names)} is flat, or has a gap or an empty cell. "
            "Name the working channels with --channel, or set a shorter --window."
        )
    return FeatureTable(campaign, recordings, inputs, length, *map(np.array, zip(*entries, strict=True)))


def _compute_rows(
    campaign: Campaign, inputs: ModelInputs, features: FeatureExtractor, job: tuple[Recording, int]
) -> list[tuple[Floats, int, bool]]:
    recording, hop = job
    restarts = np.array([0, *(gap.before_sample for gap in recording.find_track(inputs.names).gaps)])
    return [
        (row.astype(np.float32), start, (start - restarts[restarts <= start].max()) % features.samples == 0)
        for windows in map(WindowBuffer(features.samples, hop).push, inputs.read_blocks(campaign, recording))
        for start, window in zip(windows.starts.tolist(), windows.values, strict=True)
        if (row := features.compute_row(window)) is not None
    ]
