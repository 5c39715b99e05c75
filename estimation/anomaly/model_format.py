"""Stored names in the card of an anomaly model."""

from typing import Any, NamedTuple

from acquisition.key_map import KeyMap
from estimation.anomaly.finder import FinderConfig
from estimation.anomaly.gate import EventGate
from estimation.classes.model_format import CLASSIFIER, ClassifierConfig
from learning.card import Card

LOG_GRAPH_NAME, LOG_NOVELTY_PREFIX = "log_classifier", "log_novelty"


class LogDetectorConfig(NamedTuple):
    classifier: ClassifierConfig
    class_weights: list[float]  # 0 for plain road, 1 for an event, and less for a lasting class
    threshold: float  # of the weighted sum of the class scores
    event_samples: int  # these two replace the finder's
    segment_samples: int


class AnomalyConfig(NamedTuple):
    finder: FinderConfig
    gate: EventGate
    target: str  # the tag that holds the class; empty for the recording's label
    log_detector: LogDetectorConfig | None = None


_FINDER = KeyMap(
    FinderConfig,
    weights="weights",
    event_samples="span",
    segment_samples="length",
    max_clip_samples="clip",
    uses_whole_clip="whole",
)
_GATE = KeyMap(EventGate, plain_label="plain", min_event_energy="weakest", lower_quartile_energy="usual")
_LOG_DETECTOR = KeyMap(
    LogDetectorConfig,
    classifier=("classifier", CLASSIFIER),
    class_weights="class_weights",
    threshold="threshold",
    event_samples="span",
    segment_samples="length",
)
_CONFIG = KeyMap(
    AnomalyConfig,
    finder=("layout", _FINDER),
    target="target",
    log_detector=("log_detector", _LOG_DETECTOR),
    omit_if_empty=["log_detector"],
)


def encode_config(config: AnomalyConfig) -> dict[str, Any]:
    return _CONFIG.encode(config) | _GATE.encode(config.gate)


def decode_config(card: Card) -> AnomalyConfig:
    return _CONFIG.decode(card.preprocessing, gate=_GATE.decode(card.preprocessing))
