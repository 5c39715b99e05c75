"""Parses the segment headers of LabVIEW's LVM format, which may repeat within the data."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import numpy as np

from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from acquisition.importing.header import Header, Row
from acquisition.importing.source import Column, LazyColumn, SourceChannel
from acquisition.recording import Gap

_HEADER_START_KEYS = {"channels", "notes", "***start_special***"}
_SETTINGS = ("channels", "y_unit_label", "delta_x", "x_value")


class SegmentParser:
    """Skips repeated headers, and detects gaps from their start times."""

    def __init__(self, header: Header) -> None:
        if set(header.rows_by_key.get("x_dimension", [])[1:]) - {"Time", ""}:
            raise RefusedError("its X_Dimension is not Time, so it holds no signal.")
        self.in_header = False
        self.gaps: list[Gap] = []
        self.started = _parse_start_time(header.rows_by_key)
        self.start_s = _get_number(header.rows_by_key, "x0")
        self._first, self._latest = header.rows_by_key, dict(header.rows_by_key)
        self._previous = (0, self.started, self.start_s)

    def consume_header_row(self, row: Row, rows_before: int, line: int) -> bool:
        """Return whether `row` belongs to a segment header, and record it if so."""
        key = row[0].casefold() if row else ""
        if (
            key in _HEADER_START_KEYS
            or key == "x_value"
            or (self.in_header and key[:1] not in "+-.,0123456789")
        ):
            self.in_header, self._latest[key] = True, row
            if key in _SETTINGS and [*filter(None, row)] != [*filter(None, self._first.get(key, row))]:
                raise RefusedError(f"{row[0]} changes in line {line}. Split the file there.")
            return True
        if self.in_header and any(row):
            self.in_header = False
            self._detect_gap(rows_before)
        return False

    def get_start_s(self, column: int) -> float:
        return _get_number(self._first, "x0", column)

    def apply_own_timing(
        self, signal: SourceChannel, column: int, time_column: int, row_count: int
    ) -> SourceChannel | None:
        """Return `signal` timed by its own Delta_X and X0, or None if each of its rows has the right time.

        A shared X column holds only for the first channel. Each segment has as many rows as its longest
        channel has samples, and the other channels are padded with blanks.
        """
        step_s, start_s = _get_number(self._first, "delta_x", column), self.get_start_s(column)
        owner = time_column + 1
        counts = [
            int(_get_number(self._first, "samples", index))
            for index in range(len(self._first.get("samples", ())))
        ]
        segment_rows, sample_count = max(counts, default=0), int(_get_number(self._first, "samples", column))
        is_padded = 0 < sample_count < segment_rows < row_count
        is_step_unknown = not step_s or (step_s == 1 and sample_count == segment_rows)  # LabVIEW's default.
        owner_timing = (_get_number(self._first, "delta_x", owner), self.get_start_s(owner))
        shares_times = signal.times_s is None or is_step_unknown or (step_s, start_s) == owner_timing
        if shares_times and not is_padded:
            return None
        if row_count <= segment_rows or not sample_count:
            return replace(signal, start_s=start_s, times_s=None)
        values = _remove_padding(signal.values, segment_rows, sample_count, signal.name)
        if (row_times_s := signal.times_s) is None:
            return replace(signal, values=values, start_s=start_s)

        def read_times_s(start: int, stop: int) -> Floats:
            segments, indices = np.divmod(np.arange(start, stop), sample_count)
            segment_starts_s = row_times_s[segments[0] * segment_rows : segments[-1] * segment_rows + 1]
            offsets_s = start_s - owner_timing[1] + indices * step_s
            return segment_starts_s[(segments - segments[0]) * segment_rows] + offsets_s

        return replace(signal, values=values, times_s=LazyColumn(len(values), read_times_s))

    def make_time_column(self, length: int) -> Column | None:
        """Return the times of the rows, or None if there are no gaps."""
        step_s, firsts = _get_number(self._first, "delta_x"), [gap.before_sample for gap in self.gaps]
        starts_s = np.cumsum([self.start_s, *(gap.missing_s for gap in self.gaps)])

        def read(start: int, stop: int) -> Floats:
            rows = np.arange(start, stop)
            return starts_s[np.searchsorted(firsts, rows, "right")] + rows * step_s

        return LazyColumn(length, read) if self.gaps else None

    def _detect_gap(self, rows_before: int) -> None:
        rows, previous_start_time, start_s = self._previous
        self._previous = (
            rows_before,
            start_time := _parse_start_time(self._latest),
            x0 := _get_number(self._latest, "x0"),
        )
        # Either X0 or the time of day advances, by the writer's choice of relative or absolute time.
        elapsed_s = x0 - start_s or (
            (start_time - previous_start_time).total_seconds() if start_time and previous_start_time else 0.0
        )
        step_s, count = _get_number(self._first, "delta_x"), rows_before - rows
        rounding_s = 5e-7 * count if step_s >= 1e-4 else 0.0  # such a Delta_X has six decimals
        if (missing_s := elapsed_s - count * step_s) > step_s / 2 + rounding_s:
            self.gaps.append(Gap(rows_before, round(missing_s, 9)))


def _remove_padding(column: Column, segment_rows: int, sample_count: int, name: str) -> Column:
    """Return the first `sample_count` values of each segment of `segment_rows` rows."""

    def read(start: int, stop: int) -> Floats:
        first, last = start // sample_count, (stop - 1) // sample_count
        rows = column[first * segment_rows : (last + 1) * segment_rows]
        is_sample = np.arange(len(rows)) % segment_rows < sample_count
        if not np.isnan(rows[~is_sample]).all():
            raise RefusedError(
                f"its segments differ in the samples of {name}. Save each rate in its own file."
            )
        return rows[is_sample][start - first * sample_count :][: stop - start]

    segment_count, remainder = divmod(len(column), segment_rows)
    return LazyColumn(segment_count * sample_count + min(remainder, sample_count), read)


def _get_number(rows_by_key: Mapping[str, Row], key: str, column: int = 1) -> float:
    with contextlib.suppress(LookupError, ValueError):
        return float(rows_by_key[key][column].replace(",", "."))
    return 0.0


def _parse_start_time(rows_by_key: Mapping[str, Row]) -> datetime | None:
    with contextlib.suppress(LookupError, ValueError):
        return datetime.fromisoformat(f"{rows_by_key['date'][1].replace('/', '-')} {rows_by_key['time'][1]}")
    return None
