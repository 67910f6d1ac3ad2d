"""The Poisson deviance term of Loader (2000), without cancellation near the mean."""

import numpy as np
from scipy.special import xlogy

from conjframe._core.arrays import Array
from conjframe._numerics.special.log_gamma import evaluate_polynomial

# 2 (atanh(r) - r) / r^3 in powers of r^2, to full precision for |r| < 1/7.
_ATANH_SERIES = tuple(2 / odd for odd in range(3, 21, 2))
_ATANH_THRESHOLD = 0.25


def compute_deviance(x: Array | float, mean: Array | float, excess: Array | None = None) -> Array:
    """Return x log(x / mean) + mean - x.

    `excess` is x - mean. Pass it if it is available more accurately than by subtraction.
    """
    x = np.asarray(x, dtype=np.float64)
    excess = x - mean if excess is None else excess
    relative_gap = -excess / x
    is_near = np.abs(relative_gap) < _ATANH_THRESHOLD
    near = -x * _sum_log1pmx_series(relative_gap)
    if is_near.all():
        return near
    log_ratio = np.log(x / mean)
    far = x * log_ratio
    in_range = np.abs(log_ratio) < 700
    if not in_range.all():
        far = np.where(in_range, far, xlogy(x, x) - xlogy(x, mean))
    return np.where(is_near, near, far - excess)


def _sum_log1pmx_series(x: Array) -> Array:
    """Return log(1 + x) - x, for |x| < `_ATANH_THRESHOLD`."""
    ratio = x / (2 + x)  # log(1 + x) = 2 atanh(ratio)
    square = ratio * ratio
    return ratio * (square * evaluate_polynomial(square, _ATANH_SERIES) - x)
