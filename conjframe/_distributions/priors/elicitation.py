"""Prior elicitation: the parameters that match a given equal-tailed interval."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from conjframe._core.arguments import parse_probability
from conjframe._core.arrays import Array, Mask, Probabilities, TailProbability
from conjframe._plan.fields import Values
from conjframe.exceptions import DataError

_MAX_ITERATIONS = 60
_DIFFERENCE_STEP = 1e-3


def reject_infeasible(infeasible: Mask, reason: str, inputs: Values) -> None:
    """Raise `DataError` with the values of the first row that is `infeasible`, if there is one."""
    if infeasible.any():
        values = ", ".join(f"{name} = {v[infeasible][0]:g}" for name, v in inputs.items())
        raise DataError(f"No prior has {values}: {reason}.")


def match_normal_interval(lower: Array, upper: Array, level: float) -> tuple[Array, Array]:
    """Return the mean and sd of the normal distribution with this central interval at `level`."""
    z = ndtri(TailProbability.from_level(level)[0].lower)
    return (lower + upper) / 2, (lower - upper) / (2 * z)


def read_bounds(inputs: Values) -> tuple[Array, Array]:
    """Return the inputs `lower` and `upper`, after validating their order."""
    reject_infeasible(inputs["lower"] >= inputs["upper"], "lower must be below upper", inputs)
    return inputs["lower"], inputs["upper"]


def build_interval_solver(
    level: float,
    link: Callable[[Array], Array],
    to_parameters: Callable[[Array, Array], Values],
    compute_quantiles: Callable[[Values, Probabilities], list[Array]],
) -> Callable[[Values], Values]:
    """Return a function from `lower` and `upper` to parameters with that interval at `level`.

    The distribution is approximately normal on the scale of `link`. `to_parameters` converts the
    mean and sd of that normal to parameters, and `compute_quantiles` returns their exact quantiles
    of exp(link(x)). Newton's method solves for the mean and the log sd.
    """
    level = parse_probability("level", level)
    probabilities = TailProbability.from_level(level)

    def solve_interval(inputs: Values) -> Values:
        lower, upper = read_bounds(inputs)
        centre, sd = match_normal_interval(link(lower), link(upper), level)

        def compute_residual(x: Array) -> Array:
            parameters = to_parameters(centre + sd * x[0], sd * np.exp(x[1]))
            low, high = map(np.log, compute_quantiles(parameters, probabilities))
            matched = match_normal_interval(low, high, level)
            return np.array([(matched[0] - centre) / sd, np.log(matched[1] / sd)])

        x = np.array([np.zeros_like(centre), -np.log1p(sd) / 2])
        tolerance = 1e-10 + 1e-14 * (1 + np.abs(centre)) / sd
        for _ in range(_MAX_ITERATIONS):
            error = compute_residual(x)
            active = ~(np.abs(error).max(axis=0) <= tolerance) & ~np.isnan(sd)
            if not active.any():
                break
            shifted = (compute_residual(x + h[:, None]) for h in _DIFFERENCE_STEP * np.eye(2))
            (a, c), (b, d) = ((residual - error) / _DIFFERENCE_STEP for residual in shifted)
            step = np.array([d * error[0] - b * error[1], a * error[1] - c * error[0]])
            step /= a * d - b * c
            x -= np.where(active, step / np.maximum(1, 2 * np.abs(step).max(axis=0)), 0.0)
        reject_infeasible(
            active, f"the interval is too extreme to match at level {level:g}", inputs
        )
        return to_parameters(centre + sd * x[0], sd * np.exp(x[1]))

    return solve_interval
