"""Normal values with unknown mean and known variance."""

from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, select_where
from conjframe._core.domains import FINITE, NON_NEGATIVE, SQUARABLE_DIVISOR
from conjframe._distributions.families.normal import Normal, NormalDistribution
from conjframe._models.arguments import omit_none
from conjframe._models.base import CallOptions, Input, Model, ModelCall, PredictionInput
from conjframe._models.statistics import Moments, Statistic
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI
from conjframe._plan.fields import Values
from conjframe.exceptions import ArgumentError


def normal_known_variance(
    x: Data, sd: Data, *, count: Data | None = None, **options: Unpack[CallOptions]
) -> ModelCall:
    """Estimate the mean of normally distributed values with a known standard deviation.

    Predictions require their own `sd=`.

    Parameters
    ----------
    x
        An observation, or the mean of `count` observations.
    sd
        The known standard deviation of one observation. It may differ by row, as in a
        meta-analysis.
    count
        The number of observations that `x` averages, by default 1.
    prior
        A `cf.Normal`, by default flat.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_precision` (the sum of 1 / sd^2), `obs_mean` (weighted by precision), and `prior_`
        and `post_` `mu` and `sigma`.

    Examples
    --------
    >>> studies = pl.DataFrame({"effect": [1.0, 6.0], "se": [1.0, 2.0]})
    >>> studies.bayes.normal_known_variance("effect", sd="se", by=[])["post_mu"].item()
    2.0
    """
    if sd is None:
        raise ArgumentError("sd= must not be None. If the sd is not known, use normal instead.")
    data = {"x": x, "sd": sd, **omit_none(count=count)}
    return ModelCall(NormalKnownVarianceModel(), data, options)


class NormalKnownVarianceModel(Model[NormalDistribution]):
    name = "normal_known_variance"
    family = Normal
    inputs = {"x": Input(FINITE), "sd": Input(SQUARABLE_DIVISOR), "count": Input(NON_NEGATIVE)}
    statistics = (Moments("precision", "mean", None),)
    default_prior = Normal(0, np.inf)
    prediction_inputs = {"sd": PredictionInput("noise_sd", NON_NEGATIVE, default=None)}
    dispersion_domain = NON_NEGATIVE

    def get_marginal_statistics(self) -> tuple[Statistic, ...]:
        return (Moments("precision", "mean", "weighted_ssd"),)

    def compute_statistics(self, row: Values) -> Values:
        return {"precision": row.get("count", 1.0) / row["sd"] ** 2, "mean": row["x"]}

    def update_prior(self, prior: NormalDistribution, obs: Values) -> NormalDistribution:
        precision = prior.get_strength() + obs["precision"]
        weight = select_where(precision > 0, obs["precision"] / precision, 0.0)
        mu = prior.mu + weight * (obs["mean"] - prior.mu)
        return NormalDistribution(mu, 1 / np.sqrt(precision))

    def apply_dispersion(self, post: NormalDistribution, dispersion: Array) -> NormalDistribution:
        return NormalDistribution(post.mu, np.sqrt(post.sigma**2 + dispersion))

    def build_predictive(self, post: NormalDistribution, inputs: Values) -> NormalDistribution:
        return NormalDistribution(post.mu, np.hypot(post.sigma, inputs["sd"]))

    def compute_log_base(self, row: Values) -> Array:
        count = row.get("count", 1.0)
        return np.where(count > 0, np.log(np.sqrt(count) / row["sd"]) - LOG_SQRT_TWO_PI, 0.0)

    def compute_log_evidence(self, prior: NormalDistribution, obs: Values) -> Array:
        ratio = obs["precision"] * prior.sigma**2
        between = obs["precision"] / (1 + ratio) * (obs["mean"] - prior.mu) ** 2
        return np.asarray(-(obs["weighted_ssd"] + between + np.log1p(ratio)) / 2)
