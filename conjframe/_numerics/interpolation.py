"""Batched polynomial interpolation, with abscissas x per row and ordinates y shared by all rows."""

from collections.abc import Iterator

import numpy as np

from conjframe._core.arrays import Array, Indices

_STENCIL_SIZE = 10


def _iter_divided_differences(x: Array, y: Array, order_count: int) -> Iterator[Array]:
    """Yield Newton's divided differences of orders 0 to `order_count` - 1."""
    table = np.broadcast_to(y[:, None], x.shape)
    yield table
    for k in range(1, order_count):
        table = np.diff(table, axis=0) / (x[k:] - x[:-k])
        yield table


def solve_vandermonde(x: Array, y: Array) -> Array:
    """Return the coefficients of the interpolating polynomial of each column of `x`.

    The constant term is first. The algorithm is that of Björck and Pereyra (1970).
    """
    terms = np.array([table[0] for table in _iter_divided_differences(x, y, len(y))])
    for k in reversed(range(len(y) - 1)):
        terms[k:-1] -= x[k] * terms[k + 1 :]
    return terms


class LocalInterpolant:
    """Piecewise interpolation of each column of x through the `_STENCIL_SIZE` nearest nodes."""

    def __init__(self, x: Array, y: Array) -> None:
        self._x = np.ascontiguousarray(x)
        self._tables = [*map(np.ascontiguousarray, _iter_divided_differences(x, y, _STENCIL_SIZE))]

    def __call__(self, x: Array, columns: Indices) -> tuple[Array, Indices]:
        """Return the value at `x`, clipped to its column's range, and the index of its interval."""
        point_count, stride = self._x.shape
        x = np.clip(x, self._x[0].take(columns), self._x[-1].take(columns))
        interval = np.zeros(x.size, np.intp)
        for power in reversed(range(point_count.bit_length())):
            candidate = np.minimum(interval + (1 << power), point_count - 2)
            is_left = self._x.take(candidate * stride + columns) <= x
            interval = np.where(is_left, candidate, interval)
        start = np.clip(interval + 1 - _STENCIL_SIZE // 2, 0, point_count - _STENCIL_SIZE)
        first = start * stride + columns
        total = self._tables[-1].take(first)
        for k in reversed(range(_STENCIL_SIZE - 1)):
            total *= x - self._x[k:].take(first)
            total += self._tables[k].take(first)
        return total, interval
