"""Pareto-distributed values with known minimum and unknown tail index."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.base import Distribution
from conjframe._distributions.derived.transformed import ExponentiatedDistribution
from conjframe._distributions.families.gamma import Gamma, GammaDistribution
from conjframe._distributions.predictive.lomax import LomaxDistribution
from conjframe._models.base import CallOptions, Constraint, Input, Model, ModelCall
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Field, Values


def gamma_pareto(x: Data, minimum: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the tail index of Pareto-distributed values with a known minimum.

    A tail index below 1 always has positive probability, so a prediction has an interval but no
    mean.

    Parameters
    ----------
    x
        Observations, each at least `minimum`.
    minimum
        The known lower bound, above 0.
    prior
        A `cf.Gamma`, by default the improper Gamma(0, rate=0).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_log_excess` (the sum of log(x / minimum)), `obs_known_minimum`, and
        `prior_` and `post_` `shape` and `rate`.

    Examples
    --------
    >>> losses = pl.DataFrame({"x": [15, 40, 11]}).bayes.gamma_pareto("x", minimum=10, by=[])
    >>> losses.bayes.summary()["post_mean"].round(2).item()
    1.59
    """
    return ModelCall(GammaParetoModel(), {"x": x}, options, {"known_minimum": minimum})


class GammaParetoModel(Model[GammaDistribution]):
    name = "gamma_pareto"
    family = Gamma
    inputs = {"x": Input(POSITIVE)}
    statistics = Sum("count"), Sum("log_excess")
    default_prior = Gamma(0, rate=0)
    constants = (Field("known_minimum", POSITIVE),)

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        below = row["x"] < row["known_minimum"]
        yield Constraint(below, "must not be below the minimum", ("x", "known_minimum"))

    def compute_statistics(self, row: Values) -> Values:
        excess = np.log(row["x"] / row["known_minimum"])
        return {"count": np.ones_like(excess), "log_excess": excess}

    def update_prior(self, prior: GammaDistribution, obs: Values) -> GammaDistribution:
        return GammaDistribution(prior.shape + obs["count"], prior.rate + obs["log_excess"])

    def build_predictive(self, post: GammaDistribution, inputs: Values) -> Distribution:
        log_excess = LomaxDistribution(post.shape, post.rate)
        return ExponentiatedDistribution(log_excess, inputs["known_minimum"])

    def iter_observed_constraints(self, observed: Array, inputs: Values) -> Iterator[Constraint]:
        below = observed < inputs["known_minimum"]
        yield Constraint(below, "must not be below the minimum", ("observed",))

    def compute_log_base(self, row: Values) -> Array:
        return -np.log(row["x"])

    def compute_log_evidence(self, prior: GammaDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["count"], obs["log_excess"])
