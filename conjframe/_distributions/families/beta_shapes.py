"""The conjugate distribution of both shapes of a beta likelihood, and its predictive.

Densities are in t = log(alpha + beta) and u = log(alpha / beta). Neither variable can be integrated
out in closed form.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, log_expit, logit

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Indices, Mask
from conjframe._core.domains import NON_NEGATIVE, Domain
from conjframe._distributions import quadrature
from conjframe._distributions.base import Univariate
from conjframe._distributions.families.beta import BetaDistribution
from conjframe._distributions.predictive.quadrature_mixture import QuadratureMixture
from conjframe._distributions.priors.base import Prior
from conjframe._distributions.pseudo_sample import PseudoSampleDistribution, PseudoSampleMarginal
from conjframe._distributions.rows import take_rows
from conjframe._numerics.integration import gauss_legendre
from conjframe._numerics.integration.gauss_legendre import LogDensity, QuadratureRule, TailMass
from conjframe._numerics.integration.trapezoid import marginalize_kernel
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.divergences import (
    compute_gamma_log_peak,
    compute_softplus_divergence,
)
from conjframe._plan.fields import Field, Values


@dataclass(frozen=True)
class BetaShapesDistribution(PseudoSampleDistribution):
    divergence = compute_softplus_divergence

    def is_proper(self) -> Mask:
        return super().is_proper() & np.isfinite(self.centre + self.power)

    def get_quantities(self) -> dict[str, Univariate]:
        alpha, beta = _Alpha(self), _Alpha(replace(self, centre=-self.centre))
        mean, concentration = _BetaMean(self), _Concentration(self)
        return {"mean": mean, "alpha": alpha, "beta": beta, "concentration": concentration}

    def compute_log_normalizer(self) -> Array:
        return _Concentration(self).compute_log_normalizer()

    def draw_all_quantities(self, streams: Streams) -> Values:
        t, u = self.build_predictive().draw_mixing_points(streams)
        alpha, beta = np.exp(t) * expit([u, -u])
        return {"mean": expit(u), "alpha": alpha, "beta": beta, "concentration": np.exp(t)}

    def build_predictive(self) -> _ProportionPredictive:
        return _ProportionPredictive(_BetaMean(self))


def _compute_log_joint(t: Array, u: Array, *parameters: Array) -> Array:
    count, centre, log_gap, power = parameters
    log_mean, log_complement = log_expit(u), log_expit(-u)
    peaks = compute_gamma_log_peak(t + log_mean) + compute_gamma_log_peak(t + log_complement)
    peak = peaks - compute_gamma_log_peak(t)
    log_likelihood = peak - np.exp(t) * (log_gap + compute_softplus_divergence(centre, u))
    return np.asarray(count * log_likelihood + (1 - power) * (2 * t + log_mean + log_complement))


class _BetaShapesMarginal(PseudoSampleMarginal):
    block_size = quadrature.NESTED_BLOCK_SIZE

    def approximate_mode(self) -> tuple[Array, Array]:
        """Return the approximate mode of (t, u). With a low concentration, u is shrunk toward 0."""
        t = np.log((0.5 + 1 / self.joint.count) / self.joint.log_gap)
        return t, self.joint.centre * expit(t)


@dataclass(frozen=True)
class _ConditionalLogOdds(_BetaShapesMarginal):
    """The distribution of u, the log odds of the mean, given the log concentration `t`."""

    t: Array

    block_size = PseudoSampleMarginal.block_size

    def build_log_density(self) -> LogDensity:
        arrays, guess = (self.t, *self.joint.arrays), self.joint.centre * expit(self.t)
        return LogDensity(lambda u, t, *args: _compute_log_joint(t, u, *args), arrays, guess)


class _Concentration(_BetaShapesMarginal):
    def build_log_density(self) -> LogDensity:
        def build_integrand(t: Array, *arrays: Array) -> LogDensity:
            return _ConditionalLogOdds(BetaShapesDistribution(*arrays), t).build_log_density()

        kernel = marginalize_kernel(build_integrand)
        return LogDensity(kernel, self.joint.arrays, self.approximate_mode()[0])

    def build_joint_nodes(self, tail: TailMass, subdivisions: Indices | None) -> QuadratureRule:
        """Return nodes in (t, u). With t as the outer variable, both integrands are smooth."""
        counts = np.ones(self.row_count, np.intp) if subdivisions is None else subdivisions
        row, t, weight = self.build_nodes(tail, np.minimum(counts, 3))
        conditional = _ConditionalLogOdds(take_rows(self.joint, row), t)
        inner_tail = gauss_legendre.take_tail_mass(tail, row)
        outer, u, inner_weight = conditional.build_nodes(inner_tail, counts[row])
        return QuadratureRule(row[outer], np.array([t[outer], u]), weight[outer] * inner_weight)


class _BetaMean(_BetaShapesMarginal):
    def build_log_density(self) -> LogDensity:
        def build_integrand(u: Array, *arrays: Array) -> LogDensity:
            joint = BetaShapesDistribution(*arrays)
            offset = np.log1p(compute_softplus_divergence(joint.centre, u) / joint.log_gap)
            start = _BetaMean(joint).approximate_mode()[0] - offset
            return LogDensity(_compute_log_joint, (u, *arrays), start)

        kernel = marginalize_kernel(build_integrand)
        return LogDensity(kernel, self.joint.arrays, self.approximate_mode()[1], is_smooth=False)

    def build_nodes(self, tail: TailMass, subdivisions: Indices | None = None) -> QuadratureRule:
        row, (_, u), weight = _Concentration(self.joint).build_joint_nodes(tail, subdivisions)
        return QuadratureRule(row, u, weight)

    def get_moment_tail(self) -> TailMass:
        variance = expit(-np.abs(self.joint.centre)) * self.joint.log_gap
        return quadrature.compute_moment_tail(variance)

    def _mask_without_mode(self, result: Array) -> Array:
        """Return NaN where count <= power: the density then does not vanish at 0 and 1."""
        return np.where(self.joint.count > self.joint.power, result, np.nan)

    def compute_mode(self) -> Array:
        return self._mask_without_mode(super().compute_mode())

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        lower, upper = map(self._mask_without_mode, super().compute_hdi(level))
        return lower, upper

    def from_unconstrained(self, t: Array) -> Array:
        return np.asarray(expit(t))

    def to_unconstrained(self, x: Array) -> Array:
        return np.asarray(logit(np.clip(x, 0, 1)))

    @staticmethod
    def compute_log_jacobian(t: Array) -> Array:
        return np.asarray(log_expit(t) + log_expit(-t))


class _Alpha(_BetaShapesMarginal):
    def build_log_density(self) -> LogDensity:
        def compute_kernel(log_b: Array, log_a: Array, *arrays: Array) -> Array:
            return _compute_log_joint(np.logaddexp(log_a, log_b), log_a - log_b, *arrays)

        def build_integrand(log_a: Array, count: Array, centre: Array, *args: Array) -> LogDensity:
            start = log_a - centre * expit(log_a)
            return LogDensity(compute_kernel, (log_a, count, centre, *args), start)

        t, u = self.approximate_mode()
        return LogDensity(marginalize_kernel(build_integrand), self.joint.arrays, t + log_expit(u))


@dataclass(frozen=True)
class _ProportionPredictive(QuadratureMixture):
    """The predictive distribution of a proportion. Its nodes have the two coordinates (t, u)."""

    mixing: _BetaMean

    block_size = 24

    def is_proper(self) -> Mask:
        """Exclude centre <= -200: clipping nodes at -230 bounds the mean below by 1e-100."""
        return super().is_proper() & (self.mixing.joint.centre > -200)

    def build_nodes(self, tail: TailMass) -> QuadratureRule:
        return _Concentration(self.mixing.joint).build_joint_nodes(tail, self.count_subdivisions())

    def draw_mixing_points(self, streams: Streams) -> Array:
        t = _Concentration(self.mixing.joint).draw_unconstrained(streams)
        conditional = _ConditionalLogOdds(self.mixing.joint.repeat_rows(streams), t)
        return np.array([t, conditional.draw_unconstrained(streams.spawn_child("mean"))])

    def build_component(self, t: Array, row: Indices) -> BetaDistribution:
        return BetaDistribution(*np.exp(t[0]) * expit([t[1], -t[1]]))

    def add_observation(self, x: Array) -> tuple[Self, Array]:
        joint, u = self.mixing.joint, logit(x)
        statistics = np.ones_like(x), u, np.zeros_like(x)
        updated = type(self)(_BetaMean(joint.add_observations(*statistics)))
        return updated, joint.compute_log_evidence(*statistics) - _BetaMean.compute_log_jacobian(u)


class BetaShapes(Prior):
    """The conjugate distribution of the two shapes (alpha, beta) of a beta likelihood.

    The density is the likelihood of `count` pseudo-observations divided by (alpha * beta) ** power.
    It is proper when `count` and `log_gap` are positive. `of` is "mean" (the default), "alpha",
    "beta" or "concentration", which is alpha + beta.

    Parameters
    ----------
    count : float, str or polars.Expr
        The number of pseudo-observations. Non-negative.
    centre : float, str or polars.Expr
        Their mean log odds.
    log_gap : float, str or polars.Expr
        -log(G(x) + G(1 - x)), where G is their geometric mean: about 1 / (2 (alpha + beta)).
    power : float, str or polars.Expr, default 0
        The exponent of the divisor, from 0 to 1.

    Examples
    --------
    >>> round(cf.BetaShapes(count=10, centre=-1, log_gap=0.05).mean(), 3)
    0.29
    """

    distribution_type = BetaShapesDistribution
    parameters = (
        Field("count", NON_NEGATIVE),
        Field("centre"),
        Field("log_gap", NON_NEGATIVE),
        Field("power", Domain("from 0 to 1", 0.0, 1.0)),
    )

    def __init__(self, count: Data, centre: Data, log_gap: Data, power: Data = 0) -> None:
        super().__init__({"count": count, "centre": centre, "log_gap": log_gap, "power": power})
