"""Lookup table of beta intervals for small integer and half-integer shapes."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._numerics.branching import apply_where

# Maps the shapes a and b to the lower and upper bounds, with shape (2, rows).
type BetaInterval = Callable[[Array, Array], Array]

_MAX_SHAPE_SUM = 128
_GRID_SIZE = 2 * _MAX_SHAPE_SUM


class TabulatedInterval:
    """A function of two shapes that returns an interval, with precomputed values on a grid."""

    def __init__(self, interval: BetaInterval) -> None:
        self._interval = interval

    def __call__(self, a: Array, b: Array) -> Array:
        tabulated = _is_tabulated(a, b)
        if not tabulated.any():
            return self._interval(a, b)
        indices = (a * (2 * _GRID_SIZE) + b * 2).astype(np.intp)
        bounds = self._table.take(indices, axis=1, mode="clip")
        return apply_where(bounds, ~tabulated, self._interval, a, b, block_size=a.size)

    @cached_property
    def _table(self) -> Array:
        a, b = np.indices((_GRID_SIZE, _GRID_SIZE)).reshape(2, -1) / 2
        return apply_where(np.full((2, a.size), np.nan), _is_tabulated(a, b), self._interval, a, b)


def _is_tabulated(a: Array, b: Array) -> Mask:
    tabulated = a + b <= _MAX_SHAPE_SUM
    for shape in a, b:
        if tabulated.any():
            doubled = 2 * shape
            tabulated &= (doubled > 0) & (doubled == np.rint(doubled))
    return tabulated
