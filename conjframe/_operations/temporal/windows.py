"""Expanding, decayed, rolling and leave-one-out windows of sufficient statistics."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from conjframe._core.arrays import Array, Indices, Mask
from conjframe._operations.temporal.scan import StatisticsMerger, restrict_to_segments
from conjframe._plan.fields import Values, take_values
from conjframe._plan.times import Ticks
from conjframe._runtime.group_index import SortedGroups
from conjframe._runtime.threads import map_parallel
from conjframe.exceptions import DataError

# Small enough for the cache, and large enough to amortize the Python between NumPy calls.
_ROWS_PER_BLOCK = 1 << 18


def map_sorted(
    function: Callable[[SortedGroups, Values], Values], groups: SortedGroups, values: Values
) -> Values:
    """Apply `function` to sorted `values` in blocks of whole groups, and restore the row order."""
    results = {name: np.empty(array.shape) for name, array in values.items()}

    def compute_block(rows: slice) -> None:
        block = SortedGroups(groups.order[rows], groups.is_first[rows])
        for name, array in function(block, take_values(values, block.order)).items():
            results[name][..., block.order] = array

    edges = groups.starts[np.diff(groups.starts // _ROWS_PER_BLOCK, prepend=-1) > 0]
    map_parallel(compute_block, starmap(slice, pairwise([*edges, None])))
    return results


def merge_other_rows(merger: StatisticsMerger, values: Values, groups: SortedGroups) -> Values:
    """Return the leave-one-out statistics of sorted rows."""
    rows, get_weights = np.arange(groups.row_count), restrict_to_segments(groups.sorted_indices)
    prefixes, suffixes = (
        merger.merge_cumulative(values, get_weights, flag) for flag in (False, True)
    )
    before = merger.take_weighted(prefixes, rows - 1, ~groups.is_first)
    after = merger.take_weighted(suffixes, rows + 1, ~np.roll(groups.is_first, -1))
    return merger.merge_pair(before, after)


@dataclass(frozen=True)
class WindowAggregator:
    """Merges statistics up to each sorted row's time. Lengths are in the ticks of `times`."""

    merger: StatisticsMerger
    groups: SortedGroups
    times: Ticks
    include_current: bool

    def _find_last_rows(self) -> tuple[Indices, Mask]:
        """Return the last row of each window, and whether there is one. Ties share a window."""
        rows, is_first = np.arange(len(self.times)), self.groups.is_first
        is_new_time = is_first.copy()
        is_new_time[1:] |= self.times[1:] != self.times[:-1]
        if self.include_current:
            if not is_new_time.all():
                rows = np.flatnonzero(np.roll(is_new_time, -1))[is_new_time.cumsum() - 1]
            return rows, np.ones(len(rows), bool)
        if is_new_time.all():
            return rows - 1, ~is_first
        rows = np.maximum.accumulate(rows * is_new_time)
        return rows - 1, ~is_first[rows]

    def merge_expanding(self, values: Values) -> Values:
        get_weights = restrict_to_segments(self.groups.sorted_indices)
        totals = self.merger.merge_cumulative(values, get_weights)
        return self.merger.take_weighted(totals, *self._find_last_rows())

    def merge_decayed(self, values: Values, half_life: float) -> Values:
        indices, times, merger = self.groups.sorted_indices, self.times, self.merger

        def compute_factors(sources: slice | Indices, targets: slice) -> Array:
            factors = np.exp2((times[targets] - times[sources]) / -half_life)
            return np.asarray(np.where(indices[sources] == indices[targets], factors, 0.0))

        last, is_nonempty = self._find_last_rows()
        factors = np.where(is_nonempty, compute_factors(last, slice(None)), 0.0)
        return merger.take_weighted(merger.merge_cumulative(values, compute_factors), last, factors)

    def merge_rolling(self, values: Values, window: float) -> Values:
        """Merge the times in (t - window, t], or without the current time in [t - window, t).

        Time is split into segments of that length, so each window is a suffix of one segment and a
        prefix of the next.
        """
        (times, length), merger = self._discretize_times(window), self.merger
        first, (last, is_nonempty) = self._find_first_rows(times, length), self._find_last_rows()
        is_nonempty = is_nonempty & (first <= last) & (length > 0)
        is_start = self.groups.is_first.copy()
        is_start[1:] |= np.diff(times // max(length, 1)) != 0
        segments = is_start.cumsum()
        # A window within a single segment is either a prefix or a suffix of it.
        is_split = segments.take(first, mode="clip") != segments[last]
        is_prefix, get_weights = is_start.take(first, mode="clip"), restrict_to_segments(segments)
        prefixes, suffixes = (
            merger.merge_cumulative(values, get_weights, x) for x in (False, True)
        )
        left = merger.take_weighted(suffixes, first, is_nonempty & (is_split | ~is_prefix))
        right = merger.take_weighted(prefixes, last, is_nonempty & (is_split | is_prefix))
        return merger.merge_pair(left, right)

    def _discretize_times(self, window: float) -> tuple[Ticks, int]:
        """Convert the times and `window` to integers, so that 0.3 - 0.1 compares equal to 0.2."""
        if self.times.dtype.kind == "i":
            length = math.ceil(window) if self.include_current else math.floor(window)
            times = self.times - self.times.min()
            return times, min(length, int(times.max()) + 1)
        ratio = float(np.abs(self.times).max()) / window
        if not ratio < 1e13:
            raise DataError(
                f"window={window:g} is too short for the precision of times as large as "
                f"{ratio * window:g}. Lengthen it, or count order_by= from a later origin."
            )
        length = 10 ** min(9, 13 - math.ceil(math.log10(ratio + 1)))
        return np.rint(self.times / window * length).astype(np.int64), length

    def _find_first_rows(self, times: Ticks, length: int) -> Indices:
        distinct, ranks = np.unique(times, return_inverse=True)
        side: Any = "right" if self.include_current else "left"
        first_ranks = distinct.searchsorted(distinct - length, side)
        offsets = self.groups.sorted_indices * (len(distinct) + 1)
        return np.asarray(np.searchsorted(offsets + ranks, offsets + first_ranks[ranks]))
