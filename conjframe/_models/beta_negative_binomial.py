"""Failures before a fixed number of successes, with an unknown success probability."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import NON_NEGATIVE, Domain
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.beta import Beta, BetaDistribution
from conjframe._distributions.predictive.beta_negative_binomial import (
    BetaNegativeBinomialDistribution,
)
from conjframe._models.base import CallOptions, Constraint, Input, Model, ModelCall, PredictionInput
from conjframe._models.statistics import Sum
from conjframe._numerics.special.log_gamma import compute_log_choose
from conjframe._plan.fields import Values

_POSITIVE_INTEGER = Domain("a whole number, 1 or more", 1, is_integer=True)


def beta_negative_binomial(
    failures: Data, successes: Data, **options: Unpack[CallOptions]
) -> ModelCall:
    """Estimate a success probability from negative binomial counts.

    The predictive distribution is that of the failures before `successes=` further successes.

    Parameters
    ----------
    failures
        The number of failures before the last success. Successes are not included.
    successes
        The number of successes at which sampling stopped.
    prior
        A `cf.Beta`, by default Beta(1, 1).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_successes`, `obs_failures`, and `prior_` and `post_` `alpha` and `beta`.

    Examples
    --------
    >>> calls = pl.DataFrame({"refusals": [17]})
    >>> calls.bayes.beta_negative_binomial("refusals", 3).select("post_alpha", "post_beta").row(0)
    (4.0, 18.0)
    """
    data = {"failures": failures, "successes": successes}
    return ModelCall(BetaNegativeBinomialModel(), data, options)


def beta_geometric(failures: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate a success probability from geometric counts.

    This is `beta_negative_binomial` with one success per row.

    Parameters
    ----------
    failures
        The number of failures before the first success: 0, 1, 2... For a count of attempts,
        subtract 1.
    prior
        A `cf.Beta`, by default Beta(1, 1).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_successes`, `obs_failures`, and `prior_` and `post_` `alpha` and `beta`.

    Examples
    --------
    >>> retries = pl.DataFrame({"failed": [0, 2, 5]})
    >>> retries.bayes.beta_geometric("failed", by=[]).select("post_alpha", "post_beta").row(0)
    (4.0, 8.0)
    """
    return beta_negative_binomial(failures, 1, **options)


class BetaNegativeBinomialModel(Model[BetaDistribution]):
    name = "beta_negative_binomial"
    family = Beta
    inputs = {
        "failures": Input(NON_NEGATIVE, required_if_positive=("successes",)),
        "successes": Input(NON_NEGATIVE),
    }
    statistics = Sum("successes"), Sum("failures")
    default_prior = Beta(1, 1)
    prediction_inputs = {"successes": PredictionInput("successes", _POSITIVE_INTEGER)}
    observation_statistics = {"observed": "failures", "successes": "successes"}

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        invalid = (row["failures"] > 0) & (row["successes"] == 0)
        yield Constraint(invalid, "must be 0 where successes is 0", ("failures", "successes"))

    def compute_statistics(self, row: Values) -> Values:
        return {"successes": row["successes"], "failures": row["failures"]}

    def update_prior(self, prior: BetaDistribution, obs: Values) -> BetaDistribution:
        return BetaDistribution(prior.alpha + obs["successes"], prior.beta + obs["failures"])

    def build_predictive(self, post: BetaDistribution, inputs: Values) -> Distribution:
        return BetaNegativeBinomialDistribution(inputs["successes"], post.alpha, post.beta)

    def compute_log_base(self, row: Values) -> Array:
        trials = row["failures"] + row["successes"]
        log_ratio = np.log(row["successes"] / trials)
        log_coefficient = compute_log_choose(trials, row["failures"]) + log_ratio
        return np.where(trials > 0, log_coefficient, 0.0)

    def compute_log_evidence(self, prior: BetaDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["successes"], obs["failures"])
