"""Contiguous groups with frequency weights, which sum thousands of strata in one pass."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from conjframe._core.arrays import Array, Indices, Mask
from conjframe._runtime.group_index import ContiguousGroups


class WeightedGroups(ContiguousGroups):
    """Non-empty groups along the last axis. Sums and means apply the frequency `weights`."""

    has_empty_groups = False

    def __init__(self, sizes: Indices, weights: Array | None = None) -> None:
        super().__init__(sizes)
        self.weights = weights
        self.total_weights = sizes.astype(np.float64) if weights is None else self._sum_raw(weights)

    @classmethod
    def from_singletons(cls, row_count: int) -> Self:
        return cls(np.ones(row_count, np.intp))

    def select_groups(self, mask: Mask) -> tuple[Self, Mask]:
        """Return the groups in `mask`, and a mask of their rows."""
        rows = np.repeat(mask, self.sizes)
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.sizes[mask], weights), rows

    def _sum_raw(self, values: Array) -> Array:
        is_singletons = self.group_count == self.row_count
        return values if is_singletons else self.reduce_groups(np.add, values, 0)

    def sum(self, values: Array) -> Array:
        return self._sum_raw(values if self.weights is None else values * self.weights)

    def compute_mean(self, values: Array) -> Array:
        return self.sum(values) / self.total_weights

    def max(self, values: Array) -> Array:
        return np.asarray(self.reduce_groups(np.maximum, values, -np.inf))

    def has_variation(self, values: Array) -> Mask:
        return self.max(values) > -self.max(-values)

    def broadcast_to_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        is_broadcastable = self.group_count in (1, self.row_count)
        return values if is_broadcastable else super().broadcast_to_rows(values)
