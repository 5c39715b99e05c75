"""Decides which segments of a continuous recording are reported as events."""

from typing import NamedTuple

from estimation.anomaly.finder import Segment
from estimation.classes import UNKNOWN


class EventGate(NamedTuple):
    """Energy thresholds and the label that is not reported."""

    plain_label: str
    min_event_energy: float  # the 2% quantile of the training events
    lower_quartile_energy: float  # their 25% quantile

    def is_candidate(self, segment: Segment) -> bool:
        """With a plain-road class, segments of half an event's amplitude are classified too."""
        return segment.is_clip or segment.energy >= (
            self.min_event_energy / 4 if self.plain_label else self.min_event_energy
        )

    def should_report(self, segment: Segment, label: str) -> bool:
        """Suppress plain road, and `unknown` segments of low energy, such as a drum at rest."""
        quiet = label == UNKNOWN and segment.energy < self.lower_quartile_energy
        return segment.is_clip or (self.is_candidate(segment) and label != self.plain_label and not quiet)
