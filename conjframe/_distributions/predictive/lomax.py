"""The Lomax distribution: an exponential variable whose rate is Gamma(shape, rate=scale)."""

from dataclasses import dataclass

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._distributions.base import Univariate, is_positive
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams


@dataclass(frozen=True)
class LomaxDistribution(Univariate):
    shape: Array
    scale: Array

    def is_proper(self) -> Mask:
        return is_positive(self.shape, self.scale)

    def compute_mean(self) -> Array:
        return np.where(self.shape > 1, self.scale / (self.shape - 1), np.nan)

    def compute_sd(self) -> Array:
        sd = self.compute_mean() * np.sqrt(self.shape / (self.shape - 2))
        return np.where(self.shape > 2, sd, np.nan)

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return [self.scale * np.expm1(-p.log_upper / self.shape) for p in probabilities]

    def _compute_log_sf(self, x: Array) -> Array:
        return -self.shape * np.log1p(np.maximum(x, 0) / self.scale)

    def compute_prob_below(self, x: Array) -> Array:
        return -np.expm1(self._compute_log_sf(x))

    def compute_prob_above(self, x: Array) -> Array:
        return np.exp(self._compute_log_sf(x))

    def compute_log_density(self, x: Array) -> Array:
        log_hazard = np.log(self.shape) - np.log(self.scale + x)
        return np.asarray(np.where(x < 0, -np.inf, self._compute_log_sf(x) + log_hazard))

    def draw_sample(self, streams: Streams) -> Array:
        rows = self.repeat_rows(streams)
        return rows.scale * np.expm1(-np.log(samplers.draw_uniform(streams)) / rows.shape)
