"""The simulated machine as a PLC on Modbus, with the register map of any rig file."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from pymodbus import FramerType
from pymodbus.constants import ExcCodes
from pymodbus.exceptions import NoSuchIdException
from pymodbus.pdu import ModbusControlBlock, ModbusDeviceIdentification
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from rig.machine.event_loop import run_event_loop
from rig.machine.interface import MachineError
from rig.machine.modbus import decode_words, encode_words
from rig.settings.modbus import ModbusSettings, Register
from rig.simulator.plant import IDENTITY, Plant
from rig.simulator.servers import HOST
from rig.simulator.servers.adapter import PlantAdapter

_TABLES = ("coil", "discrete", "holding", "input")  # In pymodbus's order.
_TABLES_BY_FUNCTION = {1: "coil", 5: "coil", 15: "coil", 2: "discrete", 4: "input"}  # Otherwise holding.


class _Plc:
    """Registers that are filled from the plant when they are read, and executed when they are written."""

    def __init__(self, plant: Plant, settings: ModbusSettings) -> None:
        self._plant, self._settings = plant, settings
        self._adapter = PlantAdapter(plant, settings)
        self._signals, self._commands = _group_by_address(settings.read), _group_by_address(settings.write)
        self._command_numbers = dict.fromkeys(self._commands, 0.0)

    def create_device(self) -> SimDevice:
        registers = (*self._settings.read.values(), *self._settings.write.values())
        size = max(register.addresses.stop for register in registers)
        bits, words = [False] * size, [0] * size
        blocks: Any = tuple(
            [SimData(0, values=bits, datatype=DataType.BITS)]
            if table in ("coil", "discrete")
            else [SimData(0, values=words, datatype=DataType.REGISTERS)]
            for table in _TABLES
        )
        vendor, product, _, revision = IDENTITY.split(",")
        names = {"VendorName": vendor, "ProductCode": product, "MajorMinorRevision": revision}
        control_block = ModbusControlBlock(identity=ModbusDeviceIdentification(info_name=names))
        return SimDevice(self._settings.device_id, blocks, action=self._handle_access, mcb=control_block)

    async def _handle_access(
        self, function: int, start: int, address: int, count: int, memory: list[int], values: Any
    ) -> ExcCodes | None:
        if self._plant.has_fault("link-lost"):
            raise NoSuchIdException("link lost")  # The server then sends no reply.
        table = _TABLES_BY_FUNCTION.get(function, "holding")
        if not values:
            self._fill_memory(
                table, range(address, address + count * (16 if table in _TABLES[:2] else 1)), memory
            )
            return None
        if function in (5, 6) and self._settings.writes == "multiple":
            return ExcCodes.ILLEGAL_FUNCTION
        return self._execute_write((table, address), [int(value) for value in values])

    def _fill_memory(self, table: str, addresses: range, memory: list[int]) -> None:
        for key in ((table, address) for address in addresses):
            if names := self._signals.get(key):
                register, number = self._settings.read[names[0]], self._adapter.read_number(names)
            elif commands := self._commands.get(key):
                register = self._settings.write[commands[0]]
                number = self._adapter.refresh_word(commands, self._command_numbers[key])
            else:
                continue
            if register.is_boolean:  # pymodbus packs 16 to a word.
                index, bit = divmod(register.address, 16)
                memory[index] = memory[index] & ~(1 << bit) | bool(number) << bit
            else:
                memory[register.address : register.addresses.stop] = self._encode_saturating(register, number)

    def _encode_saturating(self, register: Register, number: float) -> list[int]:
        """An integer register saturates, and gives its maximum for NaN, as an analog input module does."""
        if register.type != "float32" and register.bit is None:
            size = 1 << 16 * len(register.addresses)
            low = -size // 2 if register.type.startswith("int") else 0
            number = max(low, min(low + size - 1, number))
        return encode_words(register, number, self._settings.word_order)

    def _execute_write(self, key: tuple[str, int], words: list[int]) -> ExcCodes | None:
        commands = self._commands.get(key)
        if not commands or len((register := self._settings.write[commands[0]]).addresses) != len(words):
            return ExcCodes.ILLEGAL_ADDRESS
        number = decode_words(register, words, self._settings.word_order)
        try:
            is_answered = self._adapter.write_number(commands, self._command_numbers[key], number)
        except MachineError:
            return ExcCodes.ILLEGAL_VALUE
        if not is_answered:
            raise NoSuchIdException("late write")
        self._command_numbers[key] = number
        return None


def _group_by_address(registers: Mapping[str, Register]) -> dict[tuple[str, int], list[str]]:
    groups: dict[tuple[str, int], list[str]] = {}
    for name, register in registers.items():
        groups.setdefault((register.table, register.address), []).append(name)
    return groups


@contextlib.contextmanager
def serve(plant: Plant, settings: ModbusSettings) -> Iterator[int]:
    """Serve any number of clients, and yield the port."""

    async def start_server() -> Any:
        device = _Plc(plant, settings).create_device()
        framer = FramerType.RTU if settings.shares_line else FramerType.SOCKET
        server = ModbusTcpServer(device, framer=framer, address=(HOST, 0), ignore_missing_devices=True)
        await server.serve_forever(background=True)
        return server

    with run_event_loop() as loop:
        server = asyncio.run_coroutine_threadsafe(start_server(), loop).result()
        try:
            yield server.transport.sockets[0].getsockname()[1]
        finally:
            asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
