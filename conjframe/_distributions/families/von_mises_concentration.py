"""The conjugate distribution of a von Mises concentration, and its predictive."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._core.domains import NON_NEGATIVE, Domain
from conjframe._distributions import quadrature
from conjframe._distributions.base import is_positive
from conjframe._distributions.circular import CircularDistribution
from conjframe._distributions.families.von_mises import compute_von_mises_log_pdf
from conjframe._distributions.priors.base import Prior
from conjframe._distributions.quadrature import FAR_TAIL, MAX_PSEUDO_COUNT, QuadratureDistribution
from conjframe._numerics.integration.gauss_legendre import LogDensity, argsort_by_row
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Field


@dataclass(frozen=True)
class ConcentrationDistribution(QuadratureDistribution):
    count: Array
    versine: Array

    def is_proper(self) -> Mask:
        return is_positive(self.count, self.versine) & (self.count <= MAX_PSEUDO_COUNT)

    def get_strength(self) -> Array:
        return self.count

    def build_log_density(self) -> LogDensity:
        def compute_kernel(t: Array, count: Array, versine: Array) -> Array:
            return count * compute_von_mises_log_pdf(versine, np.exp(t)) + t

        guess = np.log((self.count / 2 + 1) / (self.count * self.versine))
        return LogDensity(compute_kernel, (self.count, self.versine), guess)

    def add_observations(self, count: Array, versine_sum: Array) -> ConcentrationDistribution:
        total = self.count + count
        mean = np.minimum((self.count * self.versine + versine_sum) / total, 2)
        return ConcentrationDistribution(total, np.where(count > 0, mean, self.versine))

    def compute_log_evidence(self, count: Array, versine_sum: Array) -> Array:
        posterior = self.add_observations(count, versine_sum)
        return posterior.compute_log_normalizer() - self.compute_log_normalizer()


@dataclass(frozen=True)
class _ExactAnglePredictive(CircularDistribution):
    """A von Mises angle about `mu` whose concentration is distributed as `mixing`.

    The density is a ratio of two integrals, which is slow but accurate in the extreme tails.
    """

    mixing: ConcentrationDistribution

    def is_proper(self) -> Mask:
        return self.mixing.is_proper() & np.isfinite(self.mu)

    def approximate_concentration(self) -> Array:
        return 0.5 / self.mixing.versine

    def build_versine_density(self) -> tuple[Callable[..., Array], tuple[Array, ...]]:
        def log_density(versine: Array, *parameters: Array) -> Array:
            new, count, old, log_prior = map(np.ravel, np.broadcast_arrays(versine, *parameters))
            updated = ConcentrationDistribution(count, old).add_observations(np.ones_like(new), new)
            return np.asarray(updated.compute_log_normalizer() - log_prior).reshape(versine.shape)

        log_normalizer = self.mixing.compute_log_normalizer()
        return log_density, (self.mixing.count, self.mixing.versine, log_normalizer)

    def draw_sample(self, streams: Streams) -> Array:
        kappa = self.mixing.draw_sample(streams.spawn_child("belief"))
        return repeat_per_draw(self.mu, streams) + samplers.draw_von_mises(streams, kappa)


class ConcentrationPredictive(_ExactAnglePredictive):
    """The same distribution as a mixture over quadrature nodes, and exact in far tails."""

    def build_versine_density(self) -> tuple[Callable[..., Array], tuple[Array, ...]]:
        def log_density(versine: Array, kappa: Array, height: Array) -> Array:
            terms = (h * np.exp(-k * versine) for k, h in zip(kappa, height, strict=True))
            return np.asarray(np.log(sum(terms)))

        tail = quadrature.compute_moment_tail(self.mixing.versine)
        row, t, weight = self.mixing.build_nodes(tail).prune_nodes(tail)
        kappa, table = np.exp(t), argsort_by_row(row, t, self.mu.size)
        height = weight * np.exp(compute_von_mises_log_pdf(np.zeros(1), kappa))
        return log_density, (np.append(kappa, 0)[table], np.append(height, 0)[table])

    @property
    def _exact(self) -> _ExactAnglePredictive:
        return _ExactAnglePredictive(self.mu, self.mixing)

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        if min(map(min, probabilities)) < FAR_TAIL:
            return self._exact.compute_quantiles(probabilities)
        return super().compute_quantiles(probabilities)

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        above, below = super().compute_tails(x)
        far = np.flatnonzero(~(np.minimum(above, below) > FAR_TAIL))
        above[far], below[far] = self._exact[far].compute_tails(x[far])
        return above, below

    def compute_log_density(self, x: Array) -> Array:
        return self._exact.compute_log_density(x)


class VonMisesConcentration(Prior):
    """The conjugate distribution of the concentration kappa of angles with a known direction.

    The density is proportional to (exp(kappa (1 - versine)) / I0(kappa)) ** count.

    Parameters
    ----------
    count : float, str or polars.Expr
        The number of pseudo-observations. Non-negative.
    versine : float, str or polars.Expr
        Their mean of 1 - cos(angle - direction), from 0 to 2: about 1 / (2 kappa) when small.

    Examples
    --------
    >>> round(cf.VonMisesConcentration(count=20, versine=0.1).mean(), 3)
    5.813
    """

    distribution_type = ConcentrationDistribution
    parameters = (Field("count", NON_NEGATIVE), Field("versine", Domain("from 0 to 2", 0.0, 2.0)))

    def __init__(self, count: Data, versine: Data) -> None:
        super().__init__({"count": count, "versine": versine})
