"""Leave-one-out Poisson binomial distribution: the number of successes among all other rows.

The characteristic function of the count is a product over rows, from which one factor is divided
out. An odd period ensures that no factor is zero.
"""

import numpy as np

from conjframe._core.arrays import Array

# For a period of 11 standard deviations, higher harmonics are below 1e-7.
_HARMONIC_COUNT = 16


def compute_harmonics(p: Array) -> Array:
    """Return the leave-one-out characteristic function for success probabilities `p`.

    `p` has shape (nodes, rows, panels). The result has shape (nodes, real and imaginary harmonics,
    rows, panels).
    """
    period = p.shape[1] | 1
    unit_roots = np.exp(-2j * np.pi * np.arange(1, period // 2 + 1) / period)
    factors = 1 + p[:, None] * (unit_roots[:, None, None] - 1)
    others = factors.prod(axis=2, keepdims=True) / factors
    return np.hstack([others.real, others.imag])


def invert_harmonics(harmonics: Array, row_count: int) -> Array:
    """Return P(count <= k) for each k < `row_count`, from averages of `compute_harmonics`."""
    real, imaginary = np.split(harmonics, 2)
    spectrum = np.concatenate([np.ones((1, *real.shape[1:])), real + 1j * imaginary])
    masses: Array = np.fft.irfft(spectrum, row_count | 1, axis=0)[:row_count]
    return np.asarray(np.clip(masses.cumsum(axis=0), 0, 1))


def compute_leave_one_out_cdf(limit: float, p: Array, weights: Array) -> Array:
    """Return P(count < `limit`) for each row, given probabilities `p` and frequency `weights`."""
    expected = p * weights
    mean, sd = expected.sum(), np.sqrt((expected * (1 - p)).sum())
    half_period = max(_HARMONIC_COUNT, np.ceil(5.5 * sd + 4))
    period, first = 2 * half_period + 1, np.rint(mean) - half_period
    terms = np.clip(limit - first, 0, period)
    total = np.full(p.size, terms / period)
    if not 0 < terms < period:
        return total
    (repeated,) = (weights > 1).nonzero()
    for angle in 2 * np.pi * np.arange(1, _HARMONIC_COUNT + 1) / period:
        factors = 1 + p * np.expm1(1j * angle)
        product = factors.prod() * (factors[repeated] ** (weights[repeated] - 1)).prod()
        window = np.exp(-1j * angle * first) * np.expm1(-1j * angle * terms) / np.expm1(-1j * angle)
        total += (2 / period * product * window / factors).real
    return total
