"""Addresses of other programs, over UDP or CAN. Parsing one opens nothing."""

from __future__ import annotations

import re
import socket
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from acquisition.errors import RefusedError, import_extra

_CAN_ADDRESS = re.compile(r"can://(\w+)/([^?\s]+)(?:\?bitrate=(\d+))?", re.IGNORECASE)
_FORMS = "udp://HOST:PORT, udp://:PORT for loopback, or can://INTERFACE/CHANNEL[?bitrate=NUMBER]"


class UdpAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"udp://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    def open_socket(self, *, listen: bool) -> socket.socket:
        """Return a socket that is bound to this address if `listen`, and otherwise connected to it."""
        udp_socket = socket.socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET, socket.SOCK_DGRAM)
        try:
            (udp_socket.bind if listen else udp_socket.connect)((self.host, self.port))
        except (OSError, UnicodeError) as error:
            udp_socket.close()
            raise RefusedError(f"{self} cannot be opened: {getattr(error, 'strerror', error)}.") from None
        return udp_socket


class CanAddress(NamedTuple):
    interface: str  # as python-can names it
    channel: str
    bitrate: int | None

    def __str__(self) -> str:
        return f"can://{self.interface}/{self.channel}{f'?bitrate={self.bitrate}' if self.bitrate else ''}"

    def open_bus(self) -> Any:
        """Return a `can.BusABC`, which the caller shuts down."""
        channel = int(self.channel) if self.channel.isdecimal() else self.channel
        options = {"bitrate": self.bitrate} if self.bitrate else {}
        can = import_extra("can", "can")
        try:
            return can.Bus(channel, self.interface, **options)
        except Exception as error:  # Each vendor's driver has its own exceptions.
            raise RefusedError(f"{self} cannot be opened: {error}") from None


def parse_address(text: str) -> UdpAddress | CanAddress:
    text = text.strip()
    if match := _CAN_ADDRESS.fullmatch(text):
        interfaces = import_extra("can", "can").VALID_INTERFACES
        if (interface := match[1].lower()) not in interfaces:
            raise RefusedError(f"{text}: the interface must be one of {', '.join(sorted(interfaces))}.")
        return CanAddress(interface, match[2], int(match[3]) if match[3] else None)
    try:
        parts = urlsplit(text)
        if parts.scheme == "udp" and parts.port and not (parts.path.strip("/") or parts.query):
            return UdpAddress(parts.hostname or "127.0.0.1", parts.port)
    except ValueError:  # The port is not a number from 0 to 65535.
        pass
    raise RefusedError(f"{text!r} is not an address. Write {_FORMS}.")
