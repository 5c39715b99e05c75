"""Sends each estimate as one JSON datagram."""

import json
from contextlib import suppress

from rig.endpoints import UdpAddress
from rig.telemetry.outputs.messages import Message


class UdpOutput:
    def __init__(self, address: UdpAddress) -> None:
        self._socket = address.open_socket(listen=False)
        self._socket.setblocking(False)

    def send_message(self, message: Message) -> None:
        datagram = json.dumps(message, allow_nan=False).encode()
        with suppress(OSError):  # The receiver sees a lost datagram as a gap in `sequence`.
            try:
                self._socket.send(datagram)
            except ConnectionError:  # It reports that an earlier datagram found no receiver.
                self._socket.send(datagram)

    def close(self) -> None:
        self._socket.close()
