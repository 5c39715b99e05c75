"""Parses SCPI replies, which may carry a header before the number and a unit after it."""

import re
from math import nan

from acquisition import units
from acquisition.errors import RefusedError
from rig.settings.scpi import ScpiQuery

_NO_READING = 9.9e37  # SCPI's infinity. Its not-a-number is 9.91e37.
_WORDS = {"ON": 1.0, "OFF": 0.0, "TRUE": 1.0, "FALSE": 0.0, "NAN": nan, "INF": nan, "NINF": nan}
_RADIXES = {"H": 16, "Q": 8, "B": 2}
_SUFFIXES = {"CEL": "degC", "FAR": "degF", "PAL": "Pa", "PCT": "%"}  # IEEE 488.2's and SCPI's own spellings.
_HEADER = r"(?:(?P<header>:?[A-Z][\w:]*?)\??(?:\s*[=:]\s*|\s+))?"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?"
_VALUE_REPLY = re.compile(
    rf"{_HEADER}(?:(?P<number>{_NUMBER})\s*(?P<unit>[A-Z%°µ][A-Z/%°^*.\d]*)?"
    rf"|#(?P<radix>[HQB])(?P<digits>[\dA-F]+)|(?P<word>{'|'.join(_WORDS)}))",
    re.IGNORECASE,
)
_ERROR_REPLY = re.compile(
    rf"{_HEADER}(?P<code>[-+]?\d+)(?:[\s,;].*)?|\"?no errors?\.?\"?", re.IGNORECASE | re.DOTALL
)


def parse_value_reply(reply: str, name: str, point: ScpiQuery, link_unit: str) -> float:
    """Return the reply's number in `link_unit`. `ValueError` means that replies may be out of step."""
    match = _VALUE_REPLY.fullmatch(reply)
    if not match or (match["header"] and not _is_own_header(match["header"], f"{point.query} {name}")):
        raise ValueError(f"the answer to {point.query} is {reply!r:.60}, which is not its number")
    if match["word"]:
        return _WORDS[match["word"].upper()]
    if match["radix"]:
        return int(match["digits"], _RADIXES[match["radix"].upper()])
    number, suffix = float(match["number"]), match["unit"]
    if abs(number) >= _NO_READING:
        return nan
    if not suffix or not link_unit or suffix.casefold() == link_unit.casefold():
        return number
    if abs(point.scale) != 1 or point.offset:  # The number is a transducer's output, such as volts.
        return number
    try:
        unit = _SUFFIXES.get(suffix.upper(), suffix)
        return units.convert_quantity(
            units.get_registry().Quantity(number, units.parse_unit(unit)), link_unit
        )
    except RefusedError:
        raise ValueError(
            f"the answer to {point.query} is {reply!r:.60}, but units.{name} is {link_unit!r}"
        ) from None


def parse_error_code(reply: str, query: str) -> int:
    """Return the code of an entry of the error queue: 0 if the queue was empty."""
    match = _ERROR_REPLY.fullmatch(reply)
    if not match:
        raise ValueError(f"the answer to {query} is {reply!r:.60}, which is not an error code")
    return int(match["code"] or 0)


def _is_own_header(header: str, query: str) -> bool:
    """Whether the header ends in a short or long form of a keyword of the query. `ERROR 113` is no value."""
    last_keyword = header.upper().rpartition(":")[2]
    keywords = re.findall(r"[A-Z]\w*", query.upper())
    return any(last_keyword.startswith(keyword) or keyword.startswith(last_keyword) for keyword in keywords)
