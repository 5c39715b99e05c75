"""An asyncio event loop for synchronous callers of asynchronous libraries."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def run_event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """Run an event loop on a daemon thread. On exit, cancel its remaining tasks."""
    loop, finished = asyncio.new_event_loop(), asyncio.Event()

    def run_until_finished() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(finished.wait())

    thread = threading.Thread(target=run_until_finished, name="event loop", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(finished.set)
        thread.join()
