"""Quantiles, tails, density and HDI of the gamma distribution with rate 1.

Quantiles are computed as log(x / shape).
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy.special import gammaln, ndtri, xlogy

from conjframe._core.arrays import Array, Probabilities, TailProbability
from conjframe._numerics import branching
from conjframe._numerics.branching import apply_where, is_valid_shape
from conjframe._numerics.chebyshev import PiecewiseChebyshev
from conjframe._numerics.roots import find_interval_width, find_root
from conjframe._numerics.special.incomplete import (
    compute_gamma_log_kernel,
    compute_incomplete_gamma,
)

# Edges in s = 1/sqrt(shape). Shapes >= 1/2 lie below the third edge.
_EDGES = (0.0, 0.5, 1.42, 3.2, 6.0, 10.1, 18.0, 32.0)
_MIN_LOG = -700.0


def compute_quantiles(shape: Array, probs: Probabilities) -> list[Array]:
    return branching.select_quantiles(_build_equal_tailed, probs, shape)


def compute_cdf(x: Array, shape: Array) -> Array:
    return compute_incomplete_gamma(np.maximum(x, 0), shape, upper=False)


def compute_sf(x: Array, shape: Array) -> Array:
    return compute_incomplete_gamma(np.maximum(x, 0), shape, upper=True)


def compute_log_density(x: Array, shape: Array) -> Array:
    if not x.size:
        return np.empty(0)
    density = compute_gamma_log_kernel(x, shape) - np.log(x)
    apply_where(density, x == 0, lambda shape: xlogy(shape - 1, 0), shape)
    density[x < 0] = -np.inf
    return np.where(is_valid_shape(shape), density, np.nan)


def compute_hdi(shape: Array, level: float, power: float = 1.0) -> tuple[Array, Array]:
    """Return the values of G ~ Gamma(`shape`, 1) at the bounds of the HDI of G**`power`."""

    def compute_decreasing_hdi(shape: Array) -> Array:
        return np.array([0 * shape, *compute_quantiles(shape, [TailProbability.from_lower(level)])])

    if not shape.size:
        return np.empty(0), np.empty(0)
    bounds = _build_hdi(level, power)(shape - max(power, 0))
    lower, upper = apply_where(
        bounds, (shape > 0) & (shape <= power), compute_decreasing_hdi, shape
    )
    return lower, upper


def solve_rowwise_hdi(shape: Array, level: float, power: Array) -> tuple[Array, Array]:
    """Return `hdi` for a negative `power` that varies by row, which precludes an approximation."""
    lower, upper = shape * np.exp(_solve_hdi(level, power, shape))
    return lower, upper


@lru_cache(maxsize=64)
def _build_equal_tailed(tail: float) -> Callable[[Array], Array]:
    solvers = [partial(_solve_quantile, tail, upper=upper) for upper in (False, True)]
    return _build_approximation(lambda shape: np.array([solve(shape) for solve in solvers]))


@lru_cache(maxsize=64)
def _build_hdi(level: float, power: float) -> Callable[[Array], Array]:
    return _build_approximation(partial(_solve_hdi, level, power))


def _build_approximation(solve: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Return a function for the bounds of an interval, given a solver for log(bound / shape)."""
    approximate = PiecewiseChebyshev(lambda s, _: solve(s**-2), _EDGES, output_count=2)

    def approximate_bounds(shape: Array) -> Array:
        return shape * np.exp(approximate(np.sqrt(1 / shape)))

    def solve_bounds(shape: Array) -> Array:
        shifts = np.full((2, shape.size), np.nan)
        return shape * np.exp(apply_where(shifts, is_valid_shape(shape), solve, shape))

    return partial(branching.approximate_or_solve, approximate_bounds, solve_bounds)


def _solve_quantile(tail: float, shape: Array, *, upper: bool) -> Array:
    """Return log(quantile / shape), by Newton's method on the log of the lower or upper tail."""
    sign = -1 if upper else 1

    def compute_residual(shift: Array, shape: Array) -> tuple[Array, Array]:
        x = shape * np.exp(shift)
        mass = compute_incomplete_gamma(x, shape, upper=upper)
        return sign * np.log(mass / tail), np.exp(compute_gamma_log_kernel(x, shape)) / mass

    def find_shift(low: Array, shape: Array) -> Array:
        z = -ndtri(tail) / np.sqrt(shape)
        start = np.log1p(z + z * z / 3) if upper else -z
        high = np.log1p(40 / np.sqrt(shape) + 750 / shape)
        low = np.maximum(low, _MIN_LOG - np.log(shape))
        return find_root(compute_residual, start, low, high, shape)

    # The lower tail is bounded by a power law, which is exact well before x underflows.
    log_x = ((np.log1p(-tail) if upper else np.log(tail)) + gammaln(shape + 1)) / shape
    shift, rounding = log_x - np.log(shape), 1e-12 * (1 + 1 / shape)
    return apply_where(shift, log_x + rounding > _MIN_LOG, find_shift, shift - rounding, shape)


def _solve_hdi(level: float, power: float | Array, base: Array) -> Array:
    """Return log(bound / base) for the HDI of G**`power`, whose density is G^mode exp(-G).

    The width of the interval in log G determines both bounds. `base` is min(shape, mode).
    """

    def compute_log_bounds(width: Array, mode: Array) -> Array:
        upper = np.log(mode) + np.log(width / -np.expm1(-width))
        return np.array([upper - width, upper])

    def compute_tails(width: Array, shape: Array, mode: Array) -> tuple[Array, Array]:
        log_lower, log_upper = compute_log_bounds(width, mode)
        lower, upper = np.exp(np.maximum(log_lower, _MIN_LOG)), np.exp(log_upper)
        # At a small shape there is mass where x underflows; the tail there is a power law.
        factor = np.exp(shape * np.minimum(log_lower - _MIN_LOG, 0))
        mass = factor * compute_incomplete_gamma(lower, shape, upper=False)
        mass += compute_incomplete_gamma(upper, shape, upper=True)
        slope = 1 / width - 1 / np.expm1(width)
        at_lower, at_upper = (np.exp(compute_gamma_log_kernel(x, shape)) for x in (lower, upper))
        return mass, factor * at_lower * (1 - slope) + at_upper * slope

    shape, mode = base + np.maximum(power, 0), base - np.minimum(power, 0)
    width = find_interval_width(compute_tails, level, base**-0.5, shape, mode)
    return compute_log_bounds(width, mode / base)
