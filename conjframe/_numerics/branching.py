"""Masks that validate parameters, and evaluation of a function on a subset of the rows.

An interval is an array of shape (2, rows): the lower bounds, then the upper bounds.
"""

from collections.abc import Callable, Sequence

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._runtime.blocks import split_rows

type Branch = Callable[..., Array | Sequence[Array]]

# Small enough for temporaries to fit in the CPU cache, large enough to amortize the GIL.
_BLOCK_SIZE = 127 * 128


def is_valid_shape(shape: Array) -> Mask:
    return (shape > 0) & (shape < np.inf)


def is_count(x: Array) -> Mask:
    return (x >= 0) & (x < np.inf) & (np.floor(x) >= x)


def apply_where(
    result: Array, mask: Mask, branch: Branch, *columns: Array, block_size: int = _BLOCK_SIZE
) -> Array:
    """Overwrite the rows of `result` selected by `mask` with `branch(*columns)`, and return it.

    `result` is one array or a stack of arrays. `branch` receives at most `block_size` rows per call
    and must not modify them.
    """
    count = int(np.count_nonzero(mask))
    subset = mask.nonzero()[0] if count < mask.size else None
    for block in split_rows(count, block_size):
        rows = block if subset is None else subset[block]
        values = branch(*(column[rows] for column in columns))
        if result.ndim == 1:
            result[rows] = values
        else:
            for target, value in zip(result, values, strict=True):
                target[rows] = value
    return result


def approximate_or_solve(approximate: Branch, solve: Branch, *columns: Array) -> Array:
    """Return intervals from `approximate`, falling back to `solve` in rows where it is NaN."""
    bounds = np.empty((2, columns[0].size))
    for rows in split_rows(columns[0].size, _BLOCK_SIZE):
        bounds[:, rows] = approximate(*(column[rows] for column in columns))
    return apply_where(bounds, np.isnan(bounds[0]), solve, *columns)


def select_quantiles(
    build: Callable[[float], Branch], probs: Probabilities, *columns: Array
) -> list[Array]:
    """Return each quantile as a bound of `build(tail)(*columns)`, once per distinct tail."""
    if not columns[0].size:
        return [np.empty(0) for _ in probs]
    bounds = {tail: build(tail)(*columns) for tail in {min(p) for p in probs}}
    return [bounds[min(p)][int(p.upper < p.lower)] for p in probs]
