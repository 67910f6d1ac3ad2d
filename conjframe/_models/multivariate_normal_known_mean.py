"""Multivariate normal vectors with known mean and unknown covariance."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from conjframe._core.arguments import Columns, is_number, to_list
from conjframe._core.arrays import Array
from conjframe._core.messages import format_list
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.inverse_wishart import (
    InverseWishart,
    InverseWishartDistribution,
)
from conjframe._models.base import CallOptions, ModelCall
from conjframe._models.multivariate_base import MultivariateModel, parse_columns
from conjframe._models.statistics import Statistic, Sum
from conjframe._numerics import linalg
from conjframe._plan.fields import Field, Rank, Values, index_by_label
from conjframe._plan.inputs import create_vector_inputs
from conjframe.exceptions import ArgumentError


def multivariate_normal_known_mean(
    columns: Columns, *, mean: Columns | float, **options: Unpack[CallOptions]
) -> ModelCall:
    """Estimate the covariance matrix of multivariate normal data with a known mean.

    Parameters
    ----------
    columns
        A list of column names, or a dict from label to column.
    mean
        The known mean: a dict by label, a list in the order of `columns`, or one number for all.
    prior
        A `cf.InverseWishart`. The default, (columns - 1, 0), gives each variance the classical
        chi-squared interval.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count`, `obs_products` (the matrix of cross products about the mean),
        `obs_known_mean__LABEL`, and `prior_` and `post_` `df` and `scale` (a matrix).

    Examples
    --------
    >>> errors = pl.DataFrame({"x": [1, -2, 3, 0], "y": [2, -1, 1, 0]})
    >>> post = errors.bayes.multivariate_normal_known_mean(["x", "y"], mean=0, by=[])
    >>> post.bayes.summary().select("post_mean__x", "post_mean__y").row(0)
    (7.0, 3.0)
    """
    labels, data = parse_columns(columns)
    if isinstance(mean, pd.Series):
        mean = mean.to_dict()
    if not isinstance(mean, Mapping):
        means: list[Any] = [mean] * len(labels) if is_number(mean) else to_list(mean)
        if len(means) != len(labels):
            raise ArgumentError(f"mean needs a value for each of {format_list(labels)}: {mean!r}.")
        mean = dict(zip(labels, means, strict=True))
    known = create_vector_inputs("known_mean", index_by_label("mean", mean, labels))
    return ModelCall(MultivariateNormalKnownMeanModel(labels), data, options, known)


class MultivariateNormalKnownMeanModel(MultivariateModel[InverseWishartDistribution]):
    name = "multivariate_normal_known_mean"
    family = InverseWishart

    def get_statistics(self) -> tuple[Statistic, ...]:
        return Sum("count"), Sum("products", Rank.MATRIX, self.labels)

    def get_constants(self) -> tuple[Field, ...]:
        return (Field("known_mean", rank=Rank.VECTOR, labels=self.labels),)

    def get_default_prior(self) -> InverseWishart:
        return InverseWishart(len(self.labels) - 1, 0, self.labels)

    def compute_statistics(self, row: Values) -> Values:
        errors = self.stack_columns(row) - row["known_mean"]
        return {"count": np.ones_like(errors[0]), "products": linalg.outer(errors)}

    def update_prior(
        self, prior: InverseWishartDistribution, obs: Values
    ) -> InverseWishartDistribution:
        return prior.add_observations(obs["count"], obs["products"])

    def build_predictive(self, post: InverseWishartDistribution, inputs: Values) -> Distribution:
        return post.build_student_t(inputs["known_mean"], 1.0)

    def compute_log_evidence(self, prior: InverseWishartDistribution, obs: Values) -> Array:
        return prior.compute_log_moment(obs["count"], obs["products"])
