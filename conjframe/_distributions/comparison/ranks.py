"""The distribution of each row's rank within its group.

Rank 1 is the highest value if `sign` is 1, and the lowest otherwise. Conditional on a row's value,
its rank minus 1 is the number of better rows, which has a Poisson binomial distribution.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from conjframe._core.arrays import Array, Indices
from conjframe._distributions.base import Univariate
from conjframe._distributions.comparison import cdf_interpolation as knot
from conjframe._distributions.comparison.cdf_interpolation import CdfInterpolant, ScaledInterpolant
from conjframe._distributions.rows import hash_parameters, take_rows
from conjframe._numerics.integration.stieltjes import integrate_stieltjes
from conjframe._numerics.quantiles import poisson_binomial
from conjframe._numerics.ragged import expand_ranges

_ANGLES = np.linspace(0, np.pi / 2, 6)
_CACHE_BLOCK_SIZE = 1 << 16


def _to_prob_better(below: Array, sign: int) -> Array:
    return 1 - below if sign > 0 else below


class SmallRanking:
    """The exact rank distribution of every row, for `groups` of shape (size, groups)."""

    def __init__(self, distribution: Univariate, value: Array, groups: Indices, sign: int) -> None:
        cdfs, size = ScaledInterpolant(CdfInterpolant(distribution), value), len(groups)

        def compute_integrand(t: Array, problems: Indices) -> tuple[Array, Array]:
            below = cdfs.compute_cdf(t[:, None], groups.take(problems, axis=1))
            return poisson_binomial.compute_harmonics(_to_prob_better(below, sign)), below[:, None]

        low, high = cdfs.low[groups].min(axis=0), cdfs.high[groups].max(axis=0)
        bounds, harmonics = cdfs.get_bounds(low, high, groups[0]), np.empty((0, *groups.shape))
        if size > 1:
            harmonics = integrate_stieltjes(compute_integrand, bounds, (size // 2 * 2, size))
        self._cdf = poisson_binomial.invert_harmonics(harmonics, size).reshape(size, -1)

    def compute_mean(self) -> Array:
        return np.asarray(1 + (1 - self._cdf[:-1]).sum(axis=0))

    def compute_quantile(self, probability: float) -> Array:
        # The tolerance resolves exact ties, such as rank 1 of 40 identical rows at 2.5%.
        ranks = 1 + (self._cdf < probability - 1e-6).sum(axis=0)
        return np.where(np.isnan(self._cdf[0]), np.nan, ranks)

    def compute_prob_top(self, top: int) -> Array:
        return np.asarray(self._cdf[min(top, len(self._cdf)) - 1])


class LargeRanking:
    """The ranks in one large group, in time linear in the number of distinct rows.

    The mean and variance of the number of rows better than a value are tabulated once. `quantile`
    uses a normal approximation to that number, and `compute_prob_top` uses its exact distribution.
    """

    def __init__(self, distribution: Univariate, value: Array, sign: int) -> None:
        _, distinct, self._inverse, counts = np.unique_all(hash_parameters(distribution, value))
        interpolant = CdfInterpolant(take_rows(distribution, distinct))
        self._cdfs = ScaledInterpolant(interpolant, value[distinct])
        self._frequencies, self._sign, self._size = counts.astype(np.float64), sign, value.size
        self._knots = self._cdfs.scale_points(self._cdfs.base.knots)
        self._median_row = np.argsort(self._knots[knot.MEDIAN])[[distinct.size // 2]]
        self.is_resolved = not np.isnan(self._knots).any()
        if self.is_resolved:
            self._grid, self._count, self._variance = self._tabulate_moments()

    def compute_mean(self) -> Array:
        scores = np.linspace(-4.8, 4.8, 161)
        weights = np.exp(-(scores**2) / 2)
        total = np.zeros(self._frequencies.size)
        for score, weight in zip(scores, weights / weights.sum(), strict=True):
            # Approximate the quantile by cubic interpolation through the four nearest knots.
            nearest = np.searchsorted(knot.KNOT_SCORES, score) + np.arange(-2, 2)
            basis = np.linalg.inv(np.vander(knot.KNOT_SCORES[nearest] - score))[-1]
            point = np.einsum("k,kr->r", basis, self._knots[nearest])
            total += weight * np.interp(point, self._grid, self._count)
        return np.clip(total + 0.5, 1, self._size)[self._inverse]

    def compute_quantile(self, probability: float) -> Array:
        """Return the rank quantile by the inverse first-order reliability method.

        The rank depends on two normal scores: of the row's value and of the number of better rows.
        The result is its extreme on the circle whose radius is the normal score of `probability`.
        """
        base, score = self._cdfs.base, ndtri(probability)
        row_scores = -self._sign * score * np.cos(_ANGLES)
        probabilities = knot.to_tail_probabilities(row_scores)
        quantiles = base.scale.compute_quantiles(base.distribution, probabilities)
        points = self._cdfs.scale_points(quantiles)
        row_term = _to_prob_better(ndtr(row_scores), self._sign)[:, None]
        count = np.interp(points, self._grid, self._count) - row_term
        variance = np.interp(points, self._grid, self._variance) - row_term * (1 - row_term)
        ranks = 1 + count + np.sqrt(np.maximum(variance, 0)) * score * np.sin(_ANGLES)[:, None]
        extreme = ranks.max(axis=0) if score > 0 else ranks.min(axis=0)
        return np.asarray(np.clip(np.rint(extreme), 1, self._size)[self._inverse])

    def compute_prob_top(self, top: int) -> Array:
        cdfs, sign = self._cdfs, self._sign
        if top >= self._size:
            return np.ones(self._size)
        # Outside [low, high], the probability of a rank within `top` is numerically 0 or 1.
        margin = 6 * np.sqrt(self._variance) + 8
        excess = sign * (self._count - top)
        low = self._grid[excess > margin].max(initial=self._grid[0], keepdims=True)
        high = self._grid[excess < -margin].min(initial=self._grid[-1], keepdims=True)
        cutoff = high if sign > 0 else low
        cutoff_cdf = cdfs.compute_cdf(cutoff, np.arange(self._frequencies.size))
        probability = _to_prob_better(cutoff_cdf, sign)
        overlaps = (cdfs.low < high) & (cdfs.high > low)
        slots = top - self._frequencies[~overlaps & (probability > 0.5)].sum()
        (rows,) = overlaps.nonzero()
        frequencies = self._frequencies[rows]

        def compute_integrand(t: Array, _: Indices) -> tuple[Array, Array]:
            # Discrete distributions repeat the same points at many nodes.
            points, inverse = np.unique(t, return_inverse=True)
            blocks = np.array_split(points, 1 + points.size * rows.size // _CACHE_BLOCK_SIZE)
            below = np.concatenate([cdfs.compute_cdf(b[:, None], rows) for b in blocks if b.size])
            cdf = poisson_binomial.compute_leave_one_out_cdf
            in_top = np.array([cdf(slots, _to_prob_better(b, sign), frequencies) for b in below])
            nodes = inverse.reshape(t.shape)
            return in_top[nodes].swapaxes(1, 2), below[nodes].swapaxes(1, 2)

        bounds = cdfs.get_bounds(low, high, self._median_row)
        probability[rows] += integrate_stieltjes(compute_integrand, bounds, (rows.size,))[:, 0]
        return np.clip(probability, 0, 1)[self._inverse]

    def _tabulate_moments(self) -> Array:
        """Tabulate the count's mean and variance on a grid refined for linear interpolation."""
        ends = np.array([[self._cdfs.low.min()], [self._cdfs.high.max()]])
        bisect = self._cdfs.get_bounds(ends[0], ends[1], self._median_row).compute_midpoint
        cells = np.stack([ends, *self._compute_moments(ends)])
        tables = [cells.reshape(3, -1)]
        while cells.size:
            low, high = cells[0]
            problems = np.zeros(low.size, np.intp)
            middle = bisect(low, high, problems)
            inner = np.array(
                [bisect(low, middle, problems), middle, bisect(middle, high, problems)]
            )
            count, variance = self._compute_moments(inner)
            tables.append(np.reshape([inner, count, variance], (3, -1)))
            quarters = np.hstack([cells[:, :1], [inner, count, variance], cells[:, 1:]])
            change, sd = cells[1, 1] - cells[1, 0], np.sqrt(quarters[2].min(axis=0))
            error = np.abs(cells[1, 0] + change * (inner - low) / (high - low) - count).max(axis=0)
            inaccurate = (error > sd / 8 + 0.05) | (np.abs(change) > 20 * sd + 0.5)
            quarters = quarters[..., inaccurate & (low < middle) & (middle < high)]
            cells = np.stack([quarters[:, :-1], quarters[:, 1:]], axis=1).reshape(3, 2, -1)
        table = np.hstack(tables)
        return table[:, np.argsort(table[0])]

    def _compute_moments(self, t: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the number of rows better than `t`.

        Each row's CDF is evaluated only at the points between its outermost knots.
        """
        points, inverse = np.unique(t, return_inverse=True)
        first, stop = np.searchsorted(points, [self._cdfs.low, self._cdfs.high])
        below = np.bincount(stop, self._frequencies, points.size + 1).cumsum()[:-1]
        variance = np.zeros(points.size)
        for rows, indices in expand_ranges(first, stop):
            probability = self._cdfs.compute_cdf(points[indices], rows)
            expected = probability * self._frequencies[rows]
            below += np.bincount(indices, expected, points.size)
            variance += np.bincount(indices, expected * (1 - probability), points.size)
        count = self._size - below if self._sign > 0 else below
        return count[inverse], variance[inverse]
