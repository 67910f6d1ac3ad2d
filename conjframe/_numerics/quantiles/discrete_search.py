"""Quantiles of a discrete distribution, by verifying an initial guess or by a bracketed search."""

from collections.abc import Callable

import numpy as np

from conjframe._core.arrays import Array, Probabilities
from conjframe._numerics.special.beta_exceedance import APPROXIMATION_ERROR

# evaluate(k, *parameters, approximate=...) returns P(X <= k), P(X > k), P(X = k), P(X = k + 1).
# With approximate=True it broadcasts, and its results are within APPROXIMATION_ERROR or NaN.
type Evaluator = Callable[..., tuple[Array, ...]]

# Relative tolerance of the test CDF >= p, so that rounding cannot break an exact tie.
_TIE_TOLERANCE = 1e-12
# The CDF at k +- 1, derived from the CDF at k and one PMF value, is used only with this margin.
_SAFETY_FACTOR = 1 - 1e-9
_MAX_NEWTON_STEPS = 12
_MAX_BISECTIONS = 66
_MAX_COUNT = 1e308
_OVER_HALF_AN_ULP = 2.0**-53 * (1 + 2.0**-52)


def search_quantiles(
    evaluate: Evaluator,
    probs: Probabilities,
    guesses: list[Array],
    maximum: Array | float,
    *parameters: Array,
) -> Array:
    """Return the smallest count in [0, `maximum`] whose CDF is at least each probability.

    A row needs only one evaluation if the result is floor(guess) or floor(guess) + 1.
    """
    lower, upper = np.array(probs).T[:, :, None]
    # Each probability is compared in its smaller tail; sign * tail increases with the count.
    sign = np.where(upper < lower, -1.0, 1.0)
    target = np.where(upper < lower, upper + _TIE_TOLERANCE * lower, lower * (1 - _TIE_TOLERANCE))
    high = np.broadcast_to(maximum, guesses[0].shape)
    k = _clip_to_bracket(np.array(guesses), -1.0, high)
    counts = _verify_guess(evaluate, sign, target, k, *parameters)
    unresolved = np.nonzero(np.isnan(counts))
    if unresolved[0].size:
        index, row = unresolved
        columns = sign[index, 0], target[index, 0], k[unresolved], high[row]
        counts[unresolved] = _narrow_bracket(evaluate, *columns, *(x[row] for x in parameters))
    return counts


def _verify_guess(
    evaluate: Evaluator, sign: Array, target: Array, k: Array, *parameters: Array
) -> Array:
    """Return `k` or `k` + 1 where an approximate evaluation proves it is the quantile, else NaN."""
    lower, upper, mass, next_mass = evaluate(k, *parameters, approximate=True)
    tail = np.where(sign < 0, upper, lower)
    residual = sign * (tail - target)
    is_below = residual < 0
    distance, step = np.abs(residual), np.where(is_below, next_mass, mass)
    error = APPROXIMATION_ERROR * (tail + step)
    return np.where((error < distance) & (distance < step - error), k + is_below, np.nan)


def _narrow_bracket(
    evaluate: Evaluator, sign: Array, target: Array, k: Array, high: Array, *parameters: Array
) -> Array:
    """Find the quantile by Newton's method on the integers, within a bracket (low, `high`]."""
    counts = np.full(k.size, np.nan)
    rows, low = np.arange(k.size), np.full(k.size, -1.0)
    for step in range(_MAX_NEWTON_STEPS + _MAX_BISECTIONS):
        lower, upper, mass, next_mass = evaluate(k, *parameters, approximate=False)
        tail = np.where(sign < 0, upper, lower)
        residual = sign * (tail - target)
        reached, failed = residual >= 0, np.isnan(tail)
        low = np.where(reached, np.where(residual < _SAFETY_FACTOR * mass, k - 1, low), k)
        high = np.where(reached, k, np.where(-residual < _SAFETY_FACTOR * next_mass, k + 1, high))
        counts[rows] = np.where(failed, np.nan, high)
        active = np.flatnonzero((_get_next_integer(low) < high) & (low < _MAX_COUNT) & ~failed)
        if not active.size:
            break
        # Newton's step is taken in log-log coordinates, where a power-law tail is linear.
        shift = sign * np.log(target / tail) * tail / np.sqrt(mass) / np.sqrt(next_mass)
        newton = (k + (k + 1) * np.expm1(shift / (k + 1)))[active]
        rows, low, high = rows[active], low[active], high[active]
        sign, target = sign[active], target[active]
        parameters = tuple(column[active] for column in parameters)
        use_newton = (step < _MAX_NEWTON_STEPS) & (low <= newton) & (newton <= high)
        k = _clip_to_bracket(np.where(use_newton, newton, _bisect_bracket(low, high)), low, high)
    return counts


def _get_next_integer(k: Array | float) -> Array:
    """Return the smallest integer above `k` that is representable as a float."""
    return k + np.maximum(1, np.abs(k) * _OVER_HALF_AN_ULP)


def _clip_to_bracket(k: Array, low: Array | float, high: Array) -> Array:
    """Return floor(`k`), clipped to the open interval (`low`, `high`)."""
    before_high = np.fmin(-_get_next_integer(-high), _MAX_COUNT)
    return np.fmin(np.fmax(np.floor(k), _get_next_integer(low)), before_high)


def _bisect_bracket(low: Array, high: Array) -> Array:
    """Return the midpoint of the bit patterns, so that an infinite bracket needs <= 64 steps."""
    low_bits, high_bits = np.maximum(low, 0.5).view(np.int64), high.view(np.int64)
    midpoint: Array = (low_bits + (high_bits - low_bits) // 2).view(np.float64)
    return midpoint
