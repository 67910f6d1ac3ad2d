"""The beta negative binomial distribution: failures before `successes`, at a beta rate."""

from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._distributions.base import CountDistribution, is_positive
from conjframe._numerics.quantiles import beta_negative_binomial
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams


@dataclass(frozen=True)
class BetaNegativeBinomialDistribution(CountDistribution):
    successes: Array
    alpha: Array
    beta: Array

    kernel: ClassVar[ModuleType] = beta_negative_binomial

    def is_proper(self) -> Mask:
        return is_positive(self.successes, self.alpha, self.beta)

    def compute_mean(self) -> Array:
        return np.where(self.alpha > 1, self.successes * (self.beta / (self.alpha - 1)), np.nan)

    def compute_sd(self) -> Array:
        a = self.alpha - 1
        dispersion = (1 + self.beta / a) * ((a + self.successes) / (a - 1))
        return np.where(a > 1, np.sqrt(self.compute_mean()) * np.sqrt(dispersion), np.nan)

    def draw_sample(self, streams: Streams) -> Array:
        log_numerator = samplers.draw_log_gamma(streams, self.beta)
        log_odds = log_numerator - samplers.draw_log_gamma(streams.spawn_child("alpha"), self.alpha)
        successes = repeat_per_draw(self.successes, streams)
        gammas = samplers.draw_gamma(streams.spawn_child("waits"), successes)
        return samplers.draw_poisson(streams.spawn_child("count"), gammas * np.exp(log_odds))
