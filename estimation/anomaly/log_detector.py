"""Detects events in continuous logs, for a model that was trained on clips."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from estimation.anomaly.finder import Segment, decimate_by_mean, get_decimation_factor
from estimation.anomaly.log_features import compute_log_features
from estimation.anomaly.model_format import LOG_GRAPH_NAME, LOG_NOVELTY_PREFIX, AnomalyConfig
from estimation.classes import UNKNOWN
from estimation.classes.classifier import Classifier
from estimation.classes.confidence import compute_probabilities
from estimation.classes.scores import Prediction
from learning.model_file import Model


def compute_event_scores(scores: Floats, weights: Sequence[float]) -> Floats:
    """Return the weighted sum of each row's class scores, or zero where plain road has half or more."""
    return np.where(scores @ np.sign(weights) > 0.5, scores @ np.array(weights), 0.0)


class _Detection(NamedTuple):
    segment: Segment
    prediction: Prediction
    score: float


class LogDetector:
    """Thresholds each peak's event score, and reports the best of peaks that are close together."""

    def __init__(self, model: Model, config: AnomalyConfig) -> None:
        assert config.log_detector
        self._config, self._gate = config.log_detector, config.gate
        self._input_count = len(model.card.channels)
        self._classifier = Classifier(model, self._config.classifier, LOG_GRAPH_NAME, LOG_NOVELTY_PREFIX)
        self._min_separation = config.finder.event_samples * 3 // 4
        self._pending: _Detection | None = None

    def push(self, segments: Sequence[Segment]) -> list[tuple[Segment, Prediction]]:
        """Take all peaks in order, including weak ones, and return the events that they complete."""
        detections, events = self._detect_events(segments), []
        for segment in segments:
            if self._pending and segment.peak >= self._pending.segment.peak + self._min_separation:
                events += self.finish()
            detection = detections.get(segment.peak)
            if detection and not (self._pending and self._pending.score >= detection.score):
                self._pending = detection
        return events

    def finish(self) -> list[tuple[Segment, Prediction]]:
        pending, self._pending = self._pending, None
        return [(pending.segment, pending.prediction)] if pending else []

    def _detect_events(self, segments: Sequence[Segment]) -> dict[int, _Detection]:
        candidates = list(filter(self._gate.is_candidate, segments))
        if not candidates:
            return {}
        config, weights, detections = self._config.classifier, self._config.class_weights, {}
        length = self._config.segment_samples
        # A segment at the end of a log was shifted inwards, so it is rotated to centre its peak.
        values = np.array([np.roll(s.values, length // 2 - (s.peak - s.start), axis=1) for s in candidates])
        values = decimate_by_mean(values[:, : self._input_count], get_decimation_factor(length))
        features = compute_log_features(values)
        scores, is_novel = self._classifier.score_rows(features, features)
        probabilities = compute_probabilities(scores, config.inverse_temperature) * np.sign(weights)
        event_scores = compute_event_scores(scores, weights)
        for segment, score, row, novel in zip(candidates, event_scores, probabilities, is_novel, strict=True):
            if novel and self._gate.should_report(segment, UNKNOWN):
                detections[segment.peak] = _Detection(segment, (UNKNOWN, 0.0), 0.0)
            elif not novel and score > self._config.threshold:
                prediction = config.classes[row.argmax()], round(float(row.max()), 4)
                detections[segment.peak] = _Detection(segment, prediction, score)
        return detections
