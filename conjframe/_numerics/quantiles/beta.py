"""Quantiles, tails, density and HDI of the beta and beta prime distributions.

Quantiles are computed as log odds, which preserve the precision of both x and 1 - x.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy.special import xlogy

from conjframe._core.arrays import Array, Probabilities, TailProbability
from conjframe._numerics import branching
from conjframe._numerics.branching import apply_where, is_valid_shape
from conjframe._numerics.quantiles.beta_approximation import IntervalApproximation
from conjframe._numerics.quantiles.beta_solvers import solve_equal_tailed, solve_hdi
from conjframe._numerics.quantiles.lookup_table import BetaInterval, TabulatedInterval
from conjframe._numerics.special.incomplete import compute_beta_log_kernel, compute_incomplete_beta
from conjframe._numerics.special.log_gamma import compute_log_beta


def compute_quantiles(a: Array, b: Array, probs: Probabilities) -> list[Array]:
    return branching.select_quantiles(partial(_build_equal_tailed, _from_log_odds), probs, a, b)


def compute_beta_prime_quantiles(a: Array, b: Array, probs: Probabilities) -> list[Array]:
    """Return quantiles of X / (1 - X), for X ~ Beta(a, b)."""
    return branching.select_quantiles(partial(_build_equal_tailed, np.exp), probs, a, b)


def compute_cdf(x: Array, a: Array, b: Array) -> Array:
    x = np.clip(x, 0, 1)
    return compute_incomplete_beta(x, 1 - x, a, b)


def compute_sf(x: Array, a: Array, b: Array) -> Array:
    x = np.clip(x, 0, 1)
    return compute_incomplete_beta(1 - x, x, b, a)


def compute_beta_prime_cdf(odds: Array, a: Array, b: Array) -> Array:
    x, y = _convert_odds(odds)
    return compute_incomplete_beta(x, y, a, b)


def compute_beta_prime_sf(odds: Array, a: Array, b: Array) -> Array:
    x, y = _convert_odds(odds)
    return compute_incomplete_beta(y, x, b, a)


def compute_log_density(x: Array, a: Array, b: Array) -> Array:
    def evaluate_endpoint(x: Array, a: Array, b: Array) -> Array:
        log_kernel = xlogy(a - 1, x) + xlogy(b - 1, 1 - x)
        return np.asarray(log_kernel - compute_log_beta(a, b), np.float64)

    if not x.size:
        return np.empty(0)
    density = compute_beta_log_kernel(x, 1 - x, a, b) - np.log(x * (1 - x))
    apply_where(density, (x * (a + b) < 1e-300) | (x == 1), evaluate_endpoint, x, a, b)
    density[(x < 0) | (x > 1)] = -np.inf
    return np.where(is_valid_shape(a) & is_valid_shape(b), density, np.nan)


def compute_hdi(a: Array, b: Array, level: float) -> tuple[Array, Array]:
    """Return the highest-density interval, or NaN where the density is uniform or U-shaped."""
    lower, upper = _build_hdi(level)(a, b) if a.size else np.empty((2, 0))
    return lower, upper


@lru_cache(maxsize=64)
def _build_equal_tailed(convert: Callable[[Array], Array], tail: float) -> TabulatedInterval:
    return TabulatedInterval(_build_approximation(partial(solve_equal_tailed, tail), convert))


def _build_approximation(solve: BetaInterval, convert: Callable[[Array], Array]) -> BetaInterval:
    """Return a faster equivalent of `convert(solve(a, b))`, where `solve` returns log odds."""
    approximate = IntervalApproximation(solve)
    branches = (lambda a, b: convert(approximate(a, b)), lambda a, b: convert(solve(a, b)))
    return partial(branching.approximate_or_solve, *branches)


@lru_cache(maxsize=32)
def _build_hdi(level: float) -> TabulatedInterval:
    compute_unimodal = _build_approximation(partial(solve_hdi, level), _from_log_odds)

    def compute_decreasing_hdi(a: Array, b: Array) -> Array:
        return np.array([0 * a, *compute_quantiles(a, b, [TailProbability(level, 1 - level)])])

    def compute_increasing_hdi(a: Array, b: Array) -> Array:
        (lower,) = compute_quantiles(a, b, [TailProbability(1 - level, level)])
        return np.array([lower, np.ones_like(a)])

    def compute_interval(a: Array, b: Array) -> Array:
        smaller, larger = np.minimum(a, b), np.maximum(a, b)
        valid = (smaller > 0) & (larger < np.inf)
        monotone = valid & (smaller <= 1) & (larger >= 1)
        bounds = np.full((2, a.size), np.nan)
        unimodal = valid & (smaller > 1)
        apply_where(bounds, unimodal, compute_unimodal, a - 1, b - 1, block_size=a.size)
        apply_where(bounds, monotone & (a < b), compute_decreasing_hdi, a, b)
        return apply_where(bounds, monotone & (a > b), compute_increasing_hdi, a, b)

    return TabulatedInterval(compute_interval)


def _from_log_odds(t: Array) -> Array:
    x = np.exp(-t)
    x += 1
    return np.reciprocal(x, out=x)


def _convert_odds(odds: Array) -> tuple[Array, Array]:
    """Return the proportions x and 1 - x for `odds` = x / (1 - x)."""
    odds = np.maximum(odds, 0)
    return np.where(odds == np.inf, 1, odds / (1 + odds)), 1 / (1 + odds)
