"""Tails, density and quantiles of log(P / G), for P ~ Beta(a, b) and G ~ Gamma(k, rate 1).

A tail is the integral of the density of one variable times the tail of the other; the variable with
the smaller relative variance supplies the density. Both forms are integrated over the log odds of
P, in which the integrand is smooth.
"""

from functools import partial

import numpy as np
from scipy.special import expit, ndtri, polygamma, psi

from conjframe._core.arrays import Array, TailProbability
from conjframe._numerics.branching import apply_where
from conjframe._numerics.roots import find_root
from conjframe._numerics.special import incomplete
from conjframe._numerics.special.incomplete import compute_incomplete_beta, compute_incomplete_gamma

# Trapezoid rule with a sinh transform, for tails that decay only exponentially. A small shape makes
# one side much steeper than the curvature at the mode implies, and needs the fine grid.
_SINH_SCALE, _COARSE_GRID, _FINE_GRID = 4.0, np.linspace(-2.7, 2.7, 49), np.linspace(-3.2, 3.2, 385)
_BLOCK_SIZE = 512
_POWER_LAW_THRESHOLD = 300.0


def compute_tails_and_density(t: Array, a: Array, b: Array, k: Array) -> Array:
    """Return the CDF, the survival function and the density at `t`."""
    clipped = np.clip(t, -_POWER_LAW_THRESHOLD, _POWER_LAW_THRESHOLD)
    upper = clipped > _compute_mean(a, b, k)
    tail, density = results = np.empty((2, t.size))
    needs_fine_grid = (a < 1) | (b < 3)
    for mask, grid in (~needs_fine_grid, _COARSE_GRID), (needs_fine_grid, _FINE_GRID):
        integrate = partial(_integrate_tail, grid)
        apply_where(results, mask, integrate, clipped, a, b, k, block_size=_BLOCK_SIZE)
    # Beyond the threshold, the tails of P / G are power laws.
    results *= np.exp(-np.abs(t - clipped) * np.where(upper, k, a))
    return np.array([np.where(upper, 1 - tail, tail), np.where(upper, tail, 1 - tail), density])


def compute_quantile(a: Array, b: Array, k: Array, probability: TailProbability) -> Array:
    upper, tail = probability.upper < probability.lower, min(probability)
    sign = -1 if upper else 1

    def compute_residual(y: Array, mean: Array, sd: Array, *shapes: Array) -> tuple[Array, Array]:
        parts = compute_tails_and_density(mean + sd * y, *shapes)
        return sign * np.log(parts[int(upper)] / tail), sd * parts[2] / parts[int(upper)]

    variance = polygamma(1, a) - polygamma(1, a + b) + polygamma(1, k)
    third = polygamma(2, a) - polygamma(2, a + b) - polygamma(2, k)
    mean, sd, z = _compute_mean(a, b, k), np.sqrt(variance), sign * ndtri(tail)
    start = z + np.clip(third / sd**3 * (z * z - 1) / 6, -abs(z) / 2, abs(z) / 2)
    limit = np.full(a.size, 10 - 2 * np.log(tail))
    root = find_root(compute_residual, start, -limit, limit, mean, sd, a, b, k)
    return np.asarray(mean + sd * root)


def _compute_mean(a: Array, b: Array, k: Array) -> Array:
    return np.asarray(psi(a) - psi(a + b) - psi(k))


def _integrate_tail(grid: Array, t: Array, a: Array, b: Array, k: Array) -> Array:
    """Return the smaller tail probability and the density at `t`."""
    # On the boundary G = P * top, the mode of the joint density is the root of a quadratic.
    top, shape = np.exp(-t), a + k
    linear = top + b - shape
    root = np.hypot(linear, 2 * np.sqrt(shape * b))
    odds = np.where(linear > 0, 2 * shape / (linear + root), (root - linear) / (2 * b))
    width = (1 + odds) / np.sqrt(odds * root)
    upper, over_gamma = t > _compute_mean(a, b, k), b / (a * (a + b)) > 1 / k
    excess_mass = np.where(over_gamma & ~upper, compute_incomplete_gamma(top, k, upper=True), 0.0)

    y = (np.log(odds)[:, None] + width[:, None] * _SINH_SCALE * np.sinh(grid)).ravel()
    p, q = expit(y), expit(-y)
    top, a, b, k = (x.repeat(grid.size) for x in (top, a, b, k))
    upper, over_gamma = upper.repeat(grid.size), over_gamma.repeat(grid.size)
    beta_pdf = np.exp(incomplete.compute_beta_log_kernel(p, q, a, b))
    gamma_pdf = np.exp(incomplete.compute_gamma_log_kernel(p * top, k))
    tails = np.empty(y.size)
    apply_where(tails, over_gamma & ~upper, compute_incomplete_beta, p, q, a, b)
    apply_where(tails, over_gamma & upper, compute_incomplete_beta, q, p, b, a)
    for rows, is_upper in (~over_gamma & ~upper, True), (~over_gamma & upper, False):
        apply_where(tails, rows, partial(compute_incomplete_gamma, upper=is_upper), p * top, k)
    terms = np.array([tails * np.where(over_gamma, gamma_pdf * q, beta_pdf), beta_pdf * gamma_pdf])
    weights = _SINH_SCALE * (grid[1] - grid[0]) * np.cosh(grid)
    tail, density = width * (terms.reshape(2, t.size, -1) * weights).sum(axis=2)
    return np.array([tail + excess_mass, density])
