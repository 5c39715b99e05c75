"""Stored names in the card of a fatigue model, and the prefixes of its arrays."""

from typing import NamedTuple

from acquisition.key_map import KeyMap, make_list_codec
from acquisition.recording import Channel
from estimation.fatigue.rainflow import Woehler
from estimation.features.model_format import FEATURES
from estimation.features.vectors import FeatureExtractor
from learning.card import Card

VALIDATION_PREFIX = "validation"


class FatigueConfig(NamedTuple):
    features: FeatureExtractor
    curve: Woehler
    gauges: list[Channel]
    excluded_gauges: list[str]


def get_gauge_prefix(index: int) -> str:
    return f"gauge{index}"


CONFIG = KeyMap(
    FatigueConfig,
    features=("features", FEATURES),
    curve=("woehler", KeyMap(Woehler, slope="slope", constant="constant")),
    gauges=("gauges", make_list_codec(KeyMap(Channel, name="name", unit="unit"), list)),
    excluded_gauges="left_out",
)


def decode_config(card: Card) -> FatigueConfig:
    return CONFIG.decode(card.preprocessing)
