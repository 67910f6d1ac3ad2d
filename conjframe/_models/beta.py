"""Beta-distributed proportions with both shape parameters unknown."""

from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE, Domain
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.beta_shapes import BetaShapes, BetaShapesDistribution
from conjframe._models.base import CallOptions, Input, Model, ModelCall
from conjframe._models.divergence_moments import DivergenceMoments
from conjframe._numerics.special.divergences import compute_softplus_divergence
from conjframe._plan.fields import Values

_PROPORTION = Domain("strictly between 0 and 1", POSITIVE.low, float(np.nextafter(1, 0)))


def beta(x: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the mean and shape parameters of beta-distributed proportions.

    For successes out of trials, use `beta_binomial`. `of=` is "mean" (the default), "alpha", "beta"
    or "concentration".

    Parameters
    ----------
    x
        Proportions, strictly between 0 and 1.
    prior
        A `cf.BetaShapes`. The default, 1 / (alpha * beta), is improper: summaries are null until a
        group has two distinct values.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_logit_mean`, `obs_log_gap_sum` (the sum of -log(1 - x), minus its
        value with every x at the logit mean), and `prior_` and `post_` `count`, `centre`, `log_gap`
        and `power`.

    Examples
    --------
    >>> post = pl.DataFrame({"x": [0.12, 0.2, 0.31, 0.25]}).bayes.beta("x", by=[])
    >>> round(post.bayes.summary()["post_mean"].item(), 3)
    0.229
    """
    return ModelCall(BetaModel(), {"x": x}, options)


class BetaModel(Model[BetaShapesDistribution]):
    name = "beta"
    family = BetaShapes
    inputs = {"x": Input(_PROPORTION)}
    statistics = (
        DivergenceMoments("count", "logit_mean", "log_gap_sum", compute_softplus_divergence),
    )
    default_prior = BetaShapes(0, 0, 0, power=1)

    def compute_statistics(self, row: Values) -> Values:
        return {"logit_mean": np.log(row["x"] / (1 - row["x"]))}

    def update_prior(self, prior: BetaShapesDistribution, obs: Values) -> BetaShapesDistribution:
        return prior.add_observations(obs["count"], obs["logit_mean"], obs["log_gap_sum"])

    def build_predictive(self, post: BetaShapesDistribution, inputs: Values) -> Distribution:
        return post.build_predictive()

    def compute_log_base(self, row: Values) -> Array:
        return -np.log(row["x"] * (1 - row["x"]))

    def compute_log_evidence(self, prior: BetaShapesDistribution, obs: Values) -> Array:
        return prior.compute_log_evidence(obs["count"], obs["logit_mean"], obs["log_gap_sum"])
