"""A distribution multiplied by a positive factor, so that quadrature can be dimensionless."""

from dataclasses import dataclass

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._distributions.base import Univariate
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams


@dataclass(frozen=True)
class ScaledDistribution(Univariate):
    base: Univariate
    factor: Array

    def is_proper(self) -> Mask:
        return self.base.is_proper()

    def compute_mean(self) -> Array:
        return self.base.compute_mean() * self.factor

    def compute_sd(self) -> Array:
        return self.base.compute_sd() * self.factor

    def compute_mode(self) -> Array:
        return self.base.compute_mode() * self.factor

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return [quantile * self.factor for quantile in self.base.compute_quantiles(probabilities)]

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        lower, upper = self.base.compute_hdi(level)
        return lower * self.factor, upper * self.factor

    def compute_prob_below(self, x: Array) -> Array:
        return self.base.compute_prob_below(x / self.factor)

    def compute_prob_above(self, x: Array) -> Array:
        return self.base.compute_prob_above(x / self.factor)

    def compute_tail(self, x: Array, *, upper: bool) -> Array:
        return self.base.compute_tail(x / self.factor, upper=upper)

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        return self.base.compute_tails(x / self.factor)

    def compute_log_density(self, x: Array) -> Array:
        return self.base.compute_log_density(x / self.factor) - np.log(self.factor)

    def draw_sample(self, streams: Streams) -> Array:
        return self.base.draw_sample(streams) * repeat_per_draw(self.factor, streams)
