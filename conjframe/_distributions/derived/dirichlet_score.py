"""The distribution of a weighted sum of Dirichlet proportions, such as a mean rating."""

from dataclasses import dataclass

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._distributions.base import Univariate, is_positive
from conjframe._numerics.quantiles import dirichlet_sum
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams
from conjframe._runtime.blocks import apply_to_distinct

_BLOCK_SIZE = 2048


@dataclass(frozen=True)
class ScoreDistribution(Univariate):
    """The distribution of sum(values * p) for p ~ Dirichlet(alpha). `alpha` is (levels, rows)."""

    alpha: Array
    values: tuple[float, ...]

    @property
    def _score_column(self) -> Array:
        return np.array(self.values, np.float64)[:, None]

    def is_proper(self) -> Mask:
        return is_positive(*self.alpha)

    def get_strength(self) -> Array:
        return np.asarray(self.alpha.sum(axis=0))

    def _average_levels(self, per_level: Array) -> Array:
        return np.asarray((self.alpha * per_level).sum(axis=0) / self.get_strength())

    def compute_mean(self) -> Array:
        return self._average_levels(self._score_column).clip(min(self.values), max(self.values))

    def compute_sd(self) -> Array:
        variance = self._average_levels((self._score_column - self.compute_mean()) ** 2)
        return np.sqrt(variance / (self.get_strength() + 1))

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        if len(set(self.values)) == 1 or not probabilities:
            return [self.compute_mean() for _ in probabilities]

        def compute_block(alpha: Array) -> Array:
            scores = self._score_column
            quantiles = [dirichlet_sum.compute_quantile(scores, alpha, p) for p in probabilities]
            return np.array(quantiles)

        return list(apply_to_distinct(compute_block, self.alpha, _BLOCK_SIZE))

    def _compute_cdf_sf_density(self, x: Array) -> Array:
        def compute_block(rows: Array) -> Array:
            return dirichlet_sum.compute_tails_and_density(self._score_column - rows[0], rows[1:])

        return apply_to_distinct(compute_block, np.vstack([x, self.alpha]), _BLOCK_SIZE)

    def compute_prob_below(self, x: Array) -> Array:
        # The inequality is strict, which matters when all `values` are equal.
        return np.asarray(self._compute_cdf_sf_density(x)[0] * (x > min(self.values)))

    def compute_prob_above(self, x: Array) -> Array:
        return np.asarray(self._compute_cdf_sf_density(x)[1])

    def compute_log_density(self, x: Array) -> Array:
        return np.asarray(np.log(self._compute_cdf_sf_density(x)[2]))

    def draw_sample(self, streams: Streams) -> Array:
        children = map(streams.spawn_child, range(len(self.alpha)))
        logs = np.array([*map(samplers.draw_log_gamma, children, self.alpha, strict=True)])
        return ScoreDistribution(np.exp(logs - logs.max(axis=0)), self.values).compute_mean()
