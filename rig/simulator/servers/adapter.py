"""The instrument's side of a link: the plant's values and commands as the link's raw numbers."""

import contextlib
from collections.abc import Sequence

from rig.machine.interface import CommandRefusedError
from rig.settings.links import (
    FEED_WATCHDOG,
    RELEASE_COMMANDS,
    STOP_COMMANDS,
    Conversion,
    LinkSettings,
    Point,
    takes_value,
)
from rig.simulator.plant import IDENTITY, Plant


class PlantAdapter:
    def __init__(self, plant: Plant, settings: LinkSettings, identity: str = "") -> None:
        """`identity` is text that the client expects in the instrument's identity."""
        self.identity = f"{IDENTITY} {identity}".strip()
        self._plant, self._settings = plant, settings
        self._conversions = plant.settings.get_conversions(settings)

    def read_number(self, names: Sequence[str]) -> float:
        """Return the raw number of one signal, or the status word that holds these flags."""
        number, word = 0.0, 0
        for name, si_value in self._plant.read_values(names).items():
            point = self._settings.read[name]
            value = self._conversions.get(name, Conversion()).from_si(si_value)
            if point.invert:
                value = not value
            if point.bit is None:
                number = point.encode_value(value)
            else:
                word |= bool(value) << point.bit
        return word or number

    def execute_command(self, command: str, raw_value: float = 0.0) -> bool:
        """Return False if a `late-write` fault delays the command, which must then get no reply."""
        conversion = self._conversions.get(command.removeprefix("set_"), Conversion())
        value = conversion.to_si(self._settings.write[command].decode_value(raw_value))
        if self._plant.delay_command(command, value):
            return False
        self._plant.execute_command(command, value)
        return True

    def write_number(self, commands: Sequence[str], previous: float, number: float) -> bool:
        """Execute those of the commands at one address that writing `number` over `previous` means."""
        previous, is_answered = self.refresh_word(commands, previous), True
        for command in commands:
            point = self._settings.write[command]
            if point.bit is None:
                if takes_value(command) or command == FEED_WATCHDOG or number == point.command_value:
                    is_answered &= self.execute_command(command, number)
            elif _is_bit_triggered(command, point, int(previous), int(number)):
                with contextlib.suppress(CommandRefusedError):  # One bit cannot refuse the whole word.
                    is_answered &= self.execute_command(command)
        return is_answered

    def refresh_word(self, commands: Sequence[str], number: float) -> float:
        """Return a command word as a PLC keeps it: latches show in their bits, and pulse bits are reset."""
        points = {command: self._settings.write[command] for command in commands if command != FEED_WATCHDOG}
        states = dict.fromkeys(points, False)
        for axis, command in STOP_COMMANDS.items():
            if command in points and self._settings.is_level_triggered(command):
                states[command] = self._plant.is_latched(axis)
                states.pop(RELEASE_COMMANDS[axis], None)
        for command, is_active in states.items():
            if (bit := points[command].bit) is not None:
                bit_value = points[command].command_value ^ (not is_active)
                number = int(number) & ~(1 << bit) | bit_value << bit
        return number


def _is_bit_triggered(command: str, point: Point, previous_word: int, word: int) -> bool:
    assert point.bit is not None
    previous_bit, bit = previous_word >> point.bit & 1, word >> point.bit & 1
    return bit != previous_bit and (command == FEED_WATCHDOG or bit == point.command_value)
