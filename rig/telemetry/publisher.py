"""Publishes a run's live data: each estimate as it is made, and the status ten times a second."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from acquisition.recorder import SampleChunk
from rig.telemetry.live_model import EstimateRecord, LiveModel
from rig.telemetry.mismatch_log import MismatchLog
from rig.telemetry.status import Readout

STATUS_PERIOD_S = 0.1
_CLOSE_TIMEOUT_S = 5.0

StatusT = TypeVar("StatusT")


class EstimateSubscriber(Protocol):
    """A destination of live estimates. After an exception it receives no more, and the run gets a warning."""

    name: str  # for that warning, such as "the estimate table force.csv"

    def write_estimates(self, records: Sequence[EstimateRecord]) -> None:
        """Called with one or more estimates of one model, on that model's thread. It must not block."""

    def close(self) -> None:
        """Called once, after the last estimate."""


class Publisher(Generic[StatusT]):
    """Owns the live models and all subscribers. No subscriber can delay the control loop or the recorder."""

    def __init__(
        self,
        models: Sequence[LiveModel],
        get_status: Callable[[], StatusT],
        get_current_sample: Callable[[], int],
        estimate_subscribers: Sequence[EstimateSubscriber] = (),
    ) -> None:
        self._models, self._get_status, self._mismatch_log = models, get_status, MismatchLog()
        self._estimate_subscribers: list[EstimateSubscriber] = [*estimate_subscribers, self._mismatch_log]
        self._status_threads: list[_PeriodicThread] = []
        self._threads_to_wake: list[_PeriodicThread] = []
        self._subscriber_failures: dict[str, Exception] = {}
        self._reported: set[str] = set()
        for model in models:
            model.publish, model.get_current_sample = self._publish_estimates, get_current_sample

    def subscribe_to_status(
        self, callback: Callable[[StatusT], object], *, wake_on_estimate: bool = False
    ) -> None:
        """Call `callback` every `STATUS_PERIOD_S` from now on, on its own thread. Exceptions are ignored."""
        thread = _PeriodicThread(lambda: callback(self._get_status()))
        self._status_threads.append(thread)
        if wake_on_estimate:
            self._threads_to_wake.append(thread)

    def push_chunk(self, chunk: SampleChunk) -> None:
        for model in self._models:
            model.push_chunk(chunk)

    def get_readouts(self, sample: int) -> list[Readout]:
        return [model.get_readout(sample) for model in self._models]

    def list_failures(self) -> list[str]:
        """Describe each model and each estimate subscriber that has raised an exception."""
        failures = [
            f"The model {model.name} failed ({model.failure})." for model in self._models if model.failure
        ]
        subscriber_failures = self._subscriber_failures.copy().items()
        return failures + [f"Writing to {name} failed ({error})." for name, error in subscriber_failures]

    def pop_warnings(self) -> Iterator[str]:
        """Yield the warnings for the event log that have arisen since the last call."""
        overruns = [
            f"The model {model.name} fell behind and skipped samples."
            for model in self._models
            if model.dropped_sample_count
        ]
        for problem in self.list_failures() + overruns:
            if problem not in self._reported:
                self._reported.add(problem)
                yield f"{problem} The recording is not affected."
        while self._mismatch_log.messages:
            yield self._mismatch_log.messages.popleft()

    def close_estimates(self) -> None:
        """Publish the pending estimates and close their subscribers. The status is still published."""
        for model in self._models:
            model.close()
        for subscriber in self._estimate_subscribers:
            with self._record_failure(subscriber):
                subscriber.close()

    def close(self) -> None:
        """Publish the status once more, and end the threads."""
        for thread in self._status_threads:
            thread.close()

    def _publish_estimates(self, records: Sequence[EstimateRecord]) -> None:
        for thread in self._threads_to_wake:
            thread.request_call()
        for subscriber in self._estimate_subscribers:
            if subscriber.name not in self._subscriber_failures:
                with self._record_failure(subscriber):
                    subscriber.write_estimates(records)

    @contextlib.contextmanager
    def _record_failure(self, subscriber: EstimateSubscriber) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._subscriber_failures.setdefault(subscriber.name, error)


class _PeriodicThread:
    """Calls `callback` every `STATUS_PERIOD_S`, at once on request, and once more when closed."""

    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback, self._wakeup, self._closing = callback, threading.Event(), False
        self._thread = threading.Thread(target=self._run_loop, name="status subscriber", daemon=True)
        self._thread.start()

    def request_call(self) -> None:
        self._wakeup.set()

    def close(self) -> None:
        self._closing = True
        self.request_call()
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _run_loop(self) -> None:
        while True:
            is_last_call = self._closing
            self._wakeup.clear()
            with contextlib.suppress(Exception):
                self._callback()
            if is_last_call:
                return
            self._wakeup.wait(STATUS_PERIOD_S)
