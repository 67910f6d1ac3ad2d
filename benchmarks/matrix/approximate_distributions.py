"""Grid and Monte Carlo baselines for distributions that SciPy does not provide.

They are accurate to two or three digits, much less than conjframe, which favours the baseline.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special as sp
from scipy import stats

from benchmarks.matrix.algebra import Columns, Value, cos, exp, log, sqrt
from benchmarks.matrix.count_distributions import BetaBinomial
from benchmarks.matrix.distributions import Beta, Distribution, Gamma, InverseGamma, SampleShape

#: The sample size of each Monte Carlo estimate.
DRAW_COUNT = 1000
_RNG = np.random.default_rng(0)


class MonteCarloDistribution(Distribution):
    """A distribution estimated from samples. A subclass defines `draw_samples` and `row_count`."""

    @cached_property
    def sample(self) -> np.ndarray:
        return self.draw_samples(_RNG.spawn(1)[0], (DRAW_COUNT, self.row_count))

    def ppf(self, p: Value) -> Value:
        return np.sort(self.sample, axis=0)[np.int64(np.multiply(p, DRAW_COUNT))]

    def compute_interval(self, level: float) -> tuple[Value, Value]:
        return tuple(self.ppf([(1 - level) / 2, (1 + level) / 2]))

    def cdf(self, x: Value) -> Value:
        return (self.sample <= x).mean(axis=0)

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        return (self.sample >= x).mean(axis=0), self.cdf(x)


class Revenue(MonteCarloDistribution):
    def __init__(self, p: Columns) -> None:
        precision = np.maximum(p.buyers / p.amount_cv**2, 1.25)
        self.rate, self.row_count = Beta(p.alpha, p.beta), len(precision)
        self.amount = InverseGamma(precision + 1, precision * p.amount_mean)

    def mean(self) -> Value:
        return self.rate.mean() * self.amount.mean()

    def sd(self) -> Value:
        return sqrt(
            self._compute_rate_second_moment() * _compute_second_moment(self.amount)
            - self.mean() ** 2
        )

    def _compute_rate_second_moment(self) -> Value:
        return _compute_second_moment(self.rate)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.rate.draw_samples(rng, size) * self.amount.draw_samples(rng, size)


class TotalRevenue(Revenue):
    has_point_masses = True

    def __init__(self, p: Columns, trials: Value) -> None:
        super().__init__(p)
        self.rate, self.shape = BetaBinomial(trials, p.alpha, p.beta), p.amount_cv**-2

    def _compute_rate_second_moment(self) -> Value:
        return _compute_second_moment(self.rate) + self.rate.mean() / self.shape

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        unit_total = rng.standard_gamma(self.rate.draw_samples(rng, size) * self.shape) / self.shape
        return unit_total * self.amount.draw_samples(rng, size)


def _compute_second_moment(distribution: Distribution) -> Value:
    return distribution.mean() ** 2 + distribution.sd() ** 2


def _build_midpoints(count: int) -> np.ndarray:
    """Return the midpoints of `count` equal cells of [-1, 1], along axis 0."""
    return (np.arange(count)[:, None] + 0.5) * 2 / count - 1


def _search_cdfs(cdfs: np.ndarray, p: Value) -> np.ndarray:
    """Return, for each table row, the number of its `cdfs` values below `p`."""
    row_indices = np.arange(cdfs.shape[1])
    indices = np.searchsorted(
        (cdfs + 2 * row_indices).T.ravel(), p + 2 * row_indices
    ) - row_indices * len(cdfs)
    return indices.clip(0, len(cdfs) - 1)


class Grid(Distribution):
    """The distribution of apply_transform(t), from the log density of t on a uniform grid.

    `t` and `log_density` have shape (cell_count, row_count).
    """

    def __init__(
        self,
        t: np.ndarray,
        log_density: np.ndarray,
        apply_transform: Callable,
        invert_transform: Callable,
    ) -> None:
        self.t, self.step, self.apply_transform, self.invert_transform = (
            t,
            t[1] - t[0],
            apply_transform,
            invert_transform,
        )
        max_log_density = log_density.max(axis=0)
        densities = exp(log_density - max_log_density)
        density_sum = densities.sum(axis=0)
        self.weights, self.log_normalizer = (
            densities / density_sum,
            max_log_density + log(density_sum * self.step),
        )
        self.row_indices = np.arange(t.shape[1])

    @cached_property
    def cdfs(self) -> np.ndarray:
        return self.weights.cumsum(axis=0)

    def mean(self) -> Value:
        return (self.weights * self.apply_transform(self.t)).sum(axis=0)

    def sd(self) -> Value:
        return sqrt(
            (self.weights * self.apply_transform(self.t) ** 2).sum(axis=0) - self.mean() ** 2
        )

    def ppf(self, p: Value) -> Value:
        cell = _search_cdfs(self.cdfs, p), self.row_indices
        excess_fraction = (self.cdfs[cell] - p) / self.weights[cell]
        return self.apply_transform(self.t[cell] + self.step * (0.5 - excess_fraction))

    def compute_hdi(self, level: float) -> tuple[Value, Value]:
        lower_tails = (1 - level) * (_build_midpoints(32) + 1) / 2
        lower, upper = self.ppf(lower_tails), self.ppf(lower_tails + level)
        shortest_index = (upper - lower).argmin(axis=0), self.row_indices
        return lower[shortest_index], upper[shortest_index]

    def cdf(self, x: Value) -> Value:
        cell_fractions = (self.invert_transform(x) - self.t) / self.step + 0.5
        return (self.weights * cell_fractions.clip(0, 1)).sum(axis=0)

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        return 1 - (lower_tail := self.cdf(x)), lower_tail

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        return self.ppf(rng.random(size))


def _wrap_angle(angle: Value) -> Value:
    return (angle + np.pi) % (2 * np.pi) - np.pi


@dataclass
class VonMises(Distribution):
    """A von Mises distribution on [mu - pi, mu + pi].

    With `noise_kappa`, it is the predictive for an observation of that concentration.
    """

    mu: Value
    kappa: Value
    noise_kappa: float | None = None

    @cached_property
    def grid(self) -> Grid:
        t = _build_midpoints(128) * (
            np.pi if self.noise_kappa else np.minimum(np.pi, 7 / sqrt(self.kappa))
        )
        t = np.broadcast_to(t, (len(t), len(self.mu)))
        transforms = (lambda t: self.mu + t), (lambda x: _wrap_angle(x - self.mu))
        return Grid(t, self.logpdf(self.mu + t), *transforms)

    def mean(self) -> Value:
        return self.mu

    def sd(self) -> Value:
        return self.grid.sd()

    def ppf(self, p: float) -> Value:
        return self.grid.ppf(p)

    compute_hdi = Distribution.compute_interval

    def cdf(self, x: Value) -> Value:
        if self.noise_kappa:
            return self.grid.cdf(x)
        return stats.vonmises.cdf(_wrap_angle(x - self.mu), self.kappa)

    compute_tails = Grid.compute_tails

    def logpdf(self, x: Value) -> Value:
        cosine, kappa, noise_kappa = cos(x - self.mu), self.kappa, self.noise_kappa
        if noise_kappa:
            resultant = sqrt(kappa**2 + noise_kappa**2 + 2 * kappa * noise_kappa * cosine)
            return (
                compute_log_i0(resultant)
                - compute_log_i0(kappa)
                - compute_log_i0(noise_kappa)
                - log(2 * np.pi)
            )
        return kappa * cosine - compute_log_i0(kappa) - log(2 * np.pi)

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        offset = rng.vonmises(0, self.kappa, size)
        return self.mu + (rng.vonmises(offset, self.noise_kappa) if self.noise_kappa else offset)


def compute_log_i0(x: Value) -> Value:
    return log(sp.i0e(x)) + x


class Mixture(MonteCarloDistribution):
    """A mixture of `family` over weighted parameter nodes of shape (node_count, row_count)."""

    def __init__(
        self, weights: np.ndarray, family: Callable[..., Distribution], *nodes: Value
    ) -> None:
        self.weights, self.family, self.row_count = weights, family, weights.shape[1]
        self.nodes = [np.broadcast_to(array, weights.shape) for array in nodes]
        self.components = family(*self.nodes)

    def _average_components(self, values: np.ndarray) -> Value:
        return (self.weights * values).sum(axis=0)

    def mean(self) -> Value:
        return self._average_components(self.components.mean())

    def sd(self) -> Value:
        return self.sample.std(axis=0)

    def compute_tails(self, x: Value) -> tuple[Value, Value]:
        return 1 - (lower_tail := self._average_components(self.components.cdf(x))), lower_tail

    def logpdf(self, x: Value) -> Value:
        return log(self._average_components(exp(self.components.logpdf(x))))

    def draw_samples(self, rng: Generator, size: SampleShape) -> Value:
        node = (
            _search_cdfs(self.weights.cumsum(axis=0), rng.random(size)),
            np.arange(self.row_count),
        )
        return self.family(*(array[node] for array in self.nodes)).draw_samples(rng, size)


def set_sd_undefined(distribution: Distribution) -> Distribution:
    """Set the sd to NaN for an infinite variance, which a grid or sample estimates as finite."""
    distribution.sd = lambda: np.nan
    return distribution


def build_shape_grid(p: Columns, cell_count: int = 128) -> Grid:
    mode = exp(p.log_mean) + 0.5
    t = log(mode) + _build_midpoints(cell_count) * 7 / sqrt(p.count * mode)
    return Grid(t, p.count * (exp(t) * p.log_mean - sp.gammaln(exp(t))) + t, exp, log)


def build_concentration_grid(p: Columns, cell_count: int = 128) -> Grid:
    t = log(0.5 / p.versine + 0.25) + (_build_midpoints(cell_count) * 7 - 1.5) * sqrt(2 / p.count)
    log_likelihood = -exp(t) * p.versine - log(2 * np.pi * sp.i0e(exp(t)))
    return Grid(t, p.count * log_likelihood + t, exp, log)


def build_mixture(grid: Grid, family: Callable[[Value], Distribution]) -> Mixture:
    return Mixture(grid.weights, family, exp(grid.t))


class BivariateGrid:
    """A grid over two parameters: t, the log precision, and u, the mean on the link scale."""

    def __init__(self, p: Columns, location: Value, information: Value) -> None:
        scale = sqrt(2 / p.count)
        self.t = (log(0.5 / p.log_gap) + 5.5 * scale * _build_midpoints(16))[:, None]
        self.u = location + 7 * scale * sqrt(p.log_gap / information) * _build_midpoints(64)
        self.p, self.nodes = p, self.to_parameters(exp(self.t), self.apply_transform(self.u))
        self.log_density = p.count * self.compute_log_likelihood(*self.nodes) + log(
            self.nodes[0] * self.nodes[1]
        )

    def build_posterior(self) -> Grid:
        max_log_density = self.log_density.max(axis=(0, 1))
        densities = exp(self.log_density - max_log_density).sum(axis=0) * (self.t[1] - self.t[0])
        return Grid(
            self.u, log(densities) + max_log_density, self.apply_transform, self.invert_transform
        )

    def build_predictive(self) -> Mixture:
        densities = exp(self.log_density - self.log_density.max(axis=(0, 1)))
        weights, *nodes = (
            array.reshape(-1, array.shape[-1])
            for array in np.broadcast_arrays(densities, *self.nodes)
        )
        return Mixture(weights / weights.sum(axis=0), self.family, *nodes)


class GammaGrid(BivariateGrid):
    family, apply_transform, invert_transform = Gamma, np.exp, np.log

    def __init__(self, p: Columns) -> None:
        super().__init__(p, log(p.centre), 1)

    def to_parameters(self, shape: Value, mean: Value) -> tuple[Value, Value]:
        return shape, shape / mean

    def compute_log_likelihood(self, shape: Value, rate: Value) -> Value:
        log_mean = log(self.p.centre) - self.p.log_gap
        return shape * (log(rate) + log_mean) - rate * self.p.centre - sp.gammaln(shape)


class BetaGrid(BivariateGrid):
    family, apply_transform, invert_transform = Beta, sp.expit, sp.logit

    def __init__(self, p: Columns) -> None:
        super().__init__(p, p.centre, sp.expit(p.centre) * sp.expit(-p.centre))

    def to_parameters(self, strength: Value, mean: Value) -> tuple[Value, Value]:
        return strength * mean, strength * (1 - mean)

    def compute_log_likelihood(self, a: Value, b: Value) -> Value:
        log_complement = sp.log_expit(-self.p.centre) - self.p.log_gap
        log_beta = sp.gammaln(a) + sp.gammaln(b) - sp.gammaln(exp(self.t))
        return a * self.p.centre + (a + b) * log_complement - log_beta
