"""Specifications of the multivariate models.

Each has two columns and a prior mean of 0, so the 2 by 2 algebra is written explicitly. That is
several times faster than numpy.linalg on stacked matrices.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

import conjframe as cf
from benchmarks.matrix import distributions
from benchmarks.matrix.algebra import (
    Columns,
    Matrix,
    Value,
    Values,
    build_matrix,
    compute_determinant,
    compute_dot_product,
    compute_quadratic_form,
    flatten_symmetric,
    invert_matrix,
    label_values,
    log,
    sqrt,
    sum_terms,
)
from benchmarks.matrix.joint_distributions import Elliptical, InverseWishartDiagonal
from benchmarks.matrix.model_spec import (
    COUNT_STATISTIC,
    SUMMARY_OPERATIONS,
    ModelSpec,
    build_additive_update,
    compute_log_gamma_normalizer,
)
from benchmarks.matrix.statistics import Statistics

COLUMNS = ["x", "z"]
COVARIANCE = [[1.0, 0.5], [0.5, 1.25]]


def _generate_pairs(rng: Generator, u: np.ndarray, n: np.ndarray) -> Values:
    x = rng.normal(1 + 0.5 * u)
    return {"x": x, "z": rng.normal(0.5 * x + 0.5)}


def _generate_regression(rng: Generator, u: np.ndarray, n: np.ndarray) -> Values:
    pair = _generate_pairs(rng, u, n)
    return pair | {"y": rng.normal(1 + (1 + 0.3 * u) * pair["x"] - pair["z"])}


def _build_moment_statistics(mean: str, ssd: str | None, columns: dict[str, str]) -> Statistics:
    means = {f"{mean}__{label}": lambda c, name=name: c[name] for label, name in columns.items()}
    products = (
        flatten_symmetric(ssd, len(columns), lambda i, j: lambda *x: x[i] * x[j]) if ssd else {}
    )
    return Statistics(COUNT_STATISTIC, means, products)


def _compute_scatter(
    c: Columns, ssd: str, means: list[Value], prior_count: float
) -> tuple[Value, Matrix]:
    """Return the data's weight in the posterior mean, and the scatter about the prior mean."""
    data_weight, within = c.obs_count / (prior_count + c.obs_count), c.get_matrix(ssd, len(means))
    return data_weight, build_matrix(
        len(means), lambda i, j: within[i][j] + prior_count * data_weight * means[i] * means[j]
    )


def _scale_matrix(matrix: Matrix, factor: Value) -> Matrix:
    return build_matrix(len(matrix), lambda i, j: matrix[i][j] * factor)


def _update_unknown_covariance(c: Columns) -> Values:
    means = c.get_vector("obs_mean", COLUMNS)
    data_weight, products = _compute_scatter(c, "obs_ssd", means, c.prior_kappa)
    return {
        **label_values("mu", COLUMNS, [data_weight * mean for mean in means]),
        "kappa": c.prior_kappa + c.obs_count,
        "df": c.prior_df + c.obs_count,
        **flatten_symmetric(
            "scale", 2, lambda i, j: c.get_matrix("prior_scale")[i][j] + products[i][j]
        ),
    }


def _build_multivariate_t(c: Columns, location: list[Value], variance_factor: Value) -> Elliptical:
    df = c.post_df - 1
    return Elliptical(
        COLUMNS, location, _scale_matrix(c.get_matrix("post_scale"), variance_factor / df), df
    )


def _compute_log_wishart_normalizer(p: Columns) -> Value:
    log_determinant = log(compute_determinant(p.get_matrix("scale")) / 4)
    return gammaln(p.df / 2) + gammaln((p.df - 1) / 2) - p.df / 2 * log_determinant


