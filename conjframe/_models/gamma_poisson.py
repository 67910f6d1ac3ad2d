"""Poisson event counts over an exposure, with an unknown rate."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Unpack

import numpy as np
from scipy.special import gammaln, xlogy

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.gamma import Gamma, GammaDistribution
from conjframe._distributions.predictive.negative_binomial import NegativeBinomialDistribution
from conjframe._models.arguments import build_unit_constant
from conjframe._models.base import CallOptions, Constraint, Input, Model, ModelCall, PredictionInput
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Values


def gamma_poisson(
    events: Data,
    exposure: Data | None = None,
    *,
    unit: str | timedelta | None = None,
    **options: Unpack[CallOptions],
) -> ModelCall:
    """Estimate the rate of events per unit of exposure from Poisson counts.

    Parameters
    ----------
    events
        The number of events.
    exposure
        The exposure over which the events were counted, by default 1 per row.
    unit
        The time unit, such as "h" or "d". Required if `exposure` is a Duration.
    prior
        A `cf.Gamma`, by default Jeffreys' improper Gamma(1/2, rate=0).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_events`, `obs_exposure`, and `prior_` and `post_` `shape` and `rate`.

    Examples
    --------
    >>> days = pl.DataFrame({"pies": [6]})
    >>> post = days.bayes.gamma_poisson("pies", prior=cf.Gamma(4, scale=1))
    >>> post.select("post_shape", "post_rate").row(0)
    (10.0, 2.0)
    """
    data = {"events": events, "exposure": 1 if exposure is None else exposure}
    return ModelCall(GammaPoissonModel(), data, options, build_unit_constant(unit))


class GammaPoissonModel(Model[GammaDistribution]):
    name = "gamma_poisson"
    family = Gamma
    inputs = {
        "events": Input(NON_NEGATIVE, required_if_positive=("exposure",)),
        "exposure": Input(NON_NEGATIVE, is_duration=True),
    }
    statistics = Sum("events"), Sum("exposure")
    default_prior = Gamma(0.5, rate=0)
    prediction_inputs = {"exposure": PredictionInput("exposure", NON_NEGATIVE, is_duration=True)}
    dispersion_domain = NON_NEGATIVE
    observation_statistics = {"observed": "events", "exposure": "exposure"}

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        yield _build_exposure_constraint("events", row["events"], row["exposure"])

    def compute_statistics(self, row: Values) -> Values:
        return {"events": row["events"], "exposure": row["exposure"]}

    def update_prior(self, prior: GammaDistribution, obs: Values) -> GammaDistribution:
        return GammaDistribution(prior.shape + obs["events"], prior.rate + obs["exposure"])

    def apply_dispersion(self, post: GammaDistribution, dispersion: Array) -> GammaDistribution:
        divisor = 1 + dispersion * (post.shape + 1)
        return GammaDistribution(post.shape / divisor, post.rate / divisor)

    def build_predictive(self, post: GammaDistribution, inputs: Values) -> Distribution:
        return NegativeBinomialDistribution(post.shape, inputs["exposure"] / post.rate)

    def iter_observed_constraints(self, observed: Array, inputs: Values) -> Iterator[Constraint]:
        yield _build_exposure_constraint("observed", observed, inputs["exposure"])

    def compute_log_base(self, row: Values) -> Array:
        return np.asarray(xlogy(row["events"], row["exposure"]) - gammaln(row["events"] + 1))

    def compute_log_evidence(self, prior: GammaDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["events"], obs["exposure"])


def _build_exposure_constraint(input_name: str, events: Array, exposure: Array) -> Constraint:
    invalid = (events > 0) & (exposure == 0)
    return Constraint(invalid, "must be 0 where there is no exposure", (input_name, "exposure"))
