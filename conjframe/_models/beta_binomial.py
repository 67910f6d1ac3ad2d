"""Binomial successes in trials, with an unknown success probability."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import CORRELATION, NON_NEGATIVE, NON_NEGATIVE_INTEGER
from conjframe._distributions.families.beta import Beta, BetaDistribution, compute_strength_factor
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from conjframe._models.arguments import omit_none
from conjframe._models.base import CallOptions, Constraint, Input, Model, ModelCall, PredictionInput
from conjframe._models.statistics import Sum
from conjframe._numerics.special.log_gamma import compute_log_choose
from conjframe._plan.fields import Values
from conjframe.exceptions import ArgumentError


def beta_binomial(
    successes: Data,
    *,
    trials: Data | None = None,
    failures: Data | None = None,
    **options: Unpack[CallOptions],
) -> ModelCall:
    """Estimate a success probability from binomial counts.

    Parameters
    ----------
    successes
        The number of successes. Without `trials` or `failures`, each row is one trial and the value
        is 0 or 1.
    trials
        The number of trials. Mutually exclusive with `failures`.
    failures
        The number of failures. Mutually exclusive with `trials`.
    prior
        A `cf.Beta`, by default Beta(1, 1).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_successes`, `obs_trials`, and `prior_` and `post_` `alpha` and `beta`.

    Examples
    --------
    >>> ads = pl.DataFrame({"clicks": [4], "views": [10]})
    >>> ads.bayes.beta_binomial("clicks", trials="views").select("post_alpha", "post_beta").row(0)
    (5.0, 7.0)
    """
    if trials is not None and failures is not None:
        raise ArgumentError("Pass trials= or failures=, not both.")
    data = {"successes": successes, **omit_none(trials=trials, failures=failures)}
    return ModelCall(BetaBinomialModel(), data, options)


class BetaBinomialModel(Model[BetaDistribution]):
    name = "beta_binomial"
    family = Beta
    inputs = {
        "successes": Input(NON_NEGATIVE, required_if_positive=("trials", "failures")),
        "trials": Input(NON_NEGATIVE),
        "failures": Input(NON_NEGATIVE, required_if_positive=("successes",)),
    }
    statistics = Sum("successes"), Sum("trials")
    default_prior = Beta(1, 1)
    prediction_inputs = {"trials": PredictionInput("trials", NON_NEGATIVE_INTEGER)}
    dispersion_domain = CORRELATION
    observation_statistics = {"observed": "successes", "trials": "trials"}

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        if "trials" in row:
            invalid = row["successes"] > row["trials"]
            yield Constraint(invalid, "must not exceed the trials", ("successes", "trials"))
        elif "failures" not in row:
            description = "must not exceed 1 unless trials= or failures= is given"
            yield Constraint(row["successes"] > 1, description, ("successes",))

    def compute_statistics(self, row: Values) -> Values:
        successes = row["successes"]
        if "failures" in row:
            return {"successes": successes, "trials": successes + row["failures"]}
        trials = row["trials"] if "trials" in row else np.ones_like(successes)
        return {"successes": successes, "trials": trials}

    def update_prior(self, prior: BetaDistribution, obs: Values) -> BetaDistribution:
        return BetaDistribution(prior.alpha + obs["successes"], prior.beta + _count_failures(obs))

    def apply_dispersion(self, post: BetaDistribution, dispersion: Array) -> BetaDistribution:
        factor = compute_strength_factor(post.get_strength(), dispersion)
        return BetaDistribution(post.alpha * factor, post.beta * factor)

    def build_predictive(self, post: BetaDistribution, inputs: Values) -> BetaBinomialDistribution:
        return BetaBinomialDistribution(inputs["trials"], post.alpha, post.beta)

    def iter_observed_constraints(self, observed: Array, inputs: Values) -> Iterator[Constraint]:
        description = "must not exceed trials=, which is 1 unless given"
        yield Constraint(observed > inputs["trials"], description, ("observed", "trials"))

    def compute_log_base(self, row: Values) -> Array:
        obs = self.compute_statistics(row)
        return compute_log_choose(obs["trials"], obs["successes"])

    def compute_log_evidence(self, prior: BetaDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["successes"], _count_failures(obs))


def _count_failures(obs: Values) -> Array:
    # Rounding can make a sum of fractional successes exceed the sum of trials.
    return np.maximum(obs["trials"] - obs["successes"], 0.0)