def _update_known_covariance(c: Columns) -> Values:
    noise_precision, means = invert_matrix(COVARIANCE), c.get_vector("obs_mean", COLUMNS)
    prior_precision = c.get_matrix("prior_precision")
    precision = build_matrix(
        2, lambda i, j: prior_precision[i][j] + c.obs_count * noise_precision[i][j]
    )
    weighted_means = [c.obs_count * compute_dot_product(row, means) for row in noise_precision]
    mu = label_values(
        "mu",
        COLUMNS,
        [compute_dot_product(row, weighted_means) for row in invert_matrix(precision)],
    )
    return mu | flatten_symmetric("precision", 2, lambda i, j: precision[i][j])


def _build_multivariate_normal(c: Columns, noise_weight: int) -> Elliptical:
    mean_covariance = invert_matrix(c.get_matrix("post_precision"))
    covariance = build_matrix(
        2, lambda i, j: sum_terms([mean_covariance[i][j], noise_weight * COVARIANCE[i][j]])
    )
    return Elliptical(COLUMNS, c.get_vector("post_mu", COLUMNS), covariance)


def _compute_noise_terms(c: Columns) -> Value:
    noise_precision = invert_matrix(COVARIANCE)
    trace = sum_terms(
        map(compute_dot_product, noise_precision, c.get_matrix("obs_scatter"), strict=True)
    )
    row_term = compute_quadratic_form(noise_precision, c.get_vector("obs_mean", COLUMNS)) + log(
        compute_determinant(COVARIANCE)
    )
    return -(trace + c.obs_count * row_term) / 2


def _update_regression(c: Columns) -> Values:
    prior_precision, (*x, y) = (
        c.get_matrix("prior_precision", 3),
        c.get_vector("obs_data_mean", [*COLUMNS, "response"]),
    )
    data_weight, products = _compute_scatter(c, "obs_data_ssd", [*x, y], prior_precision[0][0])
    slope_precision = build_matrix(2, lambda i, j: products[i][j] + prior_precision[i + 1][j + 1])
    slopes = [compute_dot_product(row, products[2][:2]) for row in invert_matrix(slope_precision)]
    precision = [
        [prior_precision[0][0] + c.obs_count, 0.0, 0.0],
        *([0.0, *row] for row in slope_precision),
    ]
    return {
        **label_values(
            "beta",
            ["intercept", *COLUMNS],
            [data_weight * (y - compute_dot_product(slopes, x)), *slopes],
        ),
        **label_values("origin", COLUMNS, [data_weight * mean for mean in x]),
        **flatten_symmetric("precision", 3, lambda i, j: precision[i][j]),
        "shape": c.prior_shape + c.obs_count / 2,
        "scale": c.prior_scale
        + (products[2][2] - compute_dot_product(slopes, products[2][:2])) / 2,
    }


def _get_slope_precision(p: Columns) -> Matrix:
    """Return the slopes' precision block. At `origin` they are independent of the intercept."""
    return [row[1:] for row in p.get_matrix("precision", 3)[1:]]


def _build_coefficient_distribution(c: Columns) -> Elliptical:
    p, labels = c.select_prefix("post_"), ["intercept", *COLUMNS]
    slope_covariance, origin = (
        invert_matrix(_get_slope_precision(p)),
        p.get_vector("origin", COLUMNS),
    )
    cross = [-compute_dot_product(row, origin) for row in slope_covariance]
    first_row = [1 / p.precision_00 - compute_dot_product(cross, origin), *cross]
    unscaled_covariance = [
        first_row,
        *([entry, *row] for entry, row in zip(cross, slope_covariance, strict=True)),
    ]
    return Elliptical(
        labels,
        p.get_vector("beta", labels),
        _scale_matrix(unscaled_covariance, p.scale / p.shape),
        2 * p.shape,
    )


def _build_response_distribution(c: Columns) -> distributions.StudentT:
    p = c.select_prefix("post_")
    offsets = [c[name] - p[f"origin__{name}"] for name in COLUMNS]
    variance_factor = (
        1
        + 1 / p.precision_00
        + compute_quadratic_form(invert_matrix(_get_slope_precision(p)), offsets)
    )
    location = p.beta__intercept + compute_dot_product(p.get_vector("beta", COLUMNS), [c.x, c.z])
    return distributions.StudentT(location, sqrt(variance_factor * p.scale / p.shape), 2 * p.shape)


