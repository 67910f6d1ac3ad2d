"""Von Mises angles with unknown mean direction and known concentration."""

from typing import Unpack

import numpy as np
from scipy.special import i0e

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import FINITE, POSITIVE
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.von_mises import (
    DirectionPredictive,
    VonMises,
    VonMisesDistribution,
)
from conjframe._models.base import CallOptions, Input, Model, ModelCall
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Field, Values

_CANCELLATION_TOLERANCE = 8 * np.finfo(np.float64).eps


def von_mises_known_concentration(
    angle: Data, kappa: Data, **options: Unpack[CallOptions]
) -> ModelCall:
    """Estimate the mean direction of von Mises angles with a known concentration.

    `post_mu` lies within pi of the prior's `mu`, and summaries and predictions within pi of
    `post_mu`. They are null where the resultant vector has length 0.

    Parameters
    ----------
    angle
        Angles in radians. Any finite value is accepted, so degrees are not detected: convert them
        first.
    kappa
        The known concentration.
    prior
        A `cf.VonMises`, by default uniform.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_cos_sum`, `obs_sin_sum`, `obs_known_kappa`, and `prior_` and `post_`
        `mu` and `kappa`.

    Examples
    --------
    >>> winds = pl.DataFrame({"angle": [6.2, 0.1, 0.3]})
    >>> post = winds.bayes.von_mises_known_concentration("angle", kappa=4, by=[])
    >>> post.select(pl.col("post_mu", "post_kappa").round(2)).row(0)
    (0.11, 11.85)
    """
    model = VonMisesKnownConcentrationModel()
    return ModelCall(model, {"angle": angle}, options, {"known_kappa": kappa})


class VonMisesKnownConcentrationModel(Model[VonMisesDistribution]):
    name = "von_mises_known_concentration"
    family = VonMises
    inputs = {"angle": Input(FINITE)}
    statistics = Sum("count"), Sum("cos_sum"), Sum("sin_sum")
    default_prior = VonMises(0, 0)
    constants = (Field("known_kappa", POSITIVE),)

    unsupported_operations = dict.fromkeys(
        ("compare", "rank", "q_value", "thompson"), "directions on a circle have no order"
    )

    def compute_statistics(self, row: Values) -> Values:
        angle = row["angle"]
        return {"count": np.ones_like(angle), "cos_sum": np.cos(angle), "sin_sum": np.sin(angle)}

    def update_prior(self, prior: VonMisesDistribution, obs: Values) -> VonMisesDistribution:
        cos, sin, kappa = np.cos(prior.mu), np.sin(prior.mu), obs["known_kappa"]
        parallel = prior.kappa + kappa * (obs["cos_sum"] * cos + obs["sin_sum"] * sin)
        orthogonal = kappa * (obs["sin_sum"] * cos - obs["cos_sum"] * sin)
        length = np.hypot(parallel, orthogonal)
        # A resultant length within rounding error of 0 has no defined direction.
        cancelled = length <= _CANCELLATION_TOLERANCE * kappa * obs["count"]
        rotation = np.where(cancelled, 0.0, np.arctan2(orthogonal, parallel))
        return VonMisesDistribution(prior.mu + rotation, np.where(cancelled, 0.0, length))

    def build_predictive(self, post: VonMisesDistribution, inputs: Values) -> Distribution:
        return DirectionPredictive(post.mu, post.kappa, inputs["known_kappa"])

    def compute_log_base(self, row: Values) -> Array:
        return np.asarray(-np.log(2 * np.pi * i0e(row["known_kappa"])))

    def compute_log_evidence(self, prior: VonMisesDistribution, obs: Values) -> Array:
        kappa = self.update_prior(prior, obs).kappa
        deficit = prior.kappa + obs["known_kappa"] * obs["count"] - kappa
        return np.asarray(np.log(i0e(kappa) / i0e(prior.kappa)) - deficit)
