"""Maps a function over recordings: in this process, in a process pool, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import Any, TypeVar

from acquisition.errors import RefusedError, import_extra
from acquisition.progress import Progress, ignore_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_MIN_POOL_WORK_S = 4.0  # Starting the worker processes takes about half of this.
_cluster: ContextVar[Any] = ContextVar("cluster", default=None)


@contextmanager
def scheduler(address: str | None) -> Iterator[None]:
    """Run `parallel_map` on the Dask scheduler at `address`. Its workers must share the storage."""
    if address is None:
        yield
        return
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RefusedError(f"No Dask scheduler answers at {address}: {error}") from error
    token = _cluster.set(client)
    try:
        yield
    finally:
        _cluster.reset(token)
        client.close()


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str,
    progress: Progress = ignore_progress,
    *,
    is_slow: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` in order. `function` must be picklable, and idempotent in case a worker dies.

    The process pool starts once the first items show that it pays, or at once if `is_slow`.
    """
    client = _cluster.get()
    progress(stage, 0, len(items))
    results = _map_on_cluster(client, function, items) if client else _map_locally(function, items, is_slow)
    for done_count, result in enumerate(results, 1):
        yield result
        progress(stage, done_count, len(items))


def _map_on_cluster(
    client: Any, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    futures = client.map(function, list(items), pure=False)[::-1]
    while futures:
        yield futures.pop().result()


def _map_locally(
    function: Callable[[Item], Result], items: Sequence[Item], is_slow: bool
) -> Iterator[Result]:
    elapsed_s = 0.0
    for done_count, item in enumerate(items):
        remaining_count = len(items) - done_count
        # The first item's time includes imports and cache warm-up, so the estimate excludes it.
        remaining_s = elapsed_s / max(done_count - 1, 1) * remaining_count
        if remaining_count > 1 and (is_slow or remaining_s > _MIN_POOL_WORK_S):
            from joblib import Parallel, delayed

            yield from Parallel(n_jobs=-1, return_as="generator")(map(delayed(function), items[done_count:]))
            return
        start_s = perf_counter()
        result = function(item)
        elapsed_s += perf_counter() - start_s if done_count else 0.0
        yield result
