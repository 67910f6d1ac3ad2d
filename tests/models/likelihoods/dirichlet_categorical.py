from scipy import stats

import conjframe as cf
from tests.models.likelihoods import ModelCase

ALPHA = {"low": 2.0, "mid": 0.8, "high": 4.5}


def simulate_rows(rng, theta):
    n = rng.integers(1, 12, len(theta["p"]))
    return {**dict(zip(ALPHA, rng.multinomial(n, theta["p"]).T, strict=True)), "n": n}


CASE = ModelCase(
    prior=cf.Dirichlet(ALPHA),
    method_name="dirichlet_multinomial",
    args=(list(ALPHA),),
    prediction_inputs={"trials": "n"},
    sample_prior=lambda rng, size: {"p": rng.dirichlet(list(ALPHA.values()), size)},
    log_density=lambda p, theta: stats.dirichlet.logpdf(theta["p"].T, list(p.values())),
    simulate_rows=simulate_rows,
    log_likelihood=lambda row, t: stats.multinomial.logpmf(
        [row[k] for k in ALPHA], row["n"], t["p"]
    ),
    true_values=lambda theta, rows: {
        (None, k): p for k, p in zip(ALPHA, theta["p"].T, strict=True)
    },
    invalid_rows=[{"mid": -1}],
    supports_fit=True,
)
