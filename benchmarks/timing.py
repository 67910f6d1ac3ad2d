"""Timing of a candidate (conjframe) and its baseline, after checking that their results match."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

MAX_REPEATS = 7
#: An implementation is not repeated once its runs total this many seconds.
TIMEOUT_SECONDS = 6.0


@dataclass(frozen=True)
class BenchmarkCase:
    workload: str
    baseline_name: str
    #: The minimum ratio of baseline time to candidate time, or None if the case has no target.
    target: float | None
    run_candidate: Callable[[], Any]
    run_baseline: Callable[[], Any]
    assert_equivalent: Callable[[Any, Any], None]


def build_column_check(*columns: str, rtol: float = 1e-8) -> Callable[[Any, Any], None]:
    """Return a function that asserts that two results are numerically close in `columns`."""

    def assert_equivalent(candidate: Any, baseline: Any) -> None:
        for name in columns:
            np.testing.assert_allclose(candidate[name], baseline[name], rtol=rtol, err_msg=name)

    return assert_equivalent


def time_case(case: BenchmarkCase) -> tuple[float, float]:
    """Return the median wall times of the candidate and the baseline, run alternately."""
    times: tuple[list[float], list[float]] = [], []

    def time_run(index: int) -> Any:
        gc.collect()
        start = time.perf_counter()
        result = (case.run_candidate, case.run_baseline)[index]()
        times[index].append(time.perf_counter() - start)
        return result

    case.assert_equivalent(time_run(0), time_run(1))
    for seconds in times:
        # Discard the warm-up run, unless it exceeded the timeout and will not be repeated.
        if seconds[0] < TIMEOUT_SECONDS:
            seconds.clear()
    for _ in range(MAX_REPEATS):
        for index in (0, 1):
            if sum(times[index]) < TIMEOUT_SECONDS:
                time_run(index)
    return median(times[0]), median(times[1])


def measure_min_time(
    call: Callable[[], Any], timeout_seconds: float, min_repeats: int = 1
) -> float:
    """Return the minimum wall time of `call`.

    After `min_repeats` runs, stop at MAX_REPEATS runs or once they total `timeout_seconds`.
    """
    times: list[float] = []
    while len(times) < min_repeats or (len(times) < MAX_REPEATS and sum(times) < timeout_seconds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
