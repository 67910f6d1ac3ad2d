"""Batched maximization by damped Newton iteration. The last axis indexes independent problems."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from conjframe._core.arrays import Array, Indices, Mask

MAX_ITERATIONS = 200
#: A problem has converged when the predicted gain in log likelihood is below this tolerance. That
#: last step is still applied.
_GAIN_TOLERANCE = 1e-10
#: Maximum change of a log-scale parameter in one step.
_MAX_LOG_STEP = 3.0
#: Curvature below this value indicates an asymptote of the likelihood, not an interior maximum.
_MIN_CURVATURE = 1e-6
_SAME_MAXIMUM_DISTANCE = 0.25
_EPSILON = float(np.finfo(np.float64).eps)


class ValueGradientHessian(NamedTuple):
    value: Array
    gradient: Array
    hessian: Array


class ProblemBatch(Protocol):
    @property
    def is_log_scale(self) -> Mask:
        """Column mask of the log and logit parameters. The others are in the units of the data."""

    @property
    def magnitude(self) -> Array:
        """The magnitude of the terms that cancel in each problem's log likelihood."""

    def evaluate_objective(self, theta: Array) -> ValueGradientHessian: ...

    def select_problems(self, mask: Mask) -> Self: ...


class OptimizeResult(NamedTuple):
    theta: Array
    value: Array
    covariance: Array
    converged: Mask
    #: Whether the supremum is approached as a parameter tends to infinity.
    boundary: Mask


def maximize_objective(
    problems: ProblemBatch, start: Array, known_maximum: Array | None = None
) -> OptimizeResult:
    """Return the local maximum of each problem, iterating from `start`.

    A problem whose iterates approach `known_maximum` is stopped early.
    """
    size, count = start.shape
    best, active = np.full(count, -np.inf), np.ones(count, bool)
    covariance = np.zeros((size, size, count))
    result = OptimizeResult(start * np.nan, best.copy(), covariance, ~active, active.copy())
    indices: Indices = np.arange(count)
    theta, step, is_log = start.copy(), np.zeros_like(start), problems.is_log_scale
    for _ in range(MAX_ITERATIONS):
        trial = theta + step
        value, gradient, hessian = problems.evaluate_objective(trial)
        rounding = 4 * _EPSILON * problems.magnitude
        finite = np.isfinite(value + hessian.sum(axis=(0, 1)))
        improved = active & finite & (value >= best - 64 * (rounding + _EPSILON * np.abs(value)))
        step /= 4
        rows = np.flatnonzero(improved)
        theta[:, rows], best[rows] = trial[:, rows], value[rows]

        information, slope = -hessian[..., rows], gradient[:, rows]
        curvature = np.abs(np.einsum("iin->in", information))
        noise = is_log * rounding[rows] + 4 * _EPSILON * curvature * np.abs(theta[:, rows])
        slope = np.where(np.abs(slope) > noise, slope, 0.0)
        step[:, rows], covariance = _compute_ascent_step(information, slope, is_log)

        if known_maximum is not None:
            distance = (theta + step)[:, rows] - known_maximum[:, indices[rows]]
            active[rows] = ~(np.abs(distance * is_log).max(axis=0) < _SAME_MAXIMUM_DISTANCE)
        solved = (step[:, rows] * slope).sum(axis=0) < _GAIN_TOLERANCE
        variance = np.einsum("iin->in", covariance)
        flat = variance * np.maximum(_MIN_CURVATURE, 10 * rounding[rows]) > 1
        rows, finished = rows[solved], indices[rows[solved]]
        result.theta[:, finished], result.value[finished] = (theta + step)[:, rows], best[rows]
        result.covariance[..., finished], result.converged[finished] = covariance[..., solved], True
        result.boundary[finished] = (flat & is_log).any(axis=0)[solved]
        active[rows] = False
        active &= np.isfinite(best)
        if not active.any():
            break
        if active.mean() < 0.5:
            problems = problems.select_problems(active)
            theta, step = theta[:, active], step[:, active]
            indices, best, active = indices[active], best[active], active[active]
    return result


def _compute_ascent_step(information: Array, slope: Array, is_log: Mask) -> tuple[Array, Array]:
    """Return the damped Newton step in an ascent direction, and the inverse information."""
    # The damping is proportional to the gradient, so the final steps are undamped.
    damping = is_log * np.abs(slope) / _MAX_LOG_STEP
    sign = np.where(np.einsum("iin->in", information) < 0, -1.0, 1.0)
    damped = information + np.eye(len(slope))[..., None] * (sign * damping)
    root, _ = compute_inverse_root(damped)
    covariance = np.einsum("ikn,jkn->ijn", root, root)
    step = np.einsum("ijn,jn->in", covariance, slope)
    return step / np.maximum(np.abs(step * is_log).max(axis=0) / _MAX_LOG_STEP, 1.0), covariance


def compute_inverse_root(matrices: Array) -> tuple[Array, Array]:
    """Return R with R R' = inverse(matrix), and the smallest absolute eigenvalue (at most 1).

    Each symmetric matrix is first scaled to a unit diagonal, so the eigenvalues are invariant to
    units. A negative eigenvalue is replaced by its absolute value.
    """
    scale = np.sqrt(np.abs(np.einsum("iin->in", matrices)))
    scale = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(np.moveaxis(matrices / scale / scale[:, None], -1, 0))
    values = np.maximum(np.abs(values.T), 1e-13)
    return np.moveaxis(vectors, 0, -1) / scale[:, None] / np.sqrt(values), values.min(axis=0)
