"""Regularized incomplete beta and gamma functions with small relative error.

SciPy's functions are used where they are accurate. The beta functions take both x and y = 1 - x,
since only the smaller of the two has full relative precision.
"""

from functools import partial

import numpy as np
from scipy import special

from conjframe._core.arrays import Array
from conjframe._numerics.branching import apply_where
from conjframe._numerics.special import temme
from conjframe._numerics.special.deviance import compute_deviance
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI, compute_stirling_error
from conjframe._numerics.special.temme import LARGE_SHAPE
from conjframe._runtime.threads import apply_ufunc_parallel

# If one shape exceeds this and the other is below LARGE_SHAPE, the beta distribution equals its
# gamma limit to machine precision.
_GAMMA_LIMIT = 1e30
# Below this, all mass is at 0 and 1, and the product of the shapes can underflow in SciPy.
_TWO_POINT_LIMIT = 1e-30
# Intermediate powers in betainc underflow for tail probabilities up to about 1e-260.
_UNDERFLOW_THRESHOLD = 1e-200
_FRACTION_DEPTH = 12


def compute_incomplete_gamma(x: Array, shape: Array, *, upper: bool) -> Array:
    """Return P(X > x) if `upper`, else P(X <= x), for X ~ Gamma(`shape`, 1) and `x` >= 0."""

    def expand_tail(x: Array, shape: Array) -> Array:
        sign = -1.0 if upper else 1.0
        z = sign * np.copysign(np.sqrt(2 * _compute_gamma_deviance(x, shape)), x - shape)
        log_correction = -compute_stirling_error(shape)
        return temme.compute_lower_tail(z, shape**-0.5, np.array([sign]), log_correction)

    regular = np.where((shape > 0) & (shape < LARGE_SHAPE), shape, np.nan)
    tail = apply_ufunc_parallel(special.gammaincc if upper else special.gammainc, regular, x)
    large = (shape >= LARGE_SHAPE) & (shape < np.inf)
    return apply_where(np.minimum(tail, 1), large, expand_tail, x, shape)


def compute_gamma_log_kernel(x: Array, shape: Array) -> Array:
    """Return log(x^shape exp(-x) / Gamma(shape)), the log density of log x."""
    log_peak = np.log(shape) / 2 - LOG_SQRT_TWO_PI - compute_stirling_error(shape)
    return log_peak - _compute_gamma_deviance(x, shape)


def _compute_gamma_deviance(x: Array, shape: Array) -> Array:
    return np.where(x == np.inf, x, compute_deviance(shape, x))


def compute_incomplete_beta(x: Array, y: Array, a: Array, b: Array) -> Array:
    """Return P(X <= x) for X ~ Beta(a, b). For the upper tail, pass (y, x, b, a)."""
    if not x.size:
        return np.empty(0)
    smaller, larger = np.minimum(a, b), np.maximum(a, b)
    valid = (smaller > 0) & (larger < np.inf)
    large = valid & (smaller >= LARGE_SHAPE)
    skewed = valid & ~large & (larger > _GAMMA_LIMIT)
    regular = valid & ~large & ~skewed
    # In these rows the rounding error of x is amplified by more than 1e4.
    needs_y = regular & (y < x) & ((a > 1e4) | (y < 1e-4))

    direct_x = np.where(regular & ~needs_y, x, np.nan)
    tail = apply_ufunc_parallel(special.betainc, a, _perturb_shape(b), direct_x)
    apply_where(tail, needs_y, _compute_from_complement, y, a, b)
    extreme = regular & (tail < _UNDERFLOW_THRESHOLD) & (x > 0)
    apply_where(tail, extreme, _compute_extreme_tail, tail, x, y, a, b)
    if skewed.any():
        lower, upper = (partial(compute_incomplete_gamma, upper=flag) for flag in (False, True))
        apply_where(tail, skewed & (a < b), lower, x * b, a)
        apply_where(tail, skewed & (a > b), upper, y * a, b)
    apply_where(tail, valid & (larger < _TWO_POINT_LIMIT), _compute_two_point_tail, x, y, a, b)
    return apply_where(tail, large, _expand_beta_tail, x, y, a, b)


