"""A PLC on Modbus TCP or RTU, through pymodbus, by the register map in the rig file."""

import contextlib
import logging
import socket
import struct
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, cast

import serial
from pymodbus import FramerType
from pymodbus.client import ModbusBaseSyncClient, ModbusSerialClient
from pymodbus.exceptions import ModbusException, ModbusIOException
from pymodbus.transport import CommParams

from rig.machine.interface import CommandRefusedError
from rig.machine.remote import abort_serial_port, abort_socket, configure_socket
from rig.settings.modbus import ModbusSettings, Register

WordOrder = Literal["big", "little"]

_NO_IDENTITY = "a Modbus device that gives no name"
_EXCEPTION_NAMES = {
    1: "illegal function",
    2: "illegal address",
    3: "illegal value",
    4: "device failure",
    5: "acknowledged, but not completed",
    6: "busy",
}
_BUSY_CODES = (5, 6)
_GATEWAY_CODES = (10, 11)  # The gateway has no path to the device, or no reply from it.
_BUSY_RETRY_DELAY_S = 0.005
_MAX_READ_COUNT = 124  # The protocol's limit is 125 registers, and a 32-bit value must not be split.

# Each failure is raised and reported once, so pymodbus need not print it as well.
logging.getLogger("pymodbus").addHandler(logging.NullHandler())


class _SocketClient(ModbusBaseSyncClient):
    """pymodbus over one socket. Its own TCP client reconnects unasked, and does not expose its socket."""

    def __init__(self, settings: ModbusSettings) -> None:
        parameters = CommParams(timeout_connect=settings.timeout_s)
        framer = FramerType.RTU if settings.framing == "rtu" else FramerType.SOCKET
        super().__init__(framer, 0, parameters, None, None, None)  # No retries.
        self._socket = socket.create_connection((settings.host, settings.port), settings.timeout_s)
        configure_socket(self._socket)

    def connect(self) -> bool:
        return True

    def send(self, request: bytes, addr: object = None) -> int:
        self._socket.sendall(request)
        return len(request)

    def recv(self, size: int | None) -> bytes:
        if not (data := self._socket.recv(size or 4096)):
            raise ConnectionError
        return data

    def close(self) -> None:
        abort_socket(self._socket)


class _SerialClient(ModbusSerialClient):
    """Opens the port itself, since the base class hides why that failed, and would reopen it unasked."""

    def __init__(self, settings: ModbusSettings) -> None:
        assert settings.serial_port
        super().__init__(
            settings.serial_port, baudrate=settings.baud_rate, timeout=settings.timeout_s, retries=0
        )
        self._frame_gap_s = max(3.5 * 11 / settings.baud_rate, 0.00175)  # As the standard requires.
        self.socket = serial.Serial(
            settings.serial_port,
            settings.baud_rate,
            parity=settings.parity[0].upper(),
            stopbits=settings.stop_bits,
            timeout=settings.timeout_s,
            write_timeout=settings.timeout_s,
            rtscts=settings.flow_control == "rts_cts",
            dsrdtr=settings.flow_control == "dtr_dsr",
            exclusive=True,
        )

    def connect(self) -> bool:
        return self.socket is not None

    def send(self, request: bytes, addr: Any = None) -> int:
        time.sleep(self._frame_gap_s)
        return super().send(request, addr)

    def close(self) -> None:
        port, self.socket = self.socket, None
        if port:
            abort_serial_port(port)


