import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_scalar_case


def simulate_rows(rng, theta):
    sd = rng.uniform(0.5, 4, len(theta["mu"]))
    return {"x": rng.normal(theta["mu"], sd), "s": sd}


CASE = make_scalar_case(
    "mu",
    lambda mu, sigma: stats.norm(mu, sigma),
    cf.Normal(3, 2),
    bounds=(-25, 30),
    args=("x", "s"),
    prediction_inputs={"sd": "s"},
    simulate_rows=simulate_rows,
    log_likelihood=lambda row, theta: stats.norm.logpdf(row["x"], theta["mu"], row["s"]),
    invalid_rows=[{"s": 0}, {"x": np.inf}],
    unit_powers={"x": 1, "s": 1, None: 1},
    shift_equivariant={"x": True, None: True},
    supports_fit=True,
)
