"""Parses timestamps and times of day, in common formats, to seconds from the first."""

import re
from datetime import date, timedelta
from typing import Any

import numpy as np

from acquisition.blocks import Floats
from acquisition.errors import RefusedError

_PATTERN = (
    r"^\s*(?P<date>(?:\d{1,4}[-./ ]+\w{1,9}|[A-Za-z]{3,9}\.? \d{1,2})[-./, ]+\d{1,4}[T ,_-]+)?"
    r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d):(?P<second>[0-5]\d(?:[.,]\d+)?)\s*"
    r"(?P<half>[AaPp][Mm])?\s*(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?\s*$"
)
_STAMP = re.compile(_PATTERN)
_DAY_S = 86400


def is_timestamp(cell: str) -> bool:
    return ":" in cell and bool(_STAMP.match(cell))


class TimestampParser:
    """Converts one column, chunk by chunk."""

    def __init__(self) -> None:
        self._first: tuple[str, float, str] | None = None  # Its date, second of the day and time zone.
        self._origin_s = self._last_s = 0.0
        self._days = {"": 0}  # Days from the first date, by the date's text.
        self._interpretations: dict[bool, list[date]] = {
            True: [],
            False: [],
        }  # The parsed dates, by whether the day precedes the month.

    @property
    def started(self) -> str:
        """The first timestamp in ISO 8601, or "" if its date is absent or ambiguous."""
        dates = {parsed[0] for parsed in self._interpretations.values() if parsed}
        if self._first is None or len(dates) != 1:
            return ""
        _, second, zone = self._first
        minutes = round(_parse_zone_s(zone) / 60)
        offset = (
            f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if zone else ""
        )
        return f"{dates.pop()}T{str(timedelta(seconds=second)).zfill(15 if second % 1 else 8)}{offset}"

    def parse_seconds(self, texts: Any) -> Floats:
        """Convert an Arrow array of timestamps to seconds, NaN for null. Raise ValueError for other text."""
        import pyarrow.compute as pc

        seconds = np.full(len(texts), np.nan)
        parts = pc.extract_regex(texts.drop_null(), _PATTERN)
        if parts.null_count:
            raise ValueError("not a stamp")
        if not len(parts):
            return seconds
        hour = _map_distinct(parts.field("hour"), int)
        meridiem_offset = _map_distinct(
            parts.field("half"), lambda text: {"": -1, "am": 0, "pm": 12}[text.lower()]
        )
        minute_start_s = (
            np.where(meridiem_offset < 0, hour, hour % 12 + meridiem_offset) * 3600
            + _map_distinct(parts.field("minute"), int) * 60
        )
        second = pc.replace_substring(parts.field("second"), ",", ".").cast("float64").to_numpy()
        first = self._first is None
        if first:
            self._first = (parts[0]["date"].as_py(), minute_start_s[0] + second[0], parts[0]["zone"].as_py())
        times_s = minute_start_s - _map_distinct(parts.field("zone"), _parse_zone_s) + second
        times_s += _map_distinct(parts.field("date"), self._get_day_offset) * _DAY_S
        if first:
            self._origin_s = self._last_s = times_s[0]
        if len(self._days) == 1:  # Without dates, a decrease of over 12 h means that midnight has passed.
            times_s = np.unwrap(np.append(self._last_s, times_s), period=_DAY_S)[1:]
        self._last_s = times_s[-1]
        seconds[np.asarray(texts.is_valid())] = np.round(times_s - self._origin_s, 9)
        return seconds

    def _get_day_offset(self, text: str) -> int:
        """Return the days since the first date. For 01/02 then 02/02, assume consecutive days."""
        if text not in self._days:
            for day_first in list(self._interpretations):
                if parsed := _parse_date(text, day_first):
                    self._interpretations[day_first].append(parsed)
                else:
                    del self._interpretations[day_first]
            steps = {key: (parsed[-1] - parsed[-2:][0]).days for key, parsed in self._interpretations.items()}
            if 1 in steps.values():
                self._interpretations = {key: self._interpretations[key] for key in steps if steps[key] == 1}
            days = {(parsed[-1] - parsed[0]).days for parsed in self._interpretations.values()}
            if len(days) != 1:
                raise RefusedError(f"the day and month of {text.strip()!r} are unclear. Write 2024-01-31.")
            self._days[text] = days.pop()
        return self._days[text]


def _parse_date(text: str, day_first: bool) -> date | None:
    from dateutil import parser

    text = text.rstrip("T ,_-")
    numbers = re.fullmatch(r"(\d\d?)([-./]) ?(\d\d?)[-./] ?\d+", text)
    day_first = bool(numbers and (day_first or numbers[2] == "."))
    try:
        parsed = parser.parse(text, dayfirst=day_first).date()
    except (ValueError, OverflowError):
        return None
    # dateutil silently swaps day and month if only that order is valid.
    return None if numbers and parsed.day != int(numbers[1 if day_first else 3]) else parsed


def _parse_zone_s(zone: str) -> int:
    digits = zone[1:].replace(":", "")
    if not digits.isdigit():
        return 0
    return (int(digits[:2]) * 3600 + int(digits[2:] or 0) * 60) * (-1 if zone[0] == "-" else 1)


def _map_distinct(texts: Any, convert: Any) -> Floats:
    """Apply `convert` once to each distinct text, in order of appearance, and expand the results."""
    coded = texts.dictionary_encode()
    return np.array([convert(text) for text in coded.dictionary.to_pylist()], float)[coded.indices.to_numpy()]
