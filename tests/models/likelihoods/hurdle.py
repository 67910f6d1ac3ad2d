import conjframe as cf
from tests.models.likelihoods import ModelCase


def simulate_rows(rng, theta):
    return {"x": rng.binomial(1, theta["rate"]) * rng.exponential(theta["amount"])}


CASE = ModelCase(
    is_exact=False,
    prior=cf.Hurdle(6, 4, buyers=9, amount_mean=20, amount_cv=1.2),
    args=("x",),
    sample_prior=lambda rng, size: {
        "rate": rng.beta(6, 4, size),
        "amount": 125 / rng.gamma(7.25, size=size),
    },
    simulate_rows=simulate_rows,
    log_density=None,
    log_likelihood=None,
    true_values=lambda theta, rows: {(None, ""): theta["rate"] * theta["amount"]},
    invalid_rows=[{"x": -1}],
    unit_powers={"x": 1, None: 1},
    # A plug-in model has no marginal likelihood.
    unsupported_operations=("log_evidence",),
    # docs/models.md: revenue has no highest-density interval.
    without_hdi=("",),
)
