"""The calls that read and store the laboratory's display units."""

import os
from typing import Any

from acquisition import display_units


def describe_display_units() -> dict[str, Any]:
    chosen = display_units.get_display_units()
    return {
        "kinds": [
            {"kind": kind, "choices": choices, "unit": chosen.get(kind, choices[0])}
            for kind, choices in display_units.CHOICES.items()
        ],
        "is_overridden": display_units.ENVIRONMENT_VARIABLE in os.environ,
    }


def select_display_unit(unit: str) -> None:
    """Store `unit` for its kind, and keep the choices for the other kinds."""
    chosen = {**display_units.get_display_units(), **display_units.parse_display_units(unit)}
    display_units.save_display_units(" ".join(chosen.values()))
