"""The damage that strain gauges measured in each window of acceleration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats, Integers, SampleHistory
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from acquisition.recording import Channel, Recording
from estimation.fatigue.rainflow import Rainflow, Woehler, count
from estimation.features.dataset import FeatureTable
from estimation.windows import ModelInputs


class MeasuredDamage(NamedTuple):
    damage: Floats  # decimal logarithms, a column for each gauge; NaN where one is absent or flat
    within_windows: Floats  # each gauge's fraction of damage from cycles shorter than a window

    @property
    def max_damage_gauge(self) -> int:
        """The index of the gauge with the largest damage sum."""
        return int(np.nansum(10**self.damage, axis=0).argmax())


def measure_damage(
    data: FeatureTable, gauges: Sequence[Channel], curve: Woehler, progress: Progress
) -> MeasuredDamage:
    """Count the gauges' cycles in each window of `data`."""
    counter = _DamageCounter(data.campaign, data.inputs, data.window_samples, gauges, curve)
    starts = np.split(data.start, np.searchsorted(data.recording_index, np.arange(1, len(data.recordings))))
    jobs = list(zip(data.recordings, starts, strict=True))
    windows, wholes = zip(*parallel_map(counter.count_cycles, jobs, "Counting cycles", progress), strict=True)
    damage = np.vstack(windows)
    damage[damage == 0] = np.nan
    counted = np.isfinite(damage[data.is_aligned])
    whole = (np.array(wholes)[data.recording_index[data.is_aligned]] * counted).sum(axis=0)
    within = np.nansum(damage[data.is_aligned], axis=0) / np.where(whole > 0, whole, np.nan)
    return MeasuredDamage(np.log10(damage), np.minimum(within, 1))


@dataclass(frozen=True)
class _DamageCounter:
    campaign: Campaign
    inputs: ModelInputs
    length: int
    gauges: Sequence[Channel]
    curve: Woehler

    def count_cycles(self, job: tuple[Recording, Integers]) -> tuple[Floats, Floats]:
        recording, starts = job
        windows, whole = np.zeros((len(starts), len(self.gauges))), np.zeros(len(self.gauges))
        for n, gauge in enumerate(self.gauges):
            if len(starts) and any(gauge.name in track.names and track.samples for track in recording.tracks):
                intervals = self._map_windows_to_gauge(recording, gauge, starts)
                windows[:, n], whole[n] = self._count_gauge(recording, gauge, intervals)
        return windows, whole

    def _map_windows_to_gauge(self, recording: Recording, gauge: Channel, starts: Integers) -> Integers:
        """Return the windows' start and stop samples on the gauge's clock, which may have another rate."""
        input_track, gauge_track = recording.find_track(self.inputs.names), recording.find_track([gauge.name])
        if input_track != gauge_track and (input_track.gaps or gauge_track.gaps):
            raise RefusedError(
                f"Recording {recording.name} has gaps, and {gauge.name} is not sampled together with "
                f"{self.inputs.names[0]}, so they cannot be matched in time."
            )
        times_s = np.column_stack([starts, starts + self.length]) / input_track.rate_hz
        offset_s = input_track.start_s - gauge_track.start_s
        return np.rint((offset_s + times_s) * gauge_track.rate_hz).astype(np.int64)

    def _count_gauge(self, recording: Recording, gauge: Channel, intervals: Integers) -> tuple[Floats, float]:
        """Return the damage of each complete interval, and the recording's damage per interval length."""
        track = recording.find_track([gauge.name])
        history, counter = SampleHistory(), Rainflow(second_pass=True)
        windows, row, whole = np.zeros(len(intervals)), 0, 0.0
        for block in ModelInputs((gauge,), track.rate_hz).read_blocks(self.campaign, recording):
            whole += self.curve.damage(counter.push_block(block))
            history.push(block)
            while row < len(intervals) and intervals[row, 1] <= history.stop:
                start, stop = intervals[row].tolist()
                if history.start <= start < stop:
                    strain = history.get_window(start, stop)[0]
                    if np.isfinite(strain).all():
                        windows[row] = self.curve.damage(count(strain, second_pass=True))
                row += 1
            history.discard_before(int(intervals[row, 0]) if row < len(intervals) else history.stop)
        whole += self.curve.damage(counter.finish())
        return windows, whole * int(np.ptp(intervals[0])) / track.samples
