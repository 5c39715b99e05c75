"""Rainflow counts of one channel over a whole campaign, in constant memory."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import numpy as np

from acquisition.atomic import atomic_write, make_temporary_name
from acquisition.campaign import Campaign, split_contiguous
from acquisition.errors import RefusedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from acquisition.recording import Recording
from acquisition.tables.csv_writer import escape_formula
from estimation.fatigue.histogram import CycleHistogram
from estimation.fatigue.rainflow import Classes, Cycles, Rainflow, Woehler

COLUMNS = ("recording", "range", "mean", "count", "simulated")


class RecordingSummary(NamedTuple):
    """Totals of the cycles that close in one recording."""

    recording: str
    duration_s: float
    cycles: float
    largest_range: float
    damage: float


def select_recordings(campaign: Campaign, channel: str) -> list[Recording]:
    """Return the recordings with samples of `channel`, which must have one unit in all of them."""
    nonempty = [recording for recording in campaign.list_recordings() if recording.duration_s]
    if not nonempty:
        raise RefusedError(f"{campaign.directory} has no recording with a signal.")
    selected = [entry for entry in nonempty if any(channel in track.names for track in entry.tracks)]
    # Without a match, `find_track` refuses and suggests a name.
    by_unit = {
        entry.find_track([channel]).get_channel(channel).unit: entry.name for entry in selected or nonempty
    }
    if len(by_unit) > 1:
        listed = " and ".join(f"in {unit or 'no unit'} in {name}" for unit, name in by_unit.items())
        raise RefusedError(f"{channel} is {listed}, so its damage has no sum. Import them in one unit.")
    return selected


def find_extremes(
    campaign: Campaign, recordings: Sequence[Recording], channel: str, progress: Progress
) -> tuple[float, float]:
    """Return the channel's minimum and maximum."""
    find = partial(_find_recording_extremes, campaign, channel)
    lows, highs = zip(*parallel_map(find, recordings, "Reading", progress), strict=True)
    if min(lows) > max(highs):
        raise RefusedError(f"{channel} has no value in any recording: all its cells are empty.")
    return min(lows), max(highs)


def _find_recording_extremes(campaign: Campaign, channel: str, recording: Recording) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    with campaign.open_recording(recording) as reader:
        for block in reader.read_blocks([channel]):
            known = np.isfinite(block.values)
            values = block.values if known.all() else block.values[known]
            low, high = values.min(initial=low), values.max(initial=high)
    return float(low), float(high)


@dataclass(frozen=True)
class CampaignCounter:
    """Counts a campaign's cycles. Contiguous recordings of a run are counted as one signal."""

    campaign: Campaign
    channel: str
    counter: Rainflow
    curve: Woehler
    matrix: Classes

    def run(
        self, recordings: Sequence[Recording], csv: Path | None, output_directory: Path, progress: Progress
    ) -> tuple[list[RecordingSummary], CycleHistogram]:
        """Return each recording's totals and the histogram. Workers write CSV parts to `output_directory`."""
        summaries, histogram = [], CycleHistogram(self.matrix)
        with ExitStack() as stack:
            table = scratch = None
            if csv:
                table = stack.enter_context(stack.enter_context(atomic_write(csv)).open("wb"))
                table.write(f"{','.join(COLUMNS)}\n".encode())
                temporary = TemporaryDirectory(prefix=make_temporary_name("partial"), dir=output_directory)
                scratch = Path(stack.enter_context(temporary))
            groups = split_contiguous(recordings)
            jobs = [(group, scratch and scratch / f"{index}.csv") for index, group in enumerate(groups)]
            results = parallel_map(self._count_contiguous, jobs, "Counting", progress)
            for (sums, partial_histogram), (_, part_path) in zip(results, jobs, strict=True):
                summaries += sums
                histogram.merge_counts(partial_histogram)
                if table and part_path:
                    with part_path.open("rb") as rows:
                        shutil.copyfileobj(rows, table)
                    part_path.unlink()
        return summaries, histogram

    def _count_contiguous(
        self, job: tuple[list[Recording], Path | None]
    ) -> tuple[list[RecordingSummary], CycleHistogram]:
        contiguous, part_path = job
        summaries, histogram, counter = [], CycleHistogram(self.matrix), copy(self.counter)
        with part_path.open("wb") if part_path else nullcontext() as rows:
            for recording in contiguous:
                total = largest = damage = 0.0
                for cycles in self._iterate_cycles(counter, recording, last=recording is contiguous[-1]):
                    histogram.add_cycles(cycles)
                    total += float(cycles.counts.sum())
                    largest = float(cycles.ranges.max(initial=largest))
                    damage += self.curve.damage(cycles)
                    if rows:
                        _write_cycles(rows, recording, cycles)
                duration_s = recording.find_track([self.channel]).duration_s
                summaries.append(RecordingSummary(recording.name, duration_s, total, largest, damage))
        return summaries, histogram

    def _iterate_cycles(self, counter: Rainflow, recording: Recording, *, last: bool) -> Iterator[Cycles]:
        with self.campaign.open_recording(recording) as reader:
            yield from map(counter.push_block, reader.read_blocks([self.channel]))
        if last:
            yield counter.finish()


def _write_cycles(file: BinaryIO, recording: Recording, cycles: Cycles) -> None:
    """Write with pyarrow, since a long run has a hundred million cycles."""
    import pyarrow as pa
    from pyarrow import csv

    name = pa.repeat(escape_formula(recording.name), len(cycles.counts))
    mark = pa.repeat(pa.scalar("SIMULATED" if recording.simulated else None, pa.string()), len(name))
    table = pa.table([name, cycles.ranges, cycles.means, cycles.counts, mark], names=COLUMNS)
    csv.write_csv(table, file, csv.WriteOptions(include_header=False))
