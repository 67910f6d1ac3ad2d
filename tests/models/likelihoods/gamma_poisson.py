from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_gamma, make_scalar_case


def simulate_rows(rng, theta):
    t = rng.uniform(0.5, 9, len(theta["rate"]))
    return {"k": rng.poisson(theta["rate"] * t), "t": t}


CASE = make_scalar_case(
    "rate",
    make_gamma,
    cf.Gamma(3, rate=1.7),
    bounds=(0, 40),
    args=("k", "t"),
    prediction_inputs={"exposure": "t"},
    simulate_rows=simulate_rows,
    log_likelihood=lambda row, theta: stats.poisson.logpmf(row["k"], theta["rate"] * row["t"]),
    invalid_rows=[{"k": -1}, {"k": 2, "t": 0}],
    unit_powers={"t": 1, None: -1},
    supports_fit=True,
)
