"""Inverse-gamma values with known shape and unknown scale."""

from typing import Unpack

import numpy as np
from scipy.special import gammaln

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.families.gamma import Gamma, GammaDistribution
from conjframe._distributions.predictive.beta_prime import BetaPrimeDistribution
from conjframe._models.base import CallOptions, Input, Model, ModelCall
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Field, Values


def inverse_gamma_known_shape(x: Data, shape: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the scale of inverse-gamma values with a known shape.

    Parameters
    ----------
    x
        Positive observations.
    shape
        The known shape parameter.
    prior
        A `cf.Gamma`, by default the improper Gamma(0, rate=0).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_reciprocal_sum`, `obs_known_shape`, and `prior_` and `post_` `shape`
        and `rate`.

    Examples
    --------
    >>> post = pl.DataFrame({"x": [2.0, 4.0]}).bayes.inverse_gamma_known_shape("x", 3, by=[])
    >>> post.select("post_shape", "post_rate").row(0)
    (6.0, 0.75)
    """
    return ModelCall(InverseGammaKnownShapeModel(), {"x": x}, options, {"known_shape": shape})


class InverseGammaKnownShapeModel(Model[GammaDistribution]):
    name = "inverse_gamma_known_shape"
    family = Gamma
    inputs = {"x": Input(POSITIVE)}
    statistics = Sum("count"), Sum("reciprocal_sum")
    default_prior = Gamma(0, rate=0)
    constants = (Field("known_shape", POSITIVE),)

    def compute_statistics(self, row: Values) -> Values:
        return {"count": np.ones_like(row["x"]), "reciprocal_sum": 1 / row["x"]}

    def update_prior(self, prior: GammaDistribution, obs: Values) -> GammaDistribution:
        increment = obs["count"] * obs["known_shape"]
        return GammaDistribution(prior.shape + increment, prior.rate + obs["reciprocal_sum"])

    def build_predictive(self, post: GammaDistribution, inputs: Values) -> BetaPrimeDistribution:
        return BetaPrimeDistribution(post.shape, inputs["known_shape"], 1 / post.rate)

    def compute_log_base(self, row: Values) -> Array:
        shape = row["known_shape"]
        return np.asarray(-(shape + 1) * np.log(row["x"]) - gammaln(shape))

    def compute_log_evidence(self, prior: GammaDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["count"] * obs["known_shape"], obs["reciprocal_sum"])
