"""Parses the numeric settings of `train --set`."""

from collections.abc import Mapping

from acquisition import quantity_syntax
from acquisition.errors import RefusedError


def parse_number(
    settings: Mapping[str, str], name: str, default: float, minimum: float, maximum: float
) -> float:
    """Return the setting `name`, or `default`. It must be an integer if `default` is an int."""
    if name not in settings:
        return default
    is_integer = isinstance(default, int)
    try:
        value = (quantity_syntax.parse_integer if is_integer else quantity_syntax.parse_number)(
            str(settings[name])
        )
    except RefusedError as error:
        raise RefusedError(f"{name}: {error}") from None
    if not minimum <= value <= maximum:
        kind = "a whole number" if is_integer else "a number"
        raise RefusedError(
            f"{name} is {settings[name]!r}, but must be {kind} from {minimum:g} to {maximum:g}."
        )
    return value
