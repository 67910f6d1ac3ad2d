"""The beta-binomial distribution: successes in `trials` trials with a beta-distributed rate."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._distributions.base import CountDistribution, is_positive
from conjframe._distributions.families.beta import BetaDistribution
from conjframe._numerics.quantiles import beta_binomial
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams


@dataclass(frozen=True)
class BetaBinomialDistribution(CountDistribution):
    trials: Array
    alpha: Array
    beta: Array

    kernel: ClassVar[ModuleType] = beta_binomial

    def is_proper(self) -> Mask:
        return is_positive(self.alpha, self.beta) & (self.trials >= 0)

    def compute_mean(self) -> Array:
        return self.trials * (self.alpha / (self.alpha + self.beta))

    def compute_sd(self) -> Array:
        total = self.alpha + self.beta
        inflation = np.sqrt((total + self.trials) / (total + 1))
        return np.sqrt(self.compute_mean() * (self.beta / total)) * inflation

    def draw_sample(self, streams: Streams) -> Array:
        rate = samplers.draw_beta(streams, self.alpha, self.beta)
        return samplers.draw_binomial(streams.spawn_child("count"), self.trials, rate)

    def compute_mode(self) -> Array:
        """Return the mode, or the lower one if two values tie."""
        a, b = self.alpha - 1, self.beta - 1
        interior = np.clip(np.ceil((self.trials * a - b) / (a + b)), 0, self.trials)
        boundary = BetaDistribution(self.alpha, self.beta).compute_mode() * self.trials
        return np.where(a + b > 0, interior, boundary)


@dataclass(frozen=True)
class ShiftedBetaBinomial(CountDistribution):
    """The marked items in a finite population: `shift` observed plus `base` unobserved."""

    base: BetaBinomialDistribution
    shift: Array

    def is_proper(self) -> Mask:
        return self.base.is_proper()

    def compute_mean(self) -> Array:
        return self.shift + self.base.compute_mean()

    def compute_sd(self) -> Array:
        return self.base.compute_sd()

    def compute_mode(self) -> Array:
        return self.shift + self.base.compute_mode()

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return [self.shift + count for count in self.base.compute_quantiles(probabilities)]

    def compute_cdf_and_sf(self, k: Array) -> tuple[Array, Array]:
        return self.base.compute_cdf_and_sf(k - self.shift)

    def compute_log_pmf(self, k: Array) -> Array:
        return self.base.compute_log_pmf(k - self.shift)

    def draw_sample(self, streams: Streams) -> Array:
        return repeat_per_draw(self.shift, streams) + self.base.draw_sample(streams)

    def to_scipy(self, stats: Any) -> Any:
        return stats.betabinom(self.base.trials, self.base.alpha, self.base.beta, loc=self.shift)
