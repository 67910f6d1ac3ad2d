"""Integration scales: the change of variable under which a distribution is integrated.

With a shape below 1, much of the mass can be closer to 0 or 1 than floats can resolve. The log and
log-odds scales preserve the order of those values. The default scale is the identity.
"""

from functools import singledispatch
from typing import Any

import numpy as np
from scipy.special import expit

from conjframe._core.arrays import Array, Probabilities
from conjframe._distributions.base import CountDistribution, Univariate
from conjframe._distributions.derived.transformed import ExponentiatedDistribution
from conjframe._distributions.families.beta import BetaDistribution
from conjframe._distributions.families.gamma import GammaDistribution
from conjframe._distributions.families.inverse_gamma import InverseGammaPower
from conjframe._distributions.rows import take_rows
from conjframe._numerics.quantiles import beta
from conjframe._numerics.special.incomplete import compute_incomplete_beta

# exp overflows soon after this, so tails beyond it are extrapolated as power laws.
_MAX_LOG = 600.0


class IntegrationScale:
    """The identity scale. A point t on a scale represents the value `to_value(t)`."""

    is_discrete = False

    def to_value(self, t: Array) -> Array:
        return t

    def apply_affine(self, t: Array, factor: Array, shift: Array | None = None) -> Array:
        """Return the point that represents factor * to_value(t) + shift."""
        return t * factor if shift is None else t * factor + shift

    def compute_quantiles(self, distribution: Any, probabilities: Probabilities) -> Array:
        return np.array(distribution.compute_quantiles(probabilities))

    def compute_cdf(self, distribution: Any, t: Array) -> Array:
        return np.asarray(distribution.compute_prob_below(t))


class JitteredScale(IntegrationScale):
    """The scale of a count plus Uniform(0, 1) jitter, which breaks ties at random."""

    is_discrete = True

    def compute_quantiles(self, distribution: Any, probabilities: Probabilities) -> Array:
        counts = super().compute_quantiles(distribution, probabilities)
        cdfs = np.array([distribution.compute_prob_below(k) for k in (*counts, *(counts + 1))])
        below, at_most = cdfs.reshape(2, *counts.shape)
        target = np.array([[p.lower] for p in probabilities])
        fractions: Array = np.nan_to_num((target - below) / (at_most - below))
        return np.asarray(counts + fractions.clip(0, 1))

    def compute_cdf(self, distribution: Any, t: Array) -> Array:
        count = np.floor(t)
        below = distribution.compute_prob_below(count)
        mass = distribution.compute_prob_below(count + 1) - below
        return np.asarray(below + (t - count) * mass)


class LogScale(IntegrationScale):
    def to_value(self, t: Array) -> Array:
        return np.asarray(np.exp(t))

    def from_value(self, x: Array) -> Array:
        return np.asarray(np.log(np.maximum(x, 0)))

    def apply_factor(self, t: Array, factor: Array) -> Array:
        return np.asarray(t + np.log(factor))

    def apply_affine(self, t: Array, factor: Array, shift: Array | None = None) -> Array:
        if shift is None or not shift.any():
            return self.apply_factor(t, factor)
        points = self.from_value(self.to_value(t) * factor + shift)
        return points if shift.all() else np.where(shift == 0, self.apply_factor(t, factor), points)

    def compute_direct_quantiles(self, distribution: Any, probabilities: Probabilities) -> Array:
        return np.asarray(np.log(distribution.compute_quantiles(probabilities)))

    def compute_direct_cdf(self, distribution: Any, t: Array) -> Array:
        return np.asarray(distribution.compute_prob_below(np.exp(t)))

    def compute_quantiles(self, distribution: Any, probabilities: Probabilities) -> Array:
        points = self.compute_direct_quantiles(distribution, probabilities)
        if (far := np.abs(points) > _MAX_LOG).any():
            indices, rows = far.nonzero()
            side = np.sign(points[far])
            tail, decay = self._fit_power_tail(take_rows(distribution, rows), side)
            target = np.array(probabilities)[indices, (side > 0).astype(np.intp)]
            points[far] = side * (_MAX_LOG + np.log(tail / target) / decay)
        return points

    def compute_cdf(self, distribution: Any, t: Array) -> Array:
        below = self.compute_direct_cdf(distribution, t)
        (far,) = (np.abs(t) > _MAX_LOG).nonzero()
        if far.size:
            tail, decay = self._fit_power_tail(take_rows(distribution, far), np.sign(t[far]))
            tail = np.where(tail > 1e-14, tail * np.exp(decay * (_MAX_LOG - np.abs(t[far]))), 0.0)
            below[far] = np.where(t[far] > 0, 1 - tail, tail)
        return below

    def _fit_power_tail(self, distribution: Any, side: Array) -> tuple[Array, Array]:
        """Return the mass beyond side * `_MAX_LOG` and its log decay rate, NaN if unresolvable."""
        cdfs = (self.compute_direct_cdf(distribution, side * _MAX_LOG / k) for k in (1, 2))
        tail, inner = (np.abs((side > 0) - cdf) for cdf in cdfs)
        log_ratio = np.log(inner / tail)
        return tail, np.where(log_ratio > 1e-8, log_ratio / (_MAX_LOG / 2), np.nan)


class LogOddsScale(LogScale):
    def to_value(self, t: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-t)))

    def from_value(self, x: Array) -> Array:
        x = np.clip(x, 0, 1)
        return np.asarray(np.log(x / (1 - x)))

    def apply_factor(self, t: Array, factor: Array) -> Array:
        remainder = np.maximum(1 + (1 - factor) * np.exp(np.minimum(t, _MAX_LOG)), 0)
        points = t - np.log(remainder / factor)
        return np.asarray(np.where(factor < 1, np.minimum(points, self.from_value(factor)), points))

    def compute_direct_quantiles(self, distribution: Any, probabilities: Probabilities) -> Array:
        a, b = distribution.alpha, distribution.beta
        odds = beta.compute_beta_prime_quantiles(a, b, probabilities)
        return np.asarray(np.log(odds))

    def compute_direct_cdf(self, distribution: Any, t: Array) -> Array:
        return compute_incomplete_beta(expit(t), expit(-t), distribution.alpha, distribution.beta)


class ExponentScale(LogScale):
    """The log scale of an exponentiated distribution, whose quantiles can overflow."""

    def compute_quantiles(self, distribution: Any, probabilities: Probabilities) -> Array:
        logs = distribution.base.compute_quantiles(probabilities)
        return np.asarray(logs + np.log(distribution.parameter))

    def compute_cdf(self, distribution: Any, t: Array) -> Array:
        return np.asarray(distribution.base.compute_prob_below(t - np.log(distribution.parameter)))


@singledispatch
def get_integration_scale(distribution: Univariate) -> IntegrationScale:
    return IntegrationScale()


get_integration_scale.register(BetaDistribution, lambda _: LogOddsScale())
get_integration_scale.register(GammaDistribution, lambda _: LogScale())
get_integration_scale.register(InverseGammaPower, lambda _: LogScale())
get_integration_scale.register(ExponentiatedDistribution, lambda _: ExponentScale())
get_integration_scale.register(CountDistribution, lambda _: JitteredScale())
