"""A linear function of features plus normal noise of unknown variance."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from conjframe._core.arguments import Columns, Data, validate_choice
from conjframe._core.arrays import Array
from conjframe._core.domains import FINITE, SQUARABLE
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.multivariate_normal_inverse_gamma import (
    INTERCEPT,
    MultivariateNormalInverseGamma,
    RegressionDistribution,
    get_feature_labels,
)
from conjframe._distributions.vector import parse_vector_argument
from conjframe._models.base import CallOptions, Input, Model, ModelCall, PredictionInput
from conjframe._models.statistics import Moments, Statistic
from conjframe._numerics import linalg
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI
from conjframe._plan.fields import Labels, Values
from conjframe._plan.inputs import create_vector_inputs
from conjframe.exceptions import ArgumentError

#: The label of `y` in the sufficient statistics.
RESPONSE = "response"

#: A residual sum of squares below this fraction of its cancelling terms is rounding error.
_EXACT_FIT_TOLERANCE = 64 * np.finfo(np.float64).eps


def linear_regression(
    y: Data, features: Columns, *, intercept: bool = True, **options: Unpack[CallOptions]
) -> ModelCall:
    """Estimate the coefficients of a linear regression with normal noise.

    To predict, join new rows to the posterior: `predict` reads the columns named after the
    features, or `features={label: column}`.

    Parameters
    ----------
    y
        The response.
    features
        A list of column names, or a dict from label to column.
    intercept
        Whether the model includes an intercept.
    prior
        A `cf.MultivariateNormalInverseGamma`. The default gives the classical least squares
        intervals, and nulls for a group with a singular design, too few rows or an exact fit.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_data_mean__LABEL` and the matrix `obs_data_ssd`, in which `y` has the
        label "response"; and `prior_` and `post_` `beta__LABEL` (with `beta__intercept`),
        `origin__LABEL`, `precision` (a matrix), `shape` and `scale`.

    Examples
    --------
    >>> sales = pl.DataFrame({"price": [1, 2, 3, 4, 5], "sold": [20, 17, 16, 11, 11]})
    >>> post = sales.bayes.linear_regression("sold", ["price"], by=[]).bayes.summary()
    >>> post.select(pl.col("post_lower_95__price", "post_upper_95__price").round(2)).row(0)
    (-3.62, -1.18)
    """
    validate_choice("intercept", intercept, (True, False))
    columns = parse_vector_argument("features", features, RegressionDistribution)
    for label in columns:
        if label.casefold() in (INTERCEPT, RESPONSE, *RegressionDistribution.kinds[1:]):
            raise ArgumentError(
                f"features cannot contain {label!r}, which is reserved in a regression's columns. "
                f"Pass another label with a dict, such as {{'my_{label}': {label!r}}}."
            )
    model = LinearRegressionModel((*columns, *[INTERCEPT] * intercept))
    return ModelCall(model, {"y": y, **create_vector_inputs("features", columns)}, options)


class LinearRegressionModel(Model[RegressionDistribution]):
    name = "linear_regression"
    family = MultivariateNormalInverseGamma
    inputs = {"y": Input(SQUARABLE), "features": Input(SQUARABLE)}
    prediction_inputs = {"features": PredictionInput(None, FINITE, per_label=True)}

    def __init__(self, labels: Labels) -> None:
        coefficients = [label for label in labels if label != RESPONSE]
        super().__init__(RegressionDistribution.sort_labels(coefficients))

    def get_prediction_labels(self) -> Labels:
        return get_feature_labels(self.labels)

    def get_statistics(self) -> tuple[Statistic, ...]:
        labels = (*self.get_prediction_labels(), RESPONSE)
        return (Moments("count", "data_mean", "data_ssd", labels),)

    def get_default_prior(self) -> MultivariateNormalInverseGamma:
        beta = dict.fromkeys(self.labels, 0)
        return MultivariateNormalInverseGamma(beta, precision=0, shape=-len(beta) / 2, scale=0)

    def compute_statistics(self, row: Values) -> Values:
        features = [row[f"features__{label}"] for label in self.get_prediction_labels()]
        return {"data_mean": np.stack([*features, row["y"]])}

    def update_prior(self, prior: RegressionDistribution, obs: Values) -> RegressionDistribution:
        post, rss = _update_coefficients(prior, obs)
        return replace(post, shape=prior.shape + obs["count"] / 2, scale=prior.scale + rss / 2)

    def build_predictive(self, post: RegressionDistribution, inputs: Values) -> Distribution:
        return post.build_predictive(inputs["features"])

    def compute_log_base(self, row: Values) -> Array:
        return np.full_like(row["y"], -LOG_SQRT_TWO_PI)

    def compute_log_evidence(self, prior: RegressionDistribution, obs: Values) -> Array:
        post, rss = _update_coefficients(prior, obs)
        log_post, log_prior = map(linalg.compute_log_determinant, (post.root, prior.root))
        log_moment = prior.variance.to_reciprocal().compute_log_moment(obs["count"] / 2, rss / 2)
        return log_moment - (log_post - log_prior) / 2


def _update_coefficients(
    prior: RegressionDistribution, obs: Values
) -> tuple[RegressionDistribution, Array]:
    """Return `prior` with updated coefficients and precision, and the residual sum of squares."""
    count, x, y = obs["count"], obs["data_mean"][:-1], obs["data_mean"][-1]
    if not prior.has_intercept:
        return _solve_least_squares(prior, x, y, obs)
    # Centre the features on the precision-weighted mean of prior and data, and y on its mean.
    weight = np.where(count > 0, count / (prior.precision[0, 0] + count), 0.0)
    origin = prior.origin + weight * (x - prior.origin)
    shifted = prior.precision.copy()
    shifted[1:] += (prior.origin - origin)[:, None] * shifted[0]
    shifted[:, 1:] += (prior.origin - origin) * shifted[:, :1]
    prior_beta = prior.beta.copy()
    prior_beta[0] = linalg.dot(prior.beta, prior.build_design_matrix(origin)) - y
    centred = replace(prior, beta=prior_beta, origin=origin, precision=shifted)
    post, rss = _solve_least_squares(centred, prior.build_design_matrix(x - origin), 0 * y, obs)
    intercept = linalg.dot(post.beta, prior.build_design_matrix(-origin)) + y
    post.beta[0] = np.where(count > 0, intercept, prior.beta[0])
    return post, rss


def _solve_least_squares(
    prior: RegressionDistribution, design: Array, y: Array, obs: Values
) -> tuple[RegressionDistribution, Array]:
    """Return `prior` with the penalized least squares solution, and the penalized rss.

    `design` and `y` are the means over the observations.
    """
    count, ssd = obs["count"], obs["data_ssd"]
    slopes = slice(1 - len(ssd), None)
    precision = prior.precision + count * linalg.outer(design)
    precision[slopes, slopes] += ssd[:-1, :-1]
    target = linalg.matvec(prior.precision, prior.beta) + count * y * design
    target[slopes] += ssd[:-1, -1]
    solution = linalg.solve_system(linalg.invert_cholesky(precision), target)
    beta = np.where(count > 0, solution, prior.beta)

    residual = np.concatenate([beta[slopes], np.full((1, len(y)), -1.0)])
    rss = linalg.compute_quadratic_form(ssd, residual) + count * (y - linalg.dot(design, beta)) ** 2
    tolerance = _EXACT_FIT_TOLERANCE * linalg.dot(residual**2, linalg.diagonal(ssd))
    # Below `tolerance`, rss is 0, or NaN if it could be significant next to the prior `scale`.
    fallback = np.where((prior.scale > 0) & (tolerance > prior.scale / 100), np.nan, 0.0)
    rss = np.where(rss <= tolerance, fallback, rss)
    penalty = linalg.compute_quadratic_form(prior.precision, beta - prior.beta)
    return replace(prior, beta=beta, precision=precision), rss + penalty
