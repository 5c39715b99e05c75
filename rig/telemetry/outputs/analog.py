"""Gives the force as a voltage at an analog output of the DAQ."""

from __future__ import annotations

import threading

from acquisition.daq.interface import Daq
from acquisition.units import N_PER_KGF
from rig.telemetry.outputs.messages import Message
from rig.telemetry.readouts import MAX_AGE_S

# With a live zero, a broken wire or an unpowered DAQ reads as no valid estimate.
INVALID_V, ZERO_V, FULL_SCALE_V = 0.0, 1.0, 5.0
_CLOSE_TIMEOUT_S = 5.0


class AnalogForceOutput:
    """Holds each force until the next estimate, and for `MAX_AGE_S` at most."""

    def __init__(self, daq: Daq, terminal: str, full_scale_n: float, *, is_threaded: bool) -> None:
        self._terminal = daq.open_output(terminal, ZERO_V, FULL_SCALE_V, INVALID_V)
        self._full_scale_n = full_scale_n
        self._volts, self._is_closing = INVALID_V, False
        self._failure: Exception | None = None
        self._has_update = threading.Event()
        self._thread = threading.Thread(target=self._run_writer, name="analog output", daemon=True)
        self._is_threaded = is_threaded
        if is_threaded:
            self._thread.start()

    def send_message(self, message: Message) -> None:
        if self._failure:
            raise self._failure
        if message["task"] == "force":
            self._volts = self._convert_to_volts(message["force_kgf"])
            if self._is_threaded:
                self._has_update.set()
            else:
                self._terminal.write_voltage(self._volts)

    def close(self) -> None:
        self._is_closing = True
        self._has_update.set()
        if self._is_threaded:
            self._thread.join(_CLOSE_TIMEOUT_S)
        self._terminal.close()

    def _convert_to_volts(self, force_kgf: float | None) -> float:
        """A force beyond the scale is invalid, since a clamped one would be a wrong number."""
        if force_kgf is None or not 0 <= (fraction := force_kgf * N_PER_KGF / self._full_scale_n) <= 1:
            return INVALID_V
        return ZERO_V + fraction * (FULL_SCALE_V - ZERO_V)

    def _run_writer(self) -> None:
        while not self._is_closing:
            is_current = self._has_update.wait(MAX_AGE_S)
            self._has_update.clear()
            try:
                self._terminal.write_voltage(self._volts if is_current else INVALID_V)
            except Exception as error:  # Later messages fail with it, so the next write is the timeout's.
                self._failure = error
