"""Reads a table that labels instants or intervals of recordings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from operator import attrgetter
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Recording, Track
from estimation.classes import UNKNOWN
from estimation.classes.positions import sample_to_seconds
from learning.model_file import Model

if TYPE_CHECKING:
    from acquisition.tables.reader import Row

_ALIASES = {"file": "recording", "start": "time", "stop": "end", "class": "label"}


class Annotation(NamedTuple):
    """A table row, in seconds from the start of its recording. Without times it covers the recording."""

    label: str
    time_s: float | None
    end_s: float | None

    @property
    def start_s(self) -> float:
        return self.time_s or 0.0

    @property
    def stop_s(self) -> float:
        return self.end_s or self.start_s

    def get_distance_s(self, time_s: float) -> float:
        return max(self.start_s - time_s, time_s - self.stop_s, 0.0)


def read_annotations(campaign: Campaign, stem: str, path: str = "") -> dict[str, list[Annotation]]:
    """Return each recording's sorted annotations, from `path` or else the campaign's table `stem`."""
    campaign_tables = list(filter(Path.exists, (campaign.directory / f"{stem}.{s}" for s in ("csv", "xlsx"))))
    if not path and not campaign_tables:
        return {}
    if not path and len(campaign_tables) > 1:
        raise RefusedError(f"{campaign.directory} has both {stem}.csv and {stem}.xlsx. Keep one of them.")
    from acquisition.tables.reader import read_table

    recordings = {entry.name.casefold(): entry for entry in campaign.list_recordings()}
    annotations, untimed = defaultdict(set), {}
    for row in read_table(path or campaign_tables[0], ["recording", "label", "time"], ["end"], _ALIASES).rows:
        recording = _find_recording(row, recordings)
        annotations[recording.name].add(_parse_annotation(row, recording.find_track()))
        if not row.has_value("time"):
            untimed[recording.name] = row
    for name, row in untimed.items():
        if len(annotations[name]) > 1:
            raise row.make_error(f"the time is empty, which means all of {name}, but it has other rows too.")
    order = attrgetter("start_s", "stop_s", "label")
    return {name: sorted(rows, key=order) for name, rows in annotations.items()}


def select_for_scoring(model: Model, labelled: Sequence[Recording], stem: str) -> tuple[list[Recording], str]:
    """Return the recordings that `model` was not trained on, or all if there are none, and a description."""
    if not labelled:
        raise RefusedError(
            "No recording has a label to score against. Labels come from `import --list`, from the "
            f"protocol, or from a table {stem}.csv in the campaign's directory."
        )
    unseen = [recording for recording in labelled if not model.card.is_trained_on(recording)]
    marker = "SIMULATED " if any(recording.simulated for recording in unseen or labelled) else ""
    count = len(unseen or labelled)
    description = f"{count} {marker}recording{'s' * (count != 1)}"
    if unseen:
        return unseen, f"{description} that the model was not trained on"
    return list(labelled), f"{description} that the model was TRAINED ON, so the scores are optimistic"


def _find_recording(row: Row, recordings: dict[str, Recording]) -> Recording:
    name = row.get_text("recording")
    for key in (name.casefold(), PureWindowsPath(name.casefold()).stem):
        if key in recordings:
            return recordings[key]
    close_matches = get_close_matches(name.casefold(), recordings, 1)
    hint = f" Did you mean {recordings[close_matches[0]].name!r}?" if close_matches else ""
    raise row.make_error(f"the campaign has no recording {name!r}.{hint}")


def _parse_annotation(row: Row, track: Track) -> Annotation:
    label = row.get_label("label")
    if not label or label.casefold() == UNKNOWN:
        raise row.make_error(f"the label is {label or 'empty'}. Name a class, or delete the row.")
    time_s, end_s = (
        row.get_si_value(name, "duration", "s") if row.has_value(name) else None for name in ("time", "end")
    )
    length_s = sample_to_seconds(track, track.samples)
    if time_s is not None and not 0 <= time_s <= length_s:
        raise row.make_error(
            f"the time {time_s:g} s is outside the recording's {length_s:g} s. Times count from its start."
        )
    if end_s is not None and end_s < (time_s or 0.0):
        raise row.make_error(f"the end, {end_s:g} s, is before the start. It is a time too, not a duration.")
    return Annotation(label, time_s, end_s)
