"""Gives a rig's live estimates to the caller's own loop."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from acquisition.campaign import PathInput
from rig.jobs import running
from rig.telemetry.outputs.iterator import EstimateIterator
from rig.telemetry.outputs.messages import Message


def stream_estimates(models: Sequence[PathInput], **options: Any) -> Iterator[Message]:
    """Yield each estimate of `running.monitor`, which takes `options` and runs on another thread.

    Leaving the loop ends the monitor. Its errors are raised here.
    """
    estimates, stop = EstimateIterator(), threading.Event()
    options["publish"] = [*options.get("publish", ()), estimates]
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(running.monitor, models, stop=stop, **options)
        future.add_done_callback(lambda future: estimates.close())
        try:
            yield from estimates
        finally:
            stop.set()
        future.result()
