"""Vectorized root finding by Newton's method, safeguarded by bisection."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from conjframe._core.arrays import Array

# Maps x and the `args` of each row to a function's value and derivative.
type ValueAndSlope = Callable[..., tuple[Array, Array]]

# Newton's method converges slowly where rounding makes the function constant, so the later
# iterations use bisection only.
_MAX_NEWTON_STEPS, _MAX_STEPS = 50, 120
# The error after a Newton step is about the square of the step.
_STEP_TOLERANCE = 3e-7


def find_root(
    compute_residual: ValueAndSlope, start: Array, low: Array, high: Array, *args: Array
) -> Array:
    """Return the root of an increasing function in [`low`, `high`], or NaN if not converged."""
    roots = np.full(start.size, np.nan)
    rows = np.arange(start.size)
    x = np.clip(start, low, high)
    for iteration in range(_MAX_STEPS):
        if not rows.size:
            break
        value, slope = compute_residual(x, *args)
        low, high = np.where(value < 0, x, low), np.where(value > 0, x, high)
        step, resolution = value / slope, 1e-15 * (1 + np.abs(x))
        converged = np.maximum(np.abs(step), np.abs(value)) < _STEP_TOLERANCE
        converged |= np.abs(step) < resolution
        x = x - step
        use_newton = (low < x) & (x < high) & (iteration < _MAX_NEWTON_STEPS)
        x = np.where(converged | use_newton, x, (low + high) / 2)
        converged |= high - low < resolution
        roots[rows[converged]] = x[converged]
        active = np.flatnonzero(~(converged | np.isnan(value)))
        if active.size < rows.size:
            rows, x, low, high = rows[active], x[active], low[active], high[active]
            args = tuple(arg[active] for arg in args)
    return roots


def find_interval_width(
    compute_tails: ValueAndSlope, level: float, s: Array, *args: Array
) -> Array:
    """Return the width, on a log scale, of an interval with probability mass `level`.

    `compute_tails` returns the mass outside an interval of a given width, and the negative
    derivative of that mass. The initial value combines the widths for a normal distribution with
    standard deviation `s` and an exponential distribution with mean `s`^2.
    """

    def compute_residual(log_width: Array, *args: Array) -> tuple[Array, Array]:
        width = np.exp(log_width)
        mass, decay_rate = compute_tails(width, *args)
        return np.log((1 - level) / mass), width * decay_rate / mass

    start = np.log(s * np.hypot(2 * ndtri((1 - level) / 2) - 1e-17, np.log1p(-level) * s))
    return np.exp(find_root(compute_residual, start, start - 10, start + 10, *args))
