"""Hand-written baseline implementations of count distributions."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special as sp
from scipy import stats

from benchmarks.matrix.algebra import Value, exp, log, log1p, sqrt
from benchmarks.matrix.distributions import Beta, Distribution, SampleShape


@dataclass
class NegativeBinomial(Distribution):
    shape: Value
    scale: Value
    is_discrete = True

    def mean(self) -> Value:
        return self.shape * self.scale

    def sd(self) -> Value:
        return sqrt(self.mean() * (1 + self.scale))

    def ppf(self, p: float) -> Value:
        return stats.nbinom.ppf(p, self.shape, 1 / (1 + self.scale))

    def cdf(self, x: Value) -> Value:
        return 1 - self.sf(x)

    def sf(self, x: Value) -> Value:
        return np.where(x < 0, 1, sp.betainc(x + 1, self.shape, self.scale / (1 + self.scale)))

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        return self.sf(x - 1), sp.betainc(self.shape, x + 1, 1 / (1 + self.scale))

    def logpdf(self, x: Value) -> Value:
        log_coefficient = -sp.betaln(self.shape, x + 1) - log(self.shape + x)
        return log_coefficient + x * log(self.scale) - (self.shape + x) * log1p(self.scale)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return rng.poisson(rng.standard_gamma(self.shape, size) * self.scale)


@dataclass
class TabulatedCount(Distribution):
    """A beta mixture of a count distribution.

    The CDF is accumulated from the ratios of successive probabilities, which is much faster than
    the generic methods of scipy.stats.
    """

    n: Value
    a: Value
    b: Value
    #: The lower bound of the support.
    offset: Value = 0
    is_discrete = True

    def _tabulate_cdf(self, max_count: int) -> np.ndarray:
        """Return a table whose row k is P(X - offset < k)."""
        first_pmf = exp(self.logpdf(self.offset))
        ratios = self._compute_pmf_ratio(np.arange(max_count, dtype=np.float64)[:, None])
        return np.vstack(
            [0 * first_pmf, np.vstack([first_pmf, ratios]).cumprod(axis=0).cumsum(axis=0)]
        )

    def _compute_quantiles(self, *probabilities: float) -> list[Value]:
        max_count = int(np.max(self.mean() - self.offset + 3 * self.sd())) + 1
        while (cdfs := self._tabulate_cdf(max_count))[-1].min() < max(probabilities):
            max_count *= 2
        return [self.offset + (cdfs[1:] < p * (1 - 1e-12)).sum(axis=0) for p in probabilities]

    def ppf(self, p: float) -> Value:
        return self._compute_quantiles(p)[0]

    def compute_interval(self, level: float) -> tuple[Value, Value]:
        return tuple(self._compute_quantiles((1 - level) / 2, (1 + level) / 2))

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        k = np.floor(x - self.offset + 0 * self.a).astype(int)
        cdfs, row_indices = self._tabulate_cdf(max(k.max(), 0)), np.arange(len(k))
        return 1 - cdfs[k.clip(0), row_indices], cdfs[(k + 1).clip(0), row_indices]

    def cdf(self, x: Value) -> Value:
        return self.compute_tails(x)[1]


class BetaBinomial(TabulatedCount):
    def mean(self) -> Value:
        return self.offset + self.n * self.a / (self.a + self.b)

    def sd(self) -> Value:
        return Beta(self.a, self.b).sd() * sqrt(self.n * (self.a + self.b + self.n))

    def _compute_pmf_ratio(self, k: Value) -> Value:
        remaining = np.maximum(self.n - k, 0)
        return remaining / (k + 1) * (self.a + k) / (self.b + np.maximum(remaining - 1, 0))

    def logpdf(self, x: Value) -> Value:
        k, n = x - self.offset, self.n
        log_coefficient = -log(n + 1) - sp.betaln(k + 1, n - k + 1)
        return log_coefficient + sp.betaln(self.a + k, self.b + n - k) - sp.betaln(self.a, self.b)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.offset + rng.binomial(np.int64(self.n), rng.beta(self.a, self.b, size))


class BetaNegativeBinomial(TabulatedCount):
    def mean(self) -> Value:
        return self.n * self.b / (self.a - 1)

    def sd(self) -> Value:
        n, a, b = self.n, self.a, self.b
        return sqrt(n * b * (n + a - 1) * (a + b - 1) / (a - 2)) / (a - 1)

    def _compute_pmf_ratio(self, k: Value) -> Value:
        return (self.n + k) / (k + 1) * (self.b + k) / (self.a + self.b + self.n + k)

    def logpdf(self, x: Value) -> Value:
        log_coefficient = -sp.betaln(self.n, x + 1) - log(self.n + x)
        return log_coefficient + sp.betaln(self.a + self.n, self.b + x) - sp.betaln(self.a, self.b)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return rng.negative_binomial(self.n, rng.beta(self.a, self.b, size))
