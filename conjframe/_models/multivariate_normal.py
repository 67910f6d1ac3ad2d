"""Multivariate normal vectors with unknown mean and covariance."""

from typing import Unpack

import numpy as np

from conjframe._core.arguments import Columns
from conjframe._core.arrays import Array
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.normal_inverse_wishart import (
    NormalInverseWishart,
    NormalInverseWishartDistribution,
)
from conjframe._models.base import CallOptions, ModelCall
from conjframe._models.multivariate_base import MultivariateModel, parse_columns
from conjframe._models.statistics import Moments, Statistic
from conjframe._numerics import linalg
from conjframe._plan.fields import Values


def multivariate_normal(columns: Columns, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the mean vector and covariance matrix of multivariate normal data.

    Parameters
    ----------
    columns
        A list of column names, or a dict from label to column. A row with a null in any of them is
        ignored.
    prior
        A `cf.NormalInverseWishart`. The default, (0, 0, columns - 2, 0), gives each column the same
        intervals as `normal`.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_mean__LABEL`, `obs_ssd` (the matrix of centred cross products), and
        `prior_` and `post_` `mu__LABEL`, `kappa`, `df` and `scale` (a matrix).

    Examples
    --------
    >>> points = pl.DataFrame({"x": [1, 2, 3, 6], "y": [2, 1, 5, 8]})
    >>> post = points.bayes.multivariate_normal(["x", "y"], by=[]).bayes.summary()
    >>> post.select("post_mean__x", "post_mean__y").row(0)
    (3.0, 4.0)
    """
    labels, data = parse_columns(columns)
    return ModelCall(MultivariateNormalModel(labels), data, options)


class MultivariateNormalModel(MultivariateModel[NormalInverseWishartDistribution]):
    name = "multivariate_normal"
    family = NormalInverseWishart

    def get_statistics(self) -> tuple[Statistic, ...]:
        return (Moments("count", "mean", "ssd", self.labels),)

    def get_default_prior(self) -> NormalInverseWishart:
        return NormalInverseWishart(dict.fromkeys(self.labels, 0), 0, len(self.labels) - 2, 0)

    def compute_statistics(self, row: Values) -> Values:
        return {"mean": self.stack_columns(row)}

    def update_prior(
        self, prior: NormalInverseWishartDistribution, obs: Values
    ) -> NormalInverseWishartDistribution:
        mu = prior.mu + _compute_data_weight(prior, obs) * (obs["mean"] - prior.mu)
        kappa, df = prior.kappa + obs["count"], prior.df + obs["count"]
        scale = prior.scale + _compute_scatter(prior, obs)
        return NormalInverseWishartDistribution(self.labels, mu=mu, kappa=kappa, df=df, scale=scale)

    def build_predictive(
        self, post: NormalInverseWishartDistribution, inputs: Values
    ) -> Distribution:
        return post.covariance.build_student_t(post.mu, 1 + 1 / post.kappa)

    def compute_log_evidence(self, prior: NormalInverseWishartDistribution, obs: Values) -> Array:
        log_moment = prior.covariance.compute_log_moment(obs["count"], _compute_scatter(prior, obs))
        return np.asarray(log_moment - len(self.labels) * np.log1p(obs["count"] / prior.kappa) / 2)


def _compute_data_weight(prior: NormalInverseWishartDistribution, obs: Values) -> Array:
    return np.where(obs["count"] > 0, obs["count"] / (prior.kappa + obs["count"]), 0.0)


def _compute_scatter(prior: NormalInverseWishartDistribution, obs: Values) -> Array:
    """Compute the within-sample scatter matrix plus the term between sample and prior means."""
    between = linalg.outer(obs["mean"] - prior.mu)
    return np.asarray(obs["ssd"] + prior.kappa * _compute_data_weight(prior, obs) * between)
