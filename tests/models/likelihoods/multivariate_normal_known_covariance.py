import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import ModelCase, vectors
from tests.models.likelihoods.vectors import LABELS, MATRIX, MU

PRIOR_COVARIANCE = np.array([[0.7, -0.2, 0.1], [-0.2, 0.9, 0.3], [0.1, 0.3, 0.4]])


def compute_log_density(p, theta):
    covariance = np.linalg.inv(vectors.to_matrix(p["precision"]))
    return stats.multivariate_normal.logpdf(theta["mu"], vectors.to_vector(p, "mu__"), covariance)


CASE = ModelCase(
    prior=cf.MultivariateNormal(dict(zip(LABELS, MU, strict=True)), covariance=PRIOR_COVARIANCE),
    args=(LABELS,),
    kwargs={"covariance": MATRIX},
    sample_prior=lambda rng, size: {
        "mu": rng.multivariate_normal(MU, PRIOR_COVARIANCE, size),
        "covariance": MATRIX,
    },
    log_density=compute_log_density,
    simulate_rows=vectors.simulate_rows,
    log_likelihood=vectors.compute_log_likelihood,
    true_values=lambda theta, rows: vectors.get_true_means(theta),
    invalid_rows=vectors.INVALID_ROWS,
    shift_equivariant={"a": True, None: [True, True, False, False, False, False]},
)
