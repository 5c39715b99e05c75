"""Converts blocks to one estimate for each event, or one for a clip."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acquisition.blocks import Block
from acquisition.recording import Track
from estimation.anomaly.finder import EventFinder, Segment
from estimation.anomaly.log_detector import LogDetector
from estimation.anomaly.methods import Method
from estimation.anomaly.model_format import decode_config
from estimation.classes import UNKNOWN
from estimation.classes.classifier import Classifier
from estimation.classes.scores import Prediction
from estimation.classes.stream import ClassStream
from estimation.interface import ClassEstimate
from estimation.windows import is_discontinuous, scale_block
from learning.model_file import Model


class AnomalyStream(ClassStream):
    def __init__(self, model: Model, tracks: Sequence[Track]) -> None:
        super().__init__(model, tracks)
        config = decode_config(model.card)
        self._model, self._config, self._classifier = model, config, Classifier(model)
        self._method, search = Method(model.card.method, config.finder.segment_samples), config.finder
        if detector := config.log_detector:
            search = replace(
                search,
                event_samples=detector.event_samples,
                segment_samples=detector.segment_samples,
                max_clip_samples=max(search.max_clip_samples, detector.segment_samples),
            )
        self._finder = EventFinder(search)
        self._log_detector: LogDetector | None = None  # created for the first segment that is no clip

    def push(self, block: Block) -> list[ClassEstimate]:
        history = self._finder.history
        estimates = self.finish() if history.stop and is_discontinuous(block, history) else []
        return estimates + self._classify_segments(self._finder.push(scale_block(block, self._factors)))

    def finish(self) -> list[ClassEstimate]:
        estimates = self._classify_segments(self._finder.finish())
        return estimates + (self._make_estimates(self._log_detector.finish()) if self._log_detector else [])

    def _classify_segments(self, segments: Sequence[Segment]) -> list[ClassEstimate]:
        """Classify one clip, or consecutive segments of one log."""
        if self._config.log_detector and segments and not segments[0].is_clip:
            self._log_detector = self._log_detector or LogDetector(self._model, self._config)
            return self._make_estimates(self._log_detector.push(segments))
        gate = self._config.gate
        if not (segments := list(filter(gate.is_candidate, segments))):
            return []
        usable = self._method.compute_features([segment.values[: self._input_count] for segment in segments])
        predictions = {}
        if usable:
            features, novelty_features = map(np.array, zip(*usable.values(), strict=True))
            predictions = dict(zip(usable, self._classifier.predict(features, novelty_features), strict=True))
        events = [(segment, predictions.get(index, (UNKNOWN, 0.0))) for index, segment in enumerate(segments)]
        return self._make_estimates([event for event in events if gate.should_report(event[0], event[1][0])])

    def _make_estimates(self, events: Sequence[tuple[Segment, Prediction]]) -> list[ClassEstimate]:
        return [
            self._make_estimate(prediction, segment.start, segment.values, segment.peak, segment.origin)
            for segment, prediction in events
        ]