class ModbusSession:
    def __init__(self, settings: ModbusSettings) -> None:
        self._settings = settings
        self._spans = _group_into_spans(settings.read.values())
        self._is_aborted = False
        self._client = self._open_client()

    def read_identity(self, known_identity: str) -> str:
        """Many PLCs lack this request. Some refuse it, some are silent, and some disconnect."""
        if known_identity == _NO_IDENTITY and self._settings.shares_line:
            self._discard_late_replies()
        if known_identity:
            return known_identity if known_identity == _NO_IDENTITY else self._request_identity()
        for _ in range(2):
            try:
                return self._request_identity()
            except OSError:
                self.close()
                time.sleep(0.1)  # A PLC with one connection needs time to free it.
                self._client = self._open_client()
                self.read()  # Raises if the link itself is silent.
        return _NO_IDENTITY

    def read(self) -> dict[str, float]:
        return self._read_registers(self._settings.read, self._spans)

    def read_back(self, command: str) -> int:
        register = self._settings.write[command]
        return int(self._read_registers({command: register}, [(register.table, register.addresses)])[command])

    def write(self, command: str, raw_value: float) -> None:
        client, register = self._client, self._settings.write[command]
        values: list[Any]
        if register.table == "coil":
            values = [bool(raw_value)]
            write_single, write_multiple = client.write_coil, client.write_coils
        else:
            values = encode_words(register, raw_value, self._settings.word_order)
            write_single, write_multiple = client.write_register, client.write_registers
        if len(values) == 1 and self._settings.writes == "single":
            request = partial(write_single, register.address, values[0])
        else:
            request = partial(write_multiple, register.address, values)
        self._send_request(request, f"writing {register.table} {register.address}")

    def abort_io(self) -> None:
        self._is_aborted = True
        self._client.close()

    def close(self) -> None:
        self._client.close()

    def _open_client(self) -> Any:
        return (_SerialClient if self._settings.serial_port else _SocketClient)(self._settings)

    def _read_registers(
        self, registers: Mapping[str, Register], spans: Iterable[tuple[str, range]]
    ) -> dict[str, float]:
        client = self._client
        readers = {
            "holding": client.read_holding_registers,
            "input": client.read_input_registers,
            "coil": client.read_coils,
            "discrete": client.read_discrete_inputs,
        }
        words: dict[tuple[str, int], int] = {}
        for table, span in spans:
            action = f"reading {table} {span.start} to {span[-1]}"
            reply = self._send_request(partial(readers[table], span.start, count=len(span)), action)
            values = reply.bits[: len(span)] if table in ("coil", "discrete") else reply.registers
            if len(values) != len(span):
                raise OSError(f"{action} returned {len(values)} values")
            words |= {(table, address): int(value) for address, value in zip(span, values, strict=True)}
        order = self._settings.word_order
        return {
            name: decode_words(
                register, [words[register.table, index] for index in register.addresses], order
            )
            for name, register in registers.items()
        }

    def _send_request(self, request: Callable[..., Any], action: str) -> Any:
        """Return the reply. While the device is busy, repeat the request for half the link's timeout."""
        deadline_s = time.perf_counter() + self._settings.timeout_s / 2
        while True:
            if self._is_aborted:
                raise ConnectionAbortedError
            try:
                reply = request(device_id=self._settings.device_id)
            except ModbusIOException:
                raise TimeoutError(f"no answer to {action}") from None
            except (ModbusException, OSError):
                raise ConnectionError(f"the connection was closed while {action}") from None
            if not reply.isError():  # A device's exception is returned, not raised.
                return reply
            code = reply.exception_code
            if code in _GATEWAY_CODES:
                raise OSError(f"the gateway got no answer to {action} from device {self._settings.device_id}")
            if code not in _BUSY_CODES or time.perf_counter() > deadline_s:
                raise CommandRefusedError(
                    f"{action} was refused ({_EXCEPTION_NAMES.get(code, f'code {code}')})"
                )
            time.sleep(_BUSY_RETRY_DELAY_S)

    def _discard_late_replies(self) -> None:
        """RTU has no transaction id, so a late reply could pass for the reply to a later request.

        Replies come in order, and pymodbus skips those of another function. So one request of a
        function that the link does not otherwise use consumes them, whether it is refused or not.
        """
        with contextlib.suppress(CommandRefusedError, TimeoutError):
            self._send_request(partial(self._client.diag_query_data, b"\0\0"), "the echo request")

    def _request_identity(self) -> str:
        try:
            reply = self._send_request(self._client.read_device_information, "reading the identification")
        except CommandRefusedError:
            return _NO_IDENTITY
        return ",".join(text.decode(errors="replace") for text in reply.information.values()) or _NO_IDENTITY


def encode_words(register: Register, raw_value: float, word_order: WordOrder) -> list[int]:
    """Return the register's words. A value that does not fit is refused, never wrapped or clamped."""
    try:
        number = raw_value if register.type == "float32" else round(raw_value)
        return ModbusBaseSyncClient.convert_to_registers(number, _get_data_type(register), word_order)
    except (struct.error, OverflowError, ValueError):
        raise CommandRefusedError(
            f"{raw_value:g} does not fit the {register.type} at {register.address}"
        ) from None


def decode_words(register: Register, words: Sequence[int], word_order: WordOrder) -> float:
    return cast(
        float, ModbusBaseSyncClient.convert_from_registers(words, _get_data_type(register), word_order)
    )


def _get_data_type(register: Register) -> Any:
    """A word of bits is unsigned, whatever its declared type."""
    name = register.type if register.bit is None else f"uint{16 * len(register.addresses)}"
    return ModbusBaseSyncClient.DATATYPE[name.upper()]


def _group_into_spans(registers: Iterable[Register]) -> list[tuple[str, range]]:
    """Join adjacent registers into one request. A gap is never read, since a PLC may refuse it."""
    spans: list[tuple[str, range]] = []
    for table, start, stop in sorted({(item.table, item.address, item.addresses.stop) for item in registers}):
        last_table, last = spans[-1] if spans else ("", range(0))
        if last_table == table and start <= last.stop and stop - last.start <= _MAX_READ_COUNT:
            spans[-1] = table, range(last.start, max(stop, last.stop))
        else:
            spans.append((table, range(start, stop)))
    return spans
