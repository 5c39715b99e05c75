"""Replays stored recordings through the stream that also runs live."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from acquisition.campaign import Campaign, split_contiguous
from acquisition.errors import RefusedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress, ignore_progress
from acquisition.recording import Recording
from acquisition.tdms.reader import BLOCK_SAMPLES
from estimation.interface import IDENTITY_CONFLICT, ForceEstimate
from estimation.spans import join_spans, replay_span, split_into_spans
from learning.compatibility import find_identity_conflict
from learning.model_file import Model


def replay_recordings(
    campaign: Campaign,
    model: Model,
    recordings: Sequence[Recording] | None = None,
    progress: Progress = ignore_progress,
    block_samples: int = BLOCK_SAMPLES,
) -> Iterator[tuple[Recording, list[Any]]]:
    """Yield each recording with its estimates, whose samples count from the recording's start.

    Contiguous recordings of a run share one stream, as they did live.
    """
    sequences = split_contiguous(campaign.list_recordings() if recordings is None else recordings)
    if not sequences:
        raise RefusedError(f"{campaign.directory} has no recording with a signal.")
    conflicts = [find_identity_conflict(model.card, first.tire, first.sensor) for first, *_ in sequences]
    if all(conflicts):
        raise RefusedError(conflicts[0])
    total_s = sum(recording.duration_s for sequence in sequences for recording in sequence)
    plans = [
        [] if conflict else split_into_spans(model, sequence, total_s)
        for sequence, conflict in zip(sequences, conflicts, strict=True)
    ]
    replay = partial(replay_span, campaign, model, block_samples)
    spans, is_split = [span for plan in plans for span in plan], max(map(len, plans)) > 1
    results = parallel_map(replay, spans, "Estimating", progress, is_slow=is_split)
    for sequence, conflict, plan in zip(sequences, conflicts, plans, strict=True):
        if conflict:  # Only a force model's card has an identity.
            estimate = ForceEstimate.without_force(0, IDENTITY_CONFLICT, warning=conflict)
            yield from ((recording, [estimate]) for recording in sequence)
            continue
        rows: list[list[Any]] = [[] for _ in sequence]
        first_samples = [recording.first_sample for recording in sequence]
        for estimate in join_spans(plan, islice(results, len(plan)), replay):
            index, relative = locate_estimate(estimate, first_samples)
            rows[index].append(relative)
        yield from zip(sequence, rows, strict=True)
    next(results, None)  # Reports the last progress, and releases the workers.


def locate_estimate(estimate: Any, first_samples: Sequence[int]) -> tuple[int, Any]:
    """Return the index of the recording that contains `estimate`, and the estimate relative to its start."""
    index = max(bisect_right(first_samples, estimate[0]) - 1, 0)
    if not (first := first_samples[index]):
        return index, estimate
    samples = {name: value - first for name, value in estimate._asdict().items() if name.endswith("sample")}
    return index, estimate._replace(**samples)
