"""Tails and quantiles of sum(values * p), for p ~ Dirichlet(alpha) of shape (levels, rows).

The sum exceeds t iff sum((values - t) * G) > 0, for independent gamma variables G. The latter has
the moment generating function M(s) = prod((1 - (values - t) s)^-alpha), and the probability is the
contour integral of M(s) / (2 pi i s). A contour through the saddle point avoids cancellation, so
small tails have full relative precision; along a hyperbola the trapezoid rule converges
geometrically (Weideman and Trefethen, 2007).
"""

import numpy as np
from scipy.special import expit, logit, ndtri

from conjframe._core.arrays import Array, TailProbability
from conjframe._numerics.roots import find_root

# Half of pi / 4, the angle from the vertical beyond which a Gaussian integrand diverges.
_CONTOUR_ANGLE = np.pi / 8
_STEP, _NODES_PER_BATCH, _MAX_NODES = 0.11, 10, 3000
_TOLERANCE, _MAX_STEP_ERROR = 1e-11, 3e-5
# If log |M| grows by more than this along the contour, the result is NaN.
_MAX_LOG_GROWTH = 5.0
_MAX_LOGIT = 700.0


def compute_tails_and_density(offsets: Array, alpha: Array) -> Array:
    """Return the CDF, the survival function and the density at t, where `offsets` is values - t."""
    offset_sum = (alpha * offsets).sum(axis=0)
    offsets = np.where(offset_sum > 0, -offsets, offsets)
    scale = offsets.max(axis=0)
    tail, density = np.where(np.isnan(alpha.sum(axis=0) + scale), np.nan, np.zeros((2, 1)))
    rows = np.flatnonzero((scale > 0) & np.isfinite(offset_sum))
    tail[rows], density[rows] = _compute_upper_tail(offsets[:, rows] / scale[rows], alpha[:, rows])
    density[rows] /= scale[rows]
    return np.where(offset_sum > 0, [tail, 1 - tail, density], [1 - tail, tail, density])


def compute_quantile(values: Array, alpha: Array, probability: TailProbability) -> Array:
    """Return the quantile for each column of `alpha`. `values` is a non-constant column vector."""
    if probability.upper < probability.lower:
        complement = TailProbability(probability.upper, probability.lower)
        return -compute_quantile(-values, alpha, complement)
    low, high = values.min(), values.max()

    def split_logit(x: Array) -> tuple[Array, Array]:
        extent = np.where(x < 0, high - low, low - high)
        return np.where(x < 0, low, high), extent * expit(-np.abs(x))

    def compute_residual(x: Array, *alpha: Array) -> tuple[Array, Array]:
        bound, offset = split_logit(x)
        lower, _, density = compute_tails_and_density(values - bound - offset, np.array(alpha))
        slope = density / lower * np.abs(offset) * expit(np.abs(x))
        return np.log(lower / probability.lower), slope

    start = _approximate_logit(
        (values - low) / (high - low), alpha, float(ndtri(probability.lower))
    )
    limit = np.full(start.size, _MAX_LOGIT)
    bound, offset = split_logit(find_root(compute_residual, start, -limit, limit, *alpha))
    return bound + offset


def _approximate_logit(scores: Array, alpha: Array, z: float) -> Array:
    """Return the Cornish-Fisher approximation, which is accurate once sum(alpha) is in the tens."""
    total = alpha.sum(axis=0)
    mean = (alpha * scores).sum(axis=0) / total
    offsets = scores - mean
    squares = alpha * offsets * offsets / total
    second, third, fourth = (x.sum(0) for x in (squares, squares * offsets, squares * offsets**2))
    variance = second / (total + 1)
    skew = 2 * third / second / (total + 2) / np.sqrt(variance)
    kurtosis = (6 * fourth / second**2 + 3 * total) * (total + 1) / (total + 2) / (total + 3) - 3
    adjusted = z + skew * (z * z - 1) / 6 + kurtosis * z * (z * z - 3) / 24
    adjusted -= skew**2 * z * (2 * z * z - 5) / 36
    guess = mean + np.sqrt(variance) * np.clip(adjusted, z - 1, z + 1)
    return np.asarray(logit(np.clip(guess, mean / 20, (19 + mean) / 20)))


def _compute_upper_tail(offsets: Array, alpha: Array) -> tuple[Array, Array]:
    """Return the upper tail and the density, for `offsets` scaled to a maximum of 1.

    With s = saddle * (1 + z), each factor of M(s) is a constant times (1 - slopes * z)^-alpha.
    """
    saddle = _find_saddle_point(offsets, alpha)
    inverse = 1 / (1 - offsets * saddle)
    slopes = offsets * saddle * inverse
    height = np.exp(-(alpha * np.log1p(-offsets * saddle)).sum(axis=0))
    tail, density = _integrate_contour(_STEP, slopes, alpha, alpha * inverse) * height
    return np.clip(tail, 0, 1), density * saddle


