"""The gamma distribution, the conjugate prior of a positive rate."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from conjframe._core.arguments import Data, require_exactly_one
from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._core.domains import NON_NEGATIVE, POSITIVE, POSITIVE_OR_INFINITE
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.priors.base import Parameterization, Prior
from conjframe._distributions.priors.elicitation import build_interval_solver
from conjframe._numerics.quantiles import gamma
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.log_gamma import compute_log_rising
from conjframe._plan.fields import Field, Values
from conjframe.exceptions import InputTypeError


@dataclass(frozen=True)
class GammaDistribution(Univariate):
    shape: Array
    rate: Array

    def is_proper(self) -> Mask:
        return is_positive(self.shape, self.rate)

    def get_strength(self) -> Array:
        return self.rate

    def compute_mean(self) -> Array:
        return self.shape / self.rate

    def compute_sd(self) -> Array:
        return np.sqrt(self.shape) / self.rate

    def compute_mode(self) -> Array:
        return np.maximum(self.shape - 1, 0) / self.rate

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return [x / self.rate for x in gamma.compute_quantiles(self.shape, probabilities)]

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        lower, upper = gamma.compute_hdi(self.shape, level)
        return lower / self.rate, upper / self.rate

    def compute_prob_below(self, x: Array) -> Array:
        return gamma.compute_cdf(x * self.rate, self.shape)

    def compute_prob_above(self, x: Array) -> Array:
        return gamma.compute_sf(x * self.rate, self.shape)

    def compute_log_density(self, x: Array) -> Array:
        return gamma.compute_log_density(x * self.rate, self.shape) + np.log(self.rate)

    def draw_sample(self, streams: Streams) -> Array:
        return samplers.draw_gamma(streams, self.shape) / repeat_per_draw(self.rate, streams)

    def to_scipy(self, stats: Any) -> Any:
        return stats.gamma(self.shape, scale=1 / self.rate)

    def compute_log_moment(self, power: Array, decay: Array) -> Array:
        """Return log E[x^power exp(-decay x)]."""
        log_ratio = compute_log_rising(self.shape, power) - self.shape * np.log1p(decay / self.rate)
        return np.asarray(log_ratio - power * np.log(self.rate + decay))


class Gamma(Prior):
    """The gamma distribution of a positive rate.

    Pass exactly one of `rate` and `scale`, by keyword, because both conventions are common.

    Parameters
    ----------
    shape : float, str or polars.Expr
        Prior events. Non-negative.
    *unnamed
        Not accepted: a positional second parameter raises `InputTypeError`.
    rate : float, str or polars.Expr, optional
        Prior exposure. Non-negative.
    scale : float, str or polars.Expr, optional
        The reciprocal of `rate`. Positive or infinite.

    Examples
    --------
    >>> cf.Gamma(4, scale=0.5).mean()
    2.0
    """

    distribution_type = GammaDistribution
    parameters = (Field("shape", NON_NEGATIVE), Field("rate", NON_NEGATIVE))

    def __init__(
        self, shape: Data, *unnamed: Any, rate: Data | None = None, scale: Data | None = None
    ) -> None:
        if unnamed or (rate is None) == (scale is None):
            raise InputTypeError(
                "Gamma takes a shape and one named second parameter: Gamma(shape, rate=...) or "
                "Gamma(shape, scale=...), where scale = 1 / rate."
            )
        if scale is not None:
            fields = [self.parameters[0], Field("scale", POSITIVE_OR_INFINITE)]
            self._parameterization = Parameterization("", fields, _convert_scale)
        super().__init__({"shape": shape} | ({"rate": rate} if scale is None else {"scale": scale}))

    @classmethod
    def uniform(cls) -> Self:
        """Return the improper uniform prior.

        Returns
        -------
        Gamma
            Gamma(1, rate=0).

        Examples
        --------
        >>> cf.Gamma.uniform()
        Gamma(shape=1, rate=0)
        """
        return cls(1, rate=0)

    @classmethod
    def jeffreys(cls) -> Self:
        """Return the improper Jeffreys prior for a Poisson rate.

        Returns
        -------
        Gamma
            Gamma(0.5, rate=0).

        Examples
        --------
        >>> cf.Gamma.jeffreys()
        Gamma(shape=0.5, rate=0)
        """
        return cls(0.5, rate=0)

    @classmethod
    def from_mean(
        cls,
        mean: Data,
        *,
        strength: Data | None = None,
        events: Data | None = None,
        sd: Data | None = None,
    ) -> Self:
        """Create a prior from its mean and exactly one of `strength`, `events` and `sd`.

        Parameters
        ----------
        mean : float, str or polars.Expr
            The mean. Positive.
        strength : float, str or polars.Expr, optional
            The effective exposure, which is the rate parameter.
        events : float, str or polars.Expr, optional
            The effective number of events, which is the shape parameter.
        sd : float, str or polars.Expr, optional
            The standard deviation.

        Returns
        -------
        Gamma
            The prior with that mean.

        Examples
        --------
        >>> cf.Gamma.from_mean(3, strength=10)
        Gamma(shape=30.0, rate=10.0)
        """
        options = {"strength": strength, "events": events, "sd": sd}
        name, value = require_exactly_one("Gamma.from_mean", **options)
        inputs = {"mean": (mean, POSITIVE), name: (value, POSITIVE)}
        return cls._from_parameterization("from_mean", _convert_mean_parameters, **inputs)

    @classmethod
    def from_interval(cls, lower: Data, upper: Data, level: float = 0.95) -> Self:
        """Create a prior from an equal-tailed credible interval.

        Parameters
        ----------
        lower, upper : float, str or polars.Expr
            The bounds, with 0 < lower < upper.
        level : float, default 0.95
            The probability of the interval, strictly between 0 and 1.

        Returns
        -------
        Gamma
            The prior with probability `level` between the bounds.

        Examples
        --------
        >>> [round(end, 6) for end in cf.Gamma.from_interval(2, 30).interval()]
        [2.0, 30.0]
        """

        def to_parameters(centre: Array, sd: Array) -> Values:
            return {"shape": 1 / sd**2, "rate": np.exp(-centre) / sd**2}

        def compute_quantiles(values: Values, probabilities: Probabilities) -> list[Array]:
            return GammaDistribution(**values).compute_quantiles(probabilities)

        convert = build_interval_solver(level, np.log, to_parameters, compute_quantiles)
        return cls._from_bounds(convert, lower, upper, POSITIVE)


def _convert_scale(inputs: Values) -> Values:
    return {"shape": inputs["shape"], "rate": 1 / inputs["scale"]}


def _convert_mean_parameters(inputs: Values) -> Values:
    mean = inputs["mean"]
    if "events" in inputs:
        return {"shape": inputs["events"], "rate": inputs["events"] / mean}
    rate = inputs["strength"] if "strength" in inputs else mean / inputs["sd"] ** 2
    return {"shape": mean * rate, "rate": rate}
