"""A campaign's current labels: the labeler's verdicts, overridden by sensor faults and corrections."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acquisition.atomic import atomic_write
from acquisition.blocks import Floats, Integers
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Recording
from labeling.changes import Action, Change
from labeling.contacts import CLIPPED, DROPOUT, FLAT, MAINS_HUM, NO_CONTACT, OFF_BEAT, Contact, ContactArray
from labeling.corrections import Corrections
from labeling.finder import ContactStream
from labeling.labeler import Labeler
from labeling.segments import POINT_COUNT, cut_segment, get_half_span
from labeling.sensor_health import FaultInterval
from labeling.stored import Source
from labeling.stored_format import DIRECTORY, INDEX_FILE, LabelIndex, decode_index, encode_index
from learning.model_file import Model, load_model

BY_REVIEWER = "corrected"
_MIN_CERTAIN_CONFIDENCE = 0.95
_SIGNAL_FAULTS = (FLAT, DROPOUT, CLIPPED, MAINS_HUM)  # more specific than a change of the sensor's gain


class Summary(NamedTuple):
    recording: str
    role: str
    kept: int
    rejected: int
    doubtful: int
    corrected: int  # contacts that a reviewer has accepted, rejected or moved
    reasons: dict[str, int]  # counts of rejections, most frequent first


class RecordingLabels:
    """One recording's labels. Each array has a row for each revolution, in order."""

    def __init__(
        self,
        source: Source,
        verdicts: ContactArray,
        changes: Sequence[Change],
        sensor_faults: Sequence[FaultInterval] = (),
    ) -> None:
        self.source, self.recording = source, source.recording
        for start, stop, reason in sensor_faults:
            affected = verdicts[slice(*verdicts["centre"].searchsorted([start, stop]))]
            affected["confidence"] = 0
            affected["reason"][~np.isin(affected["reason"], _SIGNAL_FAULTS)] = reason
        self._found_centre = verdicts["centre"]
        self.found: Integers = verdicts["centre"].round().astype(int)  # before any move
        self.centre: Floats = verdicts["centre"].copy()
        self.period: Floats = verdicts["period"]
        self.confidence: Floats = verdicts["confidence"]  # the labeler's, that the contact is clean
        self._labeler_reason = verdicts["reason"]
        self.reason = self._labeler_reason.copy()
        self.proposed = self.reason == ""  # whether the labeler accepts it
        self.author = np.full(len(verdicts), "", dtype=object)  # of the last correction
        self.decided: dict[int, bool] = {}  # reviewers' verdicts, by row
        self.overruled: set[int] = set()
        self.moved: set[int] = set()
        for change in changes:
            self._apply_change(change)
        self.accepted = self.reason == ""
        self.sample: Integers = self.centre.round().astype(int)
        self.doubtful = (abs(self.confidence - 0.5) < _MIN_CERTAIN_CONFIDENCE - 0.5) & (self.author == "")

    def __len__(self) -> int:
        return len(self.found)

    def summarize_verdicts(self) -> Summary:
        reasons = Counter(self.reason[~self.accepted].tolist())
        counts = map(np.count_nonzero, (self.accepted, ~self.accepted, self.doubtful, self.author != ""))
        kept, rejected, doubtful, corrected = map(int, counts)
        name, role = self.recording.name, self.recording.role
        return Summary(name, role, kept, rejected, doubtful, corrected, dict(reasons.most_common()))

    def doubtful_first(self) -> Integers:
        """Return the rows in ascending order of the labeler's certainty."""
        return np.argsort(abs(self.confidence - 0.5), kind="stable")

    def contacts(self, rows: Sequence[int] | Integers) -> ContactArray:
        """Return the segments and measurements in `rows`. A moved contact is resampled at its new centre."""
        rows = np.asarray(rows, dtype=int)
        contacts = self.source.read_rows(rows)
        for index in np.flatnonzero(np.isin(rows, list(self.moved))):
            self._recut_segment(contacts[index], self.centre[rows[index]])
        return contacts

    def stream_accepted(self, other_channels: Sequence[str] = ()) -> ContactStream:
        """Yield the accepted contacts in batches, with the signal from one revolution before each.

        Rows for revolutions that the finder lost are left out, even if a reviewer accepted them.
        """
        for history, found in self.source.stream_contacts(other_channels):
            rows = self._found_centre.searchsorted([contact.centre - 0.5 for contact in found]).tolist()
            kept = [
                Contact(*self.contacts([row])[0].item()) if row in self.moved else contact
                for row, contact in zip(rows, found, strict=True)
                if self.accepted[row]
            ]
            yield history, kept

    def find_rows(self, samples: Sequence[int]) -> Integers:
        """Return the rows of the contacts within 45° of `samples`."""
        rows = self._find_nearest_rows(self.sample, samples)
        if (rows < 0).any():
            sample = samples[int(rows.argmin())]
            raise RefusedError(f"{self.recording.name} has no contact within 45° of sample {sample}.")
        return rows

    def change(self, action: Action, samples: Sequence[int], author: str, to: int | None = None) -> Change:
        """Return a change of the contacts near `samples`, for `Corrections.add`. A move takes one sample."""
        rows = self.find_rows(samples)
        if action == "move":
            (row,) = rows
            span = get_half_span(self.period[row])
            if to is None or abs(to - self.found[row]) > self.period[row] / 8:
                low, high = (round(self.found[row] + side * self.period[row] / 8) for side in (-1, 1))
                raise RefusedError(f"The contact at {samples[0]} can move by 45°, from {low} to {high}.")
            if not span <= to < self.source.track.samples - span:
                raise RefusedError(f"A segment around sample {to} would reach past the recording's end.")
        overruling = rows[self.proposed[rows] != (action == "accept")] if action != "move" else rows[:0]
        return Change(
            recording=self.recording.name,
            channel=self.source.channel,
            action=action,
            samples=tuple(self.found[rows].tolist()),
            author=author,
            to=None if to is None else int(to),
            overrules=tuple(self.found[overruling].tolist()),
        )

    def _find_nearest_rows(self, centres: Integers, samples: Sequence[int]) -> Integers:
        """Return the row nearest to each sample, or -1 if none is within 45°."""
        requested = np.asarray(samples, dtype=float)
        if not len(self):
            return np.full(len(requested), -1)
        rows = ((centres[1:] + centres[:-1]) / 2).searchsorted(requested)
        return np.where(abs(centres[rows] - requested) <= self.period[rows] / 8, rows, -1)

    def _apply_change(self, change: Change) -> None:
        rows = self._find_nearest_rows(self.found, change.samples)
        rows = rows[rows >= 0]
        self.author[rows] = change.author
        if change.to is not None:
            self.centre[rows] = change.to
            self.moved.update(rows.tolist())
            return
        accepted = change.action == "accept"
        # Confirming a verdict that the labeler has since learned keeps it in the training set.
        self.overruled -= {row for row in rows.tolist() if self.decided.get(row) != accepted}
        self.overruled |= set(self._find_nearest_rows(self.found, change.overrules).tolist()) - {-1}
        self.decided |= dict.fromkeys(rows.tolist(), accepted)
        # The labeler may have learned this rejection since, but the decision was the reviewer's.
        is_reviewer_decision = self.proposed[rows] | np.isin(rows, list(self.overruled))
        self.reason[rows] = (
            "" if accepted else np.where(is_reviewer_decision, BY_REVIEWER, self._labeler_reason[rows])
        )

    def _recut_segment(self, contact: np.void, centre: float) -> None:
        span = get_half_span(contact["period"])
        with self.source.campaign.open_recording(self.recording) as reader:
            signal = reader.read_values([self.source.channel], int(centre) - span, int(centre) + span + 1)[0]
        signal = np.nan_to_num(signal - contact["level"]) * contact["polarity"]
        contact["segment"], contact["centre"] = cut_segment(signal, span, contact["period"]), centre
        if contact["fault"] in (NO_CONTACT, OFF_BEAT):
            contact["fault"] = ""


