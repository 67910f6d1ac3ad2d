"""Baseline prior fits by L-BFGS-B on the marginal likelihood.

Each uses the exact gradient and a method-of-moments initial point.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize
from scipy.special import gammaln, psi

from benchmarks.matrix.algebra import Value


def _maximize_likelihood(
    objective: Callable[..., tuple[Value, list[Value]]], start: Value, unconstrained_count: int = 0
) -> Value:
    """Maximize `objective`, which returns the mean log likelihood and its gradient.

    The first `unconstrained_count` parameters are real, and the others are positive.
    """
    is_positive = np.arange(len(start)) >= unconstrained_count

    def to_parameters(x: np.ndarray) -> np.ndarray:
        return np.exp(x, where=is_positive, out=x.copy())

    def compute_loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(*(parameters := to_parameters(x)))
        return -value, -np.array(gradient) * np.where(is_positive, parameters, 1)

    initial_point = np.log(start, where=is_positive, out=np.array(start, float))
    return to_parameters(
        optimize.minimize(compute_loss, initial_point, jac=True, method="L-BFGS-B").x
    )


def fit_dirichlet(*counts: Value) -> Value:
    n = sum(counts)

    def compute_log_likelihood(*alpha: float) -> tuple[Value, list[Value]]:
        strength, pairs = sum(alpha), list(zip(alpha, counts, strict=True))
        value = sum(gammaln(a + k).mean() - gammaln(a) for a, k in pairs)
        value += gammaln(strength) - gammaln(strength + n).mean()
        common_term = psi(strength) - psi(strength + n).mean()
        return value, [psi(a + k).mean() - psi(a) + common_term for a, k in pairs]

    means = np.array([k.sum() for k in counts]) / n.sum()
    return _maximize_likelihood(
        compute_log_likelihood, means * means[0] * (1 - means[0]) / np.nanvar(counts[0] / n)
    )


def _compute_gamma_log_likelihood(
    shape: float, rate: float, k: Value, t: Value
) -> tuple[Value, list[Value]]:
    shapes, log_rates = shape + k, np.log(rate + t)
    value = (gammaln(shapes) - shapes * log_rates).mean() - gammaln(shape) + shape * np.log(rate)
    shape_gradient = (psi(shapes) - log_rates).mean() - psi(shape) + np.log(rate)
    return value, [shape_gradient, shape / rate - (shapes / (rate + t)).mean()]


def fit_gamma(events: Value, exposure: Value) -> Value:
    mean = events.sum() / exposure.sum()
    rate = mean / np.average((events / exposure - mean) ** 2, weights=exposure)
    return _maximize_likelihood(
        lambda *parameters: _compute_gamma_log_likelihood(*parameters, events, exposure),
        [mean * rate, rate],
    )


def fit_normal(precision: Value, mean: Value) -> Value:
    sampling_variance = 1 / precision

    def compute_log_likelihood(mu: float, sigma: float) -> tuple[Value, list[Value]]:
        variance = sigma**2 + sampling_variance
        mean_gradient = (mean - mu) / variance
        value = -(np.log(variance) + mean_gradient * (mean - mu)).mean() / 2
        return value, [mean_gradient.mean(), sigma * (mean_gradient**2 - 1 / variance).mean()]

    return _maximize_likelihood(
        compute_log_likelihood, [mean.mean(), mean.std()], unconstrained_count=1
    )


def fit_normal_inverse_gamma(count: Value, mean: Value, ssd: Value) -> Value:
    def compute_log_likelihood(
        mu: float, kappa: float, shape: float, scale: float
    ) -> tuple[Value, list[Value]]:
        data_weight, deviation = count / (kappa + count), mean - mu
        squares = (ssd + kappa * data_weight * deviation**2) / 2
        value, gradient = _compute_gamma_log_likelihood(shape, scale, count / 2, squares)
        mean_gradient = (shape + count / 2) / (scale + squares) * data_weight * deviation
        kappa_gradient = (data_weight / kappa - mean_gradient * data_weight * deviation).mean() / 2
        return value - np.log1p(count / kappa).mean() / 2, [
            kappa * mean_gradient.mean(),
            kappa_gradient,
            *gradient,
        ]

    variance = ssd.sum() / count.sum()
    return _maximize_likelihood(
        compute_log_likelihood,
        [mean.mean(), variance / mean.var(), 3, 2 * variance],
        unconstrained_count=1,
    )
