"""Weibull lifetimes with known shape and unknown scale, optionally right-censored."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Unpack

import numpy as np
from scipy.special import xlogy

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import NON_NEGATIVE, POSITIVE, Domain
from conjframe._distributions.base import JointDistribution, Univariate
from conjframe._distributions.derived.transformed import BurrDistribution
from conjframe._distributions.families.inverse_gamma import (
    InverseGamma,
    InverseGammaDistribution,
    InverseGammaPower,
)
from conjframe._distributions.predictive.lomax import LomaxDistribution
from conjframe._models.arguments import build_unit_constant
from conjframe._models.base import CallOptions, Input, ModelCall
from conjframe._models.derived import DerivedQuantityModel
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Field, Values


def weibull_known_shape(
    duration: Data,
    shape: Data,
    observed: Data | None = None,
    *,
    unit: str | timedelta | None = None,
    **options: Unpack[CallOptions],
) -> ModelCall:
    """Estimate the scale of Weibull lifetimes with a known shape.

    Summaries describe the scale; `of="scale_power"` selects scale ** shape.

    Parameters
    ----------
    duration
        The lifetime.
    shape
        The known shape parameter.
    observed
        True (the default) where the failure occurred, false where `duration` is right-censored.
    unit
        The time unit, such as "h" or "d". Required if `duration` is a Duration.
    prior
        A `cf.InverseGamma` for scale ** shape, by default the improper (0, 0).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_events`, `obs_power_sum`, `obs_known_shape`, and `prior_` and `post_` `shape` and
        `scale`.

    Examples
    --------
    >>> parts = pl.DataFrame({"years": [3, 4], "failed": [True, False]})
    >>> post = parts.bayes.weibull_known_shape("years", 2, observed="failed", by=[])
    >>> post.select("post_shape", "post_scale").row(0)
    (1.0, 25.0)
    """
    data = {"duration": duration, "observed": 1 if observed is None else observed}
    constants = {"known_shape": shape, **build_unit_constant(unit)}
    return ModelCall(WeibullKnownShapeModel(), data, options, constants)


@dataclass(frozen=True)
class WeibullScaleDistribution(JointDistribution, InverseGammaDistribution):
    known_shape: Array

    def get_quantities(self) -> dict[str, Univariate]:
        scale = InverseGammaPower(self.shape, self.scale, 1 / self.known_shape)
        return {"scale": scale, "scale_power": InverseGammaDistribution(self.shape, self.scale)}


class WeibullKnownShapeModel(DerivedQuantityModel[InverseGammaDistribution]):
    name = "weibull_known_shape"
    family = InverseGamma
    inputs = {
        "duration": Input(NON_NEGATIVE, is_duration=True),
        "observed": Input(Domain("true or false", 0, 1), required_if_positive=("duration",)),
    }
    statistics = Sum("events"), Sum("power_sum")
    default_prior = InverseGamma(0, 0)
    constants = (Field("known_shape", POSITIVE),)

    def compute_statistics(self, row: Values) -> Values:
        return {"events": row["observed"], "power_sum": row["duration"] ** row["known_shape"]}

    def update_prior(
        self, prior: InverseGammaDistribution, obs: Values
    ) -> InverseGammaDistribution:
        return InverseGammaDistribution(prior.shape + obs["events"], prior.scale + obs["power_sum"])

    def derive_quantities(
        self, stored: InverseGammaDistribution, obs: Values
    ) -> WeibullScaleDistribution:
        return WeibullScaleDistribution(stored.shape, stored.scale, obs["known_shape"])

    def build_predictive(self, post: InverseGammaDistribution, inputs: Values) -> BurrDistribution:
        return BurrDistribution(LomaxDistribution(post.shape, post.scale), inputs["known_shape"])

    def compute_log_base(self, row: Values) -> Array:
        shape, events = row["known_shape"], row["observed"]
        return np.asarray(events * np.log(shape) + xlogy(events * (shape - 1), row["duration"]))

    def compute_log_evidence(self, prior: InverseGammaDistribution, obs: Values) -> Array:
        return prior.to_reciprocal().compute_log_moment(obs["events"], obs["power_sum"])
