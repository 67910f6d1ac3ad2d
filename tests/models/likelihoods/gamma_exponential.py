from scipy import stats

import conjframe as cf
from tests.models.likelihoods import (
    censor_lifetimes,
    make_gamma,
    make_scalar_case,
    remove_censoring,
)


def compute_log_likelihood(row, theta):
    lifetime = stats.expon(scale=1 / theta["rate"])
    return lifetime.logpdf(row["t"]) if row["ended"] else lifetime.logsf(row["t"])


CASE = make_scalar_case(
    "rate",
    make_gamma,
    cf.Gamma(6, rate=2.5),
    bounds=(0, 40),
    args=("t", "ended"),
    simulate_rows=lambda rng, theta: censor_lifetimes(rng, rng.exponential(1 / theta["rate"]), 0.5),
    log_likelihood=compute_log_likelihood,
    remove_censoring=remove_censoring,
    true_values=lambda theta, rows: {
        (None, ""): theta["rate"],
        ("mean", "mean"): 1 / theta["rate"],
    },
    invalid_rows=[{"t": -1}],
    unit_powers={"t": 1, None: -1},
    supports_fit=True,
)
