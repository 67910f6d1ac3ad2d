"""Uniform values between 0 and an unknown upper bound."""

from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.families.pareto import (
    Pareto,
    ParetoDistribution,
    ParetoUniformPredictive,
)
from conjframe._models.base import CallOptions, Input, Model, ModelCall
from conjframe._models.statistics import Maximum, Sum
from conjframe._plan.fields import Values


def pareto_uniform(x: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the upper bound of a uniform distribution whose lower bound is 0.

    Parameters
    ----------
    x
        Non-negative observations.
    prior
        A `cf.Pareto`, by default the improper Pareto(0, 0).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_maximum`, and `prior_` and `post_` `shape` and `scale`.

    Examples
    --------
    >>> waits = pl.DataFrame({"x": [3, 10, 6]}).bayes.pareto_uniform("x", by=[])
    >>> waits.bayes.summary()["post_mean"].item()
    15.0
    """
    return ModelCall(ParetoUniformModel(), {"x": x}, options)


class ParetoUniformModel(Model[ParetoDistribution]):
    name = "pareto_uniform"
    family = Pareto
    inputs = {"x": Input(NON_NEGATIVE)}
    statistics = Sum("count"), Maximum("maximum")
    default_prior = Pareto(0, 0)
    unsupported_operations = {"decay": "a maximum cannot be down-weighted"}

    def compute_statistics(self, row: Values) -> Values:
        return {"count": np.ones_like(row["x"]), "maximum": row["x"]}

    def update_prior(self, prior: ParetoDistribution, obs: Values) -> ParetoDistribution:
        return ParetoDistribution(prior.shape + obs["count"], np.fmax(prior.scale, obs["maximum"]))

    def build_predictive(self, post: ParetoDistribution, inputs: Values) -> ParetoUniformPredictive:
        return ParetoUniformPredictive(post)

    def compute_log_base(self, row: Values) -> Array:
        return np.zeros_like(row["x"])

    def compute_log_evidence(self, prior: ParetoDistribution, obs: Values) -> Array:
        scale, count = self.update_prior(prior, obs).scale, obs["count"]
        log_sf = prior.shape * np.log(prior.scale / scale)
        return np.asarray(log_sf - np.log1p(count / prior.shape) - count * np.log(scale))
