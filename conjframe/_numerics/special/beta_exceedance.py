"""The exceedance probability P(Beta(p, q) > Beta(a, b)), for integers p and q.

The tails of the beta-binomial and beta-negative-binomial distributions have this form. It also
equals a tail of Fisher's exact test on the table [[p, q], [a, b]] (Altham, 1969), the sum over j >=
0 of

    term(j) = overlap(p - j, q + j, a + j, b - j) (total - 1) / ((q + j) (a + j)),
    overlap(p, q, a, b) = B(p + a, q + b) / (B(p, q) B(a, b)).

The variance of j under these terms is less than the smallest cell of the table, regardless of the
variance of the count distribution.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import gammaln

from conjframe._core.arrays import Array, Mask
from conjframe._numerics.branching import apply_where
from conjframe._numerics.special import log_gamma
from conjframe._numerics.special.deviance import compute_deviance
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI, compute_stirling_error

# Relative error bound of `approximate_exceedance`. It computes the overlap from differences of
# lgamma, which are accurate enough for arguments below APPROXIMATION_LIMIT.
APPROXIMATION_ERROR = 4e-6
APPROXIMATION_LIMIT = 1e7

# The continued fraction takes 11 variance^(1/3) steps at the mean, and 330 / z^2 at z-score z.
_VARIANCE_THRESHOLD = 1000.0
_CENTRAL_DEVIATIONS = 1.5
_STEPS_PER_CHECK = 6
# A smaller complement, which needs a shape near 0, has too few correct digits and is set to NaN.
_MIN_COMPLEMENT = 1e-10

# Gauss-Legendre rule over ten standard deviations, and the Euler-Maclaurin end correction of the
# midpoint rule, d/24 - 17 d^3/5760 + 367 d^5/967680 in central differences at j = -1/2.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_NODES, _WEIGHTS = 5 * (_NODES + 1), 5 * _WEIGHTS
_END_NODES = np.arange(-3.0, 3.0)
_END_WEIGHTS = np.array([-367, 4691, -52558, 52558, -4691, 367]) / 967680


def compute_log_overlap(p: Array, q: Array, a: Array, b: Array) -> Array:
    """Return the log of the integral of x (1 - x) times the two beta densities."""
    return _evaluate_log_overlap(p, q, a, b, _compute_excess(p, q, a, b))


def compute_exceedance(p: Array, q: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Return P(Beta(p, q) > Beta(a, b)), its complement, and the overlap."""
    is_lower, p, q, a, b = _swap_cells(p, q, a, b)
    excess = _compute_excess(p, q, a, b)
    log_overlap = _evaluate_log_overlap(p, q, a, b, excess)

    variance = 1 / (1 / p + 1 / q + 1 / a + 1 / b)
    central = (variance > _VARIANCE_THRESHOLD) & (excess**2 < _CENTRAL_DEVIATIONS**2 * variance)
    sum_terms = partial(_sum_scaled_terms, rtol=1e-15, max_steps=400)
    multiple = apply_where(np.ones(p.size), ~central, sum_terms, p, q, a, b, excess)
    tail = np.minimum(np.exp(log_overlap + np.log(multiple)), 1)
    apply_where(tail, central, _integrate_terms, p, q, a, b, excess, variance, block_size=256)
    other = np.where(1 - tail < _MIN_COMPLEMENT, np.nan, 1 - tail)
    return np.where(is_lower, tail, other), np.where(is_lower, other, tail), np.exp(log_overlap)


