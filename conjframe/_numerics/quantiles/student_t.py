"""Quantiles, tails and density of the standard Student t distribution; df = inf is the normal."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy.special import ndtri, stdtr

from conjframe._core.arrays import Array, Probabilities
from conjframe._numerics.branching import apply_where, approximate_or_solve, select_quantiles
from conjframe._numerics.chebyshev import PiecewiseChebyshev
from conjframe._numerics.quantiles.beta_solvers import solve_lower_quantile
from conjframe._numerics.special.log_gamma import compute_log_beta
from conjframe._runtime.threads import apply_ufunc_parallel

# Edges in s = 1/df.
_EDGES = (0.0, 0.26, 1.01, 3.0, 8.0, 20.0, 51.0)
# Above this df, the distribution equals the normal to machine precision.
_NORMAL_DF = 1e25
# Above this |x|, the tail is a power law to machine precision. Its square does not overflow.
_POWER_LAW_THRESHOLD = 1e100


def compute_quantiles(df: Array, probs: Probabilities) -> list[Array]:
    return select_quantiles(_build_equal_tailed, probs, _clip_df(df))


def compute_cdf(x: Array, df: Array) -> Array:
    def extrapolate_tail(x: Array, df: Array) -> Array:
        tail = stdtr(df, -_POWER_LAW_THRESHOLD) * (_POWER_LAW_THRESHOLD / np.abs(x)) ** df
        return np.where(x < 0, tail, 1 - tail)

    df = _clip_df(df)
    # SciPy's special case for df = 1 loses half of its significant digits near x = 0.
    df[df == 1] += 2**-52
    result = apply_ufunc_parallel(stdtr, df, x)
    return apply_where(result, np.abs(x) > _POWER_LAW_THRESHOLD, extrapolate_tail, x, df)


def compute_sf(x: Array, df: Array) -> Array:
    return compute_cdf(-x, df)


def compute_log_density(x: Array, df: Array) -> Array:
    if not x.size:
        return np.empty(0)
    df = _clip_df(df)
    log_base = np.log1p(x * x / df)
    overflowed = np.isinf(log_base)
    apply_where(log_base, overflowed, lambda x, df: 2 * np.log(np.abs(x)) - np.log(df), x, df)
    return -(df + 1) / 2 * log_base - np.log(df) / 2 - compute_log_beta(df / 2, 0.5)


def _clip_df(df: Array) -> Array:
    return np.where(df > 0, np.minimum(df, _NORMAL_DF), np.nan)


@lru_cache(maxsize=64)
def _build_equal_tailed(tail: float) -> Callable[[Array], Array]:
    if tail == 0.5:
        return lambda df: np.array([0 * df, 0 * df])
    log_z = np.log(-ndtri(tail))
    approximate = PiecewiseChebyshev(
        lambda s, _: _solve_log_quantile(tail, 1 / s) - log_z, _EDGES, output_count=1
    )
    signs = np.array([[-1.0], [1.0]])
    return partial(
        approximate_or_solve,
        lambda df: signs * np.exp(log_z + approximate(1 / df)),
        lambda df: signs * np.exp(_solve_log_quantile(tail, df)),
    )


def _solve_log_quantile(tail: float, df: Array) -> Array:
    """Return log x where P(X > x) = `tail`. df / x^2 is the odds of a Beta(df/2, 1/2) variable."""
    a, b = df / 2, np.full_like(df, 0.5)
    if tail < 0.25:
        return (np.log(df) - solve_lower_quantile(2 * tail, a, b)) / 2
    return (np.log(df) + solve_lower_quantile(1 - 2 * tail, b, a)) / 2