class Labels:
    """Reads what `labeling.campaigns.label` stored. Create a new instance after labeling or correcting."""

    def __init__(self, campaign: Campaign, recordings: Sequence[Recording] | None = None) -> None:
        """`recordings` is a snapshot of the campaign's recordings; by default, they are listed now."""
        self.recordings = campaign.list_recordings() if recordings is None else recordings
        self.campaign, self.directory = campaign, campaign.directory / DIRECTORY
        self.corrections = Corrections(campaign)
        try:
            self.index = decode_index((self.directory / INDEX_FILE).read_bytes())
        except FileNotFoundError:
            self.index = LabelIndex()
        self.sources = {
            recording.name: Source(campaign, recording, channel, self.index.format)
            for recording in self.recordings
            if (channel := self.index.channels.get(recording.name)) is not None
        }

    def __iter__(self) -> Iterator[RecordingLabels]:
        """Iterate over the labeled recordings, oldest first."""
        return (labels for name in self.sources if (labels := self.load_recording(name)) is not None)

    def load_recording(self, name: str) -> RecordingLabels | None:
        """Return a recording's labels, or None if it is unlabeled or has changed since."""
        if not (source := self.sources.get(name)) or (verdicts := self.load_verdicts(source)) is None:
            return None
        return RecordingLabels(
            source, verdicts, self.get_changes(source), self.index.sensor_faults.get(source.key, ())
        )

    def require_recording(self, name: str) -> RecordingLabels:
        """Return a recording's labels, and refuse if it has none."""
        if (labels := self.load_recording(name)) is None:
            self.campaign.find_recording(name)
            raise RefusedError(f"Recording {name} has no labels. `tirerig label` makes them.")
        return labels

    def load_verdicts(self, source: Source) -> ContactArray | None:
        """Return the labeler's own verdicts, or None if their file is missing or damaged."""
        try:
            verdicts = np.load(source.verdicts_path(self.index.labeler))
        except (OSError, ValueError, EOFError):
            return None
        return verdicts if source.contacts_path.exists() and len(verdicts) == source.row_count else None

    def get_changes(self, source: Source) -> list[Change]:
        return self._changes[source.recording.name, source.channel]

    def summarize_recordings(self) -> list[Summary]:
        return [labels.summarize_verdicts() for labels in self]

    @cached_property
    def model(self) -> Model | None:
        """The labeler's model file, or None if it is missing or damaged."""
        try:
            return load_model(self.directory / self.index.model_name)
        except RefusedError:
            return None

    @cached_property
    def labeler(self) -> Labeler | None:
        return Labeler.from_model(self.model) if self.model else None

    def compute_attention(self, contacts: ContactArray) -> Floats:
        """Return the network's attention at the 251 points of each contact."""
        if not self.labeler:
            return np.zeros((len(contacts), POINT_COUNT))
        return self.labeler.compute_attention(contacts)

    def save_index(self, index: LabelIndex) -> None:
        with atomic_write(self.directory / INDEX_FILE, sync=False) as partial:
            partial.write_text(encode_index(index), encoding="utf-8")

    @cached_property
    def _changes(self) -> defaultdict[tuple[str, str], list[Change]]:
        changes = defaultdict(list)
        for correction in self.corrections.list_active():
            for change in correction.changes:
                changes[change.recording, change.channel].append(change)
        return changes
