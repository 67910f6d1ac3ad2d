"""The normal distribution, the conjugate prior of a mean with known variance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from conjframe._core.arguments import Data, parse_probability
from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._core.domains import FINITE, NON_NEGATIVE, POSITIVE, POSITIVE_OR_INFINITE
from conjframe._distributions.base import SymmetricDistribution, is_positive
from conjframe._distributions.priors.base import Prior
from conjframe._distributions.priors.elicitation import match_normal_interval, read_bounds
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI
from conjframe._plan.fields import Field, Values


@dataclass(frozen=True)
class NormalDistribution(SymmetricDistribution):
    mu: Array
    sigma: Array

    def is_proper(self) -> Mask:
        return is_positive(self.sigma) & np.isfinite(self.mu)

    def get_strength(self) -> Array:
        return 1 / self.sigma**2

    def compute_mean(self) -> Array:
        return self.mu

    def compute_sd(self) -> Array:
        return self.sigma

    def compute_median(self) -> Array:
        return self.mu

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        scores = [ndtri(p.lower) if p.lower < p.upper else -ndtri(p.upper) for p in probabilities]
        return [self.mu + self.sigma * score for score in scores]

    def compute_prob_below(self, x: Array) -> Array:
        return np.asarray(ndtr((x - self.mu) / self.sigma))

    def compute_prob_above(self, x: Array) -> Array:
        return np.asarray(ndtr((self.mu - x) / self.sigma))

    def compute_log_density(self, x: Array) -> Array:
        z = (x - self.mu) / self.sigma
        return np.asarray(-(z**2) / 2 - np.log(self.sigma) - LOG_SQRT_TWO_PI)

    def draw_sample(self, streams: Streams) -> Array:
        rows = self.repeat_rows(streams)
        return rows.mu + rows.sigma * samplers.draw_normal(streams)

    def to_scipy(self, stats: Any) -> Any:
        return stats.norm(self.mu, self.sigma)


class Normal(Prior):
    """The normal distribution of a real value.

    Parameters
    ----------
    mu : float, str or polars.Expr
        The mean.
    sigma : float, str or polars.Expr
        The standard deviation. Positive; infinity gives a flat prior.

    Examples
    --------
    >>> round(cf.Normal(10, 2).quantile(0.975), 2)
    13.92
    """

    distribution_type = NormalDistribution
    parameters = (Field("mu"), Field("sigma", POSITIVE_OR_INFINITE))

    def __init__(self, mu: Data, sigma: Data) -> None:
        super().__init__({"mu": mu, "sigma": sigma})

    @classmethod
    def uniform(cls) -> Self:
        """Return the improper uniform prior.

        Returns
        -------
        Normal
            Normal(0, inf).

        Examples
        --------
        >>> cf.Normal.uniform()
        Normal(mu=0, sigma=inf)
        """
        return cls(0, np.inf)

    @classmethod
    def jeffreys(cls) -> Self:
        """Return the Jeffreys prior for a mean, which is the uniform prior.

        Returns
        -------
        Normal
            Normal(0, inf).

        Examples
        --------
        >>> cf.Normal.jeffreys()
        Normal(mu=0, sigma=inf)
        """
        return cls.uniform()

    @classmethod
    def from_precision(cls, mu: Data, precision: Data) -> Self:
        """Create a prior from its mean and precision.

        Parameters
        ----------
        mu : float, str or polars.Expr
            The mean.
        precision : float, str or polars.Expr
            The reciprocal of the variance. Non-negative.

        Returns
        -------
        Normal
            Normal(mu, 1 / sqrt(precision)).

        Examples
        --------
        >>> cf.Normal.from_precision(3, 4)
        Normal(mu=3.0, sigma=0.5)
        """

        def convert_precision(inputs: Values) -> Values:
            return {"mu": inputs["mu"], "sigma": 1 / np.sqrt(inputs["precision"])}

        inputs = {"mu": (mu, FINITE), "precision": (precision, NON_NEGATIVE)}
        return cls._from_parameterization("from_precision", convert_precision, **inputs)

    @classmethod
    def from_mean(cls, mean: Data, *, sd: Data, strength: Data | None = None) -> Self:
        """Create a prior from its mean, a standard deviation and an optional sample size.

        Parameters
        ----------
        mean : float, str or polars.Expr
            The mean.
        sd : float, str or polars.Expr
            The standard deviation of the prior or, with `strength`, of one observation.
        strength : float, str or polars.Expr, optional
            The effective number of observations.

        Returns
        -------
        Normal
            Normal(mean, sd), or with `strength`, Normal(mean, sd / sqrt(strength)).

        Examples
        --------
        >>> cf.Normal.from_mean(100, sd=15, strength=9)
        Normal(mu=100.0, sigma=5.0)
        """
        if strength is None:
            return cls(mean, sd)

        def convert_strength(inputs: Values) -> Values:
            return {"mu": inputs["mean"], "sigma": inputs["sd"] / np.sqrt(inputs["strength"])}

        inputs = {
            "mean": (mean, FINITE),
            "sd": (sd, POSITIVE),
            "strength": (strength, NON_NEGATIVE),
        }
        return cls._from_parameterization("from_mean", convert_strength, **inputs)

    @classmethod
    def from_interval(cls, lower: Data, upper: Data, level: float = 0.95) -> Self:
        """Create a prior from an equal-tailed credible interval.

        Parameters
        ----------
        lower, upper : float, str or polars.Expr
            The bounds, with lower < upper.
        level : float, default 0.95
            The probability of the interval, strictly between 0 and 1.

        Returns
        -------
        Normal
            The prior with probability `level` between the bounds.

        Examples
        --------
        >>> round(cf.Normal.from_interval(6, 14).sd(), 2)
        2.04
        """
        level = parse_probability("level", level)

        def convert_bounds(inputs: Values) -> Values:
            mu, sigma = match_normal_interval(*read_bounds(inputs), level)
            return {"mu": mu, "sigma": sigma}

        return cls._from_bounds(convert_bounds, lower, upper, FINITE)
