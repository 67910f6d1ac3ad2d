from scipy import special, stats

import conjframe as cf
from tests.models.likelihoods.grid_prior import make_grid_case


def compute_log_kernel(theta, count, log_mean):
    return count * (theta["shape"] * log_mean - special.gammaln(theta["shape"]))


CASE = make_grid_case(
    cf.GammaShape(2.5, 1.2),
    compute_log_kernel,
    {"shape": (-12, 4)},
    bounds=("shape", 0, 40),
    args=("x",),
    kwargs={"rate": "rate"},
    simulate_rows=lambda rng, theta: {
        "x": rng.gamma(theta["shape"], 1 / 1.7),
        "rate": 1.7 + 0 * theta["shape"],
    },
    log_likelihood=lambda row, theta: stats.gamma.logpdf(row["x"], theta["shape"], scale=1 / 1.7),
    true_values=lambda theta, rows: {(None, ""): theta["shape"]},
    invalid_rows=[{"x": 0}, {"x": -1}],
    unit_powers={"x": 1, "rate": -1, None: 0},
    # The posterior is normalized by quadrature, and is not a SciPy family.
    without_scipy=("",),
)
