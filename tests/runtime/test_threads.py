"""Tests of the shared thread pool: result order, errors, interruption and shutdown."""

import subprocess
import sys
import threading
import time

import polars as pl
import pytest

from conjframe._runtime.threads import map_parallel


def test_nested_calls_preserve_order():
    actual = map_parallel(lambda i: map_parallel(lambda j: 10 * i + j, range(5)), range(6))
    assert actual == [list(range(10 * i, 10 * i + 5)) for i in range(6)]


def test_error_with_lowest_index_is_raised():
    def run_task(index):
        time.sleep(0.05 if index == 0 else 0)
        raise ValueError(index)

    with pytest.raises(ValueError, match=r"^0$"):
        map_parallel(run_task, range(4))


@pytest.mark.skipif(pl.thread_pool_size() < 2, reason="requires a worker thread")
def test_interrupt_cancels_nested_tasks_in_worker():
    caller_id, started, ended, completed = (
        threading.get_ident(),
        threading.Event(),
        threading.Event(),
        [],
    )

    def run_task(_):
        if threading.get_ident() == caller_id:
            started.wait(10)
            raise KeyboardInterrupt
        try:
            started.set()
            map_parallel(lambda index: completed.append(time.sleep(0.01)), range(500))
        finally:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        map_parallel(run_task, range(2))
    assert ended.wait(10)
    assert len(completed) < 500


def test_map_parallel_completes_during_interpreter_shutdown():
    script = """
import atexit
from conjframe._runtime.threads import map_parallel
atexit.register(lambda: print(map_parallel(abs, [-1, -2])))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1, 2]\n"
