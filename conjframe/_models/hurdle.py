"""Zero-inflated revenue per visitor: a conversion rate times a gamma-distributed amount.

The conversion rate is conjugate. The coefficient of variation of the amounts is a conservative
plug-in estimate that is then treated as known.
"""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
import polars as pl

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import NON_NEGATIVE, NON_NEGATIVE_INTEGER, SQUARABLE_NON_NEGATIVE
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.hurdle import Hurdle, HurdleDistribution
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from conjframe._distributions.predictive.compound_revenue import CompoundRevenueDistribution
from conjframe._models.arguments import omit_none
from conjframe._models.base import (
    CallOptions,
    Constraint,
    EmpiricalPrior,
    Input,
    Model,
    ModelCall,
    PredictionInput,
)
from conjframe._models.statistics import Moments, Sum
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values
from conjframe.exceptions import ArgumentError

# Samples of skewed amounts usually underestimate the variance. Multiplying log(1 + cv^2) by 1 +
# this / sqrt(buyers) restores the coverage that benchmarks/hurdle_coverage.py measures.
_LOG_VARIANCE_INFLATION = 4.0
_PLUG_IN_REASON = "amount_cv is a plug-in estimate, so there is no marginal likelihood"


def hurdle(
    revenue: Data,
    *,
    visitors: Data | None = None,
    buyers: Data | None = None,
    squares: Data | None = None,
    **options: Unpack[CallOptions],
) -> ModelCall:
    """Estimate revenue per visitor as a conversion rate times the mean amount per buyer.

    `of="rate"` and `of="amount"` select the two factors. The predictive distribution is that of the
    total revenue from `trials=` visitors. Pre-aggregated rows require all of `visitors`, `buyers`
    and `squares`.

    Parameters
    ----------
    revenue
        One visitor's revenue, 0 without a purchase; or the total of a pre-aggregated row. Null rows
        are ignored, so fill the nulls of a left join with 0.
    visitors
        The number of visitors in a pre-aggregated row.
    buyers
        The number of visitors with positive revenue in a pre-aggregated row.
    squares
        The sum of each visitor's squared revenue in a pre-aggregated row.
    prior
        A `cf.Hurdle`. The default is Beta(1, 1) for the rate, and one pseudo-observation of the
        amount estimated from the whole table.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_visitors`, `obs_buyers`, `obs_amount_mean`, `obs_amount_ssd`, `prior_` and `post_`
        `alpha`, `beta`, `buyers`, `amount_mean` and `amount_cv`, and by default `prior_status`.

    Examples
    --------
    >>> visits = pl.DataFrame({"spent": [0, 0, 30, 0, 50, 0, 0, 0]})
    >>> visits.bayes.hurdle("spent", by=[]).bayes.summary()["post_mean"].round(6).item()
    12.0
    """
    sums = omit_none(visitors=visitors, buyers=buyers, squares=squares)
    if 0 < len(sums) < 3:
        raise ArgumentError(
            "Pre-aggregated rows need all of visitors=, buyers= and squares= (the sum of each "
            "visitor's revenue squared). For one visitor per row, pass none of them."
        )
    if options.get("marginal"):
        raise ArgumentError(f"marginal=True is not defined for hurdle: {_PLUG_IN_REASON}.")
    return ModelCall(HurdleModel(), {"revenue": revenue, **sums}, options)


