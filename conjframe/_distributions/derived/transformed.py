"""Distributions of monotonically increasing transformations of another distribution."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.families.inverse_gamma import InverseGammaPower
from conjframe._distributions.predictive.lomax import LomaxDistribution
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams


@dataclass(frozen=True)
class TransformedDistribution(Univariate):
    """A positive, increasing function of `base` with one positive `parameter`."""

    base: Univariate
    parameter: Array

    @abstractmethod
    def from_base(self, y: Array, parameter: Array) -> Array: ...

    @abstractmethod
    def to_base(self, x: Array) -> Array: ...

    @abstractmethod
    def compute_log_jacobian(self, x: Array) -> Array:
        """Return the log of the derivative of `to_base`."""

    def is_proper(self) -> Mask:
        return self.base.is_proper() & is_positive(self.parameter)

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        quantiles = self.base.compute_quantiles(probabilities)
        return [self.from_base(y, self.parameter) for y in quantiles]

    def compute_prob_below(self, x: Array) -> Array:
        return self.base.compute_prob_below(self.to_base(np.maximum(x, 0)))

    def compute_prob_above(self, x: Array) -> Array:
        return self.base.compute_prob_above(self.to_base(np.maximum(x, 0)))

    def compute_log_density(self, x: Array) -> Array:
        logs = self.base.compute_log_density(self.to_base(x)) + self.compute_log_jacobian(x)
        return np.where(x < 0, -np.inf, logs)

    def draw_sample(self, streams: Streams) -> Array:
        parameter = repeat_per_draw(self.parameter, streams)
        return self.from_base(self.base.draw_sample(streams), parameter)


@dataclass(frozen=True)
class ExponentiatedDistribution(TransformedDistribution):
    """The distribution of parameter * exp(base), for a heavy-tailed `base`. It has no moments."""

    def from_base(self, y: Array, parameter: Array) -> Array:
        return parameter * np.exp(y)

    def to_base(self, x: Array) -> Array:
        return np.log(x / self.parameter)

    def compute_log_jacobian(self, x: Array) -> Array:
        return -np.log(x)

    def compute_mean(self) -> Array:
        return np.full(self.parameter.shape, np.nan)

    def compute_sd(self) -> Array:
        return self.compute_mean()


@dataclass(frozen=True)
class BurrDistribution(TransformedDistribution):
    """The Burr XII distribution, Lomax ** (1 / parameter): the Weibull predictive distribution."""

    base: LomaxDistribution

    def from_base(self, y: Array, parameter: Array) -> Array:
        return y ** (1 / parameter)

    def to_base(self, x: Array) -> Array:
        return x**self.parameter

    def compute_log_jacobian(self, x: Array) -> Array:
        return np.asarray(np.log(self.parameter) + xlogy(self.parameter - 1, x))

    def _build_scale(self) -> InverseGammaPower:
        return InverseGammaPower(self.base.shape, self.base.scale, 1 / self.parameter)

    def compute_mean(self) -> Array:
        factor = np.exp(gammaln(1 + 1 / self.parameter))
        return np.asarray(self._build_scale().compute_mean() * factor)

    def compute_sd(self) -> Array:
        weibull = gammaln(1 + 2 / self.parameter) - 2 * gammaln(1 + 1 / self.parameter)
        squared_cv = np.expm1(weibull + self._build_scale().compute_log_moment_ratio())
        return np.asarray(self.compute_mean() * np.sqrt(squared_cv))
