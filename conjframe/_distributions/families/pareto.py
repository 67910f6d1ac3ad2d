"""The Pareto distribution, the conjugate prior of a uniform upper limit, and its predictive."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Mask, Probabilities, TailProbability
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.base import Univariate
from conjframe._distributions.predictive.lomax import LomaxDistribution
from conjframe._distributions.priors.base import Prior
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Field


@dataclass(frozen=True)
class ParetoDistribution(Univariate):
    """The distribution of scale + Lomax(shape, scale)."""

    shape: Array
    scale: Array

    def _to_lomax(self) -> LomaxDistribution:
        return LomaxDistribution(self.shape, self.scale)

    def is_proper(self) -> Mask:
        return self._to_lomax().is_proper()

    def compute_mean(self) -> Array:
        return self.scale + self._to_lomax().compute_mean()

    def compute_sd(self) -> Array:
        return self._to_lomax().compute_sd()

    def compute_mode(self) -> Array:
        return self.scale

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return [self.scale + excess for excess in self._to_lomax().compute_quantiles(probabilities)]

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        return self.scale, self.compute_quantiles([TailProbability.from_lower(level)])[0]

    def compute_prob_below(self, x: Array) -> Array:
        return self._to_lomax().compute_prob_below(x - self.scale)

    def compute_prob_above(self, x: Array) -> Array:
        return self._to_lomax().compute_prob_above(x - self.scale)

    def compute_log_density(self, x: Array) -> Array:
        return self._to_lomax().compute_log_density(x - self.scale)

    def draw_sample(self, streams: Streams) -> Array:
        return repeat_per_draw(self.scale, streams) + self._to_lomax().draw_sample(streams)

    def to_scipy(self, stats: Any) -> Any:
        return stats.pareto(self.shape, scale=self.scale)


@dataclass(frozen=True)
class ParetoUniformPredictive(Univariate):
    """Uniform(0, limit): flat up to `limit.scale`, then a Pareto tail of mass 1 / (shape + 1)."""

    limit: ParetoDistribution

    def is_proper(self) -> Mask:
        return self.limit.is_proper()

    def _compute_tail_mass(self) -> Array:
        return 1 / (self.limit.shape + 1)

    def _compute_flat_density(self) -> Array:
        return self.limit.shape * self._compute_tail_mass() / self.limit.scale

    def compute_mean(self) -> Array:
        return self.limit.compute_mean() / 2

    def compute_sd(self) -> Array:
        return np.asarray(np.hypot(self.limit.compute_sd(), self.compute_mean()) / np.sqrt(3))

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return [self._compute_quantile(p) for p in probabilities]

    def _compute_quantile(self, p: TailProbability) -> Array:
        tail_mass = self._compute_tail_mass()
        in_tail = self.limit.scale * (tail_mass / p.upper) ** (1 / self.limit.shape)
        return np.where(p.upper >= tail_mass, p.lower / self._compute_flat_density(), in_tail)

    def compute_prob_below(self, x: Array) -> Array:
        flat = self._compute_flat_density() * np.clip(x, 0, self.limit.scale)
        return np.asarray(flat + self._compute_tail_mass() * self.limit.compute_prob_below(x))

    def compute_prob_above(self, x: Array) -> Array:
        flat = self._compute_flat_density() * np.clip(self.limit.scale - x, 0, self.limit.scale)
        return np.asarray(flat + self._compute_tail_mass() * self.limit.compute_prob_above(x))

    def compute_log_density(self, x: Array) -> Array:
        logs = self.limit.compute_log_density(np.maximum(x, self.limit.scale))
        return np.where(x < 0, -np.inf, logs + np.log(self._compute_tail_mass()))

    def draw_sample(self, streams: Streams) -> Array:
        return self.limit.draw_sample(streams) * samplers.draw_uniform(streams.spawn_child("below"))


class Pareto(Prior):
    """The Pareto distribution of the upper limit of a uniform likelihood.

    Parameters
    ----------
    shape : float, str or polars.Expr
        The effective number of observations. Non-negative.
    scale : float, str or polars.Expr
        Their maximum, which is the lower bound of the support. Non-negative.

    Examples
    --------
    >>> cf.Pareto(3, 10).mean()
    15.0
    """

    distribution_type = ParetoDistribution
    parameters = (Field("shape", NON_NEGATIVE), Field("scale", NON_NEGATIVE))

    def __init__(self, shape: Data, scale: Data) -> None:
        super().__init__({"shape": shape, "scale": scale})
