"""PMF, tails and quantiles of the beta-binomial distribution.

X is the number of successes in `trials` trials with success probability Beta(a, b).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._numerics.branching import apply_where, is_count, is_valid_shape
from conjframe._numerics.quantiles import beta
from conjframe._numerics.quantiles.discrete_search import search_quantiles
from conjframe._numerics.quantiles.discrete_summation import sum_to_quantiles
from conjframe._numerics.special import beta_exceedance
from conjframe._numerics.special.log_gamma import compute_log_rising

# Above this number of terms, `search_quantiles` is faster than summation.
_MAX_SUMMED_TERMS = 90


def compute_log_pmf(k: Array, trials: Array, a: Array, b: Array) -> Array:
    valid = _is_valid(trials, a, b) & ~np.isnan(k)
    in_support = valid & is_count(k) & (k <= trials)
    log_mass = np.where(valid, -np.inf, np.nan)
    return apply_where(log_mass, in_support, _compute_log_pmf, k, trials, a, b)


def compute_tails(k: Array, trials: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Return P(X <= k) and P(X > k)."""
    valid = _is_valid(trials, a, b) & ~np.isnan(k)
    tails = np.where(valid, [k >= trials, k < trials], np.nan)
    interior = valid & (k >= 0) & (k < trials)
    apply_where(tails, interior, lambda *row: _evaluate_count(*row)[:2], np.floor(k), trials, a, b)
    return tails[0], tails[1]


def compute_quantiles(trials: Array, a: Array, b: Array, probs: Probabilities) -> list[Array]:
    """Return the smallest count whose CDF is at least each probability."""
    counts = np.full((len(probs), trials.size), np.nan)
    if counts.size:
        valid = _is_valid(trials, a, b)
        counts[:, valid & (trials == 0)] = 0
        lower, upper = zip(*probs, strict=True)
        summable = valid & _is_summable(trials, a, b)
        apply_where(counts, summable & (a <= b), partial(_sum_upward, lower), trials, a, b)
        apply_where(counts, summable & (a > b), partial(_sum_downward, upper), trials, a, b)
        unresolved = valid & np.isnan(counts).any(axis=0)
        apply_where(counts, unresolved, partial(_search_quantiles, probs), trials, a, b)
    return list(counts)


def _is_valid(trials: Array, a: Array, b: Array) -> Mask:
    return is_count(trials) & is_valid_shape(a) & is_valid_shape(b)


def _compute_log_pmf(k: Array, trials: Array, a: Array, b: Array) -> Array:
    failures, total = trials - k, trials + a + b
    factor = np.log(total / (k + a)) + np.log((total + 1) / (trials + 1) / (failures + b))
    log_mass = beta_exceedance.compute_log_overlap(k + 1, failures + 1, a, b) + factor
    return np.asarray(np.where(trials == 0, 0, np.minimum(log_mass, 0)))


def _is_summable(trials: Array, a: Array, b: Array) -> Mask:
    """Return where summation needs few terms and its rounding error is within tolerance."""
    min_shape = np.minimum(a, b)
    mean = trials * (min_shape / (a + b))
    upper_count = mean + 2 * np.sqrt(mean + mean * mean / min_shape)
    near: Mask = np.minimum(upper_count, trials) < _MAX_SUMMED_TERMS
    precise: Mask = (np.minimum(trials, min_shape) < 2e3) & (a + b > 1e-3)
    return near & precise & (trials > 0)


def _sum_upward(levels: Sequence[float], trials: Array, a: Array, b: Array) -> Array:
    # P(X = 0) is symmetric in a and trials; the smaller as length gives less rounding error.
    length, offset = np.minimum(a, trials), np.maximum(a, trials)
    first_mass = np.exp(compute_log_rising(b, length) - compute_log_rising(b + offset, length))
    return sum_to_quantiles(_compute_ratios, levels, first_mass, trials, a, trials - 1 + b)


def _sum_downward(levels: Sequence[float], trials: Array, a: Array, b: Array) -> Array:
    return trials - _sum_upward(levels, trials, b, a)


def _compute_ratios(k: Array, trials: Array, a: Array, offset_sum: Array) -> Array:
    ratios = trials - k
    ratios *= a + k
    ratios /= offset_sum - k
    ratios *= 1 / (k + 1)
    return ratios


def _search_quantiles(probs: Probabilities, trials: Array, a: Array, b: Array) -> Array:
    """Search from the quantiles of the four-parameter beta with the same first three moments."""
    strength = a + b
    mean = a / strength
    sd_factor = np.sqrt(trials * ((trials + strength) / (strength + 1)))
    skew = (strength + 2 * trials) / (strength + 2) / sd_factor
    root = (1 + np.sqrt(np.maximum(1 - skew * skew, 0))) / skew
    scale = np.clip((root * root - 1) / strength, 1e-300, 1)
    # Few trials give shapes near 0, whose quantiles are slower to compute than the search.
    scale = np.where(trials < 4, 1.0, scale)
    rates = beta.compute_quantiles(a * scale, b * scale, probs)
    guesses = [trials * mean + (rate - mean) * (sd_factor * root) for rate in rates]
    return search_quantiles(_evaluate_count, probs, guesses, trials, trials, a, b)


def _evaluate_count(
    k: Array, trials: Array, a: Array, b: Array, *, approximate: bool = False
) -> tuple[Array, ...]:
    """Evaluate X at k: X <= k iff order statistic k + 1 of `trials` uniforms exceeds the rate."""
    remaining = trials - k
    lower, upper, overlap = beta_exceedance.select_method(approximate)(k + 1, remaining, a, b)
    factor = overlap * (trials + a + b)
    return lower, upper, factor / (k + a) / remaining, factor / (k + 1) / (remaining - 1 + b)
