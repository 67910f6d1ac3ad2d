import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_inverse_gamma, make_scalar_case


def simulate_rows(rng, theta):
    x = rng.normal(4, np.sqrt(theta["v"]))
    return {"x": x, "centre": np.full(len(x), 4.0)}


CASE = make_scalar_case(
    "v",
    make_inverse_gamma,
    cf.InverseGamma(5, 11),
    bounds=(0, 2000),
    args=("x", "centre"),
    simulate_rows=simulate_rows,
    log_likelihood=lambda row, theta: stats.norm.logpdf(row["x"], 4, np.sqrt(theta["v"])),
    true_values=lambda theta, rows: {(None, ""): theta["v"], ("sigma", "sigma"): theta["v"] ** 0.5},
    invalid_rows=[{"x": np.inf}],
    unit_powers={"x": 1, "centre": 1, None: 2},
    shift_equivariant={"x": True, "centre": True, None: False},
)
