"""Chebyshev approximation of the bounds of a beta interval as functions of the two shapes."""

import numpy as np

from conjframe._core.arrays import Array
from conjframe._numerics.branching import apply_where
from conjframe._numerics.chebyshev import PiecewiseChebyshev
from conjframe._numerics.quantiles.lookup_table import BetaInterval

# Edges in s = sqrt(1/a + 1/b). Shapes >= 1 lie below the third edge, >= 1/2 below the fourth.
_EDGES = (0.0, 0.75, 1.42, 2.01, 2.9)
# Edges in 1/sqrt(a), where a is the smaller shape and the larger is at least 1.
_SKEWED_EDGES = (0.25, 0.6, 1.42, 3.2, 6.0, 10.1, 18.0, 32.0)


class IntervalApproximation:
    """Approximation of `solve`, which returns two bounds as log odds; NaN outside its domain.

    The main approximation is log(a/b) + d skew -+ spread, with d = (b - a)/(a + b). Swapping the
    shapes reflects the interval, so skew and spread depend only on s and d^2. At a small shape they
    vary too rapidly near d = 1, and a second approximation in 1/sqrt(a) and 1/sqrt(b) is used.
    """

    def __init__(self, solve: BetaInterval) -> None:
        def compute_shifts(a: Array, b: Array) -> Array:
            return solve(a, b) - np.log(a / b)

        def compute_skew_and_spread(s: Array, d_squared: Array) -> Array:
            d = np.sqrt(d_squared)
            lower, upper = compute_shifts(2 / (s * s * (1 + d)), 2 / (s * s * (1 - d)))
            return np.array([(upper + lower) / (2 * d), (upper - lower) / 2])

        self._main = PiecewiseChebyshev(compute_skew_and_spread, _EDGES, output_count=2)
        self._skewed = PiecewiseChebyshev(
            lambda s, v: compute_shifts(s**-2, v**-2), _SKEWED_EDGES, output_count=2
        )

    def __call__(self, a: Array, b: Array) -> Array:
        s, d = np.sqrt(1 / a + 1 / b), (b - a) / (a + b)
        skew, spread = shifts = self._main(s, d * d)
        midpoint = d * skew
        np.subtract(midpoint, spread, out=shifts[0])
        spread += midpoint
        apply_where(shifts, np.isnan(spread), self._compute_skewed_shifts, a, b)
        shifts += np.log(a / b)
        return shifts

    def _compute_skewed_shifts(self, a: Array, b: Array) -> Array:
        smaller, larger = np.minimum(a, b), np.maximum(a, b)
        in_domain = (larger >= 1) & (larger < 1e300)
        s = np.where(in_domain, np.sqrt(1 / smaller), np.nan)
        shifts = self._skewed(s, np.sqrt(1 / larger))
        return np.where(a <= b, shifts, -shifts[::-1])
