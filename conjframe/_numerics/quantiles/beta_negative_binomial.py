"""PMF, tails and quantiles of the beta-negative-binomial distribution.

X is the number of failures before `successes` successes, with success probability Beta(a, b).
"""

from functools import partial

import numpy as np

from conjframe._core.arrays import Array, Mask, Probabilities, TailProbability
from conjframe._numerics.branching import apply_where, is_count, is_valid_shape
from conjframe._numerics.quantiles import beta
from conjframe._numerics.quantiles.discrete_search import search_quantiles
from conjframe._numerics.special.beta_exceedance import compute_log_overlap, select_method


def compute_log_pmf(k: Array, successes: Array, a: Array, b: Array) -> Array:
    valid = _is_valid(successes, a, b) & ~np.isnan(k)
    log_mass = np.where(valid, np.where(k == 0, 0, -np.inf), np.nan)
    in_support = valid & is_count(k) & (successes > 0)
    return apply_where(log_mass, in_support, _compute_log_pmf, k, successes, a, b)


def compute_tails(k: Array, successes: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Return P(X <= k) and P(X > k)."""
    valid = _is_valid(successes, a, b) & ~np.isnan(k)
    tails = np.where(valid, [k >= 0, k < 0], np.nan)
    interior = valid & (k >= 0) & (k < np.inf) & (successes > 0)
    apply_where(tails, interior, lambda *x: _evaluate_count(*x)[:2], np.floor(k), successes, a, b)
    return tails[0], tails[1]


def compute_quantiles(successes: Array, a: Array, b: Array, probs: Probabilities) -> list[Array]:
    """Return the smallest count whose CDF is at least each probability."""
    valid = _is_valid(successes, a, b)
    counts = np.where(valid, np.zeros((len(probs), 1)), np.nan)
    if counts.size:
        search = partial(_search_quantiles, probs)
        apply_where(counts, valid & (successes > 0), search, successes, a, b)
    return list(counts)


def _is_valid(successes: Array, a: Array, b: Array) -> Mask:
    return is_count(successes) & is_valid_shape(a) & is_valid_shape(b)


def _compute_log_pmf(k: Array, successes: Array, a: Array, b: Array) -> Array:
    factor: Array = np.log((successes + k + a + b) / (successes + k)) - np.log(k + b)
    return (compute_log_overlap(successes, k + 1, a, b) + factor).clip(max=0)


def _search_quantiles(probs: Probabilities, successes: Array, a: Array, b: Array) -> Array:
    """Search from the quantiles of the approximation Gamma(successes) Gamma(b) / Gamma(a).

    The numerator and the Poisson variation are merged into one gamma variable.
    """
    merged = 1 / (1 / successes + 1 / b + a / successes / b)
    rates = beta.compute_quantiles(a, merged, [TailProbability(p.upper, p.lower) for p in probs])
    guesses = [successes * (b / merged) * (1 / rate - 1) for rate in rates]
    return search_quantiles(_evaluate_count, probs, guesses, np.inf, successes, a, b)


def _evaluate_count(
    k: Array, successes: Array, a: Array, b: Array, *, approximate: bool = False
) -> tuple[Array, ...]:
    """Evaluate X at k: X > k iff `successes` + k trials give fewer than `successes` successes."""
    upper, lower, overlap = select_method(approximate)(successes, k + 1, a, b)
    mass = overlap / (k + b) * ((successes + k + a + b) / (successes + k))
    return lower, upper, mass, overlap / (k + 1)
