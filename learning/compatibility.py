"""Checks of a model's card against the tire, the sensor and the states to which it is applied."""

from collections.abc import Mapping

from acquisition.signals import Signal
from learning.card import AcceptedRange, Card

_FORMAT_1_RANGES = {
    "load": ("load_kgf", "kgf", 1.03),
    "pressure": ("pressure_kpa", "kPa", 1.03),
    "speed": ("speed_kmh", "km/h", 1.08),
}
"""For each axis of a format-1 force model: its key in `Card.ranges`, its unit, and its margin factor."""


def find_identity_conflict(card: Card, tire: str, sensor: str) -> str:
    """Return why the model does not apply to `tire` and `sensor`, or "". An empty identity matches any."""
    for kind, expected, actual in (("tire", card.tire, tire), ("sensor", card.sensor, sensor)):
        if expected and actual and normalize_identity(expected) != normalize_identity(actual):
            return (
                f"The model is for the {kind} {expected!r}, not {actual!r}. Record the protocol "
                f"reference_takes with this {kind}, then run `tirerig adapt`."
            )
    return ""


def normalize_identity(identity: str) -> str:
    return " ".join(identity.casefold().split())


def find_range_conflicts(card: Card, state: Mapping[str, float]) -> list[str]:
    """Return a message for each signal in `state` (SI values by name) that is outside the model's range."""
    conflicts = []
    for name, (unit, low, high) in _get_accepted_ranges(card).items():
        if name in state and (state[name] < low or state[name] > high):
            signal = Signal(name, unit)
            conflicts.append(
                f"{name} {signal.format_value(state[name])} is outside the model's range, "
                f"{signal.format_value(low)} to {signal.format_value(high)}"
            )
    return conflicts


def _get_accepted_ranges(card: Card) -> Mapping[str, AcceptedRange]:
    if card.accepted_ranges or card.task != "force":
        return card.accepted_ranges
    accepted = {}
    for name, (key, unit, margin) in _FORMAT_1_RANGES.items():
        if key in card.ranges:
            low, high = map(Signal(name, unit).to_si, card.ranges[key])
            accepted[name] = AcceptedRange(unit, low / margin, high * margin)
    return accepted
