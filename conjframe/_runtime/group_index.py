"""Group indices: the assignment of rows to groups, and reductions over it.

The three classes share one interface, and differ in the representation that they start from.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from conjframe._core.arrays import Array, Indices, Mask, UInt64Array
from conjframe._core.dtypes import replace_nan_with_null
from conjframe._runtime.sorting import sort_rows


class GroupIndex:
    """`group_count` groups, which may be empty. `indices` gives the group of each row."""

    def __init__(self, indices: Indices, group_count: int) -> None:
        self.indices, self.group_count, self.row_count = indices, group_count, len(indices)

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.indices, minlength=self.group_count)

    @cached_property
    def has_empty_groups(self) -> bool:
        return not self.sizes.all()

    def reduce_groups(self, ufunc: np.ufunc, values: NDArray[Any], identity: float) -> Any:
        results = np.full(self.group_count, identity, values.dtype)
        ufunc.at(results, self.indices, values)
        return results

    def sum_series(self, values: pl.Series) -> Array:
        """Sum a column without nulls by group. Iterating over chunks avoids a rechunk."""
        results, start = np.zeros(self.group_count), 0
        for chunk in values.get_chunks():
            rows = slice(start, start := start + len(chunk))
            np.add.at(results, self.indices[rows], chunk.to_numpy())
        return results

    def broadcast_to_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(values.take(self.indices, axis=-1))


class ContiguousGroups(GroupIndex):
    """Groups of consecutive rows, with the given `sizes`."""

    def __init__(self, sizes: Indices) -> None:
        self.sizes, self.group_count, self.row_count = sizes, len(sizes), int(sizes.sum())
        self.starts = sizes.cumsum() - sizes

    @cached_property
    def indices(self) -> Indices:  # type: ignore[override]
        return np.arange(self.group_count).repeat(self.sizes)

    def reduce_groups(self, ufunc: np.ufunc, values: NDArray[Any], identity: float) -> Any:
        if not self.has_empty_groups:
            return ufunc.reduceat(values, self.starts, axis=-1)
        results = np.full(self.group_count, identity, values.dtype)
        results[self.sizes > 0] = ufunc.reduceat(values, self.starts[self.sizes > 0])
        return results

    def sum_series(self, values: pl.Series) -> Array:
        return np.asarray(self.reduce_groups(np.add, values.to_numpy(), 0), np.float64)

    def broadcast_to_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.repeat(self.sizes, axis=-1)


class SortedGroups(GroupIndex):
    """Groups given by the permutation `order`. `is_first` marks the sorted rows that start one."""

    has_empty_groups = False

    def __init__(self, order: Indices, is_first: Mask) -> None:
        self.order, self.is_first = order, is_first
        self.group_count, self.row_count = int(np.count_nonzero(is_first)), len(order)

    @classmethod
    def from_keys(cls, keys: Sequence[pl.Series], row_count: int, times: Any = None) -> Self:
        return cls(*sort_rows(keys, row_count, times))

    @classmethod
    def from_hashes(cls, hashes: UInt64Array) -> Self:
        order, is_first = np.argsort(hashes, kind="stable"), np.ones(hashes.size, bool)
        is_first[1:] = np.diff(hashes[order]) != 0
        return cls(order, is_first)

    @cached_property
    def starts(self) -> Indices:
        return np.flatnonzero(self.is_first)

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts, append=self.row_count)

    @cached_property
    def sorted_indices(self) -> Indices:
        """The group of each sorted row."""
        return self.is_first.cumsum() - 1

    @cached_property
    def indices(self) -> Indices:  # type: ignore[override]
        indices = np.empty(self.row_count, np.intp)
        indices[self.order] = self.sorted_indices
        return indices

    @cached_property
    def first_rows(self) -> Indices:
        return self.order[self.is_first]

    @cached_property
    def later_rows(self) -> tuple[Indices, Indices]:
        """The rows that are not first in their group, in sorted order, and their groups."""
        positions = np.flatnonzero(~self.is_first)
        return self.order[positions], positions - 1 - np.arange(len(positions))

    def reduce_groups(self, ufunc: np.ufunc, values: NDArray[Any], identity: float) -> Any:
        results, (rows, groups) = values.take(self.first_rows), self.later_rows
        ufunc.at(results, groups, values.take(rows))
        return results

    def sum_series(self, values: pl.Series) -> Array:
        return np.asarray(self.reduce_groups(np.add, values.to_numpy(), 0), np.float64)

    def find_maxima(self, values: Array) -> Array:
        """Return the maximum of each group, which is NaN if any of its values is."""
        return np.maximum.reduceat(values[self.order], self.starts)

    def iter_blocks(self, budget: int, row_costs: Array | None = None) -> Iterator[Indices]:
        """Yield rows of equal-sized groups, shaped (size, groups), of total cost near `budget`.

        `row_costs` has the cost of one row of each group. Groups whose cost is NaN are omitted.
        """
        costs = np.ones(self.group_count) if row_costs is None else 2 ** np.ceil(np.log2(row_costs))
        for cost in np.unique(costs[costs > 0]):
            for size in np.unique(self.sizes[costs == cost]):
                starts = self.starts[(costs == cost) & (self.sizes == size)]
                block_count = min(starts.size, -(-int(starts.size * size * cost) // budget))
                for block in np.array_split(starts, block_count):
                    yield self.order[block + np.arange(size)[:, None]]


class Factorization(NamedTuple):
    groups: GroupIndex
    #: For each group, its key's offset within `key_range`, or without a range its first row.
    codes: Indices
    key_range: range | None


def find_dense_range(keys: Sequence[pl.Series]) -> range | None:
    """Return the range of a single integer key, if it is narrow enough to index an array."""
    if len(keys) != 1 or not keys[0].dtype.is_integer() or keys[0].has_nulls() or not len(keys[0]):
        return None
    low, high = cast(tuple[int, int], (keys[0].min(), keys[0].max()))
    return range(low, high + 1) if abs(low) < 2**62 and high - low <= 2 * len(keys[0]) else None


def factorize_keys(keys: Sequence[pl.Series], row_count: int) -> Factorization:
    """Group rows by `keys`, without empty groups. A dense integer key needs no hash table."""
    if (key_range := find_dense_range(keys)) is not None:
        indices = keys[0].cast(pl.Int64).to_numpy()
        indices = indices - key_range.start if key_range.start else indices
    elif keys:
        table = pl.DataFrame({str(index): key for index, key in enumerate(keys)})
        first_rows = table.with_row_index("row").select(pl.col("row").first().over(table.columns))
        indices = first_rows.to_series().cast(pl.Int64).to_numpy()
    else:
        indices = np.zeros(row_count, np.intp)
    is_used = np.zeros(row_count if key_range is None else len(key_range), bool)
    is_used[indices] = True
    codes = np.flatnonzero(is_used)
    if len(codes) and codes[-1] >= len(codes):
        indices = (is_used.cumsum() - 1).take(indices)
    return Factorization(GroupIndex(indices, len(codes)), codes, key_range)


def compute_group_indices(keys: Sequence[pl.Series], row_count: int) -> Indices:
    """Return the group of each row. Null and NaN together form one group."""
    keys = [replace_nan_with_null(key, key.dtype) for key in keys]
    return factorize_keys(keys, row_count).groups.indices


def find_first_rows(indices: Indices) -> Indices:
    """Return the first row of each group, given the group `indices` of the rows."""
    groups = GroupIndex(indices, int(indices.max(initial=-1)) + 1)
    if groups.group_count < 2:
        return np.zeros(groups.group_count, np.intp)
    return np.asarray(groups.reduce_groups(np.minimum, np.arange(len(indices)), len(indices)))
