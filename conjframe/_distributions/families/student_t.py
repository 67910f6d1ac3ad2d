"""Student's t distribution: a normal mean or observation with an unknown variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._distributions.base import SymmetricDistribution, is_positive
from conjframe._numerics.quantiles import student_t
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams


@dataclass(frozen=True)
class StudentTDistribution(SymmetricDistribution):
    df: Array
    centre: Array
    scale: Array

    def is_proper(self) -> Mask:
        return is_positive(self.df, self.scale) & np.isfinite(self.centre)

    def compute_mean(self) -> Array:
        return np.where(self.df > 1, self.centre, np.nan)

    def compute_sd(self) -> Array:
        return np.where(self.df > 2, self.scale * np.sqrt(self.df / (self.df - 2)), np.nan)

    def compute_median(self) -> Array:
        return self.centre

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        quantiles = student_t.compute_quantiles(self.df, probabilities)
        return [self.centre + self.scale * t for t in quantiles]

    def compute_prob_below(self, x: Array) -> Array:
        return student_t.compute_cdf((x - self.centre) / self.scale, self.df)

    def compute_prob_above(self, x: Array) -> Array:
        return student_t.compute_sf((x - self.centre) / self.scale, self.df)

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        smaller = student_t.compute_sf(np.abs(x - self.centre) / self.scale, self.df)
        above = x > self.centre
        return np.where(above, smaller, 1 - smaller), np.where(above, 1 - smaller, smaller)

    def compute_log_density(self, x: Array) -> Array:
        t = (x - self.centre) / self.scale
        return student_t.compute_log_density(t, self.df) - np.log(self.scale)

    def draw_sample(self, streams: Streams) -> Array:
        """Draw with the same gamma variate as the variance's distribution, for a joint sample."""
        rows, z = self.repeat_rows(streams), samplers.draw_normal(streams.spawn_child("t"))
        precision = samplers.draw_gamma(streams, self.df / 2) / (rows.df / 2)
        return np.asarray(rows.centre + rows.scale * z / np.sqrt(precision))

    def to_scipy(self, stats: Any) -> Any:
        return stats.t(self.df, self.centre, self.scale)
