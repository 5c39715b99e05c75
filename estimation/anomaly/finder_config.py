"""Derives the event finder's channel weights and lengths from the training data."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from acquisition.blocks import Floats
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from estimation.anomaly.finder import MIN_SEGMENT_SAMPLES, FinderConfig, compute_energy, get_decimation_factor
from estimation.anomaly.ground_truth import GroundTruth
from estimation.anomaly.methods import DEFAULT_METHOD
from estimation.classes.positions import seconds_to_sample
from estimation.interface import Options
from estimation.windows import ModelInputs

PUBLISHED_SEGMENT_S = 4.0
MAX_CLIP_S = 15.0
_EVENT_DURATIONS_S = (0.5, 1.0, 2.0, 4.0)
_MAX_SAMPLED_COUNT = 24  # recordings or events


def choose_finder_config(
    campaign: Campaign, inputs: ModelInputs, truths: Sequence[GroundTruth], plain_label: str, options: Options
) -> FinderConfig:
    requested = inputs.get_window_samples(options.window_s) if options.window_s else 0
    if 0 < requested < MIN_SEGMENT_SAMPLES:
        raise RefusedError(
            f"The window has {requested} samples, and an anomaly needs {MIN_SEGMENT_SAMPLES} or more."
        )
    published = max(round(PUBLISHED_SEGMENT_S * inputs.rate_hz), MIN_SEGMENT_SAMPLES)
    sizes = [(truth.recording.find_track(inputs.names).samples, truth.label) for truth in truths]
    longest = round(MAX_CLIP_S * inputs.rate_hz)
    clips = [size for size, label in sizes if label and MIN_SEGMENT_SAMPLES <= size <= longest]
    weights = _compute_channel_weights(campaign, inputs, truths)
    has_timed_events = any(truth.events for truth in truths)
    if has_timed_events:
        span = _choose_event_samples(campaign, inputs, truths, weights)
    else:
        events = [size for size, label in sizes if label != plain_label]
        span = int(np.clip(np.median(events), MIN_SEGMENT_SAMPLES, published))
    if options.method != DEFAULT_METHOD and clips and min(clips) < published:
        # Clips yet to come may be a little shorter than these, and cannot be padded.
        published = min(clips) if len(set(clips)) == 1 else max(min(clips) * 19 // 20, MIN_SEGMENT_SAMPLES)
    length = requested or (span if options.method == DEFAULT_METHOD else published)
    clip = 0 if has_timed_events or not clips else min(2 * max(clips), longest)
    uses_whole_clip = options.method == DEFAULT_METHOD and not requested
    return FinderConfig(weights, min(span, length), length, clip, uses_whole_clip)


def _compute_channel_weights(
    campaign: Campaign, inputs: ModelInputs, truths: Sequence[GroundTruth]
) -> list[float]:
    """Give the channels of each unit equal total energy, so that deg/s does not dominate g."""
    units = np.array([channel.unit for channel in inputs.channels])
    if len(set(units)) == 1:
        return [1.0] * len(units)
    typical_energies = []
    for truth in truths[:: -(-len(truths) // _MAX_SAMPLED_COUNT)]:
        for block in islice(inputs.read_blocks(campaign, truth.recording), 1):
            values = np.nan_to_num(block.values)
            deviations = np.abs(values - np.median(values, axis=1, keepdims=True))
            typical_energies.append(deviations.mean(axis=1) ** 2)
    energies = (units[:, None] == units) @ np.median(typical_energies, axis=0)
    return [1 / energy if energy > 1e-20 else 0.0 for energy in energies.tolist()]


def _choose_event_samples(
    campaign: Campaign, inputs: ModelInputs, truths: Sequence[GroundTruth], weights: list[float]
) -> int:
    """Return the longest event duration whose energy contrast is within 10% of the best."""
    spans = [max(round(span_s * inputs.rate_hz), MIN_SEGMENT_SAMPLES) for span_s in _EVENT_DURATIONS_S]
    events = [(truth.recording, event) for truth in truths for event in truth.events]
    contrasts = []
    for recording, event in events[:: -(-len(events) // _MAX_SAMPLED_COUNT)]:
        middle = seconds_to_sample(recording.find_track(inputs.names), (event.start_s + event.stop_s) / 2)
        start = max(middle - 2 * spans[-1], 0)
        with campaign.open_recording(recording) as reader:
            values = np.nan_to_num(reader.read_values(inputs.names, start, middle + 2 * spans[-1]))
        contrasts.append([_compute_contrast(values, weights, middle - start, span) for span in spans])
    typical = np.median(contrasts, axis=0)
    return spans[np.flatnonzero(typical >= min(0.9 * typical.max(), typical.max()))[-1]]


def _compute_contrast(values: Floats, weights: list[float], sample: int, span: int) -> float:
    energy, step = compute_energy(values, weights, span) + 1e-30, get_decimation_factor(span)
    near = energy[max((sample - span) // step, 0) : (sample + span) // step]
    return float(np.log(near.max() / np.quantile(energy, 0.75)))
