"""Distributions on the circle that are symmetric about a mean direction, in radians.

Each is treated as a distribution on the interval [mu - pi, mu + pi]. The bounds of a credible
interval are therefore ordered, but may lie outside [-pi, pi].
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from conjframe._core.arrays import Array, Mask, Probabilities, TailProbability
from conjframe._distributions.base import SymmetricDistribution
from conjframe._distributions.quadrature import QuadratureDistribution, compute_moment_tail
from conjframe._numerics.integration.gauss_legendre import LogDensity, Peak, TailMass


def compute_versine(angle: Array) -> Array:
    """Return 1 - cos(angle) without cancellation."""
    half: Array = np.sin(angle / 2)
    return 2 * half**2


@dataclass(frozen=True)
class AngularDistanceDistribution(QuadratureDistribution):
    """An angle's absolute deviation from its mean direction, with t = log tan(distance / 2)."""

    angle: CircularDistribution

    def is_proper(self) -> Mask:
        return self.angle.is_proper()

    def build_log_density(self) -> LogDensity:
        versine_density, parameters = self.angle.build_versine_density()

        def compute_kernel(t: Array, *parameters: Array) -> Array:
            return versine_density(2 * expit(2 * t), *parameters) + self.compute_log_jacobian(t)

        guess = -np.log1p(4 * self.angle.approximate_concentration()) / 2
        return LogDensity(compute_kernel, parameters, guess, is_smooth=False)

    def get_moment_tail(self) -> TailMass:
        return compute_moment_tail(1 / self.angle.approximate_concentration())

    def compute_log_integral(self, density: LogDensity, peak: Peak) -> Array:
        """Return log(1 / 2): the kernel is one half of a normalized, symmetric density."""
        return np.asarray(0 * peak.height - np.log(2))

    def from_unconstrained(self, t: Array) -> Array:
        return 2 * np.arctan(np.exp(t))

    def to_unconstrained(self, x: Array) -> Array:
        return np.where(x >= np.pi, np.inf, np.log(np.tan(x / 2)))

    @staticmethod
    def compute_log_jacobian(t: Array) -> Array:
        return -np.log(np.cosh(t))


@dataclass(frozen=True)
class CircularDistribution(SymmetricDistribution):
    """A symmetric distribution about `mu`. At concentration 0 only the density and draws exist."""

    mu: Array

    @abstractmethod
    def approximate_concentration(self) -> Array:
        """Return the approximate concentration of the closest von Mises distribution."""

    @abstractmethod
    def build_versine_density(self) -> tuple[Callable[..., Array], tuple[Array, ...]]:
        """Return the log density as a function of versine(x - mu), and its remaining arguments."""

    def compute_mean(self) -> Array:
        return np.where(self.approximate_concentration() > 0, self.mu, np.nan)

    def compute_sd(self) -> Array:
        """Return the root mean square of the angular distance from `mu`."""
        return np.hypot(*AngularDistanceDistribution(self).moments) + 0 * self.compute_mean()

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        folded = {p: TailProbability(abs(p.lower - p.upper), 2 * min(p)) for p in probabilities}
        distinct = list({q for q in folded.values() if q.lower > 0})
        values = AngularDistanceDistribution(self).compute_quantiles(distinct) if distinct else []
        radii, mean = dict(zip(distinct, values, strict=True)), self.compute_mean()
        return [mean + np.sign(p.lower - p.upper) * radii.get(folded[p], 0) for p in probabilities]

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        offset = x - self.compute_mean()
        outside = np.isfinite(offset) & (np.abs(offset) > np.pi)
        offset = np.where(outside, np.arctan2(np.sin(offset), np.cos(offset)), offset)
        tail = AngularDistanceDistribution(self).compute_prob_above(np.abs(offset)) / 2
        return np.where(offset > 0, tail, 1 - tail), np.where(offset > 0, 1 - tail, tail)

    def compute_prob_below(self, x: Array) -> Array:
        return self.compute_tails(x)[1]

    def compute_prob_above(self, x: Array) -> Array:
        return self.compute_tails(x)[0]

    def compute_log_density(self, x: Array) -> Array:
        versine_density, parameters = self.build_versine_density()
        return versine_density(compute_versine(x - self.mu), *parameters)
