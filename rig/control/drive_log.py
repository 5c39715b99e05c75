"""The record of one attempt at a drive: a table of its cycles, and their statistics in the journal.

The column names here are a stored format.
"""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TextIO

import numpy as np

from acquisition.stored_format import SIMULATED
from acquisition.tables.csv_writer import RowWriter
from estimation.interface import TASKS
from rig.control.journal_format import JournalWriter
from rig.control.journal_lock import get_run_directory
from rig.control.run_record import DriveSummary, Timing
from rig.machine.instruments import Instruments
from rig.scripting import steps

_BATCH_S = 0.5


@dataclass
class DriveCycle:
    index: int  # of its period, from the start of the attempt
    sample: int  # of the reading, on the run's sample clock
    read_s: float  # `perf_counter` when the reading was requested
    model_input: steps.ModelInput
    latencies_s: list[float] = field(default_factory=list)  # of a late answer and its own, if they arrived
    is_on_time: bool = False
    requested: Mapping[str, float] = field(default_factory=dict)  # by the model, at the end of the period
    setpoints: Mapping[str, float] = field(default_factory=dict)
    limited_axes: Collection[str] = ()


class DriveLog:
    """The journal's thread does the formatting and the writing."""

    def __init__(
        self, journal: JournalWriter, instruments: Instruments, drive: steps.Drive, take: int, number: int
    ) -> None:
        self.ignored_count = 0
        self._journal, self._instruments, self._drive, self._take = journal, instruments, drive, take
        self._table = f"drives/{number:03}.csv"
        self._file: TextIO | None = None
        self._batch: list[DriveCycle] = []
        self._samples, self._latencies_s = array("q"), array("d")
        self._cycle_count = self._on_time_count = 0
        self._limited_counts: Counter[str] = Counter()

    def add_cycle(self, cycle: DriveCycle) -> None:
        self._cycle_count = cycle.index + 1
        self._on_time_count += cycle.is_on_time
        self._limited_counts.update(cycle.limited_axes)
        self._samples.append(cycle.sample)
        self._latencies_s.extend(cycle.latencies_s)
        self._batch.append(cycle)
        if len(self._batch) >= _BATCH_S * self._drive.rate_hz:
            self._submit_batch()

    def describe_problems(self) -> str:
        missed_count = self._cycle_count - self._on_time_count
        problems = [f"{missed_count} of {self._cycle_count} deadlines were missed"] * bool(missed_count)
        problems += [f"{self.ignored_count} messages were ignored"] * bool(self.ignored_count)
        problems += [
            f"the {name} was limited by its ramp or the safe order for {seconds:.3g} s"
            for name, seconds in self._get_limited_s().items()
        ]
        return "; ".join(problems)

    def close(self) -> None:
        """This returns at once, since an urgent stop may follow."""
        self._submit_batch()
        self._journal.submit_task(self._write_summary)

    def _get_limited_s(self) -> dict[str, float]:
        return {name: count / self._drive.rate_hz for name, count in self._limited_counts.items()}

    def _submit_batch(self) -> None:
        batch, self._batch = self._batch, []
        self._journal.submit_task(partial(self._write_rows, batch))

    def _write_rows(self, cycles: list[DriveCycle]) -> None:
        if not self._file:
            path = get_run_directory(self._journal.campaign.directory, self._journal.run) / self._table
            path.parent.mkdir(exist_ok=True)
            self._file = path.open("w", encoding="utf-8", newline="")
            self._writer = RowWriter(self._file, self._list_columns())
        self._writer.write(map(self._format_row, cycles))
        self._file.flush()

    def _list_columns(self) -> list[str]:
        settings = self._instruments.settings
        signals = [(spec.signal, "") for spec in settings.signals.values()]
        signals += [
            (axis.signal, suffix) for axis in settings.axes.values() for suffix in ("_request", "_set")
        ]
        return [
            "sample",
            "time [s]",
            *(signal.header.replace(signal.name, signal.name + suffix, 1) for signal, suffix in signals),
            *(f"{task}_estimate{' [kgf]' * (task == 'force')}" for task in TASKS),
            *("latency [ms]", "missed", "limited", "simulated"),
        ]

    def _format_row(self, cycle: DriveCycle) -> list[object]:
        settings, (time_s, values, _, estimates) = self._instruments.settings, cycle.model_input
        numbers = [spec.signal.from_si(values[name]) for name, spec in settings.signals.items()]
        for name, axis in settings.axes.items():
            numbers += map(axis.signal.from_si, (cycle.requested.get(name, math.nan), cycle.setpoints[name]))
        if isinstance(force_n := estimates.get("force"), float):
            estimates = {**estimates, "force": round(settings.axes["load"].signal.from_si(force_n), 3)}
        return [
            cycle.sample,
            round(time_s, 6),
            *(float(f"{number:.7g}") for number in numbers),
            *map(estimates.get, TASKS),
            round(1000 * max(cycle.latencies_s, default=math.nan), 3),
            not cycle.is_on_time,
            " ".join(cycle.limited_axes),
            SIMULATED * self._instruments.simulated,
        ]

    def _write_summary(self) -> None:
        if self._file:
            self._file.close()
        summary = DriveSummary(
            take=self._take,
            model=self._drive.model_name,
            rate_hz=self._drive.rate_hz,
            cycle_count=self._cycle_count,
            missed_count=self._cycle_count - self._on_time_count,
            ignored_count=self.ignored_count,
            period=_summarize_times(np.diff(self._samples) / self._instruments.rate_hz),
            latency=_summarize_times(np.asarray(self._latencies_s)),
            limited_s=self._get_limited_s(),
            table=self._table,
        )
        self._journal.write_drive(summary)


def _summarize_times(times_s: np.ndarray) -> Timing | None:
    return Timing(*np.percentile(times_s, [50, 99, 100]).round(6).tolist()) if len(times_s) else None
