"""The conjugate distribution of the shape and rate of a gamma likelihood, and its predictive.

Densities are in the dimensionless variables t = log(shape) and v = log(centre / mean).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Indices, Mask, Probabilities
from conjframe._core.domains import NON_NEGATIVE, Domain
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.derived.scaled import ScaledDistribution
from conjframe._distributions.families.inverse_gamma import InverseGammaDistribution
from conjframe._distributions.predictive.beta_prime import BetaPrimeDistribution
from conjframe._distributions.predictive.quadrature_mixture import Components, QuadratureMixture
from conjframe._distributions.priors.base import Prior
from conjframe._distributions.pseudo_sample import PseudoSampleDistribution, PseudoSampleMarginal
from conjframe._distributions.quadrature import FAR_TAIL, NESTED_BLOCK_SIZE, map_distinct_rows
from conjframe._distributions.rows import take_rows
from conjframe._numerics.integration.gauss_legendre import LogDensity
from conjframe._numerics.integration.trapezoid import marginalize_kernel
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.divergences import (
    compute_gamma_log_peak,
    compute_itakura_saito_divergence,
)
from conjframe._plan.fields import Field, Values


@dataclass(frozen=True)
class GammaShapeRateDistribution(PseudoSampleDistribution):
    divergence = compute_itakura_saito_divergence

    def is_proper(self) -> Mask:
        return super().is_proper() & is_positive(self.centre, self.count + 1 - self.power)

    def get_quantities(self) -> dict[str, Univariate]:
        mean = ScaledDistribution(_MeanMarginal(self), self.centre)
        rate = ScaledDistribution(_RateMarginal(self), 1 / self.centre)
        return {"mean": mean, "shape": _ShapeMarginal(self), "rate": rate}

    def compute_log_normalizer(self) -> Array:
        return _ShapeMarginal(self).compute_log_normalizer() - np.log(self.centre)

    def draw_all_quantities(self, streams: Streams) -> Values:
        shape, rows = _ShapeMarginal(self).draw_sample(streams), self.repeat_rows(streams)
        gamma = samplers.draw_gamma(streams.spawn_child("rate"), rows.count * shape + 1)
        rate = gamma / (rows.count * rows.centre)
        return {"mean": shape / rate, "shape": shape, "rate": rate}

    def build_predictive(self) -> _AmountPredictive:
        return _AmountPredictive(_ShapeMarginal(self))


def _compute_log_joint(t: Array, v: Array, count: Array, log_gap: Array, power: Array) -> Array:
    log_likelihood = compute_gamma_log_peak(t) - np.exp(t) * (log_gap + (np.expm1(v) - v))
    return count * log_likelihood + (2 - power) * t + v


def _approximate_log_shape(count: Array, log_gap: Array) -> Array:
    return np.log((0.5 + 0.5 * log_gap / (3 + log_gap) + 1 / count) / log_gap)


class _ShapeRateMarginal(PseudoSampleMarginal):
    @property
    def parameters(self) -> tuple[Array, Array, Array]:
        return self.joint.count, self.joint.log_gap, self.joint.power


class _ShapeMarginal(_ShapeRateMarginal):
    def build_log_density(self) -> LogDensity:
        def compute_kernel(t: Array, count: Array, log_gap: Array, power: Array) -> Array:
            """Integrate out the rate in closed form: given the shape, it is gamma distributed."""
            joint = _compute_log_joint(t, np.zeros(1), count, log_gap, power)
            return joint - compute_gamma_log_peak(t + np.log(count))

        return LogDensity(
            compute_kernel, self.parameters, _approximate_log_shape(*self.parameters[:2])
        )


class _RateMarginal(_ShapeRateMarginal):
    """The marginal distribution of rate * centre, whose logarithm is w."""

    block_size = NESTED_BLOCK_SIZE

    def build_log_density(self) -> LogDensity:
        def build_integrand(w: Array, *args: Array) -> LogDensity:
            start = np.maximum(w, -np.log1p(np.abs(w)))
            return LogDensity(lambda t, w, *p: _compute_log_joint(t, w - t, *p), (w, *args), start)

        start = _approximate_log_shape(*self.parameters[:2])
        return LogDensity(marginalize_kernel(build_integrand), self.parameters, start)


class _MeanMarginal(_ShapeRateMarginal):
    """The marginal distribution of mean / centre: given the shape, inverse gamma with mean 1."""

    block_size = NESTED_BLOCK_SIZE

    def build_log_density(self) -> LogDensity:
        def build_integrand(u: Array, count: Array, log_gap: Array, power: Array) -> LogDensity:
            start = _approximate_log_shape(count, log_gap + (np.expm1(-u) + u))
            return LogDensity(_compute_log_joint, (-u, count, log_gap, power), start)

        kernel = marginalize_kernel(build_integrand)
        return LogDensity(kernel, self.parameters, 0 * self.joint.count, is_smooth=False)

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        """Return quantiles of a mixture over the shape, which is faster than a double integral.

        Far tails, which the nodes do not cover, and nearly improper rows, for which the nodes are
        too sparse, use the double integral.
        """

        def compute_block(block: _MeanMarginal) -> Array:
            def build_conditional(t: Array, row: Indices) -> InverseGammaDistribution:
                total = block.joint.count[row] * np.exp(t)
                return InverseGammaDistribution(total + 1, total)

            nodes = _ShapeMarginal(block.joint).build_nodes(FAR_TAIL).prune_nodes(FAR_TAIL)
            components = Components.from_nodes(nodes, build_conditional, block.row_count)
            return np.array([components.compute_quantile(p, block) for p in probabilities])

        if min(map(min, probabilities)) < FAR_TAIL:
            return super().compute_quantiles(probabilities)
        result = map_distinct_rows(self, QuadratureMixture.block_size, compute_block)
        if (weak := np.flatnonzero(self.joint.count < self.joint.power + 0.5)).size:
            weak_rows = take_rows(self, weak)
            result[:, weak] = PseudoSampleMarginal.compute_quantiles(weak_rows, probabilities)
        return list(result)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        # The variance is infinite, because shapes below 1 / count have positive probability.
        return 1 + 0 * self.joint.count, np.nan * self.joint.count


@dataclass(frozen=True)
class _AmountPredictive(QuadratureMixture):
    mixing: _ShapeMarginal

    def build_component(self, t: Array, row: Indices) -> BetaPrimeDistribution:
        shape, count = np.exp(t), self.mixing.joint.count[row]
        scale = count * self.mixing.joint.centre[row]
        return BetaPrimeDistribution(shape, count * shape + 1, scale)

    def add_observation(self, x: Array) -> tuple[Self, Array]:
        joint, statistics = self.mixing.joint, (np.ones_like(x), x, np.zeros_like(x))
        updated = type(self)(_ShapeMarginal(joint.add_observations(*statistics)))
        return updated, joint.compute_log_evidence(*statistics) - np.log(x)

    def compute_mean(self) -> Array:
        return self.mixing.joint.centre

    def compute_sd(self) -> Array:
        return _MeanMarginal(self.mixing.joint).compute_sd()


class GammaShapeRate(Prior):
    """The conjugate distribution of the shape and rate of a gamma likelihood.

    The density is the likelihood of `count` pseudo-observations divided by shape ** power. It is
    proper when `count`, `centre` and `log_gap` are positive and count > power - 1. `of` is "mean"
    (the default: shape / rate, which has no finite sd), "shape" or "rate".

    Parameters
    ----------
    count : float, str or polars.Expr
        The number of pseudo-observations. Non-negative.
    centre : float, str or polars.Expr
        Their mean. Non-negative.
    log_gap : float, str or polars.Expr
        The log of their mean minus the mean of their logs: about 1 / (2 shape).
    power : float, str or polars.Expr, default 0
        The exponent of the divisor, from 0 to 2.

    Examples
    --------
    >>> round(cf.GammaShapeRate(count=10, centre=50, log_gap=0.1).mean(of="shape"), 2)
    6.64
    """

    distribution_type = GammaShapeRateDistribution
    parameters = (
        Field("count", NON_NEGATIVE),
        Field("centre", NON_NEGATIVE),
        Field("log_gap", NON_NEGATIVE),
        Field("power", Domain("from 0 to 2", 0.0, 2.0)),
    )

    def __init__(self, count: Data, centre: Data, log_gap: Data, power: Data = 0) -> None:
        super().__init__({"count": count, "centre": centre, "log_gap": log_gap, "power": power})
