"""Root finding for beta quantiles and highest-density intervals, on the log-odds scale."""

import numpy as np
from scipy.special import expit, ndtri

from conjframe._core.arrays import Array
from conjframe._numerics.branching import apply_where, is_valid_shape
from conjframe._numerics.roots import find_interval_width, find_root
from conjframe._numerics.special import incomplete
from conjframe._numerics.special.log_gamma import compute_log_beta

_MAX_LOG_ODDS = 709.0


def solve_equal_tailed(tail: float, a: Array, b: Array) -> Array:
    if tail == 0.5:
        return np.tile(solve_lower_quantile(tail, a, b), (2, 1))
    lower, reflected = np.split(solve_lower_quantile(tail, np.append(a, b), np.append(b, a)), 2)
    return np.array([lower, -reflected])


def solve_lower_quantile(tail: float, a: Array, b: Array) -> Array:
    """Return the log odds at which the CDF is `tail`, by Newton's method on the concave log CDF."""

    def compute_residual(t: Array, a: Array, b: Array, log_peak: Array) -> tuple[Array, Array]:
        mass, density = _compute_cdf_and_density(t, a, b, log_peak)
        return np.log(mass / tail), density / mass

    def find_quantile(low: Array, high: Array, a: Array, b: Array) -> Array:
        # The odds are a ratio of gammas: start the numerator below its mean, the other above.
        z_a, z_b = -ndtri(tail) / np.sqrt([1 + a / b, 1 + b / a])
        start = np.log(a / (b + z_b * np.sqrt(b) + z_b**2 / 3)) - z_a / np.sqrt(a)
        # A power-law bound that lies far in its tail is a better initial value.
        threshold = np.log(a + b + 1)
        start = np.where(low < -threshold - 1, low, np.where(high > threshold + 1, high, start))
        low, high = np.clip([low, high], -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        return find_root(
            compute_residual, start, low, high, a, b, incomplete.compute_beta_log_peak(a, b)
        )

    # Each tail is bounded by a power law, which is exact well before the odds overflow or
    # underflow.
    log_norm = compute_log_beta(a, b)
    low = (np.log(tail) + np.log(a) + log_norm) / a
    high = -(np.log1p(-tail) + np.log(b) + log_norm) / b
    low_error, high_error = 1e-12 * (1 + 1 / a), 1e-12 * (1 + 1 / b)
    underflows, overflows = low + low_error < -_MAX_LOG_ODDS, high - high_error > _MAX_LOG_ODDS
    valid = is_valid_shape(a) & is_valid_shape(b)
    t = np.where(valid, np.where(underflows, low, high), np.nan)
    in_range = valid & ~underflows & ~overflows
    return apply_where(t, in_range, find_quantile, low - low_error, high + high_error, a, b)


def solve_hdi(level: float, u: Array, v: Array) -> Array:
    """Return the HDI of the density x^u (1 - x)^v. The width determines both bounds."""

    def compute_tail(width: Array, u: Array, v: Array, log_peak: Array) -> Array:
        bound, slope = _compute_lower_bound(width, u, v)
        mass, density = _compute_cdf_and_density(bound, u + 1, v + 1, log_peak)
        return np.array([mass, density * slope])

    def compute_tails(width: Array, u: Array, v: Array, log_peak: Array) -> tuple[Array, Array]:
        mass, rate = compute_tail(width, u, v, log_peak) + compute_tail(width, v, u, log_peak)
        return mass, rate

    s = np.sqrt(1 / u + 1 / v)
    log_peak = incomplete.compute_beta_log_peak(u + 1, v + 1)
    width = find_interval_width(compute_tails, level, s, u, v, log_peak)
    return np.array([_compute_lower_bound(width, u, v)[0], -_compute_lower_bound(width, v, u)[0]])


def _compute_lower_bound(width: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """Return the log odds with equal density `width` above it, and minus its derivative."""
    mode, complement = u / (u + v), v / (u + v)
    near, far = -np.expm1(-mode * width), -np.expm1(-complement * width)
    return np.log(near / far) - complement * width, complement / far - mode * (1 - near) / near


def _compute_cdf_and_density(t: Array, a: Array, b: Array, log_peak: Array) -> tuple[Array, Array]:
    x, y = expit(t), expit(-t)
    density = np.exp(log_peak - incomplete.compute_beta_deviance(x, y, a, b))
    return incomplete.compute_incomplete_beta(x, y, a, b), density
