"""Helpers for the multivariate likelihoods. `LABELS` is unsorted, to detect ordering errors."""

import numpy as np
from scipy import stats

LABELS = ["z", "a", "m"]
MU = np.array([1.0, -2.0, 0.5])
MATRIX = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
INVALID_ROWS = [{"a": np.inf}]


def to_vector(values, prefix=""):
    return np.array([values[prefix + label] for label in LABELS])


def to_matrix(flat):
    indices = [sorted(LABELS).index(label) for label in LABELS]
    return np.reshape(flat, (3, 3))[np.ix_(indices, indices)]


def sample_normal(rng, mean, covariance):
    shape = np.broadcast_shapes(np.shape(mean), covariance.shape[:-1])
    return mean + (np.linalg.cholesky(covariance) @ rng.normal(size=shape)[..., None])[..., 0]


def compute_normal_log_density(x, mean, covariance):
    """Sum normal log densities along the principal axes: SciPy does not broadcast covariances."""
    variances, axes = np.linalg.eigh(covariance)
    projections = ((x - mean)[..., None, :] @ axes)[..., 0, :]
    return stats.norm.logpdf(projections, scale=np.sqrt(variances)).sum(axis=-1)


def simulate_rows(rng, theta):
    return dict(zip(LABELS, sample_normal(rng, theta["mu"], theta["covariance"]).T, strict=True))


def compute_log_likelihood(row, theta):
    return compute_normal_log_density(to_vector(row), theta["mu"], theta["covariance"])


def compute_inverse_wishart_log_density(p, theta):
    return stats.invwishart.logpdf(theta["covariance"].T, p["df"], to_matrix(p["scale"]))


def get_true_means(theta):
    return {(None, label): mu for label, mu in zip(LABELS, theta["mu"].T, strict=True)}


def get_true_scales(theta):
    """Return the true sd of one label and the true precision of another."""
    covariance = theta["covariance"]
    return {
        ("sigma__z", "sigma__z"): np.sqrt(covariance[:, 0, 0]),
        ("precision__m", "precision__m"): np.linalg.inv(covariance)[:, 2, 2],
    }
