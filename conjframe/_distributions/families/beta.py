"""The beta distribution, the conjugate prior of a probability."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit

from conjframe._core.arguments import Data, require_exactly_one
from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._core.domains import POSITIVE, PROBABILITY
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.priors.base import Prior
from conjframe._distributions.priors.elicitation import build_interval_solver, reject_infeasible
from conjframe._numerics.branching import apply_where
from conjframe._numerics.quantiles import beta
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.log_gamma import compute_log_beta, compute_log_rising
from conjframe._plan.fields import Field, Values


@dataclass(frozen=True)
class BetaDistribution(Univariate):
    alpha: Array
    beta: Array

    def is_proper(self) -> Mask:
        return is_positive(self.alpha, self.beta)

    def get_strength(self) -> Array:
        return self.alpha + self.beta

    def compute_mean(self) -> Array:
        return self.alpha / self.get_strength()

    def compute_sd(self) -> Array:
        total = self.get_strength()
        return np.sqrt(self.alpha / total * (self.beta / total)) / np.sqrt(total + 1)

    def compute_mode(self) -> Array:
        a, b = self.alpha - 1, self.beta - 1
        boundary = np.where(a > b, 1.0, 0.0)
        mode = np.where((a > 0) & (b > 0), a / (a + b), boundary)
        is_unique = (np.maximum(a, b) >= 0) & ((a != 0) | (b != 0))
        return np.where(is_unique, mode, np.nan)

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return beta.compute_quantiles(self.alpha, self.beta, probabilities)

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        return beta.compute_hdi(self.alpha, self.beta, level)

    def compute_prob_below(self, x: Array) -> Array:
        return beta.compute_cdf(x, self.alpha, self.beta)

    def compute_prob_above(self, x: Array) -> Array:
        return beta.compute_sf(x, self.alpha, self.beta)

    def compute_log_density(self, x: Array) -> Array:
        return beta.compute_log_density(x, self.alpha, self.beta)

    def draw_sample(self, streams: Streams) -> Array:
        return samplers.draw_beta(streams, self.alpha, self.beta)

    def to_scipy(self, stats: Any) -> Any:
        return stats.beta(self.alpha, self.beta)

    def compute_log_moment(self, successes: Array, failures: Array) -> Array:
        """Return log E[p^successes (1 - p)^failures], using the formula with less cancellation."""

        def from_rising_factorials(a: Array, b: Array, k: Array, m: Array) -> Array:
            log_numerator = compute_log_rising(a, k) + compute_log_rising(b, m)
            return log_numerator - compute_log_rising(a + b, k + m)

        def from_beta_ratio(a: Array, b: Array, k: Array, m: Array) -> Array:
            return compute_log_beta(a + k, b + m) - compute_log_beta(a, b)

        columns = np.broadcast_arrays(self.alpha, self.beta, successes, failures)
        is_small = columns[2] + columns[3] < self.get_strength()
        logs = apply_where(np.empty(is_small.shape), is_small, from_rising_factorials, *columns)
        return apply_where(logs, ~is_small, from_beta_ratio, *columns)


def compute_strength_factor(strength: Array, correlation: Array) -> Array:
    """Return the factor by which `correlation` between trials reduces `strength`.

    `correlation` is in addition to the 1 / (strength + 1) that the beta distribution implies.
    """
    return (1 - correlation) / (1 + correlation * strength)


class Beta(Prior):
    """The beta distribution of a rate between 0 and 1.

    Parameters
    ----------
    alpha : float, str or polars.Expr
        Prior successes. Positive.
    beta : float, str or polars.Expr
        Prior failures. Positive.

    Examples
    --------
    >>> cf.Beta(2, 50)
    Beta(alpha=2, beta=50)
    """

    distribution_type = BetaDistribution
    parameters = (Field("alpha", POSITIVE), Field("beta", POSITIVE))

    def __init__(self, alpha: Data, beta: Data) -> None:
        super().__init__({"alpha": alpha, "beta": beta})

    @classmethod
    def uniform(cls) -> Self:
        """Return the uniform prior.

        Returns
        -------
        Beta
            Beta(1, 1).

        Examples
        --------
        >>> cf.Beta.uniform()
        Beta(alpha=1, beta=1)
        """
        return cls(1, 1)

    @classmethod
    def jeffreys(cls) -> Self:
        """Return the Jeffreys prior for a binomial rate.

        Returns
        -------
        Beta
            Beta(0.5, 0.5).

        Examples
        --------
        >>> cf.Beta.jeffreys()
        Beta(alpha=0.5, beta=0.5)
        """
        return cls(0.5, 0.5)

    @classmethod
    def from_mean(cls, mean: Data, *, strength: Data | None = None, sd: Data | None = None) -> Self:
        """Create a prior from its mean and exactly one of `strength` and `sd`.

        Parameters
        ----------
        mean : float, str or polars.Expr
            The mean, strictly between 0 and 1.
        strength : float, str or polars.Expr, optional
            The effective number of trials, alpha + beta.
        sd : float, str or polars.Expr, optional
            The standard deviation, below sqrt(mean * (1 - mean)).

        Returns
        -------
        Beta
            The prior with that mean.

        Examples
        --------
        >>> cf.Beta.from_mean(0.25, strength=200)
        Beta(alpha=50.0, beta=150.0)
        """
        name, value = require_exactly_one("Beta.from_mean", strength=strength, sd=sd)
        inputs = {"mean": (mean, PROBABILITY), name: (value, POSITIVE)}
        return cls._from_parameterization("from_mean", _convert_mean_parameters, **inputs)

    @classmethod
    def from_interval(cls, lower: Data, upper: Data, level: float = 0.95) -> Self:
        """Create a prior from an equal-tailed credible interval.

        Parameters
        ----------
        lower, upper : float, str or polars.Expr
            The bounds, with 0 < lower < upper < 1.
        level : float, default 0.95
            The probability of the interval, strictly between 0 and 1.

        Returns
        -------
        Beta
            The prior with probability `level` between the bounds.

        Examples
        --------
        >>> [round(end, 6) for end in cf.Beta.from_interval(0.02, 0.06, level=0.9).interval(0.9)]
        [0.02, 0.06]
        """

        def to_parameters(centre: Array, sd: Array) -> Values:
            return {"alpha": (1 + np.exp(centre)) / sd**2, "beta": (1 + np.exp(-centre)) / sd**2}

        def compute_odds(values: Values, probabilities: Probabilities) -> list[Array]:
            return beta.compute_beta_prime_quantiles(values["alpha"], values["beta"], probabilities)

        convert = build_interval_solver(level, logit, to_parameters, compute_odds)
        return cls._from_bounds(convert, lower, upper, PROBABILITY)


def _convert_mean_parameters(inputs: Values) -> Values:
    mean = inputs["mean"]
    strength = mean * (1 - mean) / inputs["sd"] ** 2 - 1 if "sd" in inputs else inputs["strength"]
    reject_infeasible(strength <= 0, "sd must be below sqrt(mean * (1 - mean))", inputs)
    return {"alpha": mean * strength, "beta": (1 - mean) * strength}
