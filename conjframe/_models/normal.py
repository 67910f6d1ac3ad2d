"""Normal values with unknown mean and variance."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, select_where
from conjframe._core.domains import NON_NEGATIVE, SQUARABLE, SQUARABLE_NON_NEGATIVE
from conjframe._distributions.base import Distribution, Univariate
from conjframe._distributions.families.inverse_gamma import InverseGammaDistribution
from conjframe._distributions.families.normal_inverse_gamma import (
    NormalInverseGamma,
    NormalInverseGammaDistribution,
)
from conjframe._models.arguments import omit_none
from conjframe._models.base import CallOptions, Constraint, Input, Model, ModelCall
from conjframe._models.statistics import Moments
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI
from conjframe._plan.fields import Values
from conjframe.exceptions import ArgumentError


def normal(
    x: Data, count: Data | None = None, sd: Data | None = None, **options: Unpack[CallOptions]
) -> ModelCall:
    """Estimate the mean and variance of normally distributed values.

    Parameters
    ----------
    x
        An observation, or the sample mean if `count` and `sd` are given.
    count
        The sample size, if each row summarizes a sample. Requires `sd`.
    sd
        The sample standard deviation, which may be null where `count` is 1. Requires `count`.
    prior
        A `cf.NormalInverseGamma`. The default, (0, 0, -1/2, 0), gives the classical t interval.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_mean`, `obs_ssd` (the sum of squared deviations), and `prior_` and
        `post_` `mu`, `kappa`, `shape` and `scale`.

    Examples
    --------
    >>> post = pl.DataFrame({"x": [1000, 1001, 1002]}).bayes.normal("x", by=[]).bayes.summary()
    >>> post.select(pl.col("post_lower_95", "post_upper_95").round(3)).row(0)
    (998.516, 1003.484)
    """
    return ModelCall(NormalModel(), build_sample_inputs(x, count, sd), options)


def build_sample_inputs(x: Data, count: Data | None, sd: Data | None) -> dict[str, Any]:
    if (count is None) != (sd is None):
        raise ArgumentError(
            "count= and sd= together describe a sample whose mean is x, so pass both or neither. "
            "To repeat an observation use weight=; for a known sd use normal_known_variance."
        )
    return {"x": x, **omit_none(count=count, sd=sd)}


class NormalSampleModel[D: Distribution](Model[D]):
    """A normal model whose rows are single observations or the count, mean and sd of a sample."""

    inputs = {
        "x": Input(SQUARABLE),
        "count": Input(NON_NEGATIVE),
        "sd": Input(SQUARABLE_NON_NEGATIVE, nullable=True),
    }

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        if "sd" in row:
            invalid = np.isnan(row["sd"]) & (row["count"] > 1) & ~np.isnan(row["x"])
            yield Constraint(invalid, "may be null only where the count is 1", ("sd", "count"))

    def compute_ssd(self, row: Values) -> Array:
        return np.where(row["count"] > 1, row["sd"] ** 2 * (row["count"] - 1), 0.0)

    def compute_log_base(self, row: Values) -> Array:
        return -LOG_SQRT_TWO_PI * row.get("count", np.ones_like(row["x"]))


class NormalModel(NormalSampleModel[NormalInverseGammaDistribution]):
    name = "normal"
    family = NormalInverseGamma
    statistics = (Moments("count", "mean", "ssd"),)
    default_prior = NormalInverseGamma(0, 0, -0.5, 0)

    def compute_statistics(self, row: Values) -> Values:
        if "sd" not in row:
            return {"mean": row["x"]}
        return {"count": row["count"], "mean": row["x"], "ssd": self.compute_ssd(row)}

    def update_prior(
        self, prior: NormalInverseGammaDistribution, obs: Values
    ) -> NormalInverseGammaDistribution:
        kappa = prior.kappa + obs["count"]
        weight = select_where(kappa > 0, obs["count"] / kappa, 0.0)
        mu, shape = prior.mu + weight * (obs["mean"] - prior.mu), prior.shape + obs["count"] / 2
        scale = prior.scale + _compute_total_ssd(prior, obs) / 2
        return NormalInverseGammaDistribution(mu=mu, kappa=kappa, shape=shape, scale=scale)

    def build_predictive(self, post: NormalInverseGammaDistribution, inputs: Values) -> Univariate:
        return post.build_student_t(1 + 1 / post.kappa)

    def compute_log_evidence(self, prior: NormalInverseGammaDistribution, obs: Values) -> Array:
        precision = InverseGammaDistribution(prior.shape, prior.scale).to_reciprocal()
        total_ssd = _compute_total_ssd(prior, obs)
        log_moment = precision.compute_log_moment(obs["count"] / 2, total_ssd / 2)
        return log_moment - np.log1p(obs["count"] / prior.kappa) / 2


def _compute_total_ssd(prior: NormalInverseGammaDistribution, obs: Values) -> Array:
    """Compute the within-sample sum of squares plus the term between sample and prior means."""
    product = prior.kappa * obs["count"]
    between = product / (prior.kappa + obs["count"]) * (obs["mean"] - prior.mu) ** 2
    return obs["ssd"] + select_where(product > 0, between, 0.0)
