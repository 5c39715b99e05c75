"""Syntax of typed numbers, quantities and lists. `acquisition.units` gives the unit texts their meaning.

A point is always the decimal mark in `1.500`. A comma can be a decimal mark, a thousands separator or a
list separator, and a space can be either separator. Text with more than one valid interpretation is
refused with an error that shows each.
"""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from acquisition.errors import RefusedError

MAX_TEXT_LENGTH = 20_000

_PUNCTUATION = str.maketrans("−–－＋’‘´`ʼ，；．", "---+''''',;.")
_NUMBER_AND_UNIT = re.compile(
    r"(?P<number>[-+]?[.,]?\d(?:[\d.,']| (?!1 ?/)(?=\d))*+(?:[eE][-+]?\d+)?) ?(?P<unit>[^;]*)"
)
_UNGROUPED = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?(?!0)\d{1,3}(?P<separator>[ ',.])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_LEADING_ZERO = re.compile(r"[-+]?0\d")
_CERTAIN_LIST_COMMA = r" ?, | ,|(?<!\d),"
_LIST_SPACE = r"(?<=\d) (?=[-+]?\.?\d)(?!1 ?/)"
_FLAGS = dict.fromkeys(("1", "yes", "true", "on"), True) | dict.fromkeys(("0", "no", "false", "off"), False)
_MAX_GROUPED_LIST_VALUE = 1e6  # `150,270,420 kgf` is three loads


class QuantityText(NamedTuple):
    magnitude: float
    unit: str  # as typed; empty if there is none


def parse_number(text: str) -> float:
    """Parse a finite number without a unit, such as `0,5`, `2'500` or `1e7`."""
    magnitude, unit = split_quantity(text, expected="a number")
    if unit:
        raise RefusedError(f"{text!r} is not a number.")
    return magnitude


def parse_integer(text: str) -> int:
    """Parse an integer. `1.000` is refused, because a point cannot be meant as a decimal mark here."""
    number = parse_number(text)
    if number % 1 or re.fullmatch(r"[^.]*\.\d{3}", text.strip()):
        raise RefusedError(f"{text!r} is not a whole number.")
    return int(text) if text.strip().isdecimal() else int(number)


def parse_numbers(text: str) -> list[float]:
    """Parse a list of numbers without units."""
    items = split_quantities(text)
    if any(item.unit for item in items):
        raise RefusedError(f"{text!r} is not a list of numbers without units.")
    return [item.magnitude for item in items]


def parse_flag(text: str) -> bool:
    """Parse yes or no, in any of their common spellings."""
    if (word := text.strip().casefold()) not in _FLAGS:
        raise RefusedError(f"{text!r} is neither yes nor no.")
    return _FLAGS[word]


def split_words(text: str) -> list[str]:
    """Split a list of names at commas and semicolons."""
    return [word for part in re.split("[;,，；\n]", text) if (word := part.strip())]


def split_quantity(text: str, expected: str = "a number with a unit") -> QuantityText:
    """Split one quantity into its magnitude and its unit text. `expected` completes the error message."""
    normalized = _normalize_text(text)
    candidates = [_parse_item(normalized, comma_groups=comma_groups) for comma_groups in (False, True)]
    interpretations = list(dict.fromkeys((item,) for item in candidates if item))
    if not interpretations:
        raise RefusedError(f"{text!r} is not {expected}.")
    if len(interpretations) > 1:
        raise _make_ambiguity_error(text, interpretations, "its comma could mark decimals or thousands")
    return interpretations[0][0]


def split_quantities(text: str) -> list[QuantityText]:
    """Split a list such as `150; 270 kgf`. The last unit applies to every item that has none."""
    normalized = _normalize_text(re.sub(r"[\t\r\n]+", ";", text.strip()))
    normalized = re.sub(r"^[\[(]([^\[\]()]*)[\])]", r"\1", normalized).strip()
    interpretations = _list_interpretations(normalized)
    if not interpretations:
        raise RefusedError(f"{text!r} is not a list of values. Put ; between them, as in 1.5; 2; 2.5.")
    if len(interpretations) > 1:
        cause = "digits with a comma or a space between them could be one value or two"
        raise _make_ambiguity_error(text, interpretations, cause)
    (items,) = interpretations
    unit_texts = {item.unit.casefold(): item.unit for item in items if item.unit}
    if not all(item.unit for item in items) and len(unit_texts) > 1:
        alternatives = [_apply_unit(items, unit) for unit in unit_texts.values()]
        raise _make_ambiguity_error(text, alternatives, "a value without a unit could have either unit")
    return _apply_unit(items, items[-1].unit)


def format_list(items: Sequence[QuantityText], digits: int = 12) -> str:
    """Format items as text that has one interpretation. A unit that all share is written once."""
    numbers = [f"{item.magnitude:z.{digits}g}" for item in items]
    if len({item.unit for item in items}) == 1:
        return f"{'; '.join(numbers)} {items[0].unit}".rstrip()
    return "; ".join(f"{number} {item.unit}".rstrip() for number, item in zip(numbers, items, strict=True))


def _normalize_text(text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise RefusedError(f"The value has {len(text)} characters, and the limit is {MAX_TEXT_LENGTH}.")
    return " ".join(text.translate(_PUNCTUATION).split())


def _parse_item(text: str, *, comma_groups: bool) -> QuantityText | None:
    """Parse one item with commas as thousands separators or as decimal marks. None if that is invalid."""
    match = _NUMBER_AND_UNIT.fullmatch(text)
    if not match or re.match(r"(?!1 ?/)[-+\d.,']", match["unit"]):
        return None
    number = match["number"]
    grouped = _GROUPED.fullmatch(number)
    if grouped and comma_groups and grouped["separator"] == ",":
        number = number.replace(",", "")
    elif comma_groups and "," in number:
        return None
    elif not _UNGROUPED.fullmatch(number):
        if not grouped or grouped["separator"] == ",":
            return None
        number = number.replace(grouped["separator"], "")
    magnitude = float(number.replace(",", "."))
    return QuantityText(magnitude, match["unit"]) if math.isfinite(magnitude) else None


def _list_interpretations(text: str) -> list[tuple[QuantityText, ...]]:
    """Return each distinct result of giving commas, and spaces, one role throughout `text`."""
    if ";" in text:
        separators = [" ?; ?"]
    else:
        commas, spaces = (_CERTAIN_LIST_COMMA, " ?, ?"), ("", f"|{_LIST_SPACE}")
        separators = [comma + space for comma, space in product(commas, spaces)]
    interpretations = []
    for separator, comma_groups in product(separators, (False, True)):
        parts = re.split(separator, text.rstrip(";, "))
        items = [_parse_item(part, comma_groups=comma_groups) for part in parts]
        if None not in items and not any(map(_LEADING_ZERO.match, parts)):
            interpretations.append(tuple(filter(None, items)))
            if not comma_groups and any("," in part for part in parts):
                interpretations += _regroup_points(parts, interpretations[-1])
    interpretations = list(dict.fromkeys(interpretations))
    plausible = [
        items for items in interpretations if all(abs(x.magnitude) < _MAX_GROUPED_LIST_VALUE for x in items)
    ]
    has_list = any(len(items) > 1 for items in plausible)
    return plausible if has_list else interpretations


def _regroup_points(parts: Sequence[str], items: Sequence[QuantityText]) -> list[tuple[QuantityText, ...]]:
    """Beside a decimal comma, the point in `1.500` may be a thousands separator."""
    regrouped = (
        item._replace(magnitude=float(match[0].replace(".", "")))
        if (match := re.match(r"[-+]?[1-9]\d{0,2}\.\d{3}(?![\d.,eE])", part))
        else item
        for part, item in zip(parts, items, strict=True)
    )
    return [tuple(regrouped)]


def _apply_unit(items: Iterable[QuantityText], unit: str) -> list[QuantityText]:
    return [QuantityText(item.magnitude, item.unit or unit) for item in items]


def _make_ambiguity_error(
    text: str, interpretations: Iterable[Sequence[QuantityText]], cause: str
) -> RefusedError:
    alternatives = " or ".join(f'"{format_list(items)}"' for items in interpretations)
    return RefusedError(f"{text!r} is ambiguous: {cause}. Write {alternatives}.")
