"""An instrument that speaks SCPI, through PyVISA, with the queries and commands of the rig file."""

import socket
import time
from typing import Any

import pyvisa
import serial
from pyvisa.constants import ControlFlow, Parity, StopBits

from rig.machine.interface import CommandRefusedError
from rig.machine.remote import abort_serial_port, abort_socket, configure_socket
from rig.machine.scpi_replies import parse_error_code, parse_value_reply
from rig.settings.scpi import ScpiSettings

_MAX_QUEUE_LENGTH = 32  # Of errors, or of replies to an earlier client.
_QUIET_LINE_S = 0.1


class ScpiSession:
    def __init__(self, settings: ScpiSettings) -> None:
        self._settings = settings
        self._is_aborted = False
        self._supports_clear = True
        timeout_ms = round(1000 * settings.timeout_s)
        options: dict[str, Any] = {}
        if settings.uses_serial_port:
            options = {
                "baud_rate": settings.baud_rate,
                "data_bits": settings.data_bits,
                "parity": Parity[settings.parity],
                "stop_bits": StopBits(10 * settings.stop_bits),
                "flow_control": ControlFlow[settings.flow_control],
            }
        # The manager is shared by the whole process, so it is never closed. Discovery is never used.
        self._resource: Any = pyvisa.ResourceManager(settings.library).open_resource(
            settings.resource,
            open_timeout=timeout_ms,
            timeout=timeout_ms,
            read_termination=settings.termination,
            write_termination=settings.write_termination or settings.termination,
            **options,
        )
        # pyvisa-py has no working attribute for a socket's options, and no way to abort a call.
        visalib: Any = self._resource.visalib
        self._interface = (
            visalib.sessions[self._resource.session].interface if visalib.library_path == "py" else None
        )
        if isinstance(self._interface, socket.socket):
            configure_socket(self._interface)

    def read_identity(self, known_identity: str) -> str:
        settings = self._settings
        if settings.shares_line:
            self._send_line("*CLS")  # It also invalidates a command that an earlier client left unfinished.
        identity = self._send_query("*IDN?")
        if settings.shares_line:
            identity = self._skip_late_replies(identity, known_identity)
        if settings.identity.casefold() not in identity.casefold():
            raise CommandRefusedError(f"it names itself {identity!r}, not {settings.identity!r}")
        if settings.write and known_identity in ("", identity):
            self._send_line("*CLS")
            self._supports_clear = not self._read_error()
        return identity

    def read(self) -> dict[str, float]:
        settings = self._settings
        replies, values = {}, {}  # Several flags may share one query.
        for name, point in settings.read.items():
            if point.query not in replies:
                replies[point.query] = self._send_query(point.query)
            values[name] = parse_value_reply(replies[point.query], name, point, settings.units.get(name, ""))
        return values

    def read_back(self, command: str) -> int:
        raise NotImplementedError("The settings refuse `bit` on a SCPI command.")

    def write(self, command: str, raw_value: float) -> None:
        self._clear_errors()  # An earlier error, of any client or of the panel, is not this command's.
        text = self._settings.write[command].command.replace("{}", f"{raw_value:z.7g}")
        self._send_line(text)
        # A write succeeds even on a closed connection. Only a reply shows that it arrived.
        if error := self._read_error():
            raise CommandRefusedError(f"{text!r} was refused with {error}")

    def abort_io(self) -> None:
        self._is_aborted = True
        if isinstance(self._interface, socket.socket):
            abort_socket(self._interface)
        elif isinstance(self._interface, serial.Serial):
            abort_serial_port(self._interface)

    def close(self) -> None:
        self._resource.close()

    def _skip_late_replies(self, reply: str, known_identity: str) -> str:
        """Return the reply to *IDN?. A serial line stays the same when it is reopened, with its backlog."""
        for _ in range(_MAX_QUEUE_LENGTH):
            if known_identity and reply == known_identity:
                break
            if not known_identity:
                time.sleep(_QUIET_LINE_S)
                if not (self._settings.uses_serial_port and self._resource.bytes_in_buffer):
                    break
            reply = self._read_reply("*IDN?")
        return reply

    def _clear_errors(self) -> None:
        if self._supports_clear:
            self._send_line("*CLS")
            return
        for _ in range(_MAX_QUEUE_LENGTH):
            if not self._read_error():
                break

    def _read_error(self) -> str:
        """Return the oldest entry of the error queue, or nothing if it is empty."""
        reply = self._send_query(self._settings.error_query)
        return " ".join(reply.split()) if parse_error_code(reply, self._settings.error_query) else ""

    def _send_line(self, text: str) -> None:
        if self._is_aborted:
            raise ConnectionAbortedError
        self._resource.write(text)

    def _send_query(self, query: str) -> str:
        self._send_line(query)
        return self._read_reply(query)

    def _read_reply(self, query: str) -> str:
        try:
            return self._resource.read_raw().decode("latin-1").strip("\0\t\n\r ")
        except pyvisa.VisaIOError as error:
            raise OSError(f"no answer to {query}: {error.description}") from None
