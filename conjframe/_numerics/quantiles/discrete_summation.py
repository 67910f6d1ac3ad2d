"""Quantiles of a discrete distribution with small counts, by summing its PMF from zero."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from conjframe._core.arrays import Array

# get_ratios(k, *parameters) returns P(X = k + 1) / P(X = k) for a column k, as a new matrix.
type PmfRatios = Callable[..., Array]

# Relative error bound of a cumulative sum. A sum this close to a level gives an ambiguous result.
_ROUNDING_TOLERANCE = 1e-9
_MAX_START = 180
_ROW_THRESHOLD = 256


def sum_to_quantiles(
    get_ratios: PmfRatios, levels: Sequence[float], first_mass: Array, *parameters: Array
) -> Array:
    """Return the smallest count whose CDF exceeds each level, or NaN if ambiguous or too large."""
    bounds = np.outer([1 - _ROUNDING_TOLERANCE, 1 + _ROUNDING_TOLERANCE], levels).reshape(-1, 1, 1)
    total = np.zeros(first_mass.size)
    steps = _count_steps_below(get_ratios, bounds, 0, first_mass, total, *parameters)
    min_steps, max_steps = steps.reshape(2, len(levels), -1)
    return np.where((min_steps == max_steps) & (max_steps < _MAX_START), max_steps, np.nan)


def _count_steps_below(
    get_ratios: PmfRatios, bounds: Array, start: int, mass: Array, total: Array, *parameters: Array
) -> NDArray[np.uint8]:
    """Return the number of counts >= `start` whose CDF is below each of `bounds`.

    `mass` is P(X = start) and `total` is P(X < start).
    """
    stride = 64 if mass.size < _ROW_THRESHOLD else min(6 + start, 24)
    masses = get_ratios(np.arange(start - 1.0, start + stride)[:, None], *parameters)
    masses[0] = mass
    _accumulate_columns(np.multiply, masses)
    sums, mass = masses[:-1], masses[-1]
    sums[0] += total
    _accumulate_columns(np.add, sums)
    steps: NDArray[np.uint8] = (sums < bounds).view(np.uint8).sum(axis=1, dtype=np.uint8)

    active = np.flatnonzero(sums[-1] < bounds.max())
    if active.size and start + stride < _MAX_START:
        # Compaction copies the arrays, so it requires enough finished rows.
        rows = active if active.size < 0.7 * mass.size else slice(None)
        state = (column[rows] for column in (mass, sums[-1], *parameters))
        remaining = _count_steps_below(get_ratios, bounds, start + stride, *state)
        for counted, extra in zip(steps, remaining, strict=True):
            counted[rows] += extra
    return steps


def _accumulate_columns(operation: np.ufunc, matrix: Array) -> None:
    """Accumulate along axis 0 in place. `ufunc.accumulate` is slow on a wide matrix."""
    if matrix.shape[1] < _ROW_THRESHOLD:
        operation.accumulate(matrix, axis=0, out=matrix)
    else:
        for previous, current in pairwise(matrix):
            operation(previous, current, out=current)
