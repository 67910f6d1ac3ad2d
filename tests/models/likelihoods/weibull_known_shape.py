from scipy import stats

import conjframe as cf
from tests.models.likelihoods import (
    censor_lifetimes,
    make_inverse_gamma,
    make_scalar_case,
    remove_censoring,
)

SHAPE = 1.6


def make_weibull(theta):
    return stats.weibull_min(SHAPE, scale=theta["power"] ** (1 / SHAPE))


CASE = make_scalar_case(
    "power",
    make_inverse_gamma,
    cf.InverseGamma(5, 11),
    bounds=(0, 2000),
    args=("t", SHAPE, "ended"),
    simulate_rows=lambda rng, theta: censor_lifetimes(
        rng, make_weibull(theta).rvs(random_state=rng), 2
    ),
    log_likelihood=lambda row, t: (
        make_weibull(t).logpdf if row["ended"] else make_weibull(t).logsf
    )(row["t"]),
    remove_censoring=remove_censoring,
    true_values=lambda theta, rows: {
        (None, ""): theta["power"] ** (1 / SHAPE),
        ("scale_power", "scale_power"): theta["power"],
    },
    invalid_rows=[{"t": -1}, {"ended": 2}],
    unit_powers={"t": 1, None: 1},
)