def compute_beta_log_kernel(x: Array, y: Array, a: Array, b: Array) -> Array:
    """Return log(x^a y^b / B(a, b)), the log density of the log odds."""
    return compute_beta_log_peak(a, b) - compute_beta_deviance(x, y, a, b)


def compute_beta_log_peak(a: Array, b: Array) -> Array:
    """Return the maximum of the log kernel, which is attained at x = a / (a + b)."""
    smaller, larger = np.minimum(a, b), np.maximum(a, b)
    log_precision = np.log(smaller / (1 + smaller / larger))
    return log_precision / 2 - LOG_SQRT_TWO_PI + _compute_stirling_remainder(a, b)


def compute_beta_deviance(x: Array, y: Array, a: Array, b: Array) -> Array:
    """Return the maximum of the log kernel minus its value at `x`."""
    excess = _compute_excess(x, y, a, b)
    return compute_deviance(a, (a + b) * x, excess) + compute_deviance(b, (a + b) * y, -excess)


def _compute_stirling_remainder(a: Array, b: Array) -> Array:
    return compute_stirling_error(a + b) - compute_stirling_error(a) - compute_stirling_error(b)


def _perturb_shape(b: Array) -> Array:
    """Add one ulp to a large `b`: for integer shapes, SciPy raises a rounded 1 - x to power b."""
    return np.where(b > 1e3, b * (1 + 2**-52), b)


def _compute_from_complement(y: Array, a: Array, b: Array) -> Array:
    # betaincc is ten times slower than betainc, so it is used only where 1 - betainc cancels.
    a = _perturb_shape(a)
    tail = 1 - apply_ufunc_parallel(special.betainc, b, a, y)
    return apply_where(tail, tail < 1e-3, special.betaincc, b, a, y)


def _compute_two_point_tail(x: Array, y: Array, a: Array, b: Array) -> Array:
    return np.where(y == 0, 1, np.sign(x) * (b / (a + b)))


def _compute_extreme_tail(fallback: Array, x: Array, y: Array, a: Array, b: Array) -> Array:
    """Evaluate the continued fraction of DiDonato and Morris (1992) far from the mean."""
    excess = _compute_excess(x, y, a, b)
    remainder = np.zeros_like(x)
    for m in range(_FRACTION_DEPTH, 0, -1):
        factor = m * (b - m) * x / (a + 2 * m - 1)
        numerator = factor * (a + m - 1) * (a + b + m - 1) * x / (a + 2 * m - 1)
        denominator = m + factor + (a + m) * (excess + 1 + m * (1 + y)) / (a + 2 * m + 1)
        remainder = numerator / (denominator + remainder)
    fraction = a * (excess + 1) / (a + 1) + remainder
    deviance_sum = compute_beta_deviance(x, y, a, b)
    # If the deviance is small, the tail is small only because b is, and the fraction is
    # unconverged.
    log_kernel = compute_beta_log_peak(a, b) - deviance_sum
    return np.where(deviance_sum > 50, np.exp(log_kernel - np.log(fraction)), fallback)


def _expand_beta_tail(x: Array, y: Array, a: Array, b: Array) -> Array:
    z = np.copysign(np.sqrt(2 * compute_beta_deviance(x, y, a, b)), -_compute_excess(x, y, a, b))
    s, d = np.sqrt(1 / a + 1 / b), (b - a) / (a + b)
    return temme.compute_lower_tail(z, s, d, _compute_stirling_remainder(a, b))


def _compute_excess(x: Array, y: Array, a: Array, b: Array) -> Array:
    """Return a - (a + b) x, compensated for rounding in the sum and product (Dekker, 1971)."""
    from_x = x <= y
    smaller, total = np.minimum(x, y), a + b
    total_error = np.minimum(a, b) - (total - np.maximum(a, b))
    product = total * smaller
    (t1, t2), (s1, s2) = _truncate_mantissa(total), _truncate_mantissa(smaller)
    product_error = t1 * s1 - product + t1 * s2 + t2 * s1 + t2 * s2
    excess = np.where(from_x, a, b) - product - product_error - total_error * smaller
    return np.where(from_x, excess, -excess)


def _truncate_mantissa(x: Array) -> tuple[Array, Array]:
    """Return the leading 26 bits of `x`, and the remainder."""
    leading = (x.view(np.int64) & -(2**27)).view(np.float64)
    return leading, x - leading
