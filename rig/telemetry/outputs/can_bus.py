"""Sends each estimate as one CAN frame, as `estimates.dbc` describes it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from acquisition.errors import RefusedError, import_extra
from estimation.force import statuses
from learning.card import Card
from rig.endpoints import CanAddress
from rig.telemetry.outputs.messages import Message
from rig.worker import Worker

DBC_PATH = Path(__file__).with_name("estimates.dbc")
BACKLOG_FRAME_COUNT = 64
_SEND_TIMEOUT_S = 0.02


class CanOutput:
    """A frame that the bus does not take in time is dropped, which the receiver sees in `counter`."""

    def __init__(self, address: CanAddress, cards: Sequence[Card], backlog: int | None) -> None:
        self._tasks = [card.task for card in cards]
        if len(set(self._tasks)) < len(cards):
            raise RefusedError(f"--publish {address}: CAN takes one model of each task.")
        self._value_names = {card.task: _list_value_names(card) for card in cards if card.task != "force"}
        self._can = import_extra("can", "can")
        self._database = import_extra("cantools", "can").database.load_file(DBC_PATH)
        self._frame_counts: Counter[str] = Counter()
        self._is_simulated = False
        self._bus = address.open_bus()
        self._worker: Worker[Any] = Worker("CAN output", self._send_frame, backlog)

    def send_message(self, message: Message) -> None:
        if message["ended"]:
            self._worker.flush()
            for task in self._tasks:
                self._queue_frame(task, {"ended": 1})
        else:
            self._is_simulated = message["simulated"]
            task = message["task"]
            self._queue_frame(task, _select_signals(message, self._value_names.get(task, ())))

    def close(self) -> None:
        self._worker.close()
        self._bus.shutdown()

    def _queue_frame(self, task: str, signals: dict[str, float]) -> None:
        definition = self._database.get_message_by_name(task.capitalize())
        defaults = {
            signal.name: "NotAvailable" if signal.choices else math.nan if signal.is_float else 0
            for signal in definition.signals
        }
        header = {"counter": self._frame_counts[task] % 256, "simulated": int(self._is_simulated)}
        self._frame_counts[task] += 1
        data = definition.encode(defaults | header | signals, strict=False)
        frame = self._can.Message(arbitration_id=definition.frame_id, data=data, is_extended_id=False)
        self._worker.submit_item(frame, wait=False)

    def _send_frame(self, frame: Any) -> None:
        with suppress(self._can.CanError):  # No node acknowledges, or the transmit queue is full.
            self._bus.send(frame, _SEND_TIMEOUT_S)


def _list_value_names(card: Card) -> Sequence[str]:
    """Return the model's gauges or classes, which a frame gives by index. These modules load slowly."""
    from estimation.classes.model_format import decode_classifier_config
    from estimation.fatigue.model_format import decode_config

    if card.task == "fatigue":
        return [gauge.name for gauge in decode_config(card).gauges]
    return decode_classifier_config(card).classes


def _select_signals(message: Message, names: Sequence[str]) -> dict[str, float]:
    """Return the signals that `message` has a value for."""
    if message["task"] == "force":
        if message["status"] != statuses.OK or message["force_kgf"] < 0:
            return {}
        half_interval_kgf = (message["high_kgf"] - message["low_kgf"]) / 2
        return {"valid": 1, "force_kgf": message["force_kgf"], "half_interval_kgf": half_interval_kgf}
    if message["task"] == "fatigue":
        damage = {} if message["total"] is None else {"valid": 1, "total_damage": message["total"]}
        return {"gauge_index": names.index(message["channel"]), **damage}
    if message["label"] not in names:
        return {}
    return {"valid": 1, "class_index": names.index(message["label"]), "confidence": message["confidence"]}
