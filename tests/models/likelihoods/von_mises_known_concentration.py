import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import ModelCase

# The concentrations are high, so that no simulated angle is pi from the posterior mean direction.
CASE = ModelCase(
    prior=cf.VonMises(2.5, 4),
    sample_prior=lambda rng, size: {"mu": 2.5 + rng.vonmises(0, 4, size)},
    log_density=lambda p, theta: stats.vonmises.logpdf(theta["mu"], p["kappa"], p["mu"]),
    bounds=("mu", 2.5 - np.pi, 2.5 + np.pi),
    args=("angle", 7.0),
    simulate_rows=lambda rng, theta: {"angle": theta["mu"] + rng.vonmises(0, 7, len(theta["mu"]))},
    log_likelihood=lambda row, theta: stats.vonmises.logpdf(row["angle"], 7, theta["mu"]),
    true_values=lambda theta, rows: {(None, ""): theta["mu"]},
    invalid_rows=[{"angle": np.inf}],
    # Directions on a circle have no order.
    unsupported_operations=("compare", "rank", "q_value", "thompson"),
)
