"""Reference priors that SciPy does not implement, normalized and sampled on a regular grid."""

from functools import cache

import numpy as np
from scipy import special

from tests.models.likelihoods import ModelCase


def make_grid_case(prior, log_kernel, ranges, **fields):
    """Return a case whose log prior density is `log_kernel(theta, **parameters)` plus a constant.

    `ranges` bounds the logarithm of each entry of theta.
    """
    axes = [np.linspace(*bounds, 20_000 if len(ranges) == 1 else 500) for bounds in ranges.values()]
    steps = np.array([axis[1] - axis[0] for axis in axes])
    logs = np.array([coordinates.ravel() for coordinates in np.meshgrid(*axes)])

    def to_theta(logs):
        return dict(zip(ranges, np.exp(logs), strict=True))

    @cache
    def compute_log_masses(**parameters):
        return log_kernel(to_theta(logs), **parameters) + logs.sum(axis=0) + np.log(steps.prod())

    def sample_prior(rng, size):
        cells = rng.choice(
            logs.shape[1], size, p=special.softmax(compute_log_masses(**prior.values))
        )
        return to_theta(logs[:, cells] + steps[:, None] * rng.uniform(-0.5, 0.5, (len(axes), size)))

    def compute_log_density(parameters, theta):
        return log_kernel(theta, **parameters) - special.logsumexp(compute_log_masses(**parameters))

    return ModelCase(
        prior=prior, sample_prior=sample_prior, log_density=compute_log_density, **fields
    )
