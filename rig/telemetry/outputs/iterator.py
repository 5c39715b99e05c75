"""Passes each estimate to another thread of the same Python program."""

from __future__ import annotations

from collections.abc import Iterator
from queue import SimpleQueue

from rig.telemetry.outputs.messages import Message

MAX_PENDING_COUNT = 100_000


class EstimateIterator:
    """Give one to `publish`, and iterate on another thread or afterwards. It ends when the run has ended.

    Past `MAX_PENDING_COUNT` unread estimates, new ones are dropped, which shows as a gap in `sequence`.
    """

    def __init__(self) -> None:
        self._queue: SimpleQueue[Message | None] = SimpleQueue()

    def __iter__(self) -> Iterator[Message]:
        return iter(self._queue.get, None)

    def __str__(self) -> str:
        return "the estimate iterator"

    def send_message(self, message: Message) -> None:
        if not message["ended"] and self._queue.qsize() < MAX_PENDING_COUNT:
            self._queue.put(message)

    def close(self) -> None:
        self._queue.put(None)
