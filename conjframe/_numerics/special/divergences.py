"""Bregman divergences for the sufficient statistics of gamma and beta samples.

The total divergence from the mean merges like a sum of squared deviations. A difference of mean
logarithms contains the same information, but suffers cancellation for clustered data. These
formulas are also traced to Polars and SQL expressions.
"""

from collections.abc import Callable

import numpy as np

from conjframe._core.arrays import Array, select_where
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI, look_up_stirling_error

type Divergence = Callable[[Array, Array], Array]


def compute_itakura_saito_divergence(x: Array, centre: Array) -> Array:
    """Return r - 1 - log(r), where r = `x` / `centre`."""
    excess = (x - centre) / centre
    log_ratio: Array = np.where(excess > -0.5, np.log1p(excess), np.log(x) - np.log(centre))
    return excess - log_ratio


def compute_exp_divergence(x: Array, centre: Array) -> Array:
    """Return exp(x) minus its tangent at `centre`."""
    offset = x - centre
    scale = np.exp(centre)
    return np.where(offset < 40, scale * (np.expm1(offset) - offset), np.exp(x))


def compute_softplus_divergence(x: Array, centre: Array) -> Array:
    """Return log(1 + exp(x)) minus its tangent at `centre`."""
    sign = np.where(centre < 0, 1.0, -1.0)
    offset, proportion = sign * (x - centre), 1 / (1 + np.exp(-sign * centre))
    height: Array = np.log1p(proportion * np.expm1(offset)) - proportion * offset
    return height


def merge_means(m: Array, left: Array, n: Array, right: Array) -> Array:
    """Return the mean of `m` values equal to `left` and `n` values equal to `right`."""
    weighted = np.where(left == right, left, m / (m + n) * left + n / (m + n) * right)
    return select_where(n > 0, weighted, left)


def merge_divergences(
    divergence: Divergence, m: Array, left: Array, n: Array, right: Array
) -> tuple[Array, Array]:
    """Return the result of `merge_means`, and the total divergence of the values from it."""
    centre = merge_means(m, left, n, right)
    total = m * divergence(left, centre) + n * divergence(right, centre)
    return centre, select_where((m > 0) & (n > 0), total, 0.0)


def compute_gamma_log_peak(log_shape: Array) -> Array:
    """Return the maximum log density of log X, for X ~ Gamma(exp(`log_shape`), 1)."""
    return log_shape / 2 - LOG_SQRT_TWO_PI - look_up_stirling_error(log_shape)
