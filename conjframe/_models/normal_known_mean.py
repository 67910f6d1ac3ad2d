"""Normal values with known mean and unknown variance."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array
from conjframe._distributions.base import Distribution, JointDistribution, Univariate
from conjframe._distributions.families.inverse_gamma import InverseGamma, InverseGammaDistribution
from conjframe._distributions.families.student_t import StudentTDistribution
from conjframe._models.base import CallOptions, ModelCall
from conjframe._models.derived import DerivedQuantityModel
from conjframe._models.normal import NormalSampleModel, build_sample_inputs
from conjframe._models.statistics import Sum
from conjframe._plan.fields import Field, Values


def normal_known_mean(
    x: Data,
    mean: Data,
    count: Data | None = None,
    sd: Data | None = None,
    **options: Unpack[CallOptions],
) -> ModelCall:
    """Estimate the variance of normally distributed values with a known mean.

    `of=` is "variance" (the default), "sigma" or "precision".

    Parameters
    ----------
    x
        An observation, or the sample mean if `count` and `sd` are given.
    mean
        The known mean.
    count
        The sample size, if each row summarizes a sample. Requires `sd`.
    sd
        The sample standard deviation, which may be null where `count` is 1. Requires `count`.
    prior
        A `cf.InverseGamma`, by default the improper (0, 0).
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_squared_error`, `obs_known_mean`, and `prior_` and `post_` `shape`
        and `scale`.

    Examples
    --------
    >>> gauge = pl.DataFrame({"x": [9, 13]}).bayes.normal_known_mean("x", mean=10, by=[])
    >>> gauge.select("post_shape", "post_scale").row(0)
    (1.0, 5.0)
    """
    data = build_sample_inputs(x, count, sd)
    return ModelCall(NormalKnownMeanModel(), data, options, {"known_mean": mean})


@dataclass(frozen=True)
class VarianceDistribution(JointDistribution, InverseGammaDistribution):
    def get_quantities(self) -> dict[str, Univariate]:
        return self.get_variance_quantities()


class NormalKnownMeanModel(
    NormalSampleModel[InverseGammaDistribution], DerivedQuantityModel[InverseGammaDistribution]
):
    name = "normal_known_mean"
    family = InverseGamma
    statistics = Sum("count"), Sum("squared_error")
    default_prior = InverseGamma(0, 0)
    constants = (Field("known_mean"),)

    def compute_statistics(self, row: Values) -> Values:
        error = (row["x"] - row["known_mean"]) ** 2
        if "sd" not in row:
            return {"count": np.ones_like(error), "squared_error": error}
        total = self.compute_ssd(row) + row["count"] * error
        return {"count": row["count"], "squared_error": total}

    def update_prior(
        self, prior: InverseGammaDistribution, obs: Values
    ) -> InverseGammaDistribution:
        shape, scale = prior.shape + obs["count"] / 2, prior.scale + obs["squared_error"] / 2
        return InverseGammaDistribution(shape, scale)

    def derive_quantities(
        self, stored: InverseGammaDistribution, obs: Values
    ) -> VarianceDistribution:
        return VarianceDistribution(stored.shape, stored.scale)

    def build_predictive(self, post: InverseGammaDistribution, inputs: Values) -> Distribution:
        scale = np.sqrt(post.scale / post.shape)
        return StudentTDistribution(2 * post.shape, inputs["known_mean"], scale)

    def compute_log_evidence(self, prior: InverseGammaDistribution, obs: Values) -> Array:
        return prior.to_reciprocal().compute_log_moment(obs["count"] / 2, obs["squared_error"] / 2)
