import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods.grid_prior import make_grid_case


def compute_log_kernel(theta, count, versine):
    return count * stats.vonmises.logpdf(np.arccos(1 - versine), theta["kappa"])


CASE = make_grid_case(
    cf.VonMisesConcentration(3, 0.3),
    compute_log_kernel,
    {"kappa": (-28, 5)},
    bounds=("kappa", 1e-14, 100),
    args=("angle", 2.5),
    simulate_rows=lambda rng, theta: {"angle": 2.5 + rng.vonmises(0, theta["kappa"])},
    log_likelihood=lambda row, theta: stats.vonmises.logpdf(row["angle"], theta["kappa"], 2.5),
    true_values=lambda theta, rows: {(None, ""): theta["kappa"]},
    invalid_rows=[{"angle": np.inf}],
    # The posterior is normalized by quadrature, and is not a SciPy family.
    without_scipy=("",),
)