def approximate_exceedance(
    p: Array, q: Array, a: Array, b: Array, overlap: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return `compute_exceedance` within APPROXIMATION_ERROR, or NaN, in half the time.

    The arguments broadcast.
    """
    total = p + q + a + b
    if overlap is None:
        margins = gammaln(p + q) + gammaln(a + b) + gammaln(p + a) + gammaln(q + b)
        log_ratio = margins - (gammaln(p) + gammaln(q) + (gammaln(a) + gammaln(b)))
        overlap = np.where(total < APPROXIMATION_LIMIT, np.exp(log_ratio - gammaln(total)), np.nan)
    is_lower, p, q, a, b = _swap_cells(p, q, a, b)
    columns = (column.ravel() for column in (p, q, a, b, (q * a - p * b) / total))
    tail = overlap * _sum_scaled_terms(*columns, rtol=1e-7, max_steps=48).reshape(p.shape)
    # The complement of a large tail would exceed the relative error bound.
    tail[tail > 0.75] = np.nan
    return np.where(is_lower, tail, 1 - tail), np.where(is_lower, 1 - tail, tail), overlap


def select_method(approximate: bool) -> Callable[..., tuple[Array, Array, Array]]:
    return approximate_exceedance if approximate else compute_exceedance


def _swap_cells(p: Array, q: Array, a: Array, b: Array) -> tuple[Mask, Array, Array, Array, Array]:
    """Reflect both variables where Beta(p, q) is the larger, so that the smaller tail is summed."""
    is_lower = (q + 0.5) / (p + 0.5) > (b + 0.5) / (a + 0.5)
    p, q = np.where(is_lower, p, q), np.where(is_lower, q, p)
    return is_lower, p, q, np.where(is_lower, a, b), np.where(is_lower, b, a)


def _compute_excess(p: Array, q: Array, a: Array, b: Array) -> Array:
    """Return (q a - p b) / total, at full precision even if the products cancel."""
    total = p + q + a + b
    scale = np.ldexp(1.0, -(np.frexp(total)[1] >> 1))  # exact; prevents overflow in products
    left, left_error = log_gamma.multiply_exactly(q * scale, a * scale)
    right, right_error = log_gamma.multiply_exactly(p * scale, b * scale)
    excess: Array = ((left - right) + (left_error - right_error)) / (total * scale * scale)
    return excess


def _evaluate_log_overlap(p: Array, q: Array, a: Array, b: Array, excess: Array) -> Array:
    """Return the log overlap in the saddle-point form of Loader (2000).

    Cells `q` and `a` exceed their expected counts by `excess`; `p` and `b` are below by it.
    """
    top, bottom, left, right = p + q, a + b, p + a, q + b
    total = top + bottom
    left_weight, right_weight = left / total, right / total
    deficit = -excess
    deviances = (
        compute_deviance(p, top * left_weight, deficit)
        + compute_deviance(q, top * right_weight, excess)
        + compute_deviance(a, bottom * left_weight, excess)
        + compute_deviance(b, bottom * right_weight, deficit)
    )
    errors = compute_stirling_error(np.stack([top, bottom, left, right, total, p, q, a, b]))
    remainder = sum(errors[:4]) - sum(errors[4:])
    variance = (p / top * q) / (left_weight * right) * (a / bottom * b)
    result: Array = np.log(variance) / 2 - LOG_SQRT_TWO_PI + remainder - deviances
    # The overlap is positive and finite, so an infinite result means overflow or underflow.
    return np.where(np.isfinite(result), result, np.nan)


def _sum_scaled_terms(
    p: Array, q: Array, a: Array, b: Array, excess: Array, *, rtol: float, max_steps: int
) -> Array:
    """Return the sum of the terms divided by the overlap.

    The first term is added separately, since the continued fraction loses precision on it when `a`
    is small.
    """
    total = p + q + a + b
    # For p = 1 there is no second term, and the value of the fraction is discarded.
    fraction = _evaluate_fraction(np.maximum(p - 1, 1), b - 1, total, excess + 1, rtol, max_steps)
    return ((total - 1) / q + np.where(p > 1, (p - 1) / q * (b - 1) / fraction, 0)) / a


def _evaluate_fraction(
    p: Array, b: Array, total: Array, excess: Array, rtol: float, max_steps: int
) -> Array:
    """Return the overlap divided by the sum of the terms (Steed's algorithm); NaN if unconverged.

    With N = total - 2 and D = q a - (p - 1)(b - 1), the falling-factorial moments M(m) of the terms
    satisfy

        (N - m) M(m + 1) + (D + m (N + p + b - 1 - 2m)) M(m) = m (p - m) (b - m) M(m - 1),

    and N M(1) + D M(0) = q a term(0). The continued fraction for M(1) / M(0) terminates at m = p.
    Every coefficient is divided by total - 1.
    """
    fractions = np.full(p.size, np.nan)
    rows = np.arange(p.size)
    scale = 1 / (total - 1)
    value = excess + (excess + p + b - 1) * scale
    denominator, slope, curvature = value.copy(), 1 + (p + b - 4) * scale, 4 * scale
    delta, inverse = np.full(p.size, -1.0), np.ones(p.size)
    for m in range(1, max_steps + 1):
        factor = (p - m) * scale
        factor *= b - m
        factor *= m - m * m * scale
        factor *= inverse
        denominator += slope
        slope -= curvature
        inverse = denominator + factor if m > 1 else denominator.copy()
        inverse += 1e-100  # prevents 0 / 0 after the fraction terminates
        np.reciprocal(inverse, out=inverse)
        factor *= inverse
        delta *= factor
        (np.subtract if m % 2 else np.add)(value, delta, out=value)
        if m % _STEPS_PER_CHECK == 0:
            active = np.abs(delta) > rtol * value
            kept = np.flatnonzero(active)
            if kept.size < rows.size:
                fractions[rows] = np.where(active, np.nan, value)
                if not kept.size:
                    break
                rows, p, b, scale = rows[kept], p[kept], b[kept], scale[kept]
                denominator, slope, curvature = denominator[kept], slope[kept], curvature[kept]
                value, delta, inverse = value[kept], delta[kept], inverse[kept]
    return fractions


def _integrate_terms(*columns: Array) -> Array:
    """Sum the terms by quadrature, for rows in which they vary smoothly over many values of j."""
    p, q, a, b, excess, variance = (column[:, None] for column in columns)
    sd = np.sqrt(variance)

    def compute_term(j: Array) -> Array:
        overlap = np.exp(_evaluate_log_overlap(p - j, q + j, a + j, b - j, excess + j))
        return overlap * ((p + q + a + b - 1) / (q + j) / (a + j))

    integral = (compute_term(sd * _NODES - 0.5) * sd * _WEIGHTS).sum(axis=1)
    total: Array = integral + (compute_term(_END_NODES) * _END_WEIGHTS).sum(axis=1)
    return total
