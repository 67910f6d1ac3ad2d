"""Log-normal values with unknown mean and variance on the log scale."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.base import Univariate
from conjframe._distributions.derived.transformed import ExponentiatedDistribution
from conjframe._distributions.families.normal_inverse_gamma import NormalInverseGammaDistribution
from conjframe._models.base import CallOptions, Input, ModelCall
from conjframe._models.derived import DerivedQuantityModel
from conjframe._models.normal import NormalModel
from conjframe._models.statistics import Moments
from conjframe._plan.fields import Values


def log_normal(x: Data, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the mean and variance of the logarithm of positive values.

    Summaries are on the log scale; `of="median"` selects the median of `x`. Predictions are on the
    scale of `x`. Neither has a mean or standard deviation under this model: for mean revenue, use
    `hurdle`.

    Parameters
    ----------
    x
        Positive observations.
    prior
        A `cf.NormalInverseGamma` for the logarithms, with the same default as `normal`.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_log_mean`, `obs_log_ssd`, and `prior_` and `post_` `mu`, `kappa`,
        `shape` and `scale`.

    Examples
    --------
    >>> post = pl.DataFrame({"x": [1, 10, 100]}).bayes.log_normal("x", by=[])
    >>> post.bayes.quantile(0.5, of="median")["post_quantile_50__median"].round(6).item()
    10.0
    """
    return ModelCall(LogNormalModel(), {"x": x}, options)


@dataclass(frozen=True)
class LogNormalParameters(NormalInverseGammaDistribution):
    def get_quantities(self) -> dict[str, Univariate]:
        quantities = super().get_quantities()
        median = ExponentiatedDistribution(quantities["mu"], np.ones_like(self.mu))
        return quantities | {"median": median}


class LogNormalModel(NormalModel, DerivedQuantityModel[NormalInverseGammaDistribution]):
    name = "log_normal"
    inputs = {"x": Input(POSITIVE)}
    statistics = (Moments("count", "log_mean", "log_ssd"),)
    is_log_scale = True

    def compute_statistics(self, row: Values) -> Values:
        return {"log_mean": np.log(row["x"])}

    def update_prior(
        self, prior: NormalInverseGammaDistribution, obs: Values
    ) -> NormalInverseGammaDistribution:
        return super().update_prior(prior, _strip_log_prefix(obs))

    def derive_quantities(
        self, stored: NormalInverseGammaDistribution, obs: Values
    ) -> LogNormalParameters:
        return LogNormalParameters(stored.mu, stored.kappa, stored.shape, stored.scale)

    def build_predictive(self, post: NormalInverseGammaDistribution, inputs: Values) -> Univariate:
        log_x = super().build_predictive(post, inputs)
        return ExponentiatedDistribution(log_x, np.ones_like(post.mu))

    def compute_log_base(self, row: Values) -> Array:
        return super().compute_log_base(row) - np.log(row["x"])

    def compute_log_evidence(self, prior: NormalInverseGammaDistribution, obs: Values) -> Array:
        return super().compute_log_evidence(prior, _strip_log_prefix(obs))


def _strip_log_prefix(obs: Values) -> Values:
    return {name.removeprefix("log_"): values for name, values in obs.items()}
