"""What the link tables of rig.toml have in common, whatever their protocol."""

from collections.abc import Mapping
from itertools import combinations
from math import isnan
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from rig.settings.fields import AnyCase, Duration, Section, require_pattern

LIFE = "life"  # A counter that changes for as long as the link's values are fresh.
FLAGS = ("retracted", "supply_shut", "local", "emergency_stop", "watchdog_tripped")
STOP_COMMANDS = {"load": "retract", "pressure": "shut_air", "speed": "brake"}
RELEASE_COMMANDS = {axis: f"release_{axis}" for axis in STOP_COMMANDS}
ARM_WATCHDOG, FEED_WATCHDOG = "arm_watchdog", "feed_watchdog"

Line = Annotated[str, require_pattern(r"[ -~]+", "one line of ASCII text")]


def takes_value(command: str) -> bool:
    """Whether the caller of `command` supplies a number."""
    return command.startswith("set_") or command == ARM_WATCHDOG


class Conversion(NamedTuple):
    """SI value = value in the link's unit * scale + offset."""

    scale: float = 1.0
    offset: float = 0.0

    def to_si(self, value: float) -> float:
        return value * self.scale + self.offset

    def from_si(self, si_value: float) -> float:
        return (si_value - self.offset) / self.scale


class Point(Section):
    """One entry of a `read` or `write` table. Value in the link's unit = raw number * scale + offset."""

    scale: float = 1.0
    offset: float = 0.0
    invert: StrictBool = False  # The flag or command is active at 0.
    bit: StrictInt | None = Field(None, ge=0, le=31)
    value: StrictInt = Field(1, ge=0, lt=2**32)  # Written by a command that takes no number.

    @property
    def command_value(self) -> int:
        return int(not self.value) if self.invert else self.value

    @property
    def location(self) -> str:
        """Where the instrument has the point: a query, a register or a node."""
        raise NotImplementedError

    @property
    def is_single_bit(self) -> bool:
        return self.bit is not None

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def decode_value(self, raw: float) -> float:
        if isnan(raw):
            return raw
        value = raw * self.scale + self.offset if self.bit is None else int(raw) >> self.bit & 1
        return float(not value if self.invert else value)

    def encode_value(self, value: float) -> float:
        return (value - self.offset) / self.scale

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if not self.scale:
            raise ValueError("scale must not be 0.")
        if self.is_scaled and self.bit is not None:
            raise ValueError("a bit has no scale or offset. For one that is active at 0, give invert.")
        return self


class AddressedPoint(Point):
    """A point in the instrument's memory, which several commands may share."""

    @property
    def memory_cells(self) -> frozenset[object]:
        """The registers, coils or nodes that the point occupies."""
        raise NotImplementedError


class LinkSettings(Section):
    TABLE: ClassVar[str]

    timeout_s: Duration = Field(0.5, ge=0.01, le=5)  # For one command, or one poll of every value.
    connections: StrictInt | None = Field(None, ge=1)  # The number of clients accepted at once.
    units: dict[str, str] = Field(default_factory=dict)
    read: Mapping[str, Point]
    write: Mapping[str, Point]

    @property
    def address(self) -> str:
        """Identifies the instrument, for messages and locks."""
        raise NotImplementedError

    @property
    def shares_line(self) -> bool:
        """Whether clients would share one line, and so receive each other's replies."""
        return False

    @property
    def is_exclusive(self) -> bool:
        """Whether only one client at a time may be connected."""
        if self.connections is not None:
            return self.connections == 1
        # One client's read-modify-write of a heartbeat bit could clear another client's stop bit.
        return self.shares_line or any(
            self._share_word(FEED_WATCHDOG, stop) for stop in STOP_COMMANDS.values()
        )

    def is_level_triggered(self, stop_command: str) -> bool:
        """Whether the stop's bit stays set until a release command resets that same bit."""
        return any(
            self._share_word(stop_command, release)
            and self.write[release].bit == self.write[stop_command].bit
            for release in RELEASE_COMMANDS.values()
        )

    def _share_word(self, command: str, other_command: str) -> bool:
        point, other = self.write.get(command), self.write.get(other_command)
        if isinstance(point, AddressedPoint) and isinstance(other, AddressedPoint):
            return point.memory_cells == other.memory_cells
        return False

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if ARM_WATCHDOG in self.write and FEED_WATCHDOG not in self.write:
            raise ValueError("write.feed_watchdog is missing, and a watchdog that is armed must be fed.")
        for name, point in self.read.items():
            if "value" in point.model_fields_set:
                raise ValueError(f"read.{name}.value is for commands. For a flag active at 0, give invert.")
            if point.invert and name not in FLAGS:
                raise ValueError(f"read.{name}.invert is for flags. Give a negative scale to change a sign.")
        for command, point in self.write.items():
            if takes_value(command) and (point.invert or point.bit is not None):
                raise ValueError(f"write.{command} takes a number, so it cannot have bit or invert.")
            if "value" in point.model_fields_set and (takes_value(command) or command == FEED_WATCHDOG):
                raise ValueError(f"write.{command} writes a varying number, so it cannot have value.")
            if point.is_scaled and not takes_value(command):
                raise ValueError(f"write.{command} takes no number, so it cannot have scale or offset.")
            if (point.is_single_bit or point.invert) and point.value > 1:
                raise ValueError(f"write.{command}.value is {point.value}, but a bit is 0 or 1.")
        return self


def check_no_overlap(points: Mapping[str, AddressedPoint]) -> None:
    """Refuse two commands in one location, unless they use different bits or write different constants."""
    for (command, point), (other_command, other) in combinations(points.items(), 2):
        shared = point.memory_cells & other.memory_cells
        has_bits = point.bit is not None, other.bit is not None
        if not shared or (all(has_bits) and point.bit != other.bit):
            continue
        is_variable = any(takes_value(name) or name == FEED_WATCHDOG for name in (command, other_command))
        if is_variable or has_bits[0] != has_bits[1] or point.command_value == other.command_value:
            location = min(map(str, shared))
            raise ValueError(f"write.{command} and write.{other_command} overlap at {location}.")


class SerialCapableSettings(LinkSettings):
    """A link that may use a serial port. The defaults are those of most instruments: 9600 baud, 8N1."""

    baud_rate: StrictInt = Field(9600, ge=300, le=4_000_000)
    data_bits: Literal[7, 8] = 8
    parity: AnyCase[Literal["none", "even", "odd"]] = "none"
    stop_bits: Literal[1, 2] = 1
    flow_control: AnyCase[Literal["none", "xon_xoff", "rts_cts", "dtr_dsr"]] = "none"

    @property
    def uses_serial_port(self) -> bool:
        raise NotImplementedError

    @model_validator(mode="after")
    def _check_serial_keys(self) -> Self:
        serial_keys = SerialCapableSettings.model_fields.keys() - LinkSettings.model_fields.keys()
        if not self.uses_serial_port and (keys := self.model_fields_set & serial_keys):
            raise ValueError(f"{min(keys)} is for a serial port, and {self.address} is none.")
        return self


class TextPoint(Point):
    """A plain string stands for a table with only the key `TEXT_KEY`."""

    TEXT_KEY: ClassVar[str]

    @property
    def location(self) -> str:
        return getattr(self, self.TEXT_KEY)

    @model_validator(mode="before")
    @classmethod
    def _expand_text(cls, entry: Any) -> Any:
        return {cls.TEXT_KEY: entry} if isinstance(entry, str) else entry
