"""The binomial superpopulation likelihood.

tests/models/test_scalar_models.py tests sampling without replacement.
"""

import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_beta, make_scalar_case

POPULATION = 500


def simulate_rows(rng, theta):
    n = rng.integers(1, 30, len(theta["p"]))
    return {"k": rng.binomial(n, theta["p"]), "n": n}


def simulate_true_values(theta, rows):
    totals = rows.group_by("g").sum().sort("g")
    unsampled_successes = np.random.default_rng(1).binomial(
        POPULATION - totals["n"].to_numpy(), theta["p"]
    )
    return {
        (None, ""): totals["k"].to_numpy() + unsampled_successes,
        ("chance", "chance"): theta["p"],
    }


CASE = make_scalar_case(
    "p",
    make_beta,
    cf.Beta(2.5, 7),
    bounds=(0, 1),
    args=("k", "n", POPULATION),
    prediction_inputs={"trials": "n"},
    simulate_rows=simulate_rows,
    true_values=simulate_true_values,
    log_likelihood=lambda row, theta: stats.binom.logpmf(row["k"], row["n"], theta["p"]),
    invalid_rows=[{"k": 31}, {"k": 0.5}, {"n": POPULATION + 1}],
    # Sampled items are removed from a finite population, so their counts cannot decay.
    unsupported_operations=("decay",),
    # docs/models.md: a count has no highest-density interval.
    without_hdi=("",),
)
