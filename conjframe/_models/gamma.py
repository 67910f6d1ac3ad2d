"""Gamma-distributed values with unknown shape and rate."""

from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.gamma_shape_rate import (
    GammaShapeRate,
    GammaShapeRateDistribution,
)
from conjframe._models.base import CallOptions, Input, Model, ModelCall
from conjframe._models.divergence_moments import DivergenceMoments
from conjframe._numerics.special.divergences import compute_itakura_saito_divergence
from conjframe._plan.fields import Values


def gamma(x: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the mean, shape and rate of gamma-distributed values.

    `of=` is "mean" (the default), "shape" or "rate". Neither the mean nor a new observation has a
    finite standard deviation, so those are null.

    Parameters
    ----------
    x
        Positive observations.
    prior
        A `cf.GammaShapeRate`. The default, 1 / shape^2, is improper: summaries are null until a
        group has two distinct values.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_mean`, `obs_log_gap_sum` (the sum of log(mean / x)), and `prior_` and
        `post_` `count`, `centre`, `log_gap` and `power`.

    Examples
    --------
    >>> post = pl.DataFrame({"x": [3.0, 4.5, 6.0, 10.5]}).bayes.gamma("x", by=[])
    >>> post.bayes.summary().select(pl.col("post_mean", "post_upper_95").round(2)).row(0)
    (6.0, 11.11)
    """
    return ModelCall(GammaModel(), {"x": x}, options)


class GammaModel(Model[GammaShapeRateDistribution]):
    name = "gamma"
    family = GammaShapeRate
    inputs = {"x": Input(POSITIVE)}
    statistics = (
        DivergenceMoments("count", "mean", "log_gap_sum", compute_itakura_saito_divergence),
    )
    default_prior = GammaShapeRate(0, 0, 0, power=2)

    def compute_statistics(self, row: Values) -> Values:
        return {"mean": row["x"]}

    def update_prior(
        self, prior: GammaShapeRateDistribution, obs: Values
    ) -> GammaShapeRateDistribution:
        return prior.add_observations(obs["count"], obs["mean"], obs["log_gap_sum"])

    def build_predictive(self, post: GammaShapeRateDistribution, inputs: Values) -> Distribution:
        return post.build_predictive()

    def compute_log_base(self, row: Values) -> Array:
        return -np.log(row["x"])

    def compute_log_evidence(self, prior: GammaShapeRateDistribution, obs: Values) -> Array:
        return prior.compute_log_evidence(obs["count"], obs["mean"], obs["log_gap_sum"])
