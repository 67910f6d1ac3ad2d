from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_beta, make_scalar_case


def simulate_rows(rng, theta):
    r = rng.integers(1, 5, len(theta["p"]))
    return {"k": rng.negative_binomial(r, theta["p"]), "r": r}


CASE = make_scalar_case(
    "p",
    make_beta,
    cf.Beta(6, 9.5),
    bounds=(0, 1),
    args=("k", "r"),
    prediction_inputs={"successes": "r"},
    simulate_rows=simulate_rows,
    log_likelihood=lambda row, theta: stats.nbinom.logpmf(row["k"], row["r"], theta["p"]),
    invalid_rows=[{"k": -1}, {"k": 2, "r": 0}],
)
