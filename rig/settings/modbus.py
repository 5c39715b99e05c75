"""A `[modbus.NAME]` table of rig.toml."""

from typing import Literal, Self

from pydantic import Field, StrictInt, model_validator

from rig.settings.fields import AnyCase
from rig.settings.links import AddressedPoint, Line, SerialCapableSettings, check_no_overlap, takes_value


class Register(AddressedPoint):
    address: StrictInt = Field(ge=0, le=65535)
    table: AnyCase[Literal["holding", "input", "coil", "discrete"]] = "holding"
    type: AnyCase[Literal["uint16", "int16", "uint32", "int32", "float32"]] = "uint16"

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + (2 if self.type.endswith("32") else 1))

    @property
    def memory_cells(self) -> frozenset[object]:
        return frozenset(f"{self.table} address {address}" for address in self.addresses)

    @property
    def location(self) -> str:
        return f"{self.table} {self.address}"

    @property
    def is_boolean(self) -> bool:
        return self.table in ("coil", "discrete")

    @property
    def is_single_bit(self) -> bool:
        return self.is_boolean or self.bit is not None

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if self.is_boolean and (self.type != "uint16" or self.bit):
            raise ValueError(f"a {self.table} is a single bit, so it has no type or bit.")
        if self.bit is not None and (self.type == "float32" or self.bit >= 16 * len(self.addresses)):
            raise ValueError(f"a register of type {self.type} has no bit {self.bit}.")
        return self


class ModbusSettings(SerialCapableSettings):
    TABLE = "modbus"

    host: Line | None = None
    port: StrictInt = Field(502, ge=1, le=65535)
    framing: AnyCase[Literal["tcp", "rtu"]] = "tcp"  # On `host`: "rtu" for a transparent serial server.
    serial_port: Line | None = None
    baud_rate: StrictInt = Field(19200, ge=300, le=4_000_000)  # The standard's default, as is even parity.
    parity: AnyCase[Literal["none", "even", "odd"]] = "even"
    device_id: StrictInt = Field(1, ge=0, le=255)
    word_order: AnyCase[Literal["big", "little"]] = "big"
    writes: AnyCase[Literal["single", "multiple"]] = "single"
    read: dict[str, Register]
    write: dict[str, Register] = Field(default_factory=dict)

    @property
    def address(self) -> str:
        return self.serial_port or f"{self.host}:{self.port}:{self.device_id}"

    @property
    def uses_serial_port(self) -> bool:
        return bool(self.serial_port)

    @property
    def shares_line(self) -> bool:
        return self.uses_serial_port or self.framing == "rtu"

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if bool(self.host) == bool(self.serial_port):
            raise ValueError("give either host, for Modbus TCP, or serial_port, for Modbus RTU.")
        if self.serial_port and "port" in self.model_fields_set:
            raise ValueError("port is a TCP port, so it does not go with serial_port.")
        if self.shares_line and (
            not self.device_id or self.data_bits != 8 or self.flow_control == "xon_xoff"
        ):
            raise ValueError("Modbus RTU needs device_id above 0, data_bits = 8 and no xon_xoff.")
        return self

    @model_validator(mode="after")
    def _check_writes(self) -> Self:
        for command, register in self.write.items():
            if register.table not in ("holding", "coil"):
                raise ValueError(f"write.{command}.table is {register.table!r}, but must be holding or coil.")
            if register.table == "coil" and takes_value(command):
                raise ValueError(f"write.{command} is a coil, which cannot hold a number.")
        check_no_overlap(self.write)
        return self
