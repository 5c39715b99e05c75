"""The laboratory's display units: one setting per user, which `TIRERIG_UNITS` overrides."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import platformdirs

from acquisition.atomic import atomic_write
from acquisition.errors import RefusedError

ENVIRONMENT_VARIABLE = "TIRERIG_UNITS"
CHOICES = {  # The first unit of each kind is its default.
    "force": ("kgf", "N", "kN", "lbf"),
    "pressure": ("kPa", "bar", "psi"),
    "speed": ("km/h", "mph"),
    "temperature": ("degC", "degF"),
    "length": ("mm", "in"),
}
_ALIASES = {"°C": "degC", "C": "degC", "°F": "degF", "F": "degF", "kph": "km/h", "kmh": "km/h", "inch": "in"}
_KINDS = {unit: kind for kind, choices in CHOICES.items() for unit in choices}
_SPELLINGS = {name.casefold(): _ALIASES.get(name, name) for name in (*_KINDS, *_ALIASES)}


def get_setting_path() -> Path:
    return platformdirs.user_config_path("tirerig", appauthor=False) / "units.txt"


def parse_display_units(text: str) -> dict[str, str]:
    """Parse a list such as `lbf, psi` into a mapping from kind to unit."""
    chosen: dict[str, str] = {}
    for word in re.findall(r"[^\s,;]+", text):
        if not (unit := _SPELLINGS.get(word.casefold())):
            accepted = "; ".join(", ".join(choices) for choices in CHOICES.values())
            raise RefusedError(f"units: {word!r} is not a display unit. Choose from {accepted}.")
        if (other := chosen.setdefault(_KINDS[unit], unit)) != unit:
            raise RefusedError(f"units: {other} and {unit} are both units of {_KINDS[unit]}. Give one.")
    return chosen


def get_display_units() -> Mapping[str, str]:
    """Return the chosen units by kind; a kind without a choice is absent. The file is read once."""
    return _load_display_units(os.environ.get(ENVIRONMENT_VARIABLE))


def save_display_units(text: str) -> None:
    """Replace the stored setting. Empty `text` restores the defaults."""
    line = " ".join(parse_display_units(text).values())
    with atomic_write(get_setting_path()) as temporary_path:
        temporary_path.write_text(line + "\n", encoding="utf-8")
    _load_display_units.cache_clear()


def get_display_unit(unit: str) -> str:
    """Return the unit in which values of `unit` are displayed: `unit` itself if its kind has no choice."""
    return get_display_units().get(_KINDS.get(_ALIASES.get(unit, unit), ""), unit)


@cache
def _load_display_units(override: str | None) -> Mapping[str, str]:
    """Never raises, because interlock messages are formatted with these units."""
    source = get_setting_path() if override is None else ENVIRONMENT_VARIABLE
    try:
        return parse_display_units(
            get_setting_path().read_text("utf-8-sig") if override is None else override
        )
    except FileNotFoundError:
        return {}
    except (RefusedError, OSError, UnicodeError) as error:
        logging.getLogger(__name__).warning("%s is ignored, and default units are used: %s", source, error)
        return {}
