"""Lists the runs of every campaign below a directory, from their journals."""

import math
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import get_args

from acquisition import quantity_syntax, units
from acquisition.campaign import PathInput, is_campaign
from acquisition.errors import RefusedError
from rig.control.messages import Outcome
from rig.jobs.run_summaries import FoundRun, SummaryCache

STATES = (*get_args(Outcome), "running", "imported")
_CONDITION_TOLERANCE = 0.005  # relative, so that 29 psi finds 200 kPa


def find(
    directory: PathInput,
    *,
    tire: str | None = None,
    operator: str | None = None,
    protocol: str | None = None,
    verdict: str | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    state: str | None = None,
    on_error: Callable[[str], object] | None = None,
) -> list[FoundRun]:
    """Return the runs that match every given filter, oldest first.

    A text filter ignores case. It selects the runs that equal it or, if none does, those that contain it.

    Args:
        since: the first day, as 2026-03-31; `until` is the last.
        state: one of `STATES`, or the conditions of a take, such as `300 kgf; 200 kPa`.
        on_error: receives the message for each unreadable campaign, which is otherwise raised.
    """
    first_day, last_day = _parse_day(since, "since"), _parse_day(until, "until")
    matches_state = _parse_state(state or "")
    if not Path(directory).is_dir():
        raise RefusedError(f"{directory} is not a directory.")
    cache = SummaryCache(Path(directory))
    runs = candidates = list(_read_campaigns(Path(directory), cache, on_error))
    cache.save_entries()
    for field, text in {"tire": tire, "operator": operator, "protocol": protocol, "verdict": verdict}.items():
        if query := _normalize_text(text or ""):
            values = {value: _normalize_text(value) for value in {getattr(run, field) for run in candidates}}
            matches = str.__eq__ if query in values.values() else str.__contains__
            runs = [run for run in runs if matches(values[getattr(run, field)], query)]
    if first_day or last_day:
        first_day, last_day = first_day or date.min, last_day or date.max
        runs = [run for run in runs if run.started and first_day <= run.started.date() <= last_day]
    return sorted(filter(matches_state, runs), key=lambda run: run.started.timestamp() if run.started else 0)


def tabulate_runs(runs: Sequence[FoundRun]) -> tuple[list[str], list[list[object]]]:
    """Return the column names and the rows."""
    columns = ["started", "campaign", "run", "tire", "sensor", "operator", "protocol", "state", "verdict"]
    rows: list[list[object]] = [
        [
            run.started and f"{run.started:%Y-%m-%d %H:%M}",
            *(str(getattr(run, name)) or None for name in columns[1:]),
            len(run.conditions),
            "SIMULATED" if run.simulated else "measured",
        ]
        for run in runs
    ]
    return [*columns, "takes", "source"], rows


def _read_campaigns(
    directory: Path, cache: SummaryCache, on_error: Callable[[str], object] | None
) -> Iterator[FoundRun]:
    """Skip hidden directories, and follow a symbolic link only if it leads to a campaign."""
    try:
        if is_campaign(directory):
            yield from cache.read_runs(directory)
            return
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except (RefusedError, OSError, KeyError, TypeError, ValueError, IndexError) as error:
        cause = error if isinstance(error, RefusedError | OSError) else f"its journal is damaged ({error!r})."
        if not on_error:
            raise RefusedError(f"{directory} cannot be read: {cause}") from error
        on_error(f"{directory} cannot be read: {cause}")
        return
    for entry in entries:
        is_searched = entry.is_dir(follow_symlinks=False) or is_campaign(Path(entry))
        if is_searched and not entry.name.startswith("."):
            yield from _read_campaigns(directory / entry.name, cache, on_error)


def _parse_day(value: date | str | None, name: str) -> date | None:
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    try:
        return date.fromisoformat(value.strip()) if value else None
    except ValueError:
        raise RefusedError(f"{name}: {value!r} is not a date such as 2026-03-31.") from None


def _parse_state(text: str) -> Callable[[FoundRun], bool]:
    if (name := _normalize_text(text)) in ("", *STATES):
        return lambda run: name in ("", run.state)
    si_units, expected = ("N", "Pa", "m/s"), {}
    try:
        for item in quantity_syntax.split_quantities(text):
            quantity = units.parse_quantity(quantity_syntax.format_list([item]))
            si_unit = next((unit for unit in si_units if quantity.is_compatible_with(unit)), "N")
            expected[si_units.index(si_unit)] = units.convert_quantity(quantity, si_unit, "state")
    except RefusedError as error:
        raise RefusedError(
            f"state: {text!r} is not one of {', '.join(STATES)}, nor a load, pressure and speed such as "
            f"'300 kgf; 200 kPa'. {error}"
        ) from None
    return lambda run: any(
        all(
            math.isclose(values[index] or 0.0, value, rel_tol=_CONDITION_TOLERANCE)
            for index, value in expected.items()
        )
        for values in run.conditions
    )


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
