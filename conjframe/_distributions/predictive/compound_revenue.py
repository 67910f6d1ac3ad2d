"""The predictive distribution of total revenue: a mixture over the number of buyers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities, TailProbability
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.families.hurdle import AmountDistribution
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from conjframe._distributions.predictive.beta_prime import BetaPrimeDistribution
from conjframe._distributions.rows import take_rows
from conjframe._numerics.ragged import expand_ranges
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.roots import find_root
from conjframe.exceptions import ArgumentError

# Upper limit on the number of buyer counts in the mixture of one row.
MAX_MIXTURE_TERMS = 200_000

type _ComponentFunction = Callable[[BetaPrimeDistribution, Array], Array]


@dataclass(frozen=True)
class CompoundRevenueDistribution(Univariate):
    """The sum of `buyers` gamma amounts, each with mean `amount` and shape `shape`."""

    buyers: BetaBinomialDistribution
    amount: AmountDistribution
    shape: Array

    def is_proper(self) -> Mask:
        return self.buyers.is_proper() & self.amount.is_proper() & is_positive(self.shape)

    def compute_mean(self) -> Array:
        return self.buyers.compute_mean() * self.amount.compute_mean()

    def compute_sd(self) -> Array:
        variance = self.buyers.compute_sd() ** 2 + self.buyers.compute_mean() / self.shape
        mean, sd = self.amount.compute_mean(), self.amount.compute_sd()
        return np.sqrt(variance * (mean**2 + sd**2) + (self.buyers.compute_mean() * sd) ** 2)

    def _compute_zero_mass(self) -> Array:
        return np.exp(self.buyers.compute_log_density(np.zeros_like(self.shape)))

    def _sum_over_buyers(self, x: Array, *functions: _ComponentFunction) -> Array:
        """Return the sum over k >= 1 of P(buyers = k) * function(total | k, x), per function."""
        bounds = self.buyers.compute_quantiles(TailProbability.from_level(1 - 2e-11))
        low, high = np.nan_to_num(bounds).astype(np.intp)
        if (high - low > MAX_MIXTURE_TERMS).any():
            raise ArgumentError(
                f"With trials={self.buyers.trials[(high - low).argmax()]:,.0f}, the sum over the "
                f"number of buyers has more than {MAX_MIXTURE_TERMS:,} terms. Use level=None for "
                "the mean and sd, or draw_predictive."
            )
        initial = np.where(self.is_proper() & ~np.isnan(x), 0.0, np.nan)
        totals = np.tile(initial, (len(functions), 1))
        for rows, counts in expand_ranges(np.maximum(low, 1), high + 1):
            amount, shape = take_rows(self.amount, rows), self.shape[rows]
            log_pmf = take_rows(self.buyers, rows).compute_log_density(counts.astype(np.float64))
            weights = np.exp(log_pmf)
            conditional = BetaPrimeDistribution(counts * shape, amount.shape, amount.scale / shape)
            for total, function in zip(totals, functions, strict=True):
                np.add.at(total, rows, weights * function(conditional, x[rows]))
        return totals

    def compute_prob_below(self, x: Array) -> Array:
        continuous: Array = self._sum_over_buyers(x, BetaPrimeDistribution.compute_prob_below)[0]
        return np.minimum(continuous + self._compute_zero_mass() * (x > 0), 1)

    def compute_prob_above(self, x: Array) -> Array:
        continuous: Array = self._sum_over_buyers(x, BetaPrimeDistribution.compute_prob_above)[0]
        return np.minimum(continuous + self._compute_zero_mass() * (x < 0), 1)

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        atom = self._compute_zero_mass() * (x == 0)
        above, below = self.compute_prob_above(x), self.compute_prob_below(x)
        return np.minimum(above + atom, 1), np.minimum(below + atom, 1)

    def compute_log_density(self, x: Array) -> Array:
        """Return the log density, or at x = 0 the log probability of no buyers."""
        density = self._sum_over_buyers(x, _compute_density)[0]
        return np.asarray(np.log(np.where(x == 0, self._compute_zero_mass(), density)))

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return [self._compute_quantile(p) for p in probabilities]

    def _compute_quantile(self, p: TailProbability) -> Array:
        zero_mass, upper = self._compute_zero_mass(), p.upper < p.lower
        unit = self.amount.compute_mean() * np.maximum(self.buyers.compute_mean(), 1)
        sign, tail = -1 if upper else 1, partial(BetaPrimeDistribution.compute_tail, upper=upper)
        target = np.where(upper, p.upper, p.lower - zero_mass)

        def compute_residual(y: Array, indices: Array) -> tuple[Array, Array]:
            rows = indices.astype(np.intp)
            x = unit[rows] * np.exp(y)
            mass, density = take_rows(self, rows)._sum_over_buyers(x, tail, _compute_density)
            return sign * np.log(mass / target[rows]), x * density / mass

        (rows,) = (zero_mass < p.lower).nonzero()
        bound, result = np.full(rows.size, 600.0), np.where(self.is_proper(), 0.0, np.nan)
        roots = find_root(compute_residual, np.zeros(rows.size), -bound, bound, rows.astype(float))
        result[rows] = unit[rows] * np.exp(np.where(roots < 1 - bound, -np.inf, roots))
        return result

    def draw_sample(self, streams: Streams) -> Array:
        buyers, shape = self.buyers.draw_sample(streams), repeat_per_draw(self.shape, streams)
        total = samplers.draw_gamma(streams.spawn_child("spent"), buyers * shape) / shape
        return np.where(buyers == 0, 0.0, total) * self.amount.draw_sample(streams)


def _compute_density(distribution: BetaPrimeDistribution, x: Array) -> Array:
    return np.exp(distribution.compute_log_density(x))
