import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_gamma, make_scalar_case


def simulate_rows(rng, theta):
    x = stats.pareto(theta["index"], scale=3).rvs(random_state=rng)
    return {"x": x, "minimum": np.full(len(x), 3.0)}


CASE = make_scalar_case(
    "index",
    make_gamma,
    cf.Gamma(6, rate=2.5),
    bounds=(0, 40),
    args=("x", "minimum"),
    simulate_rows=simulate_rows,
    log_likelihood=lambda row, theta: stats.pareto.logpdf(row["x"], theta["index"], scale=3),
    invalid_rows=[{"x": 2.9}],
    unit_powers={"x": 1, "minimum": 1, None: 0},
    # The index is below 1 with positive probability, and then the mean is infinite.
    null_moments=("pred_mean", "pred_sd"),
)
