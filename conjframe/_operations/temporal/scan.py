"""Prefix scans of sufficient statistics along sorted rows, by pairwise merges.

No statistic is subtracted or divided out. So a row outside a window cannot affect it even through
rounding, and exponential decay cannot overflow on a long history.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from conjframe._core.arrays import Array, Indices, Mask
from conjframe._models.statistics import Statistic
from conjframe._plan.fields import Values, take_values

#: Given source and target positions, the weight of the source's statistics in the target.
type PairWeight = Callable[[slice, slice], Array | Mask]


class StatisticsMerger(NamedTuple):
    """Merges of statistics whose missing values have been filled."""

    statistics: Sequence[Statistic]

    def merge_pair(self, left: Values, right: Values) -> Values:
        return {k: v for s in self.statistics for k, v in s.merge_pair(left, right).items()}

    def take_weighted(self, values: Values, rows: slice | Indices, weight: Array | Mask) -> Values:
        """Return `values` at `rows` times `weight`. A row of weight 0 may be out of range."""
        selected = take_values(values, rows)
        return {k: v for s in self.statistics for k, v in s.apply_weight(selected, weight).items()}

    def merge_cumulative(
        self, values: Values, get_weights: PairWeight, reverse: bool = False
    ) -> Values:
        """Merge each row with those before it, in linear time (the Brent-Kung scan)."""
        totals = {name: np.array(array) for name, array in values.items()}
        row_count = next(iter(totals.values())).shape[-1]
        rows = range(row_count)[:: -1 if reverse else 1]
        strides = [1 << level for level in range(row_count.bit_length())]
        up_sweep = [(2 * stride - 1, stride) for stride in strides]
        for first, stride in up_sweep + [(3 * stride - 1, stride) for stride in reversed(strides)]:
            later = rows[first :: 2 * stride]
            sources = _to_slice(rows[first - stride :: 2 * stride][: len(later)])
            if (weight := get_weights(sources, targets := _to_slice(later))).any():
                earlier = self.take_weighted(totals, sources, weight)
                for name, array in self.merge_pair(earlier, take_values(totals, targets)).items():
                    totals[name][..., targets] = array
        return totals


def restrict_to_segments(segments: Indices) -> PairWeight:
    return lambda sources, targets: segments[sources] == segments[targets]


def _to_slice(rows: range) -> slice:
    return slice(rows.start, rows.stop if rows.stop >= 0 else None, rows.step) if rows else slice(0)
