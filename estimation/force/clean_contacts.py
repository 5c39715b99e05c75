"""Reads the contacts of a stored recording that a model's labeler accepts."""

from collections.abc import Sequence
from itertools import compress

from acquisition.campaign import Campaign
from acquisition.recording import Recording
from estimation.force.force_model import ForceModel
from labeling.finder import ContactStream, stream_contacts

_BLOCK_S = 2.0


def stream_clean_contacts(
    campaign: Campaign,
    recording: Recording,
    model: ForceModel,
    max_count: int,
    other_channels: Sequence[str] = (),
    *,
    uses_labeler: bool = True,
) -> ContactStream:
    """Yield batches, each with a history of the model's axes followed by `other_channels`."""
    track, axes, *_ = model.select_channels(recording.tracks)
    names = [*(axis.name for axis in axes), *other_channels]
    with campaign.open_recording(recording) as reader:
        blocks = reader.read_blocks(names, int(_BLOCK_S * track.rate_hz))
        scaled = (model.apply_axis_gains(block, len(axes)) for block in blocks)
        for history, contacts in stream_contacts(scaled, track.rate_hz):
            is_clean = [not contact.fault for contact in contacts]
            if uses_labeler:
                is_clean = [verdict.accepted for verdict in model.labeler.classify_contacts(contacts)]
            yield history, [*compress(contacts, is_clean)][:max_count]
            if (max_count := max_count - sum(is_clean)) <= 0:
                return
