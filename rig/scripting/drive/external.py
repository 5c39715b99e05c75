"""A simulator in another program as a model. A subclass gives the transport and the message format."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from acquisition.errors import RefusedError
from rig.scripting.drive.interface import ComputeOutput
from rig.scripting.steps import ModelInput, ModelOutput, Setpoints
from rig.settings import Settings

_WAIT_FRACTION = 0.75  # of a period; the rest is for sending the setpoints to the machine
_START_FRACTION = 0.9  # of interlocks.script_timeout, so that this module's message is the one reported


class Message(NamedTuple):
    setpoints: Setpoints
    reading_index: int | None = None  # of the reading that it answers, if it says so


class ExternalModel(ABC):
    is_external = True

    def __init__(self, name: str, period_s: float, settings: Settings) -> None:
        self.name, self._period_s, self._settings = name, period_s, settings
        self._attempt = self._reading_index = self._ignored_count = 0
        self._pending: Setpoints | None = None

    @contextmanager
    def start(self) -> Iterator[ComputeOutput]:
        """Wait for the simulator's first message, so that the take begins only once it is there."""
        self._attempt += 1
        self._reading_index, self._ignored_count, self._pending = -1, 0, None
        timeout_s = _START_FRACTION * self._settings.interlocks.script_timeout_s
        with self._open_transport():
            self._wait_for_answer(timeout_s)
            if self._pending is None:
                raise RefusedError(
                    f"no valid message arrived on {self.name} within {timeout_s:.3g} s "
                    f"({self._ignored_count} were ignored). Start the simulator first."
                )
            yield self._compute_output

    def _compute_output(self, model_input: ModelInput) -> ModelOutput:
        self._reading_index += 1
        self._send_reading(model_input)
        is_answered = self._wait_for_answer(_WAIT_FRACTION * self._period_s)
        setpoints, self._pending = self._pending, None
        return ModelOutput(setpoints, not is_answered, self._ignored_count)

    def _wait_for_answer(self, timeout_s: float) -> bool:
        """Merge all queued messages into `_pending`. Return whether one was for the current reading."""
        deadline_s, is_answered = time.perf_counter() + timeout_s, False
        while True:
            remaining_s = deadline_s - time.perf_counter()
            try:
                message = self._receive_message(0.0 if is_answered else max(remaining_s, 0.0))
            except (TimeoutError, BlockingIOError):
                return is_answered
            if message:
                self._pending = (self._pending or {}) | message.setpoints
                is_answered |= message.reading_index is None or message.reading_index >= self._reading_index
            if remaining_s < -self._period_s:  # The queue never empties.
                return is_answered

    @abstractmethod
    def _open_transport(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def _send_reading(self, model_input: ModelInput) -> None:
        """This neither blocks nor raises."""

    @abstractmethod
    def _receive_message(self, timeout_s: float) -> Message | None:
        """Return None for a message that is ignored. Raise `TimeoutError` if there is none."""
