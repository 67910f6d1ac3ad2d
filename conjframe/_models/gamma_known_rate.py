"""Gamma-distributed values with known rate and unknown shape."""

from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.base import Distribution
from conjframe._distributions.derived.scaled import ScaledDistribution
from conjframe._distributions.families.gamma_shape import (
    GammaShape,
    GammaShapeDistribution,
    GammaShapePredictive,
)
from conjframe._models.base import CallOptions, Input, Model, ModelCall
from conjframe._models.divergence_moments import DivergenceMoments
from conjframe._models.statistics import Moments, Statistic
from conjframe._numerics.special.divergences import compute_exp_divergence
from conjframe._plan.fields import Field, Values


def gamma_known_rate(x: Data, rate: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the shape of gamma-distributed values with a known rate.

    The mean of `x` is shape / rate.

    Parameters
    ----------
    x
        Positive observations.
    rate
        The known rate parameter.
    prior
        A `cf.GammaShape`, by default flat.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_log_mean` (the mean of log x), `obs_known_rate`, and `prior_` and
        `post_` `count` and `log_mean` (of rate * x). `marginal=True` also adds `obs_excess_sum`,
        the sum of x minus its geometric mean.

    Examples
    --------
    >>> post = pl.DataFrame({"x": [10.0] * 400}).bayes.gamma_known_rate("x", rate=2, by=[])
    >>> round(post.bayes.summary()["post_mean"].item(), 2)
    20.5
    """
    return ModelCall(GammaKnownRateModel(), {"x": x}, options, {"known_rate": rate})


class GammaKnownRateModel(Model[GammaShapeDistribution]):
    name = "gamma_known_rate"
    family = GammaShape
    inputs = {"x": Input(POSITIVE)}
    statistics = (Moments("count", "log_mean", None),)
    default_prior = GammaShape(0, 0)
    constants = (Field("known_rate", POSITIVE),)

    def get_marginal_statistics(self) -> tuple[Statistic, ...]:
        return (DivergenceMoments("count", "log_mean", "excess_sum", compute_exp_divergence),)

    def compute_statistics(self, row: Values) -> Values:
        return {"log_mean": np.log(row["x"])}

    def update_prior(self, prior: GammaShapeDistribution, obs: Values) -> GammaShapeDistribution:
        return prior.add_observations(obs["count"], obs["log_mean"] + np.log(obs["known_rate"]))

    def build_predictive(self, post: GammaShapeDistribution, inputs: Values) -> Distribution:
        return ScaledDistribution(GammaShapePredictive(post), 1 / inputs["known_rate"])

    def compute_log_base(self, row: Values) -> Array:
        return -np.log(row["x"])

    def compute_log_evidence(self, prior: GammaShapeDistribution, obs: Values) -> Array:
        rate = obs["known_rate"]
        mean_term = prior.compute_log_evidence(obs["count"], obs["log_mean"] + np.log(rate))
        return mean_term - rate * obs["excess_sum"]
