"""Von Mises angles with known mean direction and unknown concentration."""

from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import FINITE
from conjframe._distributions.base import Distribution
from conjframe._distributions.circular import compute_versine
from conjframe._distributions.families.von_mises_concentration import (
    ConcentrationDistribution,
    ConcentrationPredictive,
    VonMisesConcentration,
)
from conjframe._models.base import CallOptions, Input, Model, ModelCall
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Field, Values


def von_mises_known_direction(angle: Data, mu: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the concentration of von Mises angles with a known mean direction.

    Predicted angles lie between mu - pi and mu + pi.

    Parameters
    ----------
    angle
        Angles in radians. Any finite value is accepted, so degrees are not detected: convert them
        first.
    mu
        The known mean direction, in radians.
    prior
        A `cf.VonMisesConcentration`, by default flat: summaries are null until an angle differs
        from `mu`.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_versine_sum` (the sum of 1 - cos(angle - mu)), `obs_known_mu`, and
        `prior_` and `post_` `count` and `versine`.

    Examples
    --------
    >>> errors = pl.DataFrame({"angle": [0.1, -0.3, 0.2, 6.1]})
    >>> post = errors.bayes.von_mises_known_direction("angle", mu=0, by=[])
    >>> round(post.bayes.summary()["post_mean"].item(), 1)
    35.0
    """
    return ModelCall(VonMisesKnownDirectionModel(), {"angle": angle}, options, {"known_mu": mu})


class VonMisesKnownDirectionModel(Model[ConcentrationDistribution]):
    name = "von_mises_known_direction"
    family = VonMisesConcentration
    inputs = {"angle": Input(FINITE)}
    statistics = Sum("count"), Sum("versine_sum")
    default_prior = VonMisesConcentration(0, 0)
    constants = (Field("known_mu"),)

    def compute_statistics(self, row: Values) -> Values:
        angle = row["angle"]
        versine = compute_versine(angle - row["known_mu"])
        return {"count": np.ones_like(angle), "versine_sum": versine}

    def update_prior(
        self, prior: ConcentrationDistribution, obs: Values
    ) -> ConcentrationDistribution:
        return prior.add_observations(obs["count"], obs["versine_sum"])

    def build_predictive(self, post: ConcentrationDistribution, inputs: Values) -> Distribution:
        return ConcentrationPredictive(inputs["known_mu"], post)

    def compute_log_base(self, row: Values) -> Array:
        return np.zeros_like(row["angle"])

    def compute_log_evidence(self, prior: ConcentrationDistribution, obs: Values) -> Array:
        return prior.compute_log_evidence(obs["count"], obs["versine_sum"])
