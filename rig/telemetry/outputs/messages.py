"""The published form of an estimate, which every output starts from."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any, Protocol

from estimation.columns import to_mapping
from estimation.force import statuses
from rig.telemetry.live_model import EstimateRecord

Message = dict[str, Any]

_FORCE_COLUMNS = ("force_kgf", "low_kgf", "high_kgf", "smoothed_kgf")
_DAMAGE_COLUMNS = ("damage", "low", "high", "total", "total_low", "total_high")
_RESULT_COLUMNS = (*_FORCE_COLUMNS, *_DAMAGE_COLUMNS, "label", "confidence")


class Output(Protocol):
    def send_message(self, message: Message) -> None:
        """Send or drop `message` without blocking. The last one has `ended` set."""

    def close(self) -> None:
        """Release the socket, bus or terminal."""


class OutputSubscriber:
    """Numbers the estimates of all models in one sequence, and passes them to `output`."""

    def __init__(self, name: str, output: Output) -> None:
        self.name, self._output = name, output
        self._lock = threading.Lock()  # Each model has its own thread.
        self._sequence = 0
        self._is_closed = False

    def write_estimates(self, records: Sequence[EstimateRecord]) -> None:
        for record in records:
            self._send_message(make_message(record))

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            try:
                self._send_message({"task": None, "status": "ended", "force_kgf": None, "ended": True})
            finally:
                self._output.close()

    def _send_message(self, message: Message) -> None:
        with self._lock:
            self._output.send_message({"sequence": self._sequence} | message)
            self._sequence += 1


def make_message(record: EstimateRecord) -> Message:
    """Return the estimate's columns and origin, with None for NaN and for a withheld or late result."""
    columns = to_mapping(record.estimate)
    columns.pop("withheld_kgf", None)
    if record.is_late:
        columns |= dict.fromkeys(columns.keys() & _RESULT_COLUMNS) | {"status": statuses.STALE}
    return {
        "task": record.task,
        "model": record.model,
        "recording": record.recording,
        **{name: _convert_to_json_value(value) for name, value in columns.items()},
        "run_time_s": record.time_s,
        "simulated": record.simulated,
        "ended": False,
    }


def _convert_to_json_value(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
