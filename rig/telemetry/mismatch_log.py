"""Subscriber that reports each interval in which the load cell contradicts a force estimate."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from estimation.force.statuses import LOAD_CELL_MISMATCH
from rig.telemetry.live_model import EstimateRecord

_MAX_GAP_S = 5.0  # Mismatches closer than this are one interval, so that the journal is not flooded.


@dataclass
class _Interval:
    start_s: float
    end_s: float
    estimate_count: int = 0


class MismatchLog:
    name = "the log of load cell mismatches"

    def __init__(self) -> None:
        self.messages: deque[str] = deque()  # one at the start and one at the end of each interval
        self._open_intervals: dict[str, _Interval] = {}  # by model

    def write_estimates(self, records: Sequence[EstimateRecord]) -> None:
        for record in records:
            interval = self._open_intervals.get(record.model)
            if interval and record.time_s - interval.end_s > _MAX_GAP_S:
                self._close_interval(record.model)
            if record.task == "force" and record.estimate.status == LOAD_CELL_MISMATCH:
                self._add_mismatch(record)

    def close(self) -> None:
        for model in list(self._open_intervals):
            self._close_interval(model)

    def _add_mismatch(self, record: EstimateRecord) -> None:
        interval = self._open_intervals.setdefault(record.model, _Interval(record.time_s, record.time_s))
        if not interval.estimate_count:
            self.messages.append(
                f"The load cell contradicts {record.model}; its force is withheld: {record.estimate.warning}"
            )
        interval.end_s = record.time_s
        interval.estimate_count += 1

    def _close_interval(self, model: str) -> None:
        interval = self._open_intervals.pop(model)
        self.messages.append(
            f"The load cell contradicted {model} from {interval.start_s:.1f} s to {interval.end_s:.1f} s. "
            f"Estimates withheld: {interval.estimate_count}."
        )
