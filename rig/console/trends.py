"""A run's signals over time, in bounded memory."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from rig.console.plot_data import POINT_COUNT

_LEVEL_INTERVALS_S = [0.2 * 3**level for level in range(11)]  # The last spans the longest allowed run.


class TrendRow(NamedTuple):
    time_s: float
    values: dict[str, float]  # SI, by name


class Trends:
    """Keeps the last `POINT_COUNT` rows at each of several decimation levels."""

    def __init__(self, rows: Iterable[TrendRow] = ()) -> None:
        self._levels: list[deque[TrendRow]] = [deque(maxlen=POINT_COUNT + 1) for _ in _LEVEL_INTERVALS_S]
        for row in rows:
            self.add_row(row)

    @property
    def end_s(self) -> float:
        return self._levels[0][-1].time_s if self._levels[0] else 0.0

    def add_row(self, row: TrendRow) -> None:
        for interval_s, rows in zip(_LEVEL_INTERVALS_S, self._levels, strict=True):
            if rows and row.time_s // interval_s <= rows[-1].time_s // interval_s:
                return
            rows.append(row)

    def list_rows(self) -> list[TrendRow]:
        rows_by_time = {row.time_s: row for rows in self._levels for row in rows}
        return [rows_by_time[time_s] for time_s in sorted(rows_by_time)]

    def merge_rows(self, stored_rows: Sequence[TrendRow]) -> "Trends":
        """Return a copy in which `stored_rows` replace the rows of their time interval."""
        rows = self.list_rows()
        if stored_rows:
            earlier = [row for row in rows if row.time_s < stored_rows[0].time_s]
            rows = [*earlier, *stored_rows, *(row for row in rows if row.time_s > stored_rows[-1].time_s)]
        return Trends(rows)

    def get_columns(self, names: Iterable[str], span_s: float) -> tuple[Floats, dict[str, Floats]]:
        """Return the times and the named columns of the last `span_s`, at the finest level that covers it."""
        rows: list[TrendRow] = []
        if self._levels[0]:
            start_s = max(self.end_s - span_s, self._levels[-1][0].time_s)
            latest_start_s = start_s + 0.01 * (self.end_s - start_s)
            level = next(level for level in self._levels if level[0].time_s <= latest_start_s)
            rows = [row for row in (*level, self._levels[0][-1]) if row.time_s >= start_s]
        columns = {name: np.array([row.values.get(name, math.nan) for row in rows]) for name in names}
        return np.array([row.time_s for row in rows]), columns
