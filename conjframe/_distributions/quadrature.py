"""Distributions that are defined by an unnormalized density and summarized by quadrature."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit

from conjframe._core.arrays import Array, Indices, Probabilities
from conjframe._distributions.base import Distribution, Univariate
from conjframe._distributions.rows import collect_parameters
from conjframe._numerics.integration import gauss_legendre, trapezoid
from conjframe._numerics.integration.gauss_legendre import (
    LogDensity,
    Peak,
    QuadratureRule,
    TailMass,
)
from conjframe._numerics.integration.inverse_cdf import InverseCdf
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.roots import find_root
from conjframe._runtime.blocks import apply_to_distinct, split_rows

#: Rows per block when each evaluation of the density is itself an integral.
NESTED_BLOCK_SIZE = 96
#: A predictive tail below this may depend on parameter values outside the quadrature nodes.
FAR_TAIL = 1e-3
# An HDI extends to the end of the support when one excluded tail is e^20 times the other.
_MAX_TAIL_LOG_ODDS = 20.0
#: The log density is the count times a rounded logarithm. Above this, rounding error dominates.
MAX_PSEUDO_COUNT = 1e13


def compute_moment_tail(variance: Array) -> Array:
    """Return the tail probability that the nodes must cover for the moments of a bounded variable.

    If the approximate `variance` is very small, rare extreme values can dominate it.
    """
    return np.clip(variance / FAR_TAIL, 1e-250, FAR_TAIL)


def map_distinct_rows[D: Distribution](
    distribution: D, block_size: int, function: Callable[..., Array], *data: Array
) -> Array:
    """Evaluate `function(distribution, *data)` on the distinct rows, in blocks of `block_size`."""

    def evaluate_block(distinct: Array) -> Array:
        arrays = iter(distinct)
        return function(distribution.map_parameters(lambda _: next(arrays)), *arrays)

    # The dtype makes traced parameters raise `UntraceableError`.
    columns = np.array([*collect_parameters(distribution), *data], np.float64)
    return apply_to_distinct(evaluate_block, columns, block_size)


@dataclass(frozen=True)
class NumericalDistribution(Univariate):
    """A distribution without closed forms, evaluated once per distinct row in blocks of rows.

    Subclasses override `compute_tails`, from which both tail probabilities derive.
    """

    block_size: ClassVar[int] = 2048

    @abstractmethod
    def _compute_moments(self) -> Array:
        """Return the stacked means and standard deviations of one block."""

    @abstractmethod
    def _compute_quantiles(self, probabilities: Probabilities) -> Array:
        """Return the stacked quantiles of one block."""

    def _map_rows(self, function: Callable[..., Array], *data: Array) -> Array:
        return map_distinct_rows(self, self.block_size, function, *data)

    @property
    def row_count(self) -> int:
        return self.is_proper().size

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        mean, sd = self._map_rows(type(self)._compute_moments)
        return mean, sd

    def compute_mean(self) -> Array:
        return self.moments[0]

    def compute_sd(self) -> Array:
        return self.moments[1]

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return list(self._map_rows(lambda block: block._compute_quantiles(probabilities)))

    def compute_prob_below(self, x: Array) -> Array:
        return self.compute_tails(x)[1]

    def compute_prob_above(self, x: Array) -> Array:
        return self.compute_tails(x)[0]


class QuadratureDistribution(NumericalDistribution):
    """A unimodal distribution, integrated over an unconstrained variable t, by default log(x)."""

    @abstractmethod
    def build_log_density(self) -> LogDensity: ...

    def from_unconstrained(self, t: Array) -> Array:
        return np.exp(t)

    def to_unconstrained(self, x: Array) -> Array:
        return np.log(np.maximum(x, 0))

    @staticmethod
    def compute_log_jacobian(t: Array) -> Array:
        """Return the log of the derivative of `from_unconstrained`."""
        return t

    def compute_log_normalizer(self) -> Array:
        """Return the log integral of the density, or NaN if it is too large to difference."""
        logs = self._map_rows(QuadratureDistribution._summarize_density)[-1]
        return np.asarray(np.where(np.abs(logs) < 1e12, logs, np.nan))

    def _evaluate_kernel(self, t: Array) -> Array:
        logs = self.build_log_density().evaluate_at(t[None])[0]
        return np.asarray(logs - self.compute_log_jacobian(t))

    def compute_log_density(self, x: Array) -> Array:
        t = self.to_unconstrained(x)
        logs = self._map_rows(QuadratureDistribution._evaluate_kernel, t)
        return np.where(np.isinf(t), -np.inf, logs) - self.compute_log_normalizer()

    def build_nodes(self, tail: TailMass, subdivisions: Indices | None = None) -> QuadratureRule:
        """Return a quadrature rule for smooth expectations that covers tails down to `tail`."""
        counts = np.ones(self.row_count, np.intp) if subdivisions is None else subdivisions
        return trapezoid.build_rule(self.build_log_density(), tail, counts)

    def get_moment_tail(self) -> TailMass:
        """Return the tail probability that the nodes must cover for the mean and the variance."""
        return FAR_TAIL

    def _compute_moments(self) -> Array:
        row, t, weight = self.build_nodes(self.get_moment_tail())
        x, size = self.from_unconstrained(t), self.row_count
        mean = gauss_legendre.sum_by_row(row, weight * x, size)
        squared_cv = gauss_legendre.sum_by_row(row, weight * (x / mean[row] - 1) ** 2, size)
        return np.array([mean, mean * np.sqrt(squared_cv)])

    def _build_inverse_cdf(self, tail: float) -> InverseCdf:
        density, tolerance = self.build_log_density(), gauss_legendre.FINE_TOLERANCE
        peak = gauss_legendre.find_peak(density)
        return InverseCdf(gauss_legendre.build_panels(density, peak, tolerance, tail))

    def _compute_quantiles(self, probabilities: Probabilities) -> Array:
        find_quantiles = self._build_inverse_cdf(
            min(0.005, *map(min, probabilities))
        ).find_quantiles
        ones, rows = np.ones(self.row_count), np.arange(self.row_count)
        points = (find_quantiles(p.lower * ones, p.upper * ones, rows)[0] for p in probabilities)
        return np.array([self.from_unconstrained(t) for t in points])

    def compute_log_integral(self, density: LogDensity, peak: Peak) -> Array:
        return trapezoid.compute_log_integral(density, peak)

    def _summarize_density(self) -> Array:
        """Return the location, width and log height of the mode, and the log integral."""
        density = self.build_log_density()
        peak = gauss_legendre.find_peak(density)
        return np.array([*peak, self.compute_log_integral(density, peak)])

    def _integrate_tails(self, t: Array, *summary: Array) -> Array:
        """Return the mass below and above `t`, integrating the tail that excludes the mode."""
        location, width, max_height, log_total = summary
        density, upward = self.build_log_density(), t > location
        height = density.evaluate_at(t[None])[0]
        underflows = (height < max_height - 760) & ~np.isnan(t)
        start, radius = np.where(underflows, np.nan, t), np.where(upward, width, -width)
        panels = gauss_legendre.extend_panels(density, np.arange(t.size), start, radius, height)
        tail = np.exp(np.where(underflows, -np.inf, panels.compute_log_totals()) - log_total)
        return np.where(upward, [1 - tail, tail], [tail, 1 - tail])

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        # A separate pass, because comparisons evaluate each distinct row at many points.
        summary = self._map_rows(QuadratureDistribution._summarize_density)
        t = self.to_unconstrained(x)
        below, above = self._map_rows(QuadratureDistribution._integrate_tails, t, *summary)
        return above, below

    def _find_mode(self) -> Array:
        base = self.build_log_density()
        start = gauss_legendre.find_peak(base).location
        log_jacobian = self.compute_log_jacobian
        density = replace(base, kernel=lambda t, *p: base.kernel(t, *p) - log_jacobian(t))
        # A density that decreases monotonically from 0 has its mode at the boundary.
        far, near = density.evaluate_at(start - np.array([[14.0], [12.0]]))
        decreasing = far > near
        guess = np.where(decreasing, np.nan, start)
        t, width, _ = gauss_legendre.find_peak(replace(density, guess=guess))
        for _ in range(6):
            step = width / 50
            a, b, c, d, e = density.evaluate_at(t + step * np.arange(-2, 3)[:, None])
            t = t + np.clip(step * (8 * (d - b) - (e - a)) / (12 * (2 * c - b - d)), -width, width)
        return self.from_unconstrained(np.where(decreasing & np.isfinite(start), -np.inf, t))

    def compute_mode(self) -> Array:
        return self._map_rows(QuadratureDistribution._find_mode)

    def _find_hdi(self, level: float) -> Array:
        """Split 1 - `level` between the tails so that the density is equal at both bounds."""
        inverse_cdf = self._build_inverse_cdf((1 - level) * np.exp(-_MAX_TAIL_LOG_ODDS / 2))

        def compute_bounds(odds: Array, rows: Array) -> tuple[Array, Array]:
            low, high = (1 - level) * expit([odds, -odds])
            below, above = np.append(low, 1 - high), np.append(1 - low, high)
            t, pdf = inverse_cdf.find_quantiles(below, above, np.tile(rows.astype(np.intp), 2))
            log_densities = np.log(pdf) - self.compute_log_jacobian(t)
            return t.reshape(2, -1), np.subtract(*np.split(log_densities, 2))

        def compute_residual(odds: Array, rows: Array) -> tuple[Array, Array]:
            imbalance, shifted = compute_bounds(odds, rows)[1], compute_bounds(odds + 1e-4, rows)[1]
            return imbalance, np.maximum((shifted - imbalance) / 1e-4, 1e-9)

        rows = np.arange(self.row_count, dtype=np.float64)
        limit = np.full(rows.size, _MAX_TAIL_LOG_ODDS)
        from_zero = compute_bounds(-limit, rows)[1] > 0
        odds = find_root(compute_residual, np.where(from_zero, np.nan, 0), -limit, limit, rows)
        lower, upper = compute_bounds(np.where(from_zero, -np.inf, odds), rows)[0]
        return self.from_unconstrained(np.array([np.where(from_zero, -np.inf, lower), upper]))

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        lower, upper = self._map_rows(lambda block: block._find_hdi(level))
        return lower, upper

    def draw_unconstrained(self, streams: Streams) -> Array:
        """Draw the unconstrained variable t by inverse transform sampling."""
        size, uniform = self.row_count, samplers.draw_uniform(streams)
        draws, per_row = np.empty(len(streams)), len(streams) // max(size, 1)
        for rows in split_rows(size, self.block_size):
            block = slice(rows.start * per_row, rows.stop * per_row)
            u, inverse_cdf = uniform[block], self[rows]._build_inverse_cdf(1e-3)
            draws[block] = inverse_cdf.find_quantiles(u, 1 - u, np.arange(u.size) // per_row)[0]
        return draws

    def draw_sample(self, streams: Streams) -> Array:
        return self.from_unconstrained(self.draw_unconstrained(streams))
