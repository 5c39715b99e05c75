"""An outside simulator that sends JSON datagrams. The keys here are a public format."""

from __future__ import annotations

import json
import math
import socket
from contextlib import suppress
from typing import Any

from acquisition import units
from acquisition.tables.cells import split_name_and_unit
from rig.endpoints import UdpAddress
from rig.scripting.drive.external import ExternalModel, Message
from rig.scripting.drive.interface import parse_setpoints
from rig.scripting.steps import ModelInput
from rig.settings import Settings

_MAX_DATAGRAM_BYTES = 65_536


class UdpModel(ExternalModel):
    def __init__(self, address: UdpAddress, period_s: float, settings: Settings) -> None:
        super().__init__(str(address), period_s, settings)
        self._address = address

    def _open_transport(self) -> socket.socket:
        self._socket = self._address.open_socket(listen=True)
        self._sender: Any = None  # of the last valid datagram
        self._last_sequence = -1
        return self._socket

    def _send_reading(self, model_input: ModelInput) -> None:
        datagram = {"reading": self._reading_index, "attempt": self._attempt, "time [s]": model_input.time_s}
        for name, value in model_input.values.items():
            signal = self._settings.signals[name].signal
            header = f"{name} [{signal.si_unit}]" if signal.si_unit else name
            datagram[header] = value if math.isfinite(value) else None  # type: ignore[assignment]
        with suppress(OSError):
            self._socket.sendto(json.dumps(datagram).encode(), self._sender)

    def _receive_message(self, timeout_s: float) -> Message | None:
        self._socket.settimeout(timeout_s)
        try:
            data, sender = self._socket.recvfrom(_MAX_DATAGRAM_BYTES)
        except ConnectionError:  # Windows reports here that an earlier datagram had no receiver.
            return None
        fields = _decode_object(data)
        sequence, reading_index = fields.pop("sequence", None), fields.pop("reading", None)
        is_well_formed = type(sequence) is int and (reading_index is None or type(reading_index) is int)
        if not (
            is_well_formed and sequence > self._last_sequence and sender[0] == (self._sender or sender)[0]
        ):
            self._ignored_count += 1
            return None
        self._last_sequence, self._sender = sequence, sender
        quantities = dict(_parse_field(key, value) for key, value in fields.items())
        return Message(parse_setpoints(quantities, self._settings), reading_index)


def _decode_object(data: bytes) -> dict[str, Any]:
    """Return no fields for anything but a JSON object."""
    try:
        decoded = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return decoded if isinstance(decoded, dict) else {}


def _parse_field(key: str, value: Any) -> tuple[str, object]:
    """A setpoint is either `"load [N]": 2900` or `"load": "2900 N"`."""
    name, unit = split_name_and_unit(key)
    if unit and type(value) in (int, float):
        return name, units.get_registry().Quantity(value, units.parse_unit(unit))
    return name, value
