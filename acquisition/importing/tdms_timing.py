"""Applies waveform properties that change between TDMS segments, of which npTDMS keeps only the last."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from acquisition.importing.source import LazyColumn, SourceChannel, convert_step_to_rate
from acquisition.tdms.chunks import Timing

_TIMESTAMP_RESOLUTION_S = 2e-6


class Interval(NamedTuple):
    """Samples without a pause or a change of rate."""

    first_sample: int
    start_s: float  # From the channel's first sample.
    step_s: float

    def get_time_s(self, sample: int) -> float:
        return self.start_s + (sample - self.first_sample) * self.step_s


def find_intervals(changes: dict[int, Timing], length: int, seconds_per_unit: float) -> list[Interval]:
    """Return a channel's intervals. A start that is repeated or omitted means that the samples continue."""
    first: Timing = {"wf_start_offset": 0.0}
    for timing in reversed(changes.values()):
        first |= timing
    state, stated = first, [Interval(0, 0.0, float(first.get("wf_increment", 0)) * seconds_per_unit)]
    jumps_s = [0.0]
    for sample, timing in changes.items():
        if 0 < sample < length and state | timing != state:
            previous, state = state, state | timing
            start_s = stated[-1].get_time_s(sample)
            if any(state.get(key) != previous.get(key) for key in ("wf_start_time", "wf_start_offset")):
                start_s = float(state.get("wf_start_time", 0) - first.get("wf_start_time", 0))
                start_s += float(state["wf_start_offset"] - first["wf_start_offset"]) * seconds_per_unit
            jumps_s.append(start_s - stated[-1].get_time_s(sample))
            stated.append(Interval(sample, start_s, float(state.get("wf_increment", 0)) * seconds_per_unit))
    if not all(interval.step_s > 0 for interval in stated):
        return []
    # Samples cannot overlap, so a small backward jump shows the jitter of stamps from a computer's clock.
    overlaps_s = [
        -jump_s
        for (earlier, later), jump_s in zip(pairwise(stated), jumps_s[1:], strict=True)
        if later.start_s > earlier.start_s
    ]
    jitter_s = 2 * max([_TIMESTAMP_RESOLUTION_S, *overlaps_s])
    return stated[:1] + [
        later
        for (earlier, later), jump_s in zip(pairwise(stated), jumps_s[1:], strict=True)
        if later.step_s != earlier.step_s or abs(jump_s) > max(later.step_s / 2, jitter_s)
    ]


def split_at_intervals(signal: SourceChannel, intervals: Sequence[Interval]) -> list[SourceChannel]:
    """Return `signal` with a gap at each pause, split where its rate changes or its time goes back."""
    parts = [[intervals[0]]]
    for earlier, later in pairwise(intervals):
        if later.step_s != earlier.step_s or later.start_s < earlier.get_time_s(later.first_sample):
            parts.append([])
        parts[-1].append(later)
    stops = [*(part[0].first_sample for part in parts[1:]), len(signal.values)]
    return [_select_part(signal, part, stop) for part, stop in zip(parts, stops, strict=True)]


def _select_part(signal: SourceChannel, intervals: Sequence[Interval], stop_sample: int) -> SourceChannel:
    offset, start_s, step_s = intervals[0]
    first_samples = np.array([interval.first_sample - offset for interval in intervals])
    starts_s = np.array([signal.start_s + interval.start_s for interval in intervals])

    def read_times_s(start: int, stop: int) -> Floats:
        samples = np.arange(start, stop)
        indices = np.searchsorted(first_samples, samples, "right") - 1
        return starts_s[indices] + (samples - first_samples[indices]) * step_s

    length = stop_sample - offset
    return replace(
        signal,
        values=LazyColumn(length, lambda start, stop: signal.values[offset + start : offset + stop]),
        rate_hz=convert_step_to_rate(step_s),
        start_s=signal.start_s + start_s,
        times_s=LazyColumn(length, read_times_s) if len(intervals) > 1 else None,
    )
