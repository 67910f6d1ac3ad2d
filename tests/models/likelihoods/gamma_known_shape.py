import conjframe as cf
from tests.models.likelihoods import make_gamma, make_scalar_case

CASE = make_scalar_case(
    "rate",
    make_gamma,
    cf.Gamma(6, rate=2.5),
    bounds=(0, 40),
    args=("x", 1.7),
    simulate_rows=lambda rng, theta: {"x": rng.gamma(1.7, 1 / theta["rate"])},
    log_likelihood=lambda row, theta: make_gamma(1.7, theta["rate"]).logpdf(row["x"]),
    true_values=lambda theta, rows: {
        (None, ""): theta["rate"],
        ("mean", "mean"): 1.7 / theta["rate"],
    },
    invalid_rows=[{"x": 0}],
    unit_powers={"x": 1, None: -1},
)
