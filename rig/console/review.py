"""The Review view's calls."""

from typing import Any, Literal

import numpy as np

from acquisition.errors import RefusedError
from acquisition.recording import Recording
from labeling.labels import Labels, RecordingLabels
from rig.console.directories import DataDirectory
from rig.console.page_errors import require_text
from rig.console.plot_data import POINT_COUNT, round_values
from rig.jobs.labels import undo
from rig.report.formatting import format_conditions

_MOVE_STEP_DEG = 0.5


class ReviewApi:
    def __init__(self, data: DataDirectory) -> None:
        self._data = data

    def list_takes(self, campaign: str) -> dict[str, Any]:
        """Return a summary of each recording except transitions and logs."""
        labels = self._open_labels(campaign)
        takes = [
            _summarize_take(recording, labels.load_recording(recording.name))
            for recording in labels.recordings
            if recording.role not in ("transition", "log")
        ]
        return {"takes": takes, "can_undo": bool(labels.corrections.list_active())}

    def get_take(self, campaign: str, name: str) -> dict[str, Any]:
        """Return a take's labels, the most doubtful first, and the segments to overlay."""
        take = self._open_labels(campaign).require_recording(name)
        rows = take.doubtful_first()
        indices = np.arange(len(rows))
        if len(rows) > POINT_COUNT:  # Half are the most doubtful, and half are spread evenly over the rest.
            half = POINT_COUNT // 2
            indices = np.r_[:half, np.linspace(half, len(rows) - 1, half).astype(int)]
        return {
            **_describe_labels(take),
            "unit": take.source.track.get_channel(take.source.channel).unit,
            "rate_hz": take.source.track.rate_hz,
            "overlay_indices": indices,
            "overlay": round_values(take.contacts(rows[indices])["segment"]),
        }

    def get_segments(self, campaign: str, name: str, first_index: int, count: int) -> list[dict[str, Any]]:
        """Return segments in order of doubt, each with the labeler's attention weights."""
        labels = self._open_labels(campaign)
        take = labels.require_recording(name)
        contacts = take.contacts(take.doubtful_first()[first_index : first_index + min(count, POINT_COUNT)])
        return [
            {"segment": round_values(segment), "attention": round_values(weights)}
            for segment, weights in zip(contacts["segment"], labels.compute_attention(contacts), strict=True)
        ]

    def correct_labels(
        self,
        campaign: str,
        name: str,
        action: Literal["accept", "reject", "earlier", "later", "confirm"],
        sample: int,
        author: str,
    ) -> dict[str, Any]:
        """Correct the contact at `sample`, or confirm all labels of the take. Return the take's labels."""
        author, labels = require_text(author, "author", "Reviewer"), self._open_labels(campaign)
        take = labels.require_recording(name)
        if not len(take):
            raise RefusedError(f"{name} has no contact to correct.")
        if action == "confirm":
            accepted, rejected = take.sample[take.accepted].tolist(), take.sample[~take.accepted].tolist()
            changes = [take.change("accept", accepted, author), take.change("reject", rejected, author)]
        elif action == "accept" or action == "reject":
            changes = [take.change(action, [sample], author)]
        else:
            (row,) = take.find_rows([sample])
            step = max(round(take.period[row] * _MOVE_STEP_DEG / 360), 1) * (1 if action == "later" else -1)
            changes = [take.change("move", [sample], author, int(take.sample[row]) + step)]
        labels.corrections.add([change for change in changes if change.samples])
        return _describe_labels(self._open_labels(campaign).require_recording(name))

    def undo_correction(self, campaign: str, author: str) -> dict[str, Any]:
        """Revert the last correction, and return its take and, if it was of one contact, that contact."""
        author = require_text(author, "author", "Reviewer")
        change = undo(self._data.open_campaign(campaign).directory, author).changes[0]
        return {"name": change.recording, "found": change.samples[0] if len(change.samples) == 1 else None}

    def _open_labels(self, campaign: str) -> Labels:
        return Labels(self._data.open_campaign(campaign), self._data.list_recordings(campaign))


def _summarize_take(recording: Recording, take: RecordingLabels | None) -> dict[str, Any]:
    return {
        "name": recording.name,
        "role": recording.role,
        "label": recording.label,
        "simulated": recording.simulated,
        "faults": recording.faults or ["interrupted"] * recording.interrupted,
        "conditions": format_conditions(recording.conditions, recording.signals_by_name),
        "counts": None if take is None else take.summarize_verdicts()._asdict(),
    }


def _describe_labels(take: RecordingLabels) -> dict[str, Any]:
    rows = take.doubtful_first()
    return {
        "summary": _summarize_take(take.recording, take),
        "sample": take.sample[rows],
        "found": take.found[rows],
        "accepted": take.accepted[rows],
        "doubtful": take.doubtful[rows],
        "confidence": take.confidence[rows],
        "reason": take.reason[rows],
        "author": take.author[rows],
    }
