import numpy as np
from scipy import special, stats

import conjframe as cf
from tests.models.likelihoods.grid_prior import make_grid_case


def compute_log_kernel(theta, count, centre, log_gap, power):
    a, b = theta["alpha"], theta["beta"]
    log_x, log_complement = special.log_expit([centre, -centre]) - log_gap
    mean_log_likelihood = (a - 1) * log_x + (b - 1) * log_complement - special.betaln(a, b)
    return count * mean_log_likelihood - power * np.log(a * b)


CASE = make_grid_case(
    cf.BetaShapes(8, -0.8, 0.04, power=0.5),
    compute_log_kernel,
    {"alpha": (-5, 5), "beta": (-5, 6)},
    args=("x",),
    simulate_rows=lambda rng, theta: {"x": rng.beta(theta["alpha"], theta["beta"])},
    log_likelihood=lambda row, theta: stats.beta.logpdf(row["x"], theta["alpha"], theta["beta"]),
    true_values=lambda theta, rows: {(None, ""): theta["alpha"] / (theta["alpha"] + theta["beta"])},
    coverage_group_count=150,
    invalid_rows=[{"x": 0}, {"x": 1}],
    # The posterior is normalized by quadrature, and is not a SciPy family.
    without_scipy=("",),
)
