"""Parallel execution on a thread pool. NumPy and SciPy release the GIL while they compute."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from conjframe._core.arrays import Array

_MIN_PARALLEL_ROWS = 100_000
#: An incomplete beta or gamma function takes about 1 ms on this many rows.
_MIN_UFUNC_ROWS = 2_000
#: Set on Ctrl-C. The outermost `map_parallel` call shares it with all nested calls.
_INTERRUPTED = ContextVar[Event]("interrupted")


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(pl.thread_pool_size() - 1, "conjframe")


def map_parallel[T, R](
    function: Callable[[T], R], items: Iterable[T], row_count: int | None = None
) -> list[R]:
    """Apply `function` to `items` in parallel, or serially if the total `row_count` is small.

    The calling thread also runs tasks, and cancels unstarted workers, so nesting cannot deadlock.
    """
    pending = list(enumerate(items))[::-1]
    results: list[Any] = [None] * len(pending)
    errors: dict[int, Exception] = {}
    interrupted = _INTERRUPTED.get(None) or Event()

    def run_tasks() -> None:
        with _INTERRUPTED.set(interrupted), np.errstate(all="ignore"):
            while not (errors or interrupted.is_set()):
                try:
                    index, item = pending.pop()
                except IndexError:
                    return
                try:
                    results[index] = function(item)
                except Exception as error:
                    errors[index] = error

    is_small = row_count is not None and row_count < _MIN_PARALLEL_ROWS
    worker_count = 0 if is_small else min(pl.thread_pool_size(), len(pending)) - 1
    futures = _submit_workers(run_tasks, worker_count)
    try:
        run_tasks()
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException:
        interrupted.set()
        raise
    if interrupted.is_set():
        raise CancelledError
    if errors:
        raise errors[min(errors)]
    return results


def run_parallel(row_count: int, *jobs: Callable[[], Any]) -> list[Any]:
    return map_parallel(lambda job: job(), jobs, row_count)


def _submit_workers(worker: Callable[[], None], count: int) -> list[Future[None]]:
    try:
        return [_get_executor().submit(worker) for _ in range(count)]
    except RuntimeError:
        # The interpreter is shutting down, so the calling thread runs all tasks.
        return []


def split_rows_evenly(row_count: int, min_rows: int, max_rows: int) -> list[slice]:
    """Return blocks of at most `max_rows`, equally many per thread, with `min_rows` per thread."""
    thread_count = max(1, min(pl.thread_pool_size(), row_count // min_rows))
    count = thread_count * max(1, -(-row_count // (thread_count * max_rows)))
    return [slice(row_count * i // count, row_count * (i + 1) // count) for i in range(count)]


def apply_ufunc_parallel(ufunc: Callable[..., Any], *columns: Array) -> Array:
    """Apply a `ufunc` that is slow enough to benefit from threads even on a small batch."""
    if (row_count := columns[0].size) < 2 * _MIN_UFUNC_ROWS:
        return np.asarray(ufunc(*columns))
    result = np.empty(row_count)
    blocks = split_rows_evenly(row_count, _MIN_UFUNC_ROWS, row_count + 1)
    map_parallel(lambda rows: ufunc(*(x[rows] for x in columns), out=result[rows]), blocks)
    return result