def _find_saddle_point(offsets: Array, alpha: Array) -> Array:
    """Return the minimizer of M(s) / s in (0, 1)."""

    def compute_residual(x: Array, *columns: Array) -> tuple[Array, Array]:
        offsets, alpha = np.split(np.array(columns), 2)
        s = expit(x)
        inverse = 1 / (1 - offsets * s)
        terms = alpha * (offsets * s * inverse)
        up, down = np.maximum(terms, 0), np.maximum(-terms, 0)
        positive, negative = up.sum(axis=0), 1 + down.sum(axis=0)
        slope = (up * inverse).sum(axis=0) / positive - (down * inverse).sum(axis=0) / negative
        return np.log(positive / negative), slope * (1 - s)

    mean, variance = (alpha * offsets).sum(axis=0), (alpha * offsets**2).sum(axis=0)
    start = np.nan_to_num(np.log((np.sqrt(mean**2 + 4 * variance) - mean) / (2 * variance)))
    limit = np.full(start.size, 35.0)
    root = find_root(compute_residual, start, -2 * limit, limit, *offsets, *alpha)
    return np.asarray(expit(root))


def _choose_direction(slopes: Array, alpha: Array, width: Array) -> Array:
    """Return the sign of Re(z) for which the integrand decays instead of oscillating.

    The sign follows from the derivative of the phase on the imaginary axis, at the point where the
    modulus has decayed to about e^-30.
    """
    y = 6 * width
    for _ in range(3):
        squares = (slopes * y) ** 2
        decay = ((alpha * np.log1p(squares)).sum(axis=0) + np.log1p(y * y)) / 2
        slope = (alpha * squares / (1 + squares)).sum(axis=0) + y * y / (1 + y * y)
        y = y * np.exp((30 - decay) / slope).clip(max=1e9)
    phase_rate = (alpha * slopes / (1 + (slopes * y) ** 2)).sum(axis=0)
    return np.where(phase_rate > 1 / (1 + y * y), -1.0, 1.0)


def _integrate_contour(step: float, slopes: Array, alpha: Array, weights: Array) -> Array:
    """Return the tail and density integrals, adding nodes until each row has converged."""
    width = 1 / np.sqrt(1 + (alpha * slopes**2).sum(axis=0))
    size = 1.5 * np.minimum(width, 1 / np.abs(slopes).max(axis=0))
    x_scale = _choose_direction(slopes, alpha, width) * size * np.sin(_CONTOUR_ANGLE)
    y_scale, parameters = size * np.cos(_CONTOUR_ANGLE), (slopes, alpha, weights)
    # Beyond the farthest branch point the terms are geometric, so the remainder has a closed form.
    farthest = 1 / np.where(slopes == 0, 1, np.abs(slopes)).min(axis=0).clip(max=1)
    remainder = 1 / np.expm1(step * (alpha * (slopes != 0)).sum(axis=0))

    totals, rows = np.zeros((2, size.size)), np.arange(size.size)
    # The alternating sum estimates the discretization error at twice the step.
    step_error, signs = np.zeros(size.size), (-1.0) ** np.arange(_NODES_PER_BATCH)[:, None]
    for first in range(0, _MAX_NODES, _NODES_PER_BATCH):
        u = step * (np.arange(first, first + _NODES_PER_BATCH)[:, None] + 0.5)
        x, y = x_scale[rows] * (np.cosh(u) - 1), y_scale[rows] * np.sinh(u)
        log_modulus, phase, factor = _evaluate_mgf(x, y, *(p[:, rows] for p in parameters))
        dz = (y_scale[rows] * np.cosh(u) - 1j * x_scale[rows] * np.sinh(u)) * (step / np.pi)
        common = np.exp(log_modulus + 1j * phase) * dz
        terms = np.array([common / (1 + x + 1j * y), common * factor])
        totals[:, rows] += terms.real.sum(axis=1)
        totals[:, rows[log_modulus.max(axis=0) > _MAX_LOG_GROWTH]] = np.nan
        step_error[rows] += (terms[0].imag * signs).sum(axis=0)
        error = np.abs(terms[0, -1]) * (1 + remainder[rows]) * (farthest[rows] / y[-1]).clip(max=1)
        converged = ~(error > _TOLERANCE * np.abs(totals[0, rows]))
        correction = terms[:, -1, converged] * remainder[rows[converged]]
        totals[:, rows[converged]] += correction.real
        step_error[rows[converged]] += correction[0].imag / (1 + 2 * remainder[rows[converged]])
        rows = rows[~converged]
        if not rows.size:
            break
    totals[:, rows] = np.nan
    rows = np.flatnonzero(np.abs(step_error) > _MAX_STEP_ERROR * np.abs(totals[0]))
    if rows.size and step > _STEP / 10:
        totals[:, rows] = _integrate_contour(step / 2, *(p[:, rows] for p in parameters))
    return totals


def _evaluate_mgf(x: Array, y: Array, *parameters: Array) -> tuple[Array, Array, Array]:
    """Return the log modulus and phase of M at z = x + iy, and the factor of its derivative in t.

    `parameters` are the slopes, alpha and weights of each level. Real arithmetic is several times
    faster than NumPy's complex logarithm, and allows log1p.
    """
    log_modulus, phase, real, imaginary = np.zeros((4, *x.shape))
    for slope, power, weight in zip(*parameters, strict=True):
        u, v = slope * x, slope * y
        excess = u * (u - 2) + v * v
        u = 1 - u
        log_modulus -= power / 2 * np.log1p(excess)
        phase += power * np.arctan2(v, u)
        scale = weight / (1 + excess)
        real += scale * u
        imaginary += scale * v
    return log_modulus, phase, real + 1j * imaginary
