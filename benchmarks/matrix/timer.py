"""Timing of a call within a timeout, by extrapolation from fewer groups if necessary."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.timing import measure_min_time

#: The group counts at which a slow call is measured. There are few, so cached inputs are reused.
SIZE_STEPS = (100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
#: Extrapolate only from a size whose fixed cost is at most MAX_FIXED_FRACTION of its time, or whose
#: time exceeds MAX_TIMEOUT_FACTOR times the timeout.
MAX_FIXED_FRACTION, MAX_TIMEOUT_FACTOR = 0.25, 4


class Timing(NamedTuple):
    seconds: float
    #: The group count that was measured.
    group_count: int


class Timer:
    """A timer that caches its measurements and uses them to predict the time at larger sizes."""

    def __init__(self, measure_seconds: Callable[[int], float], timeout_seconds: float) -> None:
        self._measure_seconds, self._timeout_seconds = measure_seconds, timeout_seconds
        self._seconds_by_size: dict[int, float] = {}

    @classmethod
    def from_factory(
        cls, build_call: Callable[[int], Callable[[], object]], timeout_seconds: float
    ) -> Timer:
        def measure_seconds(group_count: int) -> float:
            seconds = measure_min_time(call := build_call(group_count), timeout_seconds / 10)
            # The first run may include warm-up time, which must not be extrapolated.
            if group_count <= SIZE_STEPS[0] and timeout_seconds / 10 < seconds:
                return min(seconds, measure_min_time(call, 0))
            return seconds

        return cls(measure_seconds, timeout_seconds)

    def estimate_time(self, group_count: int) -> Timing:
        while group_count not in self._seconds_by_size and (
            size := self._select_next_size(group_count)
        ):
            self._seconds_by_size[size] = self._measure_seconds(size)
        size = max(size for size in self._seconds_by_size if size <= group_count)
        return Timing(self._seconds_by_size[size] * group_count / size, size)

    def _select_next_size(self, group_count: int) -> int | None:
        """Return the next size to measure, or None to extrapolate from the largest measured."""
        measured_sizes = sorted(size for size in self._seconds_by_size if size < group_count)
        if not measured_sizes:
            return min(group_count, SIZE_STEPS[0])
        last_size, seconds = measured_sizes[-1], self._seconds_by_size[measured_sizes[-1]]
        slope, is_linear = seconds / last_size, False
        if len(measured_sizes) > 1:
            slope = max(seconds - self._seconds_by_size[measured_sizes[-2]], 0) / (
                last_size - measured_sizes[-2]
            )
            # At short durations, timing noise is indistinguishable from growth.
            exceeds_noise = seconds >= min(
                self._timeout_seconds / 2, 10 * self._seconds_by_size[measured_sizes[0]]
            )
            is_linear = exceeds_noise and slope * last_size >= (1 - MAX_FIXED_FRACTION) * seconds

        def is_within_budget(size: int) -> bool:
            # The slope is noisy, so also bound the time under purely proportional growth.
            is_bounded = (
                seconds * size / last_size <= 2 * MAX_TIMEOUT_FACTOR * self._timeout_seconds
            )
            budget = self._timeout_seconds if size == group_count else self._timeout_seconds / 2
            return is_bounded and seconds + slope * (size - last_size) <= budget

        larger_sizes = [
            *(size for size in SIZE_STEPS if last_size < size < group_count),
            group_count,
        ]
        if feasible_sizes := list(filter(is_within_budget, larger_sizes)):
            return feasible_sizes[-1]
        return (
            None
            if is_linear or seconds > MAX_TIMEOUT_FACTOR * self._timeout_seconds
            else larger_sizes[0]
        )