class HurdleModel(Model[HurdleDistribution]):
    name = "hurdle"
    family = Hurdle
    inputs = {
        "revenue": Input(SQUARABLE_NON_NEGATIVE, required_if_positive=("visitors",)),
        "visitors": Input(NON_NEGATIVE),
        "buyers": Input(NON_NEGATIVE, required_if_positive=("visitors",)),
        "squares": Input(NON_NEGATIVE, required_if_positive=("visitors",)),
    }
    statistics = Sum("visitors"), Moments("buyers", "amount_mean", "amount_ssd")
    default_prior = Hurdle(1, 1, buyers=0, amount_mean=0, amount_cv=1)
    prediction_inputs = {"trials": PredictionInput("trials", NON_NEGATIVE_INTEGER)}
    unsupported_operations = {"log_evidence": _PLUG_IN_REASON}

    def get_empirical_prior(self) -> EmpiricalPrior:
        return PooledAmountPrior()

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        if "buyers" in row:
            revenue, buyers = row["revenue"], row["buyers"]
            too_many = buyers > row["visitors"]
            yield Constraint(too_many, "must not exceed the visitors", ("buyers", "visitors"))
            mismatch = ((revenue > 0) & (buyers == 0)) | ((revenue == 0) & (buyers > 0))
            yield Constraint(mismatch, "must be 0 if and only if buyers is", ("revenue", "buyers"))
            # The 0.1% tolerance allows for rounded sums.
            too_small = row["squares"] * buyers < 0.999 * revenue * revenue
            description = "must be a sum of squares, so at least revenue^2 / buyers"
            yield Constraint(too_small, description, ("squares", "revenue", "buyers"))
            fraction = np.where((buyers > 0) & (buyers < 1), buyers, 1.0)
            too_large = row["squares"] * fraction > 1.001 * revenue * revenue
            description = "must be a sum of squares in the revenue's unit, so at most revenue^2"
            yield Constraint(too_large, description, ("squares", "revenue"))

    def compute_statistics(self, row: Values) -> Values:
        revenue, one = row["revenue"], np.ones_like(row["revenue"])
        buyers = row["buyers"] if "buyers" in row else np.where(revenue > 0, one, 0.0)
        mean = np.where(buyers > 0, revenue / buyers, np.nan)
        ssd = row["squares"] - revenue * mean if "squares" in row else np.zeros_like(revenue)
        amounts = {"amount_mean": mean, "amount_ssd": np.where(ssd > 0, ssd, 0.0)}
        return {"visitors": row.get("visitors", one), "buyers": buyers, **amounts}

    def update_prior(self, prior: HurdleDistribution, obs: Values) -> HurdleDistribution:
        buyers = obs["buyers"]
        weight = np.where(buyers > 0, buyers / (buyers + prior.buyers), 0.0)
        return HurdleDistribution(
            alpha=prior.alpha + buyers,
            beta=prior.beta + np.maximum(obs["visitors"] - buyers, 0.0),
            buyers=prior.buyers + buyers,
            # A geometric mean, so that a prior amount 100 times too large cannot dominate the data.
            amount_mean=prior.amount_mean ** (1 - weight) * obs["amount_mean"] ** weight,
            amount_cv=_estimate_cv(obs, prior.amount_cv, prior.buyers + 1),
        )

    def build_predictive(self, post: HurdleDistribution, inputs: Values) -> Distribution:
        buyers = BetaBinomialDistribution(inputs["trials"], post.alpha, post.beta)
        amount = post.build_revenue().amount
        return CompoundRevenueDistribution(buyers, amount, post.amount_cv**-2)

    def compute_log_base(self, row: Values) -> Array:
        raise ArgumentError(_PLUG_IN_REASON)

    def compute_log_evidence(self, prior: HurdleDistribution, obs: Values) -> Array:
        raise ArgumentError(_PLUG_IN_REASON)


class PooledAmountPrior(EmpiricalPrior):
    """A uniform rate, and one pseudo-observation with the table's pooled amount mean and cv."""

    closed_form = True

    def estimate_prior(
        self, model: Model[Any], obs: Values, batch: Batch
    ) -> tuple[Values, pl.Series]:
        counts, means = obs["buyers"], obs["amount_mean"]
        buyers = counts.sum()
        mean = np.where(buyers > 0, (counts * means).sum() / buyers, 0.0)
        ssd = (obs["amount_ssd"] + counts * (means - mean) ** 2).sum()
        cv = _estimate_cv({"buyers": buyers, "amount_mean": mean, "amount_ssd": ssd}, 1.3, 2.0)
        prior = {"alpha": 1, "beta": 1, "buyers": buyers > 0, "amount_mean": mean, "amount_cv": cv}
        status = batch.select_text(buyers > 0, "borrowed", "default")
        return {name: batch.broadcast_constant(value) for name, value in prior.items()}, status


def _estimate_cv(obs: dict[str, Any], prior_cv: Array | float, prior_df: Array | float) -> Array:
    """Estimate the amounts' sd / mean, with `prior_df` degrees of freedom for `prior_cv`."""
    df = np.maximum(obs["buyers"] - 1, 0)
    # Below 1e-150, the squared deviations underflow.
    mean = np.where(obs["amount_mean"] > 1e-150, obs["amount_mean"], np.nan)
    sample = np.log1p(obs["amount_ssd"] / df / mean**2)
    sample = np.where(df > 0, sample * (1 + _LOG_VARIANCE_INFLATION / np.sqrt(obs["buyers"])), 0.0)
    pooled = (df * sample + prior_df * np.log1p(prior_cv**2)) / (df + prior_df)
    return np.asarray(np.sqrt(np.expm1(pooled)))
