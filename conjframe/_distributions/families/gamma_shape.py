"""The conjugate distribution of a gamma shape at a known rate, and its predictive."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Indices, Mask
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.base import is_positive
from conjframe._distributions.families.gamma import GammaDistribution
from conjframe._distributions.predictive.quadrature_mixture import QuadratureMixture
from conjframe._distributions.priors.base import Prior
from conjframe._distributions.quadrature import MAX_PSEUDO_COUNT, QuadratureDistribution
from conjframe._numerics.integration.gauss_legendre import LogDensity
from conjframe._numerics.special import divergences
from conjframe._numerics.special.divergences import compute_exp_divergence, compute_gamma_log_peak
from conjframe._plan.fields import Field


@dataclass(frozen=True)
class GammaShapeDistribution(QuadratureDistribution):
    count: Array
    log_mean: Array

    def is_proper(self) -> Mask:
        is_valid = is_positive(self.count) & np.isfinite(self.log_mean)
        return is_valid & (self.count <= MAX_PSEUDO_COUNT)

    def get_strength(self) -> Array:
        return self.count

    def build_log_density(self) -> LogDensity:
        def compute_kernel(t: Array, count: Array, log_mean: Array) -> Array:
            return count * (compute_gamma_log_peak(t) - compute_exp_divergence(log_mean, t)) + t

        # The initial value approximates the inverse of the digamma function.
        guess = np.logaddexp(self.log_mean, -np.log(np.maximum(-self.log_mean, 2)))
        return LogDensity(compute_kernel, (self.count, self.log_mean), guess)

    def add_observations(self, count: Array, log_mean: Array) -> GammaShapeDistribution:
        centre = divergences.merge_means(self.count, self.log_mean, count, log_mean)
        return GammaShapeDistribution(self.count + count, centre)

    def compute_log_evidence(self, count: Array, log_mean: Array) -> Array:
        """Return the log marginal likelihood of `count` log amounts that all equal `log_mean`."""
        samples = self.count, self.log_mean, count, log_mean
        _, between_sum = divergences.merge_divergences(compute_exp_divergence, *samples)
        posterior = self.add_observations(count, log_mean)
        return posterior.compute_log_normalizer() - self.compute_log_normalizer() - between_sum


@dataclass(frozen=True)
class GammaShapePredictive(QuadratureMixture):
    """The distribution of a gamma variable with rate 1 and a shape distributed as `mixing`."""

    mixing: GammaShapeDistribution

    def build_component(self, t: Array, row: Indices) -> GammaDistribution:
        return GammaDistribution(np.exp(t), np.ones_like(t))

    def add_observation(self, x: Array) -> tuple[Self, Array]:
        one, log = np.ones_like(x), np.log(x)
        updated = type(self)(self.mixing.add_observations(one, log))
        return updated, self.mixing.compute_log_evidence(one, log) - log


class GammaShape(Prior):
    """The conjugate distribution of the shape of a gamma likelihood with a known rate.

    The density is proportional to (exp(shape * log_mean) / Gamma(shape)) ** count.

    Parameters
    ----------
    count : float, str or polars.Expr
        The number of pseudo-observations. Non-negative.
    log_mean : float, str or polars.Expr
        Their mean of log(rate * x).

    Examples
    --------
    >>> round(cf.GammaShape(count=10, log_mean=1).mean(), 3)
    3.253
    """

    distribution_type = GammaShapeDistribution
    parameters = (Field("count", NON_NEGATIVE), Field("log_mean"))

    def __init__(self, count: Data, log_mean: Data) -> None:
        super().__init__({"count": count, "log_mean": log_mean})
