"""Hand-written baseline distributions on scipy.special ufuncs and NumPy's Generator.

Each parameter has one value per row. `size` is (row_count,) or (draw_count, row_count).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special as sp
from scipy.optimize.elementwise import find_root

from benchmarks.matrix.algebra import Value, exp, log, log1p, maximum, minimum, select_where, sqrt

SampleShape = tuple[int, ...]


class Distribution:
    is_discrete = False
    #: Whether any single value has positive probability.
    has_point_masses = property(lambda self: self.is_discrete)

    @property
    def marginals(self) -> dict[str, Any]:
        """The marginal distributions, by label."""
        return {"": self}

    def draw_joint_samples(self, rng: Generator, size: SampleShape) -> list[Value]:
        return [self.draw_samples(rng, size)]

    def compute_joint_logpdf(self, x: list[Value]) -> Value:
        return self.logpdf(*x)

    def sf(self, x: Value) -> Value:
        return 1 - self.cdf(x)

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        """Return P(X >= x) and P(X <= x)."""
        return self.sf(x - 1 if self.is_discrete else x), self.cdf(x)

    def compute_interval(self, level: float) -> tuple[Value, Value]:
        return self.ppf((1 - level) / 2), self.ppf((1 + level) / 2)

    def compute_hdi(self, level: float) -> tuple[Value, Value]:
        """Solve for equal density at both bounds, or else use a boundary of the support."""

        def compute_density_difference(tail: Value, *parameters: Value) -> Value:
            distribution = type(self)(*parameters)
            return np.tanh(
                (
                    distribution.logpdf(distribution.ppf(tail))
                    - distribution.logpdf(distribution.ppf(tail + level))
                )
                / 8
            )

        tail_mass = 1 - level
        bracket, tolerances = (tail_mass * 1e-10, tail_mass * (1 - 1e-10)), {"xrtol": 1e-8}
        solution = find_root(
            compute_density_difference,
            bracket,
            args=tuple(vars(self).values()),
            tolerances=tolerances,
        )
        tail = np.where(
            solution.success, solution.x, np.where(solution.f_bracket[1] < 0, tail_mass, 0)
        )
        return self.ppf(tail), self.ppf(tail + level)


@dataclass
class Beta(Distribution):
    a: Value
    b: Value

    def mean(self) -> Value:
        return self.a / (self.a + self.b)

    def sd(self) -> Value:
        strength = self.a + self.b
        return sqrt(self.a * self.b / (strength + 1)) / strength

    def ppf(self, p: Value) -> Value:
        return sp.betaincinv(self.a, self.b, p)

    def cdf(self, x: Value) -> Value:
        return sp.betainc(self.a, self.b, x)

    def sf(self, x: Value) -> Value:
        # Several times faster than betaincc.
        return sp.betainc(self.b, self.a, 1 - x)

    def logpdf(self, x: Value) -> Value:
        return sp.xlogy(self.a - 1, x) + sp.xlog1py(self.b - 1, -x) - sp.betaln(self.a, self.b)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return rng.beta(self.a, self.b, size)


@dataclass
class Gamma(Distribution):
    shape: Value
    rate: Value

    def mean(self) -> Value:
        return self.shape / self.rate

    def sd(self) -> Value:
        return sqrt(self.shape) / self.rate

    def ppf(self, p: Value) -> Value:
        return sp.gammaincinv(self.shape, p) / self.rate

    def cdf(self, x: Value) -> Value:
        return sp.gammainc(self.shape, x * self.rate)

    def sf(self, x: Value) -> Value:
        return sp.gammaincc(self.shape, x * self.rate)

    def logpdf(self, x: Value) -> Value:
        y = x * self.rate
        return sp.xlogy(self.shape - 1, y) - y - sp.gammaln(self.shape) + log(self.rate)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return rng.standard_gamma(self.shape, size) / self.rate


@dataclass
class InverseGamma(Distribution):
    shape: Value
    scale: Value

    def mean(self) -> Value:
        return self.scale / (self.shape - 1)

    def sd(self) -> Value:
        return self.mean() / sqrt(self.shape - 2)

    def ppf(self, p: Value) -> Value:
        return self.scale / sp.gammainccinv(self.shape, p)

    def cdf(self, x: Value) -> Value:
        return sp.gammaincc(self.shape, self.scale / x)

    def sf(self, x: Value) -> Value:
        return sp.gammainc(self.shape, self.scale / x)

    def logpdf(self, x: Value) -> Value:
        y = self.scale / x
        return self.shape * log(y) - y - sp.gammaln(self.shape) - log(x)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.scale / rng.standard_gamma(self.shape, size)

    def compute_moment(self, power: float) -> Value:
        return self.scale**power * sp.poch(self.shape, -power)


@dataclass
class Normal(Distribution):
    location: Value
    scale: Value
    compute_hdi = Distribution.compute_interval

    def mean(self) -> Value:
        return self.location

    def sd(self) -> Value:
        return self.scale

    def ppf(self, p: float) -> Value:
        return self.location + self.scale * sp.ndtri(p)

    def cdf(self, x: Value) -> Value:
        return sp.ndtr((x - self.location) / self.scale)

    def sf(self, x: Value) -> Value:
        return sp.ndtr((self.location - x) / self.scale)

    def logpdf(self, x: Value) -> Value:
        return -(((x - self.location) / self.scale) ** 2 + log(2 * np.pi)) / 2 - log(self.scale)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.location + self.scale * rng.standard_normal(size)


@dataclass
class StudentT(Normal):
    df: Value

    def sd(self) -> Value:
        return self.scale * sqrt(self.df / (self.df - 2))

    def ppf(self, p: float) -> Value:
        return self.location + self.scale * sp.stdtrit(self.df, p)

    def compute_interval(self, level: float) -> tuple[Value, Value]:
        half_width = self.scale * sp.stdtrit(self.df, (1 + level) / 2)
        return self.location - half_width, self.location + half_width

    compute_hdi = compute_interval

    def cdf(self, x: Value) -> Value:
        return sp.stdtr(self.df, (x - self.location) / self.scale)

    def sf(self, x: Value) -> Value:
        return sp.stdtr(self.df, (self.location - x) / self.scale)

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        z = (x - self.location) / self.scale
        smaller_tail = sp.stdtr(self.df, -abs(z))
        return np.where(z > 0, smaller_tail, 1 - smaller_tail), np.where(
            z > 0, 1 - smaller_tail, smaller_tail
        )

    def logpdf(self, x: Value) -> Value:
        width = self.scale * sqrt(self.df)
        kernel = (self.df + 1) / 2 * log1p(((x - self.location) / width) ** 2)
        return -kernel - sp.betaln(self.df / 2, 0.5) - log(width)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.location + self.scale * rng.standard_t(self.df, size)


@dataclass
class Pareto(Distribution):
    shape: Value
    scale: Value

    def mean(self) -> Value:
        return self.scale * self.shape / (self.shape - 1)

    def sd(self) -> Value:
        return self.scale / (self.shape - 1) * sqrt(self.shape / (self.shape - 2))

    def ppf(self, p: float) -> Value:
        return self.scale * exp(-log1p(-p) / self.shape)

    def compute_hdi(self, level: float) -> tuple[Value, Value]:
        return self.scale, self.ppf(level)

    def sf(self, x: Value) -> Value:
        return minimum(self.scale / x, 1) ** self.shape

    def cdf(self, x: Value) -> Value:
        return 1 - self.sf(x)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.scale * exp(rng.standard_exponential(size) / self.shape)


class Lomax(Pareto):
    def mean(self) -> Value:
        return self.scale / (self.shape - 1)

    def ppf(self, p: float) -> Value:
        return super().ppf(p) - self.scale

    def sf(self, x: Value) -> Value:
        return exp(-self.shape * log1p(x / self.scale))

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        return (survival := self.sf(x)), 1 - survival

    def logpdf(self, x: Value) -> Value:
        return log(self.shape / self.scale) - (self.shape + 1) * log1p(x / self.scale)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.scale * rng.pareto(self.shape, size)

    def compute_moment(self, power: float) -> Value:
        return self.scale**power * sp.gamma(1 + power) * sp.poch(self.shape, -power)


class UniformParetoMixture(Pareto):
    def mean(self) -> Value:
        return super().mean() / 2

    def sd(self) -> Value:
        return sqrt(self.scale**2 * self.shape / (self.shape - 2) / 3 - self.mean() ** 2)

    def ppf(self, p: float) -> Value:
        scaled_tail = (1 - p) * (self.shape + 1)
        return self.scale * select_where(
            scaled_tail < 1, scaled_tail ** (-1 / self.shape), p + p / self.shape
        )

    def sf(self, x: Value) -> Value:
        uniform_factor = 1 + self.shape * maximum(1 - x / self.scale, 0)
        return uniform_factor * super().sf(x) / (self.shape + 1)

    compute_tails = Lomax.compute_tails

    def logpdf(self, x: Value) -> Value:
        log_uniform_density = log(self.shape / (self.shape + 1) / self.scale)
        return log_uniform_density - (self.shape + 1) * log(maximum(x / self.scale, 1))

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return super().draw_samples(rng, size) * rng.random(size)


@dataclass
class BetaPrime(Distribution):
    a: Value
    b: Value
    scale: Value

    def mean(self) -> Value:
        return self.scale * self.a / (self.b - 1)

    def sd(self) -> Value:
        return self.scale / (self.b - 1) * sqrt(self.a * (self.a + self.b - 1) / (self.b - 2))

    def ppf(self, p: float) -> Value:
        beta_quantile = sp.betaincinv(self.a, self.b, p)
        return self.scale * beta_quantile / (1 - beta_quantile)

    def cdf(self, x: Value) -> Value:
        return sp.betainc(self.a, self.b, x / (x + self.scale))

    def sf(self, x: Value) -> Value:
        return sp.betainc(self.b, self.a, self.scale / (x + self.scale))

    def logpdf(self, x: Value) -> Value:
        y = x / self.scale
        return self.a * log(y) - (self.a + self.b) * log1p(y) - sp.betaln(self.a, self.b) - log(x)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.scale * rng.standard_gamma(self.a, size) / rng.standard_gamma(self.b, size)


class Transformed(Distribution):
    """A monotonically increasing function of `self.distribution`.

    A subclass defines `apply_transform`, its inverse `invert_transform`, and the inverse's log
    derivative `compute_log_jacobian`.
    """

    def ppf(self, p: Value) -> Value:
        return self.apply_transform(self.distribution.ppf(p))

    def compute_interval(self, level: float) -> tuple[Value, Value]:
        return tuple(map(self.apply_transform, self.distribution.compute_interval(level)))

    def cdf(self, x: Value) -> Value:
        return self.distribution.cdf(self.invert_transform(x))

    def sf(self, x: Value) -> Value:
        return self.distribution.sf(self.invert_transform(x))

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        return self.distribution.compute_tails(self.invert_transform(x))

    def logpdf(self, x: Value) -> Value:
        return self.distribution.logpdf(self.invert_transform(x)) + self.compute_log_jacobian(x)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.apply_transform(self.distribution.draw_samples(rng, size))


@dataclass
class Exponentiated(Transformed):
    """The distribution of exp(X), for an X so heavy-tailed that exp(X) has no moments."""

    distribution: Distribution
    apply_transform, invert_transform = staticmethod(exp), staticmethod(log)

    def mean(self) -> Value:
        return np.nan

    sd = mean

    def compute_log_jacobian(self, x: Value) -> Value:
        return -log(x)


def build_root_distribution(
    family: Callable[..., Distribution], degree: float
) -> type[Distribution]:
    """Return the distribution class of X ** (1 / degree), for a shape-scale `family` of X."""

    @dataclass
    class Root(Transformed):
        shape: Value
        scale: Value
        distribution = property(lambda self: family(self.shape, self.scale))
        apply_transform = staticmethod(lambda x: x ** (1 / degree))
        invert_transform = staticmethod(lambda x: x**degree)
        compute_log_jacobian = staticmethod(lambda x: log(degree) + (degree - 1) * log(x))

        def mean(self) -> Value:
            return self.distribution.compute_moment(1 / degree)

        def sd(self) -> Value:
            return sqrt(self.distribution.compute_moment(2 / degree) - self.mean() ** 2)

    return Root
