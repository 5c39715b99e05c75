"""The model card: what a model is, its training data, and its validation scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from acquisition import VERSION
from acquisition.journal import get_timestamp
from acquisition.recording import Channel, Recording

FORMAT = 2


class AcceptedRange(NamedTuple):
    """The SI values of one signal for which a model gives estimates, margins included."""

    unit: str  # for display
    low: float
    high: float


class Card(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    format: int = FORMAT
    software: str = f"tirerig {VERSION}"
    created: str = Field(default_factory=get_timestamp)
    task: str
    method: str
    seed: int
    simulated: bool  # true if any training recording is simulated
    channels: tuple[Channel, ...]
    rate_hz: float
    recordings: dict[str, str]  # checksum of each training recording, by name
    validation: str  # describes the data on which `scores` were measured
    scores: dict[str, float]
    ranges: dict[str, tuple[float, float]] = {}  # of the training data, for display
    preprocessing: dict[str, Any] = {}
    tire: str = ""  # empty if unknown, or if the task does not depend on the tire
    sensor: str = ""
    accepted_ranges: dict[str, AcceptedRange] = {}  # by signal name
    parent: str = ""  # identity of the model from which this one was adapted
    reference_takes: dict[str, str] = {}  # checksum of each take used for the adaptation, by name

    @classmethod
    def from_recordings(cls, recordings: Sequence[Recording], **metadata: Any) -> Card:
        """Create the card of a model trained on `recordings`. `metadata` gives the other fields."""
        checksums = {recording.name: recording.checksum for recording in recordings}
        simulated = any(recording.simulated for recording in recordings)
        return cls(recordings=checksums, simulated=simulated, **metadata)

    def is_trained_on(self, recording: Recording) -> bool:
        """Return True if `recording`, under any name, was used for training or adaptation."""
        checksums = {*self.recordings.values(), *self.reference_takes.values()}
        return bool(recording.checksum) and recording.checksum in checksums
