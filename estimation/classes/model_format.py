"""Stored names of a classifier in a model file: its graph, its card keys and its array prefix."""

from typing import NamedTuple

from acquisition.key_map import KeyMap
from learning.card import Card

GRAPH_NAME = "classifier"
INPUT_NAME, OUTPUT_NAME = "X", "scores"
NOVELTY_PREFIX = "novelty"


class ClassifierConfig(NamedTuple):
    classes: list[str]
    inverse_temperature: float  # of the softmax that converts scores to confidences
    min_score: float  # a best score up to this gives `unknown`


CLASSIFIER = KeyMap(
    ClassifierConfig, classes="classes", inverse_temperature="sharpness", min_score="least_score"
)


def decode_classifier_config(card: Card) -> ClassifierConfig:
    return CLASSIFIER.decode(card.preprocessing)
