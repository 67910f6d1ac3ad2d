"""PMF, tails and quantiles of the negative binomial distribution.

X is Poisson with mean Gamma(shape, scale). A scale of 0 gives a point mass at 0.
"""

from functools import partial

import numpy as np
from scipy.special import gammaln

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._numerics.branching import apply_where, is_count, is_valid_shape
from conjframe._numerics.quantiles import beta, gamma
from conjframe._numerics.quantiles.discrete_search import search_quantiles
from conjframe._numerics.quantiles.discrete_summation import sum_to_quantiles
from conjframe._numerics.special import beta_exceedance, log_gamma
from conjframe._numerics.special.deviance import compute_deviance
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI, compute_stirling_error

# Above this number of terms, `search_quantiles` is faster than summation.
_MAX_SUMMED_TERMS = 70
# To machine precision, X is beta-binomial with scale * _LIMIT_SHAPE trials and b = _LIMIT_SHAPE.
_LIMIT_SHAPE = 2.0**200
# Above this count and shape, the incomplete beta function amplifies the rounding of its argument.
_EXCEEDANCE_THRESHOLD = 1e7
# Below this argument, differences of lgamma are accurate to 1e-12.
_LGAMMA_LIMIT = 500


def compute_log_pmf(k: Array, shape: Array, scale: Array) -> Array:
    valid = _is_valid(shape, scale) & ~np.isnan(k)
    log_mass = np.where(valid, np.where(k == 0, 0 - shape * np.log1p(scale), -np.inf), np.nan)
    in_support, small = valid & is_count(k) & (k > 0), k + shape < _LGAMMA_LIMIT
    apply_where(log_mass, in_support & small, _compute_direct_log_pmf, k, shape, scale)
    return apply_where(log_mass, in_support & ~small, _compute_stable_log_pmf, k, shape, scale)


def compute_tails(k: Array, shape: Array, scale: Array) -> tuple[Array, Array]:
    """Return P(X <= k) and P(X > k)."""
    valid = _is_valid(shape, scale) & ~np.isnan(k)
    tails = np.where(valid, [k >= 0, k < 0], np.nan)
    interior = valid & (k >= 0) & (k < np.inf) & (scale > 0)
    large = interior & (np.minimum(k, shape) > _EXCEEDANCE_THRESHOLD) & (shape * scale > 1)
    large &= np.maximum(shape, scale) < _LIMIT_SHAPE**0.5
    columns = np.floor(k) + 1, shape, scale
    apply_where(tails, interior & ~large, _compute_beta_tails, *columns)
    apply_where(tails, large, _compute_exceedance, *columns)
    return tails[0], tails[1]


def compute_quantiles(shape: Array, scale: Array, probs: Probabilities) -> list[Array]:
    """Return the smallest count whose CDF is at least each probability."""
    counts = np.full((len(probs), shape.size), np.nan)
    if counts.size:
        valid = _is_valid(shape, scale)
        counts[:, valid & (scale == 0)] = 0
        mean = shape * scale
        is_small = mean + 2 * np.sqrt(mean * (1 + scale)) < _MAX_SUMMED_TERMS
        apply_where(counts, valid & (scale > 0) & is_small, partial(_sum_pmf, probs), shape, scale)
        unresolved = valid & np.isnan(counts).any(axis=0)
        apply_where(counts, unresolved, partial(_search_quantiles, probs), shape, scale)
    return list(counts)


def _is_valid(shape: Array, scale: Array) -> Mask:
    return is_valid_shape(shape) & (scale >= 0) & (scale < np.inf)


def _compute_direct_log_pmf(k: Array, shape: Array, scale: Array) -> Array:
    log_coefficient: Array = gammaln(k + shape) - gammaln(k + 1) - gammaln(shape)
    return np.asarray(log_coefficient + k * np.log(scale / (1 + scale)) - shape * np.log1p(scale))


def _compute_stable_log_pmf(k: Array, shape: Array, scale: Array) -> Array:
    """Return the log PMF as shape / (shape + k) times a binomial PMF in Loader's (2000) form."""
    total, q = shape + k, 1 / (1 + scale)
    mean, mean_error = log_gamma.multiply_exactly(shape, scale)
    excess = ((k - mean) - mean_error) * q
    excess = np.where(np.isfinite(excess), excess, k * q - shape * (scale * q))
    deviances = compute_deviance(k, total * (scale * q), excess)
    deviances = deviances + compute_deviance(shape, total * q, -excess)
    total_error, shape_error, count_error = map(compute_stirling_error, (total, shape, k))
    remainder = total_error - shape_error - count_error
    log_peak: Array = (np.log(shape / total) - np.log(k)) / 2 - LOG_SQRT_TWO_PI
    return log_peak + remainder - deviances


def _compute_beta_tails(events: Array, shape: Array, scale: Array) -> tuple[Array, Array]:
    """Return the tails from the identity X >= `events` iff Gamma(events) / Gamma(shape) < scale."""
    is_lower = events < shape * scale
    odds = np.where(is_lower, 1 / scale, scale)
    a, b = np.where(is_lower, shape, events), np.where(is_lower, events, shape)
    tail = beta.compute_beta_prime_cdf(odds, a, b)
    other = apply_where(1 - tail, tail > 0.9, beta.compute_beta_prime_sf, odds, a, b)
    return np.where(is_lower, tail, other), np.where(is_lower, other, tail)


def _compute_exceedance(events: Array, shape: Array, scale: Array) -> tuple[Array, Array]:
    b = np.full(shape.size, _LIMIT_SHAPE)
    return beta_exceedance.compute_exceedance(events, scale * _LIMIT_SHAPE, shape, b)[:2]


def _sum_pmf(probs: Probabilities, shape: Array, scale: Array) -> Array:
    levels, first_mass = [p.lower for p in probs], np.exp(-shape * np.log1p(scale))
    return sum_to_quantiles(_compute_ratios, levels, first_mass, shape, scale / (1 + scale))


def _compute_ratios(k: Array, shape: Array, p: Array) -> Array:
    ratios = shape + k
    ratios *= p
    ratios *= 1 / (k + 1)
    return ratios


def _search_quantiles(probs: Probabilities, shape: Array, scale: Array) -> Array:
    """Search from the quantiles of the shifted gamma with the same first three moments."""
    unit = scale + 0.5
    matched = shape * (scale / unit) * ((1 + scale) / unit)
    shift = shape * (scale / unit) / 2
    guesses = [unit * quantile - shift for quantile in gamma.compute_quantiles(matched, probs)]
    return search_quantiles(_evaluate_count, probs, guesses, np.inf, shape, scale)


def _evaluate_count(
    k: Array, shape: Array, scale: Array, *, approximate: bool
) -> tuple[Array, ...]:
    events, p = k + 1, scale / (1 + scale)
    if not approximate:
        mass = np.exp(compute_log_pmf(k, shape, scale))
        return *compute_tails(k, shape, scale), mass, mass * _compute_ratios(k, shape, p)
    next_mass = np.exp(_compute_direct_log_pmf(events, shape, scale))
    in_range = events + shape < beta_exceedance.APPROXIMATION_LIMIT
    overlap = np.where(in_range, next_mass * events, np.nan)
    cells = events, scale * _LIMIT_SHAPE, shape, np.array(_LIMIT_SHAPE)
    lower, upper, _ = beta_exceedance.approximate_exceedance(*cells, overlap)
    return lower, upper, overlap / (k + shape) / p, next_mass
