"""Stored names in the card of a surface model."""

from typing import NamedTuple

from acquisition.key_map import KeyMap
from estimation.surface.accumulation import AccumulatorConfig
from learning.card import Card

_FORMAT_1_FEATURE_SETS = {"spectra-svm": "spectra", "band-mlp": "dc-bands"}


class SurfaceConfig(NamedTuple):
    window_samples: int
    target: str  # the tag that holds the class; empty for the recording's label
    feature_set: str
    accumulator: AccumulatorConfig | None = None


_ACCUMULATOR = KeyMap(
    AccumulatorConfig, weight="weight", exponent="exponent", distance_limit="distance_limit"
)
CONFIG = KeyMap(
    SurfaceConfig,
    window_samples="length",
    target="target",
    feature_set="feature_set",
    accumulator=("accumulator", _ACCUMULATOR),
    omit_if_empty=["accumulator"],
)


def decode_config(card: Card) -> SurfaceConfig:
    return CONFIG.decode({"feature_set": _FORMAT_1_FEATURE_SETS.get(card.method)} | card.preprocessing)
