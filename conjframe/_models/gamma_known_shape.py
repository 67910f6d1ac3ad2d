"""Gamma-distributed values with known shape and unknown rate."""

from typing import Unpack

import numpy as np
from scipy.special import gammaln

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.families.gamma import Gamma, GammaDistribution
from conjframe._distributions.families.inverse_gamma import GammaRateDistribution
from conjframe._distributions.predictive.beta_prime import BetaPrimeDistribution
from conjframe._models.base import CallOptions, Input, ModelCall
from conjframe._models.derived import DerivedQuantityModel
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Field, Values


def gamma_known_shape(x: Data, shape: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the rate of gamma-distributed values with a known shape.

    `of="mean"` selects the mean of `x`, shape / rate.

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
        Adds `obs_count`, `obs_total`, `obs_known_shape`, and `prior_` and `post_` `shape` and
        `rate`.

    Examples
    --------
    >>> claims = pl.DataFrame({"cost": [2.0, 4.0]}).bayes.gamma_known_shape("cost", 3, by=[])
    >>> claims.select("post_shape", "post_rate").row(0)
    (6.0, 6.0)
    """
    return ModelCall(GammaKnownShapeModel(), {"x": x}, options, {"known_shape": shape})


class GammaKnownShapeModel(DerivedQuantityModel[GammaDistribution]):
    name = "gamma_known_shape"
    family = Gamma
    inputs = {"x": Input(POSITIVE)}
    statistics = Sum("count"), Sum("total")
    default_prior = Gamma(0, rate=0)
    constants = (Field("known_shape", POSITIVE),)

    def compute_statistics(self, row: Values) -> Values:
        return {"count": np.ones_like(row["x"]), "total": row["x"]}

    def update_prior(self, prior: GammaDistribution, obs: Values) -> GammaDistribution:
        increment = obs["count"] * obs["known_shape"]
        return GammaDistribution(prior.shape + increment, prior.rate + obs["total"])

    def derive_quantities(self, stored: GammaDistribution, obs: Values) -> GammaRateDistribution:
        return GammaRateDistribution(stored.shape, stored.rate, obs["known_shape"])

    def build_predictive(self, post: GammaDistribution, inputs: Values) -> BetaPrimeDistribution:
        return BetaPrimeDistribution(inputs["known_shape"], post.shape, post.rate)

    def compute_log_base(self, row: Values) -> Array:
        return np.asarray((row["known_shape"] - 1) * np.log(row["x"]) - gammaln(row["known_shape"]))

    def compute_log_evidence(self, prior: GammaDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["count"] * obs["known_shape"], obs["total"])
