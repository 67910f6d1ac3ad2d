"""Exponential waiting times with an unknown rate, optionally right-censored."""

from datetime import timedelta
from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.families.gamma import Gamma, GammaDistribution
from conjframe._distributions.families.inverse_gamma import GammaRateDistribution
from conjframe._distributions.predictive.lomax import LomaxDistribution
from conjframe._models.arguments import build_unit_constant
from conjframe._models.base import CallOptions, Input, ModelCall
from conjframe._models.derived import DerivedQuantityModel
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Values


def gamma_exponential(
    duration: Data,
    observed: Data | None = None,
    *,
    unit: str | timedelta | None = None,
    **options: Unpack[CallOptions],
) -> ModelCall:
    """Estimate the event rate of exponential waiting times.

    `of="mean"` selects the mean waiting time instead of the rate.

    Parameters
    ----------
    duration
        The waiting time.
    observed
        True (the default) where the event occurred, false where `duration` is right-censored. For a
        row that sums several waiting times, the number of events.
    unit
        The time unit, such as "h" or "d". Required if `duration` is a Duration.
    prior
        A `cf.Gamma`, by default the improper Gamma(0, rate=0).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_events`, `obs_duration`, and `prior_` and `post_` `shape` and `rate`.

    Examples
    --------
    >>> waits = pl.DataFrame({"minutes": [10, 20, 30]})
    >>> post = waits.bayes.gamma_exponential("minutes", prior=cf.Gamma(2, rate=1), by=[])
    >>> post.select("post_shape", "post_rate").row(0)
    (5.0, 61.0)
    """
    data = {"duration": duration, "observed": 1 if observed is None else observed}
    return ModelCall(GammaExponentialModel(), data, options, build_unit_constant(unit))


class GammaExponentialModel(DerivedQuantityModel[GammaDistribution]):
    name = "gamma_exponential"
    family = Gamma
    inputs = {
        "duration": Input(NON_NEGATIVE, is_duration=True),
        "observed": Input(NON_NEGATIVE, required_if_positive=("duration",)),
    }
    statistics = Sum("events"), Sum("duration")
    default_prior = Gamma(0, rate=0)

    def compute_statistics(self, row: Values) -> Values:
        return {"events": row["observed"], "duration": row["duration"]}

    def update_prior(self, prior: GammaDistribution, obs: Values) -> GammaDistribution:
        return GammaDistribution(prior.shape + obs["events"], prior.rate + obs["duration"])

    def derive_quantities(self, stored: GammaDistribution, obs: Values) -> GammaRateDistribution:
        return GammaRateDistribution(stored.shape, stored.rate, np.ones_like(stored.rate))

    def build_predictive(self, post: GammaDistribution, inputs: Values) -> LomaxDistribution:
        return LomaxDistribution(post.shape, post.rate)

    def compute_log_base(self, row: Values) -> Array:
        return np.zeros_like(row["duration"])

    def compute_log_evidence(self, prior: GammaDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["events"], obs["duration"])
