"""The inverse gamma distribution, for a variance or a mean duration, and its powers."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Mask, Probabilities, TailProbability
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.base import JointDistribution, Univariate, is_positive
from conjframe._distributions.families.gamma import GammaDistribution
from conjframe._distributions.priors.base import Prior
from conjframe._numerics.quantiles import gamma
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.log_gamma import compute_log_rising
from conjframe._plan.fields import Field, Values


@dataclass(frozen=True)
class InverseGammaPower(Univariate):
    """The distribution of (scale / G) ** power, for G ~ Gamma(shape, rate=1) and power > 0."""

    shape: Array
    scale: Array
    power: Any

    def is_proper(self) -> Mask:
        return is_positive(self.shape, self.scale)

    def _from_gamma(self, values: Array) -> Array:
        return np.asarray((self.scale / values) ** self.power)

    def _to_gamma(self, x: Array) -> Array:
        return np.asarray(self.scale / np.where(x <= 0, 0.0, x) ** (1 / self.power))

    def compute_mean(self) -> Array:
        excess = np.where(self.shape > self.power, self.shape - self.power, np.nan)
        log_mean = self.power * np.log(self.scale) - compute_log_rising(excess, self.power)
        return np.asarray(np.exp(log_mean))

    def compute_log_moment_ratio(self) -> Array:
        """Return log(E[x^2] / E[x]^2), a second difference of log gamma.

        For a large shape, an asymptotic series avoids cancellation.
        """
        h = self.power
        x = np.where(self.shape > 2 * h, self.shape - h, np.nan)
        r = 1 / x
        trigamma = r * (1 + r * (1 / 2 + r * (1 / 6 - r * r / 30)))
        series = h**2 * trigamma + h**4 * r**3 * (2 + r * (3 + 2 * r)) / 12 + h**6 * r**5 / 15
        direct = compute_log_rising(x, h) - compute_log_rising(x - h, h)
        return np.where(x > 200 * np.maximum(h, 1), series, direct)

    def compute_sd(self) -> Array:
        return self.compute_mean() * np.sqrt(np.expm1(self.compute_log_moment_ratio()))

    def compute_mode(self) -> Array:
        return self._from_gamma(self.shape + self.power)

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        complements = [TailProbability(p.upper, p.lower) for p in probabilities]
        return [self._from_gamma(g) for g in gamma.compute_quantiles(self.shape, complements)]

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        find_hdi = gamma.solve_rowwise_hdi if np.ndim(self.power) else gamma.compute_hdi
        lower, upper = find_hdi(self.shape, level, -self.power)
        return self._from_gamma(upper), self._from_gamma(lower)

    def compute_prob_below(self, x: Array) -> Array:
        return gamma.compute_sf(self._to_gamma(x), self.shape)

    def compute_prob_above(self, x: Array) -> Array:
        return gamma.compute_cdf(self._to_gamma(x), self.shape)

    def compute_log_density(self, x: Array) -> Array:
        g = self._to_gamma(x)
        logs = gamma.compute_log_density(g, self.shape) + np.log(g / self.power) - np.log(x)
        return np.asarray(np.where((g == 0) | (g == np.inf), -np.inf, logs))

    def draw_sample(self, streams: Streams) -> Array:
        return self.repeat_rows(streams)._from_gamma(samplers.draw_gamma(streams, self.shape))

    def to_scipy(self, stats: Any) -> Any:
        return stats.gengamma(self.shape, -1 / self.power, scale=self.scale**self.power)


@dataclass(frozen=True)
class SigmaDistribution(InverseGammaPower):
    """The distribution of a standard deviation whose square is inverse gamma."""

    power: Any = field(default=0.5, kw_only=True)


@dataclass(frozen=True)
class InverseGammaDistribution(InverseGammaPower):
    power: Any = field(default=1.0, kw_only=True)

    def get_strength(self) -> Array:
        return self.shape

    def to_reciprocal(self) -> GammaDistribution:
        return GammaDistribution(self.shape, self.scale)

    def get_variance_quantities(self) -> dict[str, Univariate]:
        """Return the distributions of the variance, the standard deviation and the precision."""
        variance = InverseGammaDistribution(self.shape, self.scale)
        sigma = SigmaDistribution(self.shape, self.scale)
        return {"variance": variance, "sigma": sigma, "precision": self.to_reciprocal()}

    def compute_mean(self) -> Array:
        return np.where(self.shape > 1, self.scale / (self.shape - 1), np.nan)

    def compute_sd(self) -> Array:
        return np.where(self.shape > 2, self.compute_mean() / np.sqrt(self.shape - 2), np.nan)

    def to_scipy(self, stats: Any) -> Any:
        return stats.invgamma(self.shape, scale=self.scale)


@dataclass(frozen=True)
class GammaRateDistribution(JointDistribution, GammaDistribution):
    """The distribution of the rate and the mean of a gamma likelihood with `known_shape`."""

    known_shape: Array

    def get_quantities(self) -> dict[str, Univariate]:
        mean = InverseGammaDistribution(self.shape, self.rate * self.known_shape)
        return {"rate": GammaDistribution(self.shape, self.rate), "mean": mean}


class InverseGamma(Prior):
    """The distribution of a variance, or any value whose reciprocal is Gamma(shape, rate=scale).

    Parameters
    ----------
    shape : float, str or polars.Expr
        The shape parameter. Non-negative.
    scale : float, str or polars.Expr
        The scale parameter. Non-negative.

    Examples
    --------
    >>> cf.InverseGamma(3, 8).mean()
    4.0
    """

    distribution_type = InverseGammaDistribution
    parameters = (Field("shape", NON_NEGATIVE), Field("scale", NON_NEGATIVE))

    def __init__(self, shape: Data, scale: Data) -> None:
        super().__init__({"shape": shape, "scale": scale})

    @classmethod
    def from_precision(cls, shape: Data, *, rate: Data) -> Self:
        """Create the prior of a variance whose precision is Gamma(shape, rate).

        Parameters
        ----------
        shape : float, str or polars.Expr
            The shape of the precision's gamma distribution.
        rate : float, str or polars.Expr
            The rate of the precision's gamma distribution.

        Returns
        -------
        InverseGamma
            InverseGamma(shape, scale=rate).

        Examples
        --------
        >>> cf.InverseGamma.from_precision(3, rate=8)
        InverseGamma(shape=3, scale=8)
        """
        return cls(shape, rate)

    @classmethod
    def from_chi_squared(cls, df: Data, variance: Data) -> Self:
        """Create a prior from the scaled inverse chi-squared parameterization.

        Parameters
        ----------
        df : float, str or polars.Expr
            The degrees of freedom: the effective number of observations.
        variance : float, str or polars.Expr
            The variance of those observations.

        Returns
        -------
        InverseGamma
            InverseGamma(df / 2, df * variance / 2).

        Examples
        --------
        >>> cf.InverseGamma.from_chi_squared(df=4, variance=9)
        InverseGamma(shape=2.0, scale=18.0)
        """
        inputs = {"df": (df, NON_NEGATIVE), "variance": (variance, NON_NEGATIVE)}
        return cls._from_parameterization("from_chi_squared", convert_chi_squared, **inputs)


def convert_chi_squared(inputs: Values) -> Values:
    return {"shape": inputs["df"] / 2, "scale": inputs["df"] * inputs["variance"] / 2}
