"""The true events of each recording, and the scoring of a model's estimates against them."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Recording
from estimation.classes.annotations import Annotation, read_annotations
from estimation.classes.confidence import aggregate_estimates
from estimation.classes.labels import get_label, match_class_case
from estimation.classes.positions import sample_to_seconds
from estimation.classes.scores import Prediction, compute_class_scores
from estimation.interface import ClassEstimate
from estimation.windows import split_name

TABLE = "anomalies"
PLAIN_LABEL = "plain"
_PLAIN_NAME = re.compile("(plain|normal|regular|smooth|none|no|background)( (road|anomaly|event|surface))*")
_TIME = attrgetter("time_s")


@dataclass(frozen=True)
class GroundTruth:
    """A recording with one label for the whole, or with timed events and plain road between them."""

    recording: Recording
    label: str = ""
    events: tuple[Annotation, ...] = ()

    @property
    def labels(self) -> list[str]:
        return [self.label] if self.label else [event.label for event in self.events]

    def normalize_labels(self, classes: Sequence[str], plain_label: str) -> GroundTruth:
        """Match the classes' letter case, and drop events that are labelled as plain road."""
        labels = match_class_case(classes, self.labels)
        if self.label:
            return replace(self, label=labels[0])
        events = (event._replace(label=label) for event, label in zip(self.events, labels, strict=True))
        return replace(self, events=tuple(event for event in events if event.label != plain_label))


def read_ground_truths(
    campaign: Campaign, recordings: Iterable[Recording], target: str, table: str = ""
) -> list[GroundTruth]:
    """Return the ground truth of those `recordings` that have one."""
    annotations, truths = read_annotations(campaign, TABLE, table), []
    for recording in recordings:
        label = get_label(recording, target)
        events = annotations.get(recording.name) or _read_obstacle_events(campaign, recording)
        on_surface = not target and label == recording.tags.get("surface")
        if len(events) == 1 and events[0].time_s is None:
            truths.append(GroundTruth(recording, events[0].label))
        elif events or on_surface or (recording.source_run and not label):
            truths.append(GroundTruth(recording, events=tuple(events)))
        elif label:
            truths.append(GroundTruth(recording, label))
    return truths


def find_plain_label(truths: Sequence[GroundTruth], requested: str) -> str:
    """Return the label of plain road: `requested`, else one with a known name. Empty if there is none."""
    labels = {label.casefold(): label for truth in truths for label in truth.labels}
    has_timed_events = any(not truth.label for truth in truths)
    if requested:
        if requested.casefold() not in labels and not has_timed_events:
            listed = ", ".join(sorted(labels.values()))
            raise RefusedError(f"plain is {requested!r}, but the labels are {listed}.")
        return labels.get(requested.casefold(), requested)
    matches = [label for label in labels.values() if _PLAIN_NAME.fullmatch(" ".join(split_name(label)))]
    if len(matches) > 1:
        raise RefusedError(
            f"{' and '.join(matches)} could each be plain road. Name one with --set plain=LABEL."
        )
    return matches[0] if matches else PLAIN_LABEL if has_timed_events else ""


def aggregate_events(estimates: Sequence[ClassEstimate], plain_label: str) -> ClassEstimate:
    """Combine a recording's estimates. Without any, the result is plain road with a NaN confidence."""
    plain = ClassEstimate(0, 0, plain_label or PLAIN_LABEL, math.nan, math.nan, "")
    return aggregate_estimates(estimates)[0] if estimates else plain


class Outcome(NamedTuple):
    recording: str
    time_s: float
    true_label: str
    predicted_label: str
    confidence: float


@dataclass
class DetectionScorer:
    """Matches estimates to events. A missed event is predicted as plain; a false alarm is truly plain."""

    plain_label: str
    tolerance_s: float  # maximum distance of an estimate from its event
    outcomes: list[Outcome] = field(default_factory=list)
    event_outcomes: list[Outcome] = field(default_factory=list)
    plain_s: float = 0.0

    def add_recording(self, truth: GroundTruth, estimates: Sequence[ClassEstimate], is_clip: bool) -> None:
        name, duration_s = truth.recording.name, truth.recording.duration_s
        if truth.label and (is_clip or truth.label != self.plain_label):
            estimate = aggregate_events(estimates, self.plain_label)
            prediction: Prediction = estimate.label, estimate.confidence
            self.outcomes.append(Outcome(name, estimate.time_s, truth.label, *prediction))
            self.plain_s += duration_s * (truth.label == self.plain_label)
            return
        unmatched, event_outcomes = [row for row in estimates if row.label != self.plain_label], []
        no_event = self.plain_label, math.nan
        for event in truth.events:
            first = bisect_left(unmatched, event.start_s - self.tolerance_s, key=_TIME)
            near = unmatched[first : bisect_right(unmatched, event.stop_s + self.tolerance_s, key=_TIME)]
            prediction = no_event
            if distances_s := [event.get_distance_s(row.time_s) for row in near]:
                nearest = unmatched.pop(first + distances_s.index(min(distances_s)))
                prediction = nearest.label, nearest.confidence
            event_outcomes.append(Outcome(name, event.start_s, event.label, *prediction))
            duration_s -= self.tolerance_s + event.stop_s - event.start_s
        alarms = [Outcome(name, row.time_s, self.plain_label, row.label, row.confidence) for row in unmatched]
        self.event_outcomes += event_outcomes
        self.outcomes += sorted(event_outcomes + alarms) or [
            Outcome(name, math.nan, self.plain_label, *no_event)
        ]
        self.plain_s += max(duration_s, 0.0)

    @property
    def labels_and_predictions(self) -> tuple[list[str], list[Prediction]]:
        predictions = [(outcome.predicted_label, outcome.confidence) for outcome in self.outcomes]
        return [outcome.true_label for outcome in self.outcomes], predictions

    def compute_scores(self) -> dict[str, float]:
        scores = compute_class_scores(*self.labels_and_predictions)
        if events := self.event_outcomes:
            scores["events"] = len(events)
            scores["found"] = fmean(event.predicted_label != self.plain_label for event in events)
            scores["found_and_named"] = fmean(event.predicted_label == event.true_label for event in events)
        if self.plain_s:
            alarms = sum(row.true_label == self.plain_label != row.predicted_label for row in self.outcomes)
            scores["plain_hours"] = self.plain_s / 3600
            scores["false_alarms_per_hour"] = alarms / scores["plain_hours"]
        return scores


def _read_obstacle_events(campaign: Campaign, recording: Recording) -> list[Annotation]:
    if not recording.source_run and not recording.simulated:
        return []
    with campaign.open_recording(recording) as reader:
        return [
            Annotation(event.value, sample_to_seconds(recording.find_track(), event.sample), None)
            for event in reader.read_events()
            if event.kind == "obstacle"
        ]
