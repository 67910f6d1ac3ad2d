"""Temme's uniform asymptotic expansion of the incomplete beta and gamma functions.

It is used at large shapes, where SciPy is slow or inaccurate. Let s^2 = 1/a + 1/b, d = (b - a)/(a +
b), z the signed root of twice the deviance, and e = s z. The tail is the integral of the normal
density of z times e/u, where u = (x - mean)/(mean (1 - mean)) solves u u' = e (1 + d u - (1 - d^2)
u^2 / 4). The gamma distribution is the case d = 1. See DLMF 8.12 and 8.18.
"""

import numpy as np
from scipy.special import erfcx

from conjframe._core.arrays import Array

LARGE_SHAPE = 1e4
# The tail underflows before |z| = 40, so |e| < 0.6 and each term adds about one digit.
_TERM_COUNT = 13
_MAX_Z = 40.0


def compute_lower_tail(z: Array, s: Array, d: Array, stirling_remainder: Array) -> Array:
    """Return the CDF at `z`. `stirling_remainder` is the Stirling error of the log normalizer."""
    distance = np.minimum(np.abs(z), _MAX_Z)
    step = np.where(z < 0, -s, s)
    # Moment k is step^k times the integral of t^k exp((z^2 - t^2)/2) from |z| to infinity.
    previous, moment = np.sqrt(np.pi / 2) * erfcx(distance * np.sqrt(0.5)), step
    total, boundary, ratio, variance = previous, step, step * distance, s * s
    for k, coefficient in enumerate(_compute_coefficients(d)[1:], start=1):
        total = total + coefficient * moment
        boundary = boundary * ratio
        previous, moment = moment, boundary + k * variance * previous
    smaller: Array = total * np.exp(stirling_remainder - distance**2 / 2) / np.sqrt(2 * np.pi)
    return np.where(z < 0, smaller, 1 - smaller)


def _compute_coefficients(d: Array) -> list[Array]:
    """Return the coefficients of e/u in powers of e."""
    curvature = (1 - d * d) / 4
    one = np.ones_like(d)
    root, square, inverse = [one], [0 * d, one], [one]  # u/e, u^2/e and e/u
    for k in range(1, _TERM_COUNT):
        square.append((d * root[k - 1] - curvature * square[k - 1]) * (2 / (k + 2)))
        root.append((square[k + 1] - sum(root[j] * root[k - j] for j in range(1, k))) / 2)
        inverse.append(-sum((root[j] * inverse[k - j] for j in range(1, k)), root[k]))
    return inverse
