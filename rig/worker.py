"""A background thread, so that neither the control loop nor the DAQ's reader waits for a disk or a model."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Full, Queue
from typing import Generic, TypeVar

Item = TypeVar("Item")
_TIMEOUT_S = 60.0
_THREAD_SWITCH_INTERVAL_S = 0.0005  # Python's 5 ms would be added at each hand-over between threads.


class Worker(Generic[Item]):
    """Calls `process_item` on a thread with a queue of `backlog` items, or synchronously without one."""

    def __init__(self, name: str, process_item: Callable[[Item], object], backlog: int | None) -> None:
        self.failure: Exception | None = None  # the first; later items are still processed
        self._name, self._process_item = name, process_item
        self._queue: Queue[Item | None] | None = None
        if backlog:
            self._queue = Queue(backlog)
            threading.Thread(target=self._process_queue, args=(self._queue,), name=name, daemon=True).start()

    def submit_item(self, item: Item, *, wait: bool = True) -> bool:
        """Return False if the queue is full: at once, or with `wait` after the timeout."""
        if self._queue is None:
            self._try_item(item)
            return True
        try:
            self._queue.put(item, wait, _TIMEOUT_S)
        except Full:
            if wait:
                self._record_timeout()
            return False
        return True

    def flush(self) -> None:
        """Wait until all queued items are processed."""
        if queue := self._queue:
            with queue.all_tasks_done:
                if not queue.all_tasks_done.wait_for(lambda: not queue.unfinished_tasks, _TIMEOUT_S):
                    self._record_timeout()

    def close(self) -> None:
        self.flush()
        if self._queue and not self._queue.full():
            self._queue.put(None)

    def _record_timeout(self) -> None:
        self.failure = self.failure or TimeoutError(f"the {self._name} has hung for {_TIMEOUT_S:g} s")

    def _process_queue(self, queue: "Queue[Item | None]") -> None:
        while (item := queue.get()) is not None:
            self._try_item(item)
            queue.task_done()

    def _try_item(self, item: Item) -> None:
        try:
            self._process_item(item)
        except Exception as error:
            self.failure = self.failure or error


@contextmanager
def freeze_heap() -> Iterator[None]:
    """Exclude all existing objects from garbage collection, which otherwise pauses for several cycles."""
    was_frozen = gc.get_freeze_count()
    gc.freeze()
    try:
        yield
    finally:
        if not was_frozen:
            gc.unfreeze()


@contextmanager
def reduce_interpreter_pauses() -> Iterator[None]:
    """Shorten the time for which another thread or the garbage collector can delay a thread."""
    switch_interval_s = sys.getswitchinterval()
    sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_S)
    try:
        with freeze_heap():
            yield
    finally:
        sys.setswitchinterval(switch_interval_s)