_COMMON_FIELDS: dict[str, Any] = {
    "generate_data": _generate_pairs,
    "first_argument": COLUMNS,
    "threshold": 1.0,
    "of": "x",
}
_ZEROS, _COLUMN_BY_LABEL = dict.fromkeys(COLUMNS, 0), {name: name for name in COLUMNS}
multivariate_normal = ModelSpec(
    **_COMMON_FIELDS,
    prior=lambda s: cf.NormalInverseWishart(_ZEROS, s, 6 * s, 4 * s),
    statistics=_build_moment_statistics("mean", "ssd", _COLUMN_BY_LABEL),
    update=_update_unknown_covariance,
    posterior=lambda c: _build_multivariate_t(
        c, c.get_vector("post_mu", COLUMNS), 1 / c.post_kappa
    ),
    predictive=lambda c: _build_multivariate_t(
        c, c.get_vector("post_mu", COLUMNS), 1 + 1 / c.post_kappa
    ),
    log_normalizer=lambda p: _compute_log_wishart_normalizer(p) - log(p.kappa),
)
multivariate_normal_known_mean = ModelSpec(
    **_COMMON_FIELDS,
    arguments={"mean": 0},
    prior=lambda s: cf.InverseWishart(6 * s, 4 * s, COLUMNS),
    statistics=Statistics(
        COUNT_STATISTIC
        | flatten_symmetric("products", 2, lambda i, j: lambda c: c[COLUMNS[i]] * c[COLUMNS[j]])
    ),
    update=build_additive_update(
        df=lambda c: c.obs_count,
        **flatten_symmetric("scale", 2, lambda i, j: lambda c: c[f"obs_products_{i}{j}"]),
    ),
    posterior=lambda c: InverseWishartDiagonal(COLUMNS, c.post_df, c.get_matrix("post_scale")),
    predictive=lambda c: _build_multivariate_t(c, [0.0, 0.0], 1),
    log_normalizer=_compute_log_wishart_normalizer,
)
multivariate_normal_known_covariance = ModelSpec(
    **_COMMON_FIELDS,
    arguments={"covariance": COVARIANCE},
    prior=lambda s: cf.MultivariateNormal(_ZEROS, precision=s),
    statistics=_build_moment_statistics("mean", None, _COLUMN_BY_LABEL),
    update=_update_known_covariance,
    posterior=lambda c: _build_multivariate_normal(c, 0),
    predictive=lambda c: _build_multivariate_normal(c, 1),
    log_normalizer=lambda p: (
        (
            compute_quadratic_form(m := p.get_matrix("precision"), p.get_vector("mu", COLUMNS))
            - log(compute_determinant(m))
        )
        / 2
    ),
    log_evidence_offset=_compute_noise_terms,
    closed_form=(*SUMMARY_OPERATIONS, "predict", "log_evidence"),
)
linear_regression = ModelSpec(
    **_COMMON_FIELDS | {"generate_data": _generate_regression, "first_argument": "y"},
    arguments={"features": COLUMNS},
    prior=lambda s: cf.MultivariateNormalInverseGamma(
        {"intercept": 0, **_ZEROS}, precision=s, shape=3 * s, scale=3 * s
    ),
    statistics=_build_moment_statistics(
        "data_mean", "data_ssd", _COLUMN_BY_LABEL | {"response": "y"}
    ),
    update=_update_regression,
    posterior=_build_coefficient_distribution,
    predictive=_build_response_distribution,
    log_normalizer=lambda p: (
        compute_log_gamma_normalizer(p.shape, p.scale)
        - log(p.precision_00 * compute_determinant(_get_slope_precision(p))) / 2
    ),
)
