"""Multivariate normal vectors with unknown mean and known covariance."""

from typing import Unpack

import numpy as np

from conjframe._core.arguments import Columns, require_exactly_one
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.families.multivariate_normal import (
    MultivariateNormal,
    MultivariateNormalDistribution,
)
from conjframe._distributions.priors.matrix_arguments import Matrix, parse_matrix
from conjframe._models.base import CallOptions, ModelCall
from conjframe._models.multivariate_base import MultivariateModel, parse_columns
from conjframe._models.statistics import Moments, Statistic
from conjframe._numerics import linalg
from conjframe._plan.fields import Field, Rank, Values
from conjframe._plan.inputs import ConstantMatrix
from conjframe.exceptions import InputTypeError


def multivariate_normal_known_covariance(
    columns: Columns,
    *,
    covariance: Matrix | None = None,
    precision: Matrix | None = None,
    **options: Unpack[CallOptions],
) -> ModelCall:
    """Estimate the mean vector of multivariate normal data with a known covariance.

    Parameters
    ----------
    columns
        A list of column names, or a dict from label to column.
    covariance
        The known covariance matrix, in any form that `cf.MultivariateNormal` accepts and in the
        order of `columns`.
    precision
        The inverse of the covariance matrix. Pass exactly one of the two.
    prior
        A `cf.MultivariateNormal`, by default flat.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_mean__LABEL`, `obs_known_covariance`, and `prior_` and `post_`
        `mu__LABEL` and `precision` (a matrix).

    Examples
    --------
    >>> points = pl.DataFrame({"x": [1, 2, 3, 6], "y": [2, 1, 5, 8]})
    >>> post = points.bayes.multivariate_normal_known_covariance(["x", "y"], covariance=4, by=[])
    >>> post.bayes.summary().select("post_mean__x", "post_sd__x").row(0)
    (3.0, 1.0)
    """
    labels, data = parse_columns(columns)
    model = MultivariateNormalKnownCovarianceModel(labels)
    argument, matrix = require_exactly_one(model.name, covariance=covariance, precision=precision)
    invert = covariance is None
    known = parse_matrix(argument, matrix, labels, model.labels, definite=True, invert=invert)
    if invert and not isinstance(known, ConstantMatrix):
        raise InputTypeError("precision= must be constant. Pass a matrix column as covariance=.")
    return ModelCall(model, data, options, {"known_covariance": known})


class MultivariateNormalKnownCovarianceModel(MultivariateModel[MultivariateNormalDistribution]):
    name = "multivariate_normal_known_covariance"
    family = MultivariateNormal

    def get_statistics(self) -> tuple[Statistic, ...]:
        return (Moments("count", "mean", None, self.labels),)

    def get_marginal_statistics(self) -> tuple[Statistic, ...]:
        return (Moments("count", "mean", "scatter", self.labels),)

    def get_constants(self) -> tuple[Field, ...]:
        return (Field("known_covariance", POSITIVE, Rank.MATRIX, self.labels),)

    def get_default_prior(self) -> MultivariateNormal:
        return MultivariateNormal(dict.fromkeys(self.labels, 0), precision=0)

    def compute_statistics(self, row: Values) -> Values:
        return {"mean": self.stack_columns(row)}

    def update_prior(
        self, prior: MultivariateNormalDistribution, obs: Values
    ) -> MultivariateNormalDistribution:
        precision = prior.precision + obs["count"] * linalg.invert_matrix(obs["known_covariance"])
        # Solve for the offset from the sample mean, which is exactly 0 under a flat prior.
        gradient = linalg.matvec(prior.precision, prior.mu - obs["mean"])
        mu = obs["mean"] + linalg.solve_system(linalg.invert_cholesky(precision), gradient)
        mu = np.where(obs["count"] == 0, prior.mu, mu)
        return MultivariateNormalDistribution(self.labels, mu, precision)

    def build_predictive(
        self, post: MultivariateNormalDistribution, inputs: Values
    ) -> MultivariateNormalDistribution:
        covariance = inputs["known_covariance"] + linalg.compute_gram(post.root)
        precision = linalg.invert_matrix(covariance)
        return MultivariateNormalDistribution(self.labels, post.mu, precision)

    def compute_log_evidence(self, prior: MultivariateNormalDistribution, obs: Values) -> Array:
        post, noise = self.update_prior(prior, obs), linalg.invert_cholesky(obs["known_covariance"])
        products = obs["scatter"] + obs["count"] * linalg.outer(obs["mean"] - post.mu)
        squares = (linalg.compute_gram(noise) * products).sum(axis=(0, 1))
        squares += linalg.compute_quadratic_form(prior.precision, post.mu - prior.mu)
        roots = prior.root, post.root, noise
        log_prior, log_post, log_noise = map(linalg.compute_log_determinant, roots)
        return np.asarray((log_prior - log_post - obs["count"] * log_noise - squares) / 2)
