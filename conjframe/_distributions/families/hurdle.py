"""The hurdle distribution of revenue per visitor: a conversion rate times a mean amount."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Mask, Probabilities
from conjframe._core.domains import NON_NEGATIVE, POSITIVE, Domain
from conjframe._distributions.base import JointDistribution, Univariate, is_positive
from conjframe._distributions.comparison.scales import LogScale, get_integration_scale
from conjframe._distributions.families.beta import BetaDistribution
from conjframe._distributions.families.inverse_gamma import InverseGammaDistribution
from conjframe._distributions.priors.base import Prior
from conjframe._numerics.quantiles import beta_gamma_ratio
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Field

# Keeps the variance of the mean amount finite with few buyers: its sd is at most twice its mean.
_MIN_AMOUNT_PRECISION = 1.25
# With smaller shapes, the density is too steep for the quadrature of the product.
_RATE_SHAPE_DOMAIN = Domain("finite and at least 1/2", low=0.5)


@dataclass(frozen=True)
class AmountDistribution(InverseGammaDistribution):
    def draw_sample(self, streams: Streams) -> Array:
        """Draw from child streams, so that the amount is independent of the rate."""
        return super().draw_sample(streams.spawn_child("amount"))


@dataclass(frozen=True)
class RevenueDistribution(Univariate):
    rate: BetaDistribution
    amount: AmountDistribution

    def is_proper(self) -> Mask:
        return self.rate.is_proper() & self.amount.is_proper()

    def compute_mean(self) -> Array:
        return self.rate.compute_mean() * self.amount.compute_mean()

    def compute_sd(self) -> Array:
        rate, amount = (x.compute_sd() / x.compute_mean() for x in (self.rate, self.amount))
        return self.compute_mean() * np.sqrt(rate**2 + amount**2 + (rate * amount) ** 2)

    def _get_shapes(self) -> tuple[Array, Array, Array]:
        return self.rate.alpha, self.rate.beta, self.amount.shape

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        logs = (beta_gamma_ratio.compute_quantile(*self._get_shapes(), p) for p in probabilities)
        return [self.amount.scale * np.exp(log) for log in logs]

    def _compute_cdf_sf_density(self, x: Array) -> list[Array]:
        t = np.log(np.maximum(x, 0) / self.amount.scale)
        return list(beta_gamma_ratio.compute_tails_and_density(t, *self._get_shapes()))

    def compute_prob_below(self, x: Array) -> Array:
        return self._compute_cdf_sf_density(x)[0]

    def compute_prob_above(self, x: Array) -> Array:
        return self._compute_cdf_sf_density(x)[1]

    def compute_log_density(self, x: Array) -> Array:
        return np.where(x <= 0, -np.inf, np.log(self._compute_cdf_sf_density(x)[2] / x))

    def draw_sample(self, streams: Streams) -> Array:
        return self.rate.draw_sample(streams) * self.amount.draw_sample(streams)


get_integration_scale.register(RevenueDistribution, lambda _: LogScale())


@dataclass(frozen=True)
class HurdleDistribution(JointDistribution):
    alpha: Array
    beta: Array
    buyers: Array
    amount_mean: Array
    amount_cv: Array

    def is_proper(self) -> Mask:
        return is_positive(self.alpha, self.beta, self.buyers, self.amount_mean, self.amount_cv)

    def mask_improper(self) -> Self:
        """Mask only the amount parameters: the rate is defined even without an observed amount."""
        return replace(super().mask_improper(), alpha=self.alpha, beta=self.beta)

    def build_revenue(self) -> RevenueDistribution:
        precision = np.maximum(self.buyers / self.amount_cv**2, _MIN_AMOUNT_PRECISION)
        amount = AmountDistribution(precision + 1, precision * self.amount_mean)
        return RevenueDistribution(BetaDistribution(self.alpha, self.beta), amount)

    def get_quantities(self) -> dict[str, Univariate]:
        revenue = self.build_revenue()
        return {"revenue": revenue, "rate": revenue.rate, "amount": revenue.amount}


class Hurdle(Prior):
    """The distribution of revenue per visitor: a beta conversion rate times a mean amount.

    `of` is "revenue" (the default), "rate" or "amount".

    Parameters
    ----------
    alpha, beta : float, str or polars.Expr
        The shapes of the beta distribution of the conversion rate. At least 1/2.
    buyers : float, str or polars.Expr
        The effective number of buyers for the prior of the mean amount. Non-negative.
    amount_mean : float, str or polars.Expr
        Their mean amount. Non-negative.
    amount_cv : float, str or polars.Expr
        The coefficient of variation (sd / mean) of their amounts. Positive.

    Examples
    --------
    >>> cf.Hurdle(2, 48, buyers=10, amount_mean=50, amount_cv=1.5).mean()
    2.0
    """

    distribution_type = HurdleDistribution
    parameters = (
        Field("alpha", _RATE_SHAPE_DOMAIN),
        Field("beta", _RATE_SHAPE_DOMAIN),
        Field("buyers", NON_NEGATIVE),
        Field("amount_mean", NON_NEGATIVE),
        Field("amount_cv", POSITIVE),
    )

    def __init__(
        self, alpha: Data, beta: Data, *, buyers: Data, amount_mean: Data, amount_cv: Data
    ) -> None:
        amount = {"buyers": buyers, "amount_mean": amount_mean, "amount_cv": amount_cv}
        super().__init__({"alpha": alpha, "beta": beta, **amount})
