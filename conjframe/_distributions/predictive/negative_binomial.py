"""The negative binomial distribution: a Poisson count whose mean is Gamma(shape, scale)."""

from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._distributions.base import CountDistribution, is_positive
from conjframe._numerics.quantiles import negative_binomial
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams


@dataclass(frozen=True)
class NegativeBinomialDistribution(CountDistribution):
    shape: Array
    scale: Array

    kernel: ClassVar[ModuleType] = negative_binomial

    def is_proper(self) -> Mask:
        return is_positive(self.shape) & (self.scale >= 0) & (self.scale < np.inf)

    def compute_mean(self) -> Array:
        return self.shape * self.scale

    def compute_sd(self) -> Array:
        return np.sqrt(self.compute_mean()) * np.sqrt(1 + self.scale)

    def draw_sample(self, streams: Streams) -> Array:
        mean = samplers.draw_gamma(streams, self.shape) * repeat_per_draw(self.scale, streams)
        return samplers.draw_poisson(streams.spawn_child("count"), mean)
