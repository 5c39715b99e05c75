"""The three axes that every machine has. `signals` defines their units."""

from typing import Literal

Axis = Literal["load", "pressure", "speed"]
AXES: tuple[Axis, ...] = ("load", "pressure", "speed")
