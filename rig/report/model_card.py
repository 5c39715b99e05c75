"""A model card as pairs of label and text, for the console and the report."""

from collections.abc import Mapping

from learning.card import Card
from rig.report.formatting import convert_labeled_values, format_date, format_score

Pairs = list[tuple[str, str]]


def list_scores(scores: Mapping[str, float]) -> Pairs:
    converted = (convert_labeled_values(key, [value]) for key, value in scores.items())
    return [(label, format_score(value)) for label, (value,) in converted]


def list_card_ranges(card: Card) -> Pairs:
    converted = (convert_labeled_values(key, ends) for key, ends in card.ranges.items())
    return [(label, " to ".join(dict.fromkeys(map(format_score, ends)))) for label, ends in converted]


def list_card_details(card: Card, identity: str) -> Pairs:
    inputs = (
        f"{channel.name} [{channel.unit}]" if channel.unit else channel.name for channel in card.channels
    )
    details = {
        "Task and method": f"{card.task}, {card.method}",
        "Inputs": f"{', '.join(inputs)} at {card.rate_hz:.8g} Hz",
        "Tire": card.tire,
        "Sensor": card.sensor,
        "Training recordings": str(len(card.recordings)),
        "Adapted from": card.parent and f"{card.parent}, with {', '.join(card.reference_takes)}",
        "Created": f"{format_date(card.created)}, {card.software}",
        "Identity": f"{identity}, seed {card.seed}",
    }
    return [(label, text) for label, text in details.items() if text]
