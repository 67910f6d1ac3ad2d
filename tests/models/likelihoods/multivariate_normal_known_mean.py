from scipy import stats

import conjframe as cf
from tests.models.likelihoods import ModelCase, vectors
from tests.models.likelihoods.vectors import LABELS, MATRIX, MU

DF, SCALE = 13, 9 * MATRIX

CASE = ModelCase(
    prior=cf.InverseWishart(DF, SCALE, LABELS),
    args=(LABELS,),
    kwargs={"mean": [0, *MU[1:]]},
    sample_prior=lambda rng, size: {
        "mu": [0, *MU[1:]],
        "covariance": stats.invwishart.rvs(DF, SCALE, size, random_state=rng),
    },
    log_density=vectors.compute_inverse_wishart_log_density,
    simulate_rows=vectors.simulate_rows,
    log_likelihood=vectors.compute_log_likelihood,
    true_values=lambda theta, rows: (
        {(None, "a"): theta["covariance"][:, 1, 1]} | vectors.get_true_scales(theta)
    ),
    invalid_rows=vectors.INVALID_ROWS,
    unit_powers={"z": 1, None: [0, 0, 0, 0, 2, 2]},
)
