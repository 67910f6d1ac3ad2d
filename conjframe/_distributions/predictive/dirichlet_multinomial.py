"""The Dirichlet-multinomial distribution: counts per level with Dirichlet proportions."""

from dataclasses import dataclass

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._distributions.base import Distribution, Quantity, Univariate
from conjframe._distributions.families.dirichlet import DirichletDistribution
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Values


@dataclass(frozen=True)
class DirichletMultinomialDistribution(Distribution):
    """Factorized by level: each count is beta-binomial, given the remaining trials."""

    trials: Array
    proportions: DirichletDistribution

    def is_proper(self) -> Mask:
        return self.proportions.is_proper() & (self.trials >= 0)

    def get_marginals(self, of: Quantity) -> dict[str, Univariate]:
        marginals = self.proportions.get_level_marginals(of).items()
        return {k: BetaBinomialDistribution(self.trials, x.alpha, x.beta) for k, x in marginals}

    def _sort_levels(self) -> tuple[list[int], Array]:
        """Return the level indices sorted by label, and the sum of alpha over the later levels."""
        order = sorted(range(len(self.proportions.labels)), key=self.proportions.labels.__getitem__)
        return order, self.proportions.alpha[order[:0:-1]].cumsum(axis=0)[::-1]

    def compute_log_density(self, x: Array) -> Array:
        order, later_sums = self._sort_levels()
        remaining, total = self.trials, np.zeros(self.trials.shape)
        for level, beta in zip(order, later_sums, strict=False):
            conditional = BetaBinomialDistribution(remaining, self.proportions.alpha[level], beta)
            total += conditional.compute_log_density(x[level])
            remaining = remaining - x[level]
        return np.where(remaining == x[order[-1]], total, np.nan)

    def draw_quantities(self, streams: Streams, of: Quantity) -> Values:
        order, later_sums = self._sort_levels()
        labels, counts = self.proportions.labels, {}
        remaining = repeat_per_draw(self.trials, streams)
        for level, beta in zip(order, later_sums, strict=False):
            conditional = BetaBinomialDistribution(remaining, self.proportions.alpha[level], beta)
            counts[labels[level]] = conditional.draw_sample(streams.spawn_child(labels[level]))
            remaining = remaining - counts[labels[level]]
        counts[labels[order[-1]]] = remaining
        return {label: counts[label] for label in labels}
