"""Reference likelihoods: one module per model, implemented independently with scipy.stats.

Each module has the name of its model and defines `CASE`. A `theta` is a dict of parameter arrays
whose first axis indexes parameter samples.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class ModelCase:
    #: An asymmetric conjframe prior.
    prior: object
    #: Positional arguments of the model method. The first names the observation columns.
    args: tuple
    #: (rng, size) -> theta, drawn from the prior.
    sample_prior: Callable
    #: (parameters, theta) -> the normalized log density of the prior's family. `parameters` are one
    #: row's prior_ or post_ columns, without that prefix.
    log_density: Callable
    #: (rng, theta) -> a dict of columns, with one row per parameter sample.
    simulate_rows: Callable
    #: (row, theta) -> the log likelihood of `row`, a dict of values, per parameter sample.
    log_likelihood: Callable
    #: (theta, rows) -> {(of, label): true values}, for each quantity that `summary` supports.
    #: `rows` is the simulated table, whose column "g" indexes the parameter samples.
    true_values: Callable
    #: Rows outside the support: each replaces values in a simulated row.
    invalid_rows: list
    kwargs: dict = field(default_factory=dict)
    #: The name of the model method, if it differs from the model name.
    method_name: str | None = None
    #: The arguments of predict, draw_predictive and surprise. They may name simulated columns.
    prediction_inputs: dict = field(default_factory=dict)
    #: The argument of surprise, if it is not `args[0]`. A list or dict is a vector, by label.
    observed: object = None
    #: rows -> the column values that replace right-censored observations with complete ones.
    remove_censoring: Callable | None = None
    #: For a single continuous parameter: its name, and bounds that contain all of its mass.
    bounds: tuple | None = None
    #: The exponent of the unit of each column, for the scaling test under the default prior. The
    #: key None gives the exponent for the default quantity of `summary`.
    unit_powers: dict | None = None
    #: The columns that shift with the origin. The key None gives whether the default quantity does.
    shift_equivariant: dict | None = None
    #: False for a plug-in model, whose posterior is not proportional to prior times likelihood.
    is_exact: bool = True
    #: The number of groups in coverage simulations. Reduce it for a slow model.
    coverage_group_count: int = 1500
    #: The operations that are undefined for the model, and must raise ArgumentError.
    unsupported_operations: tuple = ()
    #: Whether docs/fitted-priors.md lists the model. Otherwise `cf.Fit` must raise ArgumentError.
    supports_fit: bool = False
    #: The columns of means and sds that must be null, because the moment does not exist.
    null_moments: tuple = ()
    #: The labels in `true_values` for which `to_scipy`, a highest-density interval or the mode must
    #: raise ArgumentError. The default quantity of a scalar model has the label "".
    without_scipy: tuple = ()
    without_hdi: tuple = ()
    without_mode: tuple = ()


def make_scalar_case(name, family, prior, *, bounds, **fields):
    """Return a case whose one parameter has the SciPy distribution `family(**parameters)`."""
    fields.setdefault("true_values", lambda theta, rows: {(None, ""): theta[name]})
    return ModelCase(
        prior=prior,
        sample_prior=lambda rng, size: {name: family(**prior.values).rvs(size, random_state=rng)},
        log_density=lambda parameters, theta: family(**parameters).logpdf(theta[name]),
        bounds=(name, *bounds),
        **fields,
    )


def make_beta(alpha, beta):
    return stats.beta(alpha, beta)


def make_gamma(shape, rate):
    return stats.gamma(shape, scale=1 / rate)


def make_inverse_gamma(shape, scale):
    return stats.invgamma(shape, scale=scale)


def make_normal_inverse_gamma_case(prior, **fields):
    def sample_prior(rng, size):
        mu, kappa, shape, scale = prior.values.values()
        variance = make_inverse_gamma(shape, scale).rvs(size, random_state=rng)
        return {"mu": rng.normal(mu, np.sqrt(variance / kappa)), "sigma": np.sqrt(variance)}

    def compute_log_density(p, theta):
        mean = stats.norm.logpdf(theta["mu"], p["mu"], theta["sigma"] / np.sqrt(p["kappa"]))
        return mean + make_inverse_gamma(p["shape"], p["scale"]).logpdf(theta["sigma"] ** 2)

    return ModelCase(
        prior=prior, sample_prior=sample_prior, log_density=compute_log_density, **fields
    )


def censor_lifetimes(rng, lifetimes, typical_lifetime):
    censoring_times = rng.uniform(0, 3 * typical_lifetime, len(lifetimes))
    return {
        "t": np.minimum(lifetimes, censoring_times),
        "ended": lifetimes <= censoring_times,
        "life": lifetimes,
    }


def remove_censoring(rows):
    return {"t": rows["life"], "ended": np.ones(len(rows), bool)}
