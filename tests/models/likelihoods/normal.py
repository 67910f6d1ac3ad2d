import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_normal_inverse_gamma_case

CASE = make_normal_inverse_gamma_case(
    cf.NormalInverseGamma(3, 0.7, 4, 9),
    args=("x",),
    simulate_rows=lambda rng, theta: {"x": rng.normal(theta["mu"], theta["sigma"])},
    log_likelihood=lambda row, theta: stats.norm.logpdf(row["x"], theta["mu"], theta["sigma"]),
    true_values=lambda theta, rows: {
        (None, ""): theta["mu"],
        ("sigma", "sigma"): theta["sigma"],
        ("variance", "variance"): theta["sigma"] ** 2,
        ("precision", "precision"): theta["sigma"] ** -2,
    },
    invalid_rows=[{"x": np.inf}],
    unit_powers={"x": 1, None: 1},
    shift_equivariant={"x": True, None: True},
    supports_fit=True,
)
