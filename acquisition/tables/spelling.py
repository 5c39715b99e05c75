"""Distinguishes a misspelt column name from a further column that has a similar name."""

from difflib import SequenceMatcher
from typing import get_args

from acquisition import units
from acquisition.errors import RefusedError

_MIN_SIMILARITY = 0.75
_MAX_LENGTH_DIFFERENCE = 2
_SIMILAR_WORDS = "lead level race rake rated ratio seed spread tier tile time timer"
_VALID_NAMES = frozenset(_SIMILAR_WORDS.split())


def is_misspelling(name: str, unit: str, expected: str) -> bool:
    """Return whether the column `name`, with `unit` in its header, is probably meant to be `expected`.

    `presure` and `oad [kgf]` are misspellings. `date`, `road`, `lead [mm]` and `oil_temperature` are not.
    """
    has_further_word = expected in name.split("_") or name.rstrip("0123456789") == expected
    if has_further_word or abs(len(name) - len(expected)) > _MAX_LENGTH_DIFFERENCE:
        return False
    if SequenceMatcher(None, expected, name).ratio() < _MIN_SIMILARITY:
        return False
    for kind in get_args(units.Kind):
        if unit and kind == expected:
            return _is_unit_of_kind(unit, kind)
    return name[0] == expected[0] and name not in _VALID_NAMES


def _is_unit_of_kind(unit: str, kind: units.Kind) -> bool:
    try:
        units.to_si(units.get_registry().Quantity(1.0, units.parse_unit(unit)), kind)
    except RefusedError:
        return False
    return True
