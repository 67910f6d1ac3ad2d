import numpy as np
from scipy import stats

import conjframe as cf
from tests.models.likelihoods import ModelCase, make_inverse_gamma, vectors
from tests.models.likelihoods.vectors import MATRIX

BETA = {"intercept": 1.0, "a": -2.0, "z": 0.5}
SHAPE, SCALE = 6, 7


def sample_prior(rng, size):
    variance = make_inverse_gamma(SHAPE, SCALE).rvs(size, random_state=rng)
    beta = vectors.sample_normal(rng, list(BETA.values()), variance[:, None, None] * MATRIX)
    return {"beta": beta, "sigma": np.sqrt(variance)}


def compute_log_density(p, theta):
    origin_transform = np.eye(3)
    origin_transform[0, 1:] = p["origin__a"], p["origin__z"]
    errors = (theta["beta"] - [p[f"beta__{label}"] for label in BETA]) @ origin_transform.T
    variance = theta["sigma"] ** 2
    covariance = variance[:, None, None] * np.linalg.inv(np.reshape(p["precision"], (3, 3)))
    coefficients = vectors.compute_normal_log_density(errors, 0, covariance)
    return coefficients + make_inverse_gamma(p["shape"], p["scale"]).logpdf(variance)


def simulate_rows(rng, theta):
    a, z = rng.normal([[0.5], [-0.3]], 0.8, (2, len(theta["sigma"])))
    intercept, slope_a, slope_z = theta["beta"].T
    return {"y": rng.normal(intercept + slope_a * a + slope_z * z, theta["sigma"]), "z": z, "a": a}


CASE = ModelCase(
    prior=cf.MultivariateNormalInverseGamma(BETA, covariance=MATRIX, shape=SHAPE, scale=SCALE),
    args=("y", ["z", "a"]),
    prediction_inputs={"features": {"z": "z", "a": "a"}},
    sample_prior=sample_prior,
    log_density=compute_log_density,
    simulate_rows=simulate_rows,
    log_likelihood=lambda row, theta: stats.norm.logpdf(
        row["y"], theta["beta"] @ [1, row["a"], row["z"]], theta["sigma"]
    ),
    true_values=lambda theta, rows: {
        **{(None, label): beta for label, beta in zip(BETA, theta["beta"].T, strict=True)},
        ("sigma", "sigma"): theta["sigma"],
        ("variance", "variance"): theta["sigma"] ** 2,
    },
    invalid_rows=[{"y": np.inf}, {"a": -np.inf}],
    unit_powers={"y": 1, "z": -1, None: [1, 1, 1, 1, 2, 2]},
    shift_equivariant={"y": True, None: [True, True, False, False, False, False]},
)
