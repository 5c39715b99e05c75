"""The labelled intervals of a recording, in samples."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from acquisition.campaign import Campaign
from acquisition.recording import Recording, Track
from estimation.classes.annotations import Annotation, read_annotations
from estimation.classes.labels import get_label, match_class_case
from estimation.classes.positions import seconds_to_sample

TABLE = "surfaces"


class LabelledInterval(NamedTuple):
    start: int
    stop: int
    label: str


def read_tables(
    campaign: Campaign, recordings: Iterable[Recording], target: str, path: str = ""
) -> dict[str, list[Annotation]]:
    """Return the annotations of each labelled recording by name. The table overrides a recording's label."""
    labels = {recording.name: get_label(recording, target) for recording in recordings}
    annotations = read_annotations(campaign, TABLE, path)
    return {
        name: annotations.get(name, [Annotation(label, None, None)])
        for name, label in labels.items()
        if label or name in annotations
    }


def make_intervals(
    track: Track, annotations: Sequence[Annotation], classes: Sequence[str]
) -> list[LabelledInterval]:
    """Convert annotations to sample intervals. Each lasts until its end or the start of the next."""
    starts = [seconds_to_sample(track, annotation.start_s) for annotation in annotations]
    labels = match_class_case(classes, [annotation.label for annotation in annotations])
    stops = [*starts[1:], track.samples]
    for index, annotation in enumerate(annotations):
        if annotation.end_s is not None:
            stops[index] = min(seconds_to_sample(track, annotation.end_s), stops[index])
    return list(map(LabelledInterval, starts, stops, labels))


def find_window_label(intervals: Sequence[LabelledInterval], start: int, stop: int) -> str:
    """Return the label of the interval that contains the whole window, or an empty string."""
    interval = intervals[bisect_right(intervals, start, key=lambda interval: interval.start) - 1]
    return interval.label if interval.start <= start and stop <= interval.stop else ""
