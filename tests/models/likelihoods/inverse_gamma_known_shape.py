import conjframe as cf
from tests.models.likelihoods import make_gamma, make_inverse_gamma, make_scalar_case

CASE = make_scalar_case(
    "scale",
    make_gamma,
    cf.Gamma(4, rate=1.5),
    bounds=(0, 50),
    args=("x", 7.5),
    simulate_rows=lambda rng, theta: {
        "x": make_inverse_gamma(7.5, theta["scale"]).rvs(random_state=rng)
    },
    log_likelihood=lambda row, theta: make_inverse_gamma(7.5, theta["scale"]).logpdf(row["x"]),
    invalid_rows=[{"x": 0}],
    unit_powers={"x": 1, None: 1},
)
