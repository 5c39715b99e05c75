"""Trains a classifier on the event finder's segments, and scores it with the stream's reporting rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import zoom

from acquisition.blocks import Floats
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress
from estimation.anomaly.finder import EventFinder, FinderConfig, Segment
from estimation.anomaly.finder_config import choose_finder_config
from estimation.anomaly.gate import EventGate
from estimation.anomaly.ground_truth import DetectionScorer, GroundTruth, find_plain_label, read_ground_truths
from estimation.anomaly.log_training import Clip, can_join_clips, describe_detector, train_log_detector
from estimation.anomaly.methods import DEFAULT_METHOD, Method
from estimation.anomaly.model_format import LOG_GRAPH_NAME, LOG_NOVELTY_PREFIX, AnomalyConfig, encode_config
from estimation.classes.classifier import Example, train_classifier
from estimation.classes.labels import get_group, get_target_tag, list_classes, select_takes
from estimation.classes.positions import sample_to_seconds
from estimation.interface import ClassEstimate, Options
from estimation.settings import parse_number
from estimation.windows import ModelInputs
from learning.model_file import Model

_SPEED_FACTORS = (0.88, 1.13)  # augmentation: each event is resampled to these relative speeds
_MAX_TRAINING_EXAMPLES = 4500
FALSE_ALARMS_PER_HOUR = 12.0


class Candidate(NamedTuple):
    """A segment, which has samples only if it is a clip, and its examples: the original, then copies."""

    segment: Segment
    time_s: float
    examples: list[Example]

    def replace_examples(self, **fields: Any) -> Candidate:
        return self._replace(examples=[example._replace(**fields) for example in self.examples])


def train(campaign: Campaign, options: Options, progress: Progress) -> Model:
    max_alarm_rate = parse_number(options.settings, "false_alarms", FALSE_ALARMS_PER_HOUR, 0, 3600)
    target, usable = get_target_tag(options), select_takes(campaign)
    truths = read_ground_truths(campaign, usable, target, options.settings.get("events", ""))
    plain_label = find_plain_label(truths, options.settings.get("plain", ""))
    labels = [name for truth in truths for name in truth.labels if name.casefold() != plain_label.casefold()]
    classes = list_classes([*labels, plain_label] if plain_label else labels)
    truths = [truth.normalize_labels(classes, plain_label) for truth in truths]
    recordings = [truth.recording for truth in truths]
    inputs = ModelInputs.from_recordings(recordings, options.channels)
    finder_config = choose_finder_config(campaign, inputs, truths, plain_label, options)
    method = Method(options.method, finder_config.segment_samples)
    reader = _CandidateReader(campaign, inputs, finder_config, method, plain_label)
    candidates_by_recording = list(parallel_map(reader.read_candidates, truths, "Reading", progress))
    candidates = list(chain.from_iterable(candidates_by_recording))
    examples = _subsample_examples(candidates)
    if missing_classes := set(classes) - {example.label for example in examples if example.is_trained}:
        raise RefusedError(
            f"{min(missing_classes)} has no segment of {finder_config.segment_samples / inputs.rate_hz:g} s "
            "without missing values. Check its times, set a shorter --window, or choose with --channel."
        )
    trained = train_classifier(examples, method.fit, options.seed, progress)
    energies = [segment.energy for segment, _, (example, *_) in candidates if example.label != plain_label]
    gate = EventGate(plain_label, *np.quantile(energies, [0.02, 0.25], method="lower").tolist())
    scorer, predictions = DetectionScorer(plain_label, reader.tolerance_s), iter(trained.predictions)
    for truth, members in zip(truths, candidates_by_recording, strict=True):
        rows = [
            ClassEstimate(0, 0, label, confidence, candidate.time_s, "")
            for candidate, (label, confidence) in zip(members, predictions, strict=False)
            if gate.should_report(candidate.segment, label)
        ]
        scorer.add_recording(truth, rows, any(candidate.segment.is_clip for candidate in members))
    config, scores = AnomalyConfig(finder_config, gate, target), scorer.compute_scores()
    clips = [
        Clip(segment.values, example.label, example.group)
        for segment, _, (example, *_) in candidates
        if segment.is_clip and finder_config.uses_whole_clip
    ]
    graphs, arrays, note = {}, {}, ". It has no detector for logs, where it may give many false alarms"
    if can_join_clips(clips, plain_label):
        with suppress(RefusedError):  # A detector at chance does not invalidate the classifier of clips.
            detector, result, log_scores = train_log_detector(
                clips, plain_label, finder_config, inputs.rate_hz, max_alarm_rate, options.seed, progress
            )
            config, scores = config._replace(log_detector=detector), scores | log_scores
            graphs, arrays = {LOG_GRAPH_NAME: result.graph}, result.novelty.to_arrays(LOG_NOVELTY_PREFIX)
            note = describe_detector(detector)
    trained = replace(trained, validation=trained.validation + (note if clips else ""))
    model = trained.to_model("anomaly", options, inputs, recordings, scores, encode_config(config))
    return replace(model, graphs=model.graphs | graphs, arrays=model.arrays | arrays)


@dataclass(frozen=True)
class _CandidateReader:
    campaign: Campaign
    inputs: ModelInputs
    finder_config: FinderConfig
    method: Method
    plain_label: str

    @property
    def tolerance_s(self) -> float:
        return self.finder_config.event_samples / self.inputs.rate_hz

    def read_candidates(self, truth: GroundTruth) -> list[Candidate]:
        track, tolerance_s = truth.recording.find_track(self.inputs.names), self.tolerance_s
        example = partial(Example, label=self.plain_label, group=get_group(truth.recording))
        starts_s, stops_s = np.reshape([(event.start_s, event.stop_s) for event in truth.events], (-1, 2)).T
        candidates = []
        for segment in self._read_segments(truth):
            time_s = sample_to_seconds(track, segment.peak)
            near = ((starts_s - tolerance_s <= time_s) & (time_s <= stops_s + tolerance_s)).any()
            is_augmented = segment.is_clip or near or truth.label not in ("", self.plain_label)
            copies = self._augment_segment(segment) if is_augmented else []
            if 0 in (features := self.method.compute_features([segment.values, *copies])):
                examples = [example(*features[index], is_scored=not index) for index in sorted(features)]
                values = np.array(segment.values if segment.is_clip else (), np.float32)
                candidates.append(Candidate(segment._replace(values=values), time_s, examples))
        if truth.label not in ("", self.plain_label) and candidates:
            strongest = max(candidates, key=lambda candidate: candidate.segment.energy)
            return [strongest.replace_examples(label=truth.label)]
        return _assign_event_labels(candidates, truth, tolerance_s)

    def _read_segments(self, truth: GroundTruth) -> Iterator[Segment]:
        finder = EventFinder(self.finder_config)
        for block in self.inputs.read_blocks(self.campaign, truth.recording):
            yield from finder.push(block)
        yield from finder.finish()

    def _augment_segment(self, segment: Segment) -> list[Floats]:
        """Return the segment at other speeds, and a long clip cropped as in a continuous log."""
        if self.method.name != DEFAULT_METHOD or not np.isfinite(segment.values).all():
            return []
        copies = [zoom(segment.values, (1, 1 / speed), mode="mirror") for speed in _SPEED_FACTORS]
        if (spare := segment.values.shape[1] - self.finder_config.segment_samples) > 0:
            start = np.clip(segment.peak - segment.start - self.finder_config.segment_samples // 2, 0, spare)
            copies.append(segment.values[:, start : start + self.finder_config.segment_samples])
        return copies


def _assign_event_labels(
    candidates: list[Candidate], truth: GroundTruth, tolerance_s: float
) -> list[Candidate]:
    """Label the strongest candidate near each event. Others near it are excluded from training."""
    times_s, assigned = np.array([candidate.time_s for candidate in candidates]), set[int]()
    for event in truth.events:
        first, last = times_s.searchsorted([event.start_s - tolerance_s, event.stop_s + tolerance_s])
        near = sorted(set(range(first, last)) - assigned, key=lambda index: candidates[index].segment.energy)
        for index in near[:-1]:
            candidates[index] = candidates[index].replace_examples(is_trained=False)
        for index in near[-1:]:
            candidates[index] = candidates[index].replace_examples(label=event.label, is_trained=True)
            assigned.add(index)
    return candidates


def _subsample_examples(candidates: Sequence[Candidate]) -> list[Example]:
    """Return all examples in order. A class over its quota keeps the strongest and an even sample."""
    members = defaultdict(list)
    for index, candidate in enumerate(candidates):
        if candidate.examples[0].is_trained:
            members[candidate.examples[0].label].append(index)
    kept = set()
    for indices in members.values():
        examples = sum(len(candidates[index].examples) for index in indices)
        quota = max(_MAX_TRAINING_EXAMPLES // max(len(members), 3) * len(indices) // examples, 1)
        indices.sort(key=lambda index: -candidates[index].segment.energy)
        strong, rest = indices[: quota // 4], indices[quota // 4 :]
        kept |= {*strong, *rest[:: max(-(-len(rest) // (quota - len(strong))), 1)]}
    return [
        example._replace(is_trained=index in kept)
        for index, candidate in enumerate(candidates)
        for example in (candidate.examples if index in kept else candidate.examples[:1])
    ]
