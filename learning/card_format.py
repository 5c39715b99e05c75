"""The stored keys of a model card. Their names and order are hashed into the model's identity."""

from typing import Any

from pydantic_core import to_json

from acquisition.key_map import FLOAT, Codec, KeyMap, make_list_codec
from acquisition.recording import Channel
from learning.card import AcceptedRange, Card

_FORMAT_2_KEYS = ("tire", "sensor", "accepted_ranges", "parent", "reference_takes")
_CHANNEL = KeyMap(Channel, name="name", unit="unit", role="role", scale=("scale", make_list_codec(FLOAT)))
_RANGE = KeyMap(AcceptedRange, unit="unit", low="low", high="high")
_RANGES = Codec(
    lambda ranges: {name: _RANGE.encode(entry) for name, entry in ranges.items()},
    lambda stored: {name: _RANGE.decode(entry) for name, entry in stored.items()},
)
_CARD = KeyMap(
    Card,
    format="format",
    software="software",
    created="created",
    task="task",
    method="method",
    seed="seed",
    simulated="simulated",
    channels=("channels", make_list_codec(_CHANNEL)),
    rate_hz="rate_hz",
    recordings="recordings",
    validation="validation",
    scores="scores",
    ranges="ranges",
    preprocessing="preprocessing",
    tire="tire",
    sensor="sensor",
    accepted_ranges=("accepted_ranges", _RANGES),
    parent="parent",
    reference_takes="reference_takes",
    optional=_FORMAT_2_KEYS,
)


def encode_card(card: Card) -> dict[str, Any]:
    return {
        key: value
        for key, value in _CARD.encode(card).items()
        if card.format > 1 or key not in _FORMAT_2_KEYS
    }


decode_card = _CARD.decode
"""Raises KeyError, TypeError, AttributeError or ValueError for an invalid card."""


def serialize_for_identity(card: Card) -> bytes:
    """Return the bytes of the card that are hashed: compact JSON without the creation time."""
    return to_json(encode_card(card), exclude={"created"})
