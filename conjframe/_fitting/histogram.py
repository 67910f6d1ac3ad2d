"""Sums of log rising factorials, which dominate the run time of the count likelihoods."""

import numpy as np

from conjframe._core.arrays import Array
from conjframe._fitting.groups import WeightedGroups
from conjframe._numerics.special.log_gamma import evaluate_polynomial
from conjframe._runtime.blocks import split_rows

# Bernoulli numbers B(2) to B(14), for the asymptotic series of lgamma, digamma and trigamma.
_BERNOULLI = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6])
_ORDERS = np.arange(2, 16, 2)
_SERIES = [list(_BERNOULLI / n) for n in (_ORDERS * (_ORDERS - 1), _ORDERS, 1)]
#: Arguments below this value are shifted up by it, into the range where the series are accurate.
_SHIFT = 8
#: Number of values whose temporaries fit in the CPU cache.
_BLOCK_SIZE = 16384


class CountHistogram:
    """Counts by stratum. Integer and half-integer counts are stored once, with frequencies."""

    def __init__(self, counts: Array, strata: WeightedGroups) -> None:
        self._counts, self._strata = counts, strata
        key_range = 2 * counts.max() + 1
        if strata.group_count == strata.row_count or key_range * strata.group_count > 2**53:
            return
        doubled = 2 * counts
        keys = doubled.astype(np.int64)
        if (keys != doubled).any():
            return
        starts = np.arange(strata.group_count) * int(key_range)
        keys += strata.broadcast_to_rows(starts)
        if key_range * strata.group_count < 4 * strata.row_count:
            weights = np.bincount(keys, strata.weights)
            keys, weights = np.flatnonzero(weights), weights[weights > 0]
        elif strata.weights is None:
            keys, weights = np.unique(keys, return_counts=True)
        else:
            keys, indices = np.unique(keys, return_inverse=True)
            weights = np.bincount(indices, strata.weights)
        lengths = np.diff(np.searchsorted(keys, starts), append=len(keys))
        self._strata = WeightedGroups(lengths, weights.astype(np.float64))
        self._counts = (keys - self._strata.broadcast_to_rows(starts)) / 2

    def sum_log_rising(self, a: Array) -> Array:
        """Sum lgamma(a + count) - lgamma(a) by stratum, with its first two derivatives in log a."""
        counts = self._counts
        base = np.broadcast_to(self._strata.broadcast_to_rows(a), counts.shape)
        terms = np.empty((3, len(counts)))
        terms[:] = self._strata.broadcast_to_rows(-_compute_remainders(a))
        for block in split_rows(len(counts), _BLOCK_SIZE):
            terms[:, block] += _compute_rising_terms(base[block], counts[block])
        value, first, second = self._strata.sum(terms)
        return np.stack([value, a * first, a * (first + a * second)])


def _compute_rising_terms(a: Array, count: Array) -> Array:
    """Return the remainders at a + count, plus the change from `a` in Stirling's leading terms.

    Direct differences of lgamma or digamma would lose the gradient to cancellation at large `a`.
    """
    total, log_ratio = a + count, np.log1p(count / a)
    terms = _compute_remainders(total)
    terms[0] += (a - 0.5) * log_ratio + count * (np.log(total) - 1)
    terms[1] += log_ratio
    terms[2] -= count / (a * total)
    return terms


def _compute_remainders(x: Array) -> Array:
    """Return lgamma, digamma and trigamma of x, minus (x - 1/2) log x - x, log x and 1 / x."""
    rows = np.flatnonzero(x < _SHIFT)
    low, shifted = x[rows], x.copy()
    shifted[rows] = high = low + _SHIFT
    inverse = 1 / shifted
    square = inverse * inverse
    terms = np.empty((3, len(x)))
    terms[0] = inverse * evaluate_polynomial(square, _SERIES[0])
    terms[1] = -0.5 * inverse - square * evaluate_polynomial(square, _SERIES[1])
    terms[2] = square * (0.5 + inverse * evaluate_polynomial(square, _SERIES[2]))
    if rows.size:
        # Undo the shift with the recurrence gamma(x + 1) = x gamma(x).
        steps = low + np.arange(_SHIFT)[:, None]
        inverses, log_ratio = 1 / steps, np.log(high / low)
        terms[0, rows] += (low - 0.5) * log_ratio - np.log((steps / high).prod(axis=0)) - _SHIFT
        terms[1, rows] += log_ratio - inverses.sum(axis=0)
        terms[2, rows] += (inverses * inverses).sum(axis=0) - _SHIFT / (low * high)
    return terms
