"""Comparison of arms with count distributions, by summation over their support."""

import numpy as np
from scipy.special import roots_legendre

from conjframe._core.arrays import Array, Indices, TailProbability
from conjframe._distributions.base import Univariate
from conjframe._distributions.comparison.continuous import NEGLIGIBLE_MASS
from conjframe._distributions.rows import take_rows

# Relative tolerance for ties: 3 * 0.1 and 1 * 0.3 are equal but differ as floats.
_TIE_TOLERANCE = 1e-13


def compute_support(distribution: Univariate) -> tuple[Array, Array]:
    """Return the lowest count and the number of counts, omitting 1e-11 of mass in each tail."""
    low, high = distribution.compute_quantiles(TailProbability.from_level(1 - 2e-11))
    return low, high - low + 1


class CountComparison:
    """The discrete `ArmComparison`. Ties split the probability of being best and are not wins."""

    def __init__(self, distribution: Univariate, value: Array) -> None:
        self.distribution, self.value = distribution, value
        self.low, widths = compute_support(distribution)
        counts = self.low + np.arange(widths.max())[:, None]
        rows = np.broadcast_to(np.arange(value.size), counts.shape).ravel()
        log_mass = take_rows(distribution, rows).compute_log_density(counts.ravel())
        self.mass, self.values = np.exp(log_mass).reshape(counts.shape), counts * value
        self._cdf = np.vstack([np.zeros(value.size), self.mass.cumsum(axis=0)])

    def compute_cdf(self, x: Array, rows: Indices, *, inclusive: bool) -> Array:
        counts = x / self.value[rows]
        tolerance = _TIE_TOLERANCE * (1 + np.abs(counts))
        stop = np.floor(counts + tolerance) + 1 if inclusive else np.ceil(counts - tolerance)
        indices = np.clip(np.nan_to_num(stop - self.low[rows]), 0, len(self.mass))
        return np.where(np.isnan(x), np.nan, self._cdf[indices.astype(np.intp), rows])

    def compute_best_and_loss(self, arms: Indices, sign: int) -> tuple[Array, Array]:
        # Break ties with a uniform u. The win probability is polynomial in u, so the rule is exact.
        nodes, weights = roots_legendre(len(arms) // 2 + 1)
        wins = np.zeros((len(self.mass), *arms.shape))
        for index, arm in enumerate(arms):
            x, others = self.values[:, None, arm], np.delete(arms, index, axis=0)
            less, at_most = (self.compute_cdf(x, others, inclusive=flag) for flag in (False, True))
            for u, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
                below = less + u * (at_most - less)
                wins[:, index] += weight * (below if sign > 0 else 1 - below).prod(axis=1)
        wins *= self.mass[:, arms]
        mean = (self.distribution.compute_mean() * self.value)[arms]
        gain = (wins * (self.values[:, arms] - mean[0])).sum(axis=(0, 1))
        return np.clip(wins.sum(axis=0), 0, 1), np.maximum(sign * (gain + (mean[0] - mean)), 0)

    def pair_arms(self, arms: Indices, controls: Indices) -> CountPairs:
        return CountPairs(self, arms, controls)


class CountPairs:
    def __init__(self, comparison: CountComparison, arms: Indices, controls: Indices) -> None:
        self.comparison, self.arms = comparison, arms
        self.control, self.mass = comparison.values[:, controls], comparison.mass[:, controls]

    def _average_cdf(self, x: Array, *, inclusive: bool = True) -> Array:
        below = self.comparison.compute_cdf(x, self.arms, inclusive=inclusive)
        return np.asarray((self.mass * below).sum(0))

    def compute_win_probability(self, margin: Array, sign: int) -> Array:
        below = self._average_cdf(self.control + sign * margin, inclusive=sign > 0)
        return np.clip(1 - below if sign > 0 else below, 0, 1)

    def compute_difference_quantile(self, probability: float) -> Array:
        return self._find_quantile(probability, self.control, np.add, np.subtract)

    def compute_ratio_quantile(self, probability: float) -> Array:
        zero = self.control == 0
        divisor = np.where(zero, self.control[-1], self.control)
        ratio = self._find_quantile(probability, divisor, np.multiply, np.divide)
        return np.where((self.mass * zero).sum(axis=0) <= NEGLIGIBLE_MASS, ratio, np.nan)

    def _find_quantile(
        self, probability: float, control: Array, invert: np.ufunc, contrast: np.ufunc
    ) -> Array:
        """Return the smallest contrast of arm and control whose CDF reaches `probability`."""
        arm, value = self.comparison.values[:, self.arms], self.comparison.value[self.arms]
        low = contrast(arm[0] - value, control).min(axis=0)
        high = contrast(arm[-1], control).max(axis=0)
        for _ in range(50):
            middle = (low + high) / 2
            reached = self._average_cdf(invert(control, middle)) >= probability - 1e-10
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        # Round the result of the bisection to the nearest attainable contrast.
        counts = np.rint(invert(control, high) / value)
        attainable = contrast(counts * value, control)
        nearest = np.abs(attainable - high).argmin(axis=0)
        return np.asarray(attainable[nearest, np.arange(high.size)])
