from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_beta, make_scalar_case


def simulate_rows(rng, theta):
    n = rng.integers(1, 30, len(theta["p"]))
    return {"k": rng.binomial(n, theta["p"]), "n": n}


CASE = make_scalar_case(
    "p",
    make_beta,
    cf.Beta(2.5, 7),
    bounds=(0, 1),
    args=("k",),
    kwargs={"trials": "n"},
    prediction_inputs={"trials": "n"},
    simulate_rows=simulate_rows,
    log_likelihood=lambda row, theta: stats.binom.logpmf(row["k"], row["n"], theta["p"]),
    invalid_rows=[{"k": -1}, {"k": 31}],
    supports_fit=True,
)
