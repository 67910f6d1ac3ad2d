import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_normal_inverse_gamma_case

CASE = make_normal_inverse_gamma_case(
    cf.NormalInverseGamma(1, 0.7, 4, 2),
    args=("x",),
    simulate_rows=lambda rng, theta: {"x": rng.lognormal(theta["mu"], theta["sigma"])},
    log_likelihood=lambda row, t: stats.lognorm.logpdf(row["x"], t["sigma"], 0, np.exp(t["mu"])),
    true_values=lambda theta, rows: {
        (None, ""): theta["mu"],
        ("sigma", "sigma"): theta["sigma"],
        ("median", "median"): np.exp(theta["mu"]),
    },
    invalid_rows=[{"x": 0}],
    supports_fit=True,
    # The median and a new observation are log-t. That distribution has no moments, its density is
    # unbounded at 0, and SciPy does not have it.
    null_moments=("post_mean__median", "post_sd__median", "pred_mean", "pred_sd"),
    without_scipy=("median",),
    without_hdi=("median",),
    without_mode=("median",),
)
