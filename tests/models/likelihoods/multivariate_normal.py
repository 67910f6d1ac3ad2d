from scipy import stats

import conjframe as cf
from tests.models.likelihoods import ModelCase, vectors
from tests.models.likelihoods.vectors import LABELS, MATRIX, MU

KAPPA, DF, SCALE = 2.5, 13, 9 * MATRIX


def sample_prior(rng, size):
    covariance = stats.invwishart.rvs(DF, SCALE, size, random_state=rng)
    return {"mu": vectors.sample_normal(rng, MU, covariance / KAPPA), "covariance": covariance}


def compute_log_density(p, theta):
    centre, covariance = vectors.to_vector(p, "mu__"), theta["covariance"] / p["kappa"]
    mean = vectors.compute_normal_log_density(theta["mu"], centre, covariance)
    return mean + vectors.compute_inverse_wishart_log_density(p, theta)


CASE = ModelCase(
    prior=cf.NormalInverseWishart(dict(zip(LABELS, MU, strict=True)), KAPPA, DF, SCALE),
    args=(LABELS,),
    sample_prior=sample_prior,
    log_density=compute_log_density,
    simulate_rows=vectors.simulate_rows,
    log_likelihood=vectors.compute_log_likelihood,
    true_values=lambda theta, rows: vectors.get_true_means(theta) | vectors.get_true_scales(theta),
    invalid_rows=vectors.INVALID_ROWS,
    unit_powers={"a": 1, None: [1, 1, 0, 0, 0, 0]},
    shift_equivariant={"a": True, "z": True, None: [True, True, False, False, True, True]},
)
