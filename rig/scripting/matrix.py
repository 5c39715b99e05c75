"""Reads a table of states for `Rig.states`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from acquisition.axes import AXES
from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from acquisition.signals import Signal
from acquisition.tables.reader import Row, read_table
from acquisition.units import Quantity, get_registry
from rig.scripting.trace import get_column_aliases, list_unused_quantities

_OPTIONAL_COLUMNS = ("duration", "repeats", "label", "check")
_ALIASES = dict.fromkeys(("dwell", "time", "t"), "duration") | {"repeat": "repeats"}


@dataclass(frozen=True)
class MatrixRow:
    """Each axis in `setpoints` is also an attribute: `row.load`, `row.camber`."""

    where: str  # the file name and the row number
    setpoints: dict[str, Quantity]  # by axis name, for `rig.reach(**row.setpoints)`
    duration: Quantity | None
    repeats: int
    label: str | None
    check: bool

    def __getattr__(self, name: str) -> Quantity:
        if name not in vars(self).get("setpoints", ()):
            raise AttributeError(f"The table has no column {name!r}.")
        return self.setpoints[name]


def read_matrix(path: PathInput, content: bytes, axes: Mapping[str, Signal]) -> list[MatrixRow]:
    optional_columns = [*_OPTIONAL_COLUMNS, *(name for name in axes if name not in AXES)]
    table = read_table(path, AXES, optional_columns, get_column_aliases(axes, _ALIASES), content=content)
    for header in list_unused_quantities(table, [*AXES, *optional_columns]):
        raise RefusedError(
            f"{path}: the column {header} is not an axis of this rig, so it cannot be run. "
            "Delete the column, or declare the axis in the rig file."
        )
    si_units = {
        axis: get_registry().Unit(axis.si_unit) for axis in axes.values() if axis.name in table.columns
    }
    return [_parse_row(row, si_units) for row in table.rows]


def _parse_row(row: Row, si_units: Mapping[Signal, Any]) -> MatrixRow:
    make_quantity = get_registry().Quantity
    if (repeats := row.get_integer("repeats") if row.has_value("repeats") else 1) < 0:
        raise row.make_error(f"repeats is {repeats}, but cannot be negative.")
    return MatrixRow(
        f"{row.table.path.name}, row {row.line}",
        {axis.name: make_quantity(row.get_signal(axis.name, axis), unit) for axis, unit in si_units.items()},
        make_quantity(row.get_si_value("duration", "duration"), "s") if row.has_value("duration") else None,
        repeats,
        row.get_label("label") or None,
        row.has_value("check") and row.get_boolean("check"),
    )
