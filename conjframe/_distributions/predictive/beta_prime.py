"""The beta prime distribution: the predictive of a gamma observation with a gamma rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._distributions.base import Univariate, is_positive
from conjframe._numerics.quantiles import beta
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams


@dataclass(frozen=True)
class BetaPrimeDistribution(Univariate):
    """The distribution of scale * Gamma(a) / Gamma(b)."""

    a: Array
    b: Array
    scale: Array

    def is_proper(self) -> Mask:
        return is_positive(self.a, self.b, self.scale)

    def compute_mean(self) -> Array:
        return np.where(self.b > 1, self.scale * (self.a / (self.b - 1)), np.nan)

    def compute_sd(self) -> Array:
        squared_cv = (self.a + self.b - 1) / (self.a * (self.b - 2))
        return np.where(self.b > 2, self.compute_mean() * np.sqrt(squared_cv), np.nan)

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        quantiles = beta.compute_beta_prime_quantiles(self.a, self.b, probabilities)
        return [self.scale * x for x in quantiles]

    def compute_prob_below(self, x: Array) -> Array:
        return beta.compute_beta_prime_cdf(x / self.scale, self.a, self.b)

    def compute_prob_above(self, x: Array) -> Array:
        return beta.compute_beta_prime_sf(x / self.scale, self.a, self.b)

    def compute_log_density(self, x: Array) -> Array:
        # Use whichever of p and 1 - p is closer to 0, where floats have more precision.
        odds, is_low = x / self.scale, x < self.scale
        p = np.where(is_low, odds, 1.0) / (1 + odds)
        shapes = np.where(is_low, self.a, self.b), np.where(is_low, self.b, self.a)
        logs = beta.compute_log_density(p, *shapes) - 2 * np.log1p(odds) - np.log(self.scale)
        return np.where(odds < 0, -np.inf, logs)

    def draw_sample(self, streams: Streams) -> Array:
        log_numerator = samplers.draw_log_gamma(streams, self.a)
        log_denominator = samplers.draw_log_gamma(streams.spawn_child("rate"), self.b)
        return repeat_per_draw(self.scale, streams) * np.exp(log_numerator - log_denominator)

    def to_scipy(self, stats: Any) -> Any:
        return stats.betaprime(self.a, self.b, scale=self.scale)
