"""A `[scpi.NAME]` table of rig.toml."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from rig.settings.links import Line, SerialCapableSettings, TextPoint, takes_value

Termination = Literal["\n", "\r", "\r\n", "\0"]


class ScpiQuery(TextPoint):
    TEXT_KEY = "query"
    query: Line


class ScpiCommand(TextPoint):
    TEXT_KEY = "command"
    command: Line


class ScpiSettings(SerialCapableSettings):
    TABLE = "scpi"

    resource: Line
    library: str = "@py"
    identity: str = ""  # Text that the reply to *IDN? must contain.
    termination: Termination = "\n"
    write_termination: Termination | None = None  # If it differs from that of the replies.
    error_query: Line = "SYST:ERR?"
    read: dict[str, ScpiQuery]
    write: dict[str, ScpiCommand] = Field(default_factory=dict)

    @property
    def address(self) -> str:
        return self.resource

    @property
    def uses_serial_port(self) -> bool:
        return self.resource.upper().startswith(("ASRL", "COM"))

    @property
    def shares_line(self) -> bool:
        return self.uses_serial_port or bool(re.match(r"(?i)GPIB|USB|PRLGX|TCPIP.*::gpib\d*,", self.resource))

    @model_validator(mode="after")
    def _check_commands(self) -> Self:
        for name, point in self.write.items():
            if ("{}" in point.command) != takes_value(name):
                expectation = "needs {} where its number goes" if takes_value(name) else "takes no number"
                raise ValueError(f"write.{name} is {point.command!r}, but it {expectation}.")
            if unused := point.model_fields_set & {"bit", "invert", "value"}:
                raise ValueError(f"write.{name}.{min(unused)} has no meaning for a SCPI command.")
        return self
