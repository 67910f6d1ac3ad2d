"""Marked items in a sample drawn without replacement from a population of known size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import NON_NEGATIVE_INTEGER
from conjframe._distributions.base import JointDistribution, Univariate
from conjframe._distributions.families.beta import Beta, BetaDistribution
from conjframe._distributions.predictive import beta_binomial
from conjframe._ir.validation import reject_rows
from conjframe._models.base import CallOptions, Constraint, Input, ModelCall, PredictionInput
from conjframe._models.derived import DerivedQuantityModel
from conjframe._models.statistics import Sum
from conjframe._numerics.special.log_gamma import compute_log_choose
from conjframe._plan.fields import Field, Values


def hypergeometric(
    marked: Data, sample: Data, population: Data, **options: Unpack[CallOptions]
) -> ModelCall:
    """Estimate the number of marked items in a finite population from a sample.

    Merged rows are disjoint samples of the same population. Summaries describe the total number of
    marked items; `of="chance"` selects the probability that an item is marked. The predictive
    distribution is that of the marked items among `trials=` unsampled items.

    Parameters
    ----------
    marked
        The number of marked items in the sample.
    sample
        The size of the sample, drawn without replacement.
    population
        The known population size.
    prior
        A `cf.Beta` for the probability that an item is marked. The default, Beta(1, 1), is uniform
        over the total.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_marked`, `obs_sample`, `obs_known_population`, and `prior_` and `post_` `alpha`
        and `beta`.

    Examples
    --------
    >>> lots = pl.DataFrame({"faulty": [3]}).bayes.hypergeometric("faulty", 5, population=20)
    >>> lots.bayes.summary()["post_mean"].round(3).item()
    11.571
    """
    data = {"marked": marked, "sample": sample}
    return ModelCall(HypergeometricModel(), data, options, {"known_population": population})


@dataclass(frozen=True)
class PopulationDistribution(JointDistribution, BetaDistribution):
    marked: Array
    unsampled: Array

    def get_quantities(self) -> dict[str, Univariate]:
        remainder = beta_binomial.BetaBinomialDistribution(self.unsampled, self.alpha, self.beta)
        total = beta_binomial.ShiftedBetaBinomial(remainder, self.marked)
        return {"total": total, "chance": BetaDistribution(self.alpha, self.beta)}


class HypergeometricModel(DerivedQuantityModel[BetaDistribution]):
    name = "hypergeometric"
    family = Beta
    inputs = {
        "marked": Input(NON_NEGATIVE_INTEGER, required_if_positive=("sample",)),
        "sample": Input(NON_NEGATIVE_INTEGER),
    }
    statistics = Sum("marked"), Sum("sample")
    default_prior = Beta(1, 1)
    constants = (Field("known_population", NON_NEGATIVE_INTEGER),)
    prediction_inputs = {"trials": PredictionInput("trials", NON_NEGATIVE_INTEGER)}
    unsupported_operations = {"decay": "sampled items permanently reduce the population"}

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        marked, sample = row["marked"], row["sample"]
        yield Constraint(marked > sample, "must not exceed the sample", ("marked", "sample"))
        invalid = sample > row["known_population"]
        yield Constraint(invalid, "must not exceed the population", ("sample", "known_population"))

    def compute_statistics(self, row: Values) -> Values:
        return {"marked": row["marked"], "sample": row["sample"]}

    def update_prior(self, prior: BetaDistribution, obs: Values) -> BetaDistribution:
        _validate_sample_size(obs["sample"], obs["known_population"], "The merged samples contain")
        unmarked = obs["sample"] - obs["marked"]
        return BetaDistribution(prior.alpha + obs["marked"], prior.beta + unmarked)

    def derive_quantities(self, stored: BetaDistribution, obs: Values) -> PopulationDistribution:
        unsampled = obs["known_population"] - obs["sample"]
        return PopulationDistribution(stored.alpha, stored.beta, obs["marked"], unsampled)

    def build_predictive(
        self, post: BetaDistribution, inputs: Values
    ) -> beta_binomial.BetaBinomialDistribution:
        assert isinstance(post, PopulationDistribution)
        _validate_sample_size(inputs["trials"], post.unsampled, "trials= requests")
        return beta_binomial.BetaBinomialDistribution(inputs["trials"], post.alpha, post.beta)

    def iter_observed_constraints(self, observed: Array, inputs: Values) -> Iterator[Constraint]:
        invalid = observed > inputs["trials"]
        yield Constraint(invalid, "must not exceed trials=", ("observed", "trials"))

    def compute_log_base(self, row: Values) -> Array:
        return compute_log_choose(row["sample"], row["marked"])

    def compute_log_evidence(self, prior: BetaDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["marked"], obs["sample"] - obs["marked"])


def _validate_sample_size(size: Array, available: Array, subject: str) -> None:
    exceeds = size > available
    message = "{} {:g} items, but the population has only {:g} to sample without replacement."
    reject_rows(exceeds, lambda: message.format(subject, size[exceeds][0], available[exceeds][0]))
