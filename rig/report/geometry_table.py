"""The contact geometry of each state as a table, for the console and the report."""

import math
from collections.abc import Sequence

from labeling.geometry import StateGeometry
from rig.report.formatting import convert_labeled_values, format_conditions

_MEASUREMENTS = ("rolling_radius_mm", "contact_angle_deg", "contact_length_mm")


def tabulate_geometry(states: Sequence[StateGeometry]) -> list[list[str]]:
    """Return the header and one row per state: each mean ± its standard deviation."""
    labels = (convert_labeled_values(name, [])[0] for name in _MEASUREMENTS)
    headers, rows = ["State", "Revolutions measured", *labels], []
    for state in states:
        means = (_format_mean(state, name) for name in _MEASUREMENTS)
        rows.append([_describe_state(state), str(state.contact_count), *means])
    return [headers, *rows] if rows else []


def _describe_state(state: StateGeometry) -> str:
    first = state.recordings[0]
    name = first.name if None in first.conditions.to_tuple() else ""
    conditions = format_conditions(first.conditions, first.signals_by_name)
    return ", ".join(filter(None, [name, first.tire, first.label, *conditions]))


def _format_mean(state: StateGeometry, name: str) -> str:
    if name not in state.means:
        return "–"
    label, (mean, deviation) = convert_labeled_values(
        name, [state.means[name], state.standard_deviations[name]]
    )
    decimals = 3 if label.endswith("[in]") else 2
    return f"{mean:.{decimals}f}" + ("" if math.isnan(deviation) else f" ± {deviation:.{decimals}f}")
