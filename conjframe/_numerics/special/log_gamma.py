"""Log-gamma differences that remain accurate at large arguments. All functions broadcast.

The method is that of Loader (2000): subtract Stirling's formula from each log factorial and cancel
the large terms analytically, so that only small terms are evaluated in floating point.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1
from numpy.polynomial.polynomial import polyvander
from scipy.special import gammaln

from conjframe._core.arrays import Array, is_uniform, select_where

LOG_SQRT_TWO_PI = math.log(2 * math.pi) / 2

# B(2j) / (2j (2j - 1)), DLMF 5.11.1. The first omitted term is 3e-17 at `_STIRLING_THRESHOLD`.
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_THRESHOLD = 10.0
# The Stirling error is tabulated for |log x| up to this bound, and is linear in log x beyond it.
_MAX_TABULATED_LOG, _CELLS_PER_UNIT = 42, 128


def evaluate_polynomial(x: Array, coefficients: Sequence[float | Array]) -> Array:
    """Evaluate a polynomial of degree >= 1 by Horner's rule. The constant term is first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


def sum_stirling_series(x: Array) -> Array:
    """Return `compute_stirling_error(x)` from its asymptotic series, for `x` >= 10."""
    inverse = 1 / x
    error = evaluate_polynomial(inverse * inverse, _STIRLING_SERIES)
    error *= inverse
    return error


def compute_stirling_error(x: Array | float) -> Array:
    """Return lgamma(x + 1) - log(sqrt(2 pi x) (x / e)^x)."""
    values = np.atleast_1d(x)
    if is_uniform(values):
        return np.full(values.shape, compute_stirling_error(values[..., :1]))
    error = sum_stirling_series(values)
    if (rows := values < _STIRLING_THRESHOLD).any():
        small = values[rows]
        # Table lookups cannot be traced to an expression.
        traced = small.dtype == object
        error[rows] = _subtract_stirling(small) if traced else look_up_stirling_error(np.log(small))
    return error.reshape(np.shape(x))


def _subtract_stirling(x: Array) -> Array:
    error: Array = gammaln(x + 1) - (x + 0.5) * np.log(x) + x - LOG_SQRT_TWO_PI
    return error


def look_up_stirling_error(t: Array) -> Array:
    """Return the Stirling error at exp(t) from a table of quartics; lgamma is slow at small x."""
    bounded = np.minimum(np.maximum(t, -_MAX_TABULATED_LOG), _MAX_TABULATED_LOG)
    scaled = bounded * _CELLS_PER_UNIT
    centres = np.rint(scaled)
    cells = centres.astype(np.intp) + _MAX_TABULATED_LOG * _CELLS_PER_UNIT
    coefficients = [row.take(cells, mode="clip") for row in _build_stirling_table()]
    error = evaluate_polynomial(scaled - centres, coefficients)
    return select_where(t >= -_MAX_TABULATED_LOG, error, -t / 2 - LOG_SQRT_TWO_PI)


@cache
def _build_stirling_table() -> Array:
    """Return each cell's coefficients in the offset from its centre, accurate to rounding error."""
    last_cell = _MAX_TABULATED_LOG * _CELLS_PER_UNIT
    offsets, centres = chebpts1(5) / 2, np.arange(-last_cell, last_cell + 1)
    x = np.exp((centres + offsets[:, None]) / _CELLS_PER_UNIT)
    values = np.where(x < _STIRLING_THRESHOLD, _subtract_stirling(x), sum_stirling_series(x))
    middle = values[2]
    powers = np.einsum("kn,nc->kc", np.linalg.inv(polyvander(offsets, 4)), values - middle)
    return np.vstack([middle, powers[1:]])


def compute_log_rising(a: Array | float, k: Array | float) -> Array:
    """Return the log rising factorial lgamma(a + k) - lgamma(a), for `a` > 0 and `k` >= 0."""
    remainder = compute_stirling_error(a + k) - compute_stirling_error(a)
    return np.asarray((a - 0.5) * _compute_log1p_ratio(k, a) + k * (np.log(a + k) - 1) + remainder)


def compute_log_beta(a: Array | float, b: Array | float) -> Array:
    """Return lgamma(a) + lgamma(b) - lgamma(a + b)."""
    a_error, b_error, total_error = map(compute_stirling_error, (a, b, a + b))
    remainder = a_error + b_error - total_error
    powers = (a - 0.5) * _compute_log1p_ratio(b, a) + (b - 0.5) * _compute_log1p_ratio(a, b)
    return np.asarray(remainder - powers + (LOG_SQRT_TWO_PI - np.log(a + b) / 2))


def compute_log_choose(n: Array | float, k: Array | float) -> Array:
    """Return the log binomial coefficient, for real 0 <= `k` <= `n`."""
    interior = -np.log1p(n) - compute_log_beta(k + 1, n - k + 1)
    return np.where((k == 0) | (k == n), 0 * (n + k), interior)


def multiply_exactly(x: Array, y: Array) -> tuple[Array, Array]:
    """Return the rounded product of `x` and `y`, and its rounding error (Dekker, 1971)."""
    x_high, x_low = _split_mantissa(x)
    y_high, y_low = _split_mantissa(y)
    product = x * y
    return product, ((x_high * y_high - product) + x_high * y_low + x_low * y_high) + x_low * y_low


def _split_mantissa(x: Array) -> tuple[Array, Array]:
    """Split `x` into two floats with 26-bit mantissas, whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _compute_log1p_ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """Return log(1 + numerator / denominator), also where the ratio overflows."""
    direct = np.log1p(np.divide(numerator, denominator))
    if (overflowed := np.isinf(direct)).any():
        return np.where(overflowed, np.log(numerator) - np.log(denominator), direct)
    return np.asarray(direct)
