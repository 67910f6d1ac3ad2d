"""Categorical or multinomial observations with unknown level probabilities."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from conjframe._core.arguments import Columns, Data, to_value_list
from conjframe._core.arrays import Array
from conjframe._core.domains import ANY, CORRELATION, NON_NEGATIVE, NON_NEGATIVE_INTEGER
from conjframe._core.dtypes import is_text
from conjframe._core.messages import format_list
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.beta import compute_strength_factor
from conjframe._distributions.families.dirichlet import Dirichlet, DirichletDistribution
from conjframe._distributions.predictive.dirichlet_multinomial import (
    DirichletMultinomialDistribution,
)
from conjframe._models.arguments import omit_none
from conjframe._models.base import CallOptions, Constraint, Input, Model, ModelCall, PredictionInput
from conjframe._models.statistics import Statistic, Sum
from conjframe._numerics.special.log_gamma import compute_log_choose, compute_log_rising
from conjframe._plan import fields
from conjframe._plan.batch import Batch, to_label
from conjframe._plan.fields import Rank, Values
from conjframe._plan.inputs import create_vector_inputs
from conjframe.exceptions import ArgumentError

_MAX_INDICATORS = 200_000_000
# Boolean and integer labels are interchangeable in columns that are not strings.
_BOOLEAN_ALIASES = {"0": "False", "1": "True", "False": "0", "True": "1"}


def dirichlet_categorical(
    category: Data,
    levels: Iterable[Any] | None = None,
    count: Data | None = None,
    **options: Unpack[CallOptions],
) -> ModelCall:
    """Estimate the probability of each level from a column of categories.

    Parameters
    ----------
    category
        The observed level.
    levels
        All possible levels, two or more. Defaults to the labels of a `cf.Dirichlet` prior.
    count
        The number of observations in each row, by default 1.
    prior
        A `cf.Dirichlet`, by default with alpha = 1 for every level.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count__LEVEL`, `prior_alpha__LEVEL` and `post_alpha__LEVEL` for each level.

    Examples
    --------
    >>> votes = pl.DataFrame({"vote": ["yes", "yes", "no"]})
    >>> post = votes.bayes.dirichlet_categorical("vote", levels=["yes", "no"], by=[])
    >>> post.select("post_alpha__yes", "post_alpha__no").row(0)
    (3.0, 2.0)
    """
    prior = options.get("prior")
    if levels is None and isinstance(prior, Dirichlet):
        levels = prior.labels
    labels = () if levels is None else fields.validate_labels("levels", to_value_list(levels))
    if len(labels) < 2:
        raise ArgumentError(
            f"levels= must list all the possible categories, two or more, not {levels!r}. "
            "They cannot be inferred from the data: an unobserved level also has a probability."
        )
    data = {"category": category, **omit_none(count=count)}
    return ModelCall(DirichletCategoricalModel(labels), data, options)


def dirichlet_multinomial(counts: Columns, **options: Unpack[CallOptions]) -> ModelCall:
    """Estimate the probability of each level from one count column per level.

    The result is the same model as `dirichlet_categorical`.

    Parameters
    ----------
    counts
        A list of columns, whose names are the levels, or a dict from level to column.
    prior
        A `cf.Dirichlet`, by default with alpha = 1 for every level.
    **options
        The options that every model accepts.

    Returns
    -------
    posterior
        Adds `obs_count__LEVEL`, `prior_alpha__LEVEL` and `post_alpha__LEVEL` for each level.

    Examples
    --------
    >>> polls = pl.DataFrame({"yes": [7], "no": [2]}).bayes.dirichlet_multinomial(["yes", "no"])
    >>> polls.select("post_alpha__yes", "post_alpha__no").row(0)
    (8.0, 3.0)
    """
    columns = fields.index_by_label("counts", counts)
    if len(columns) < 2:
        raise ArgumentError(
            f"counts must list two or more columns, one per level, not {format_list(columns)}. "
            "For one column of categories, use dirichlet_categorical."
        )
    data = create_vector_inputs("counts", columns)
    return ModelCall(DirichletCategoricalModel(tuple(columns)), data, options)


class DirichletCategoricalModel(Model[DirichletDistribution]):
    name = "dirichlet_categorical"
    family = Dirichlet
    inputs = {"category": Input(ANY), "count": Input(NON_NEGATIVE)}
    prediction_inputs = {"trials": PredictionInput("trials", NON_NEGATIVE_INTEGER)}
    dispersion_domain = CORRELATION

    def get_statistics(self) -> tuple[Statistic, ...]:
        return (Sum("count", Rank.VECTOR, self.labels),)

    def get_default_prior(self) -> Dirichlet:
        return Dirichlet.uniform(self.labels)

    @cached_property
    def _count_inputs(self) -> tuple[str, ...]:
        return tuple(create_vector_inputs("counts", dict.fromkeys(self.labels)))

    def get_input(self, argument: str) -> Input:
        count_input = Input(NON_NEGATIVE, required_if_positive=self._count_inputs)
        return self.inputs.get(argument, count_input)

    def read_input(self, batch: Batch, input_name: str, unit: Array | None) -> Array:
        if input_name == "category":
            return self._encode_categories(batch, input_name)
        return batch.read_numbers(input_name)

    def _encode_categories(self, batch: Batch, input_name: str) -> Array:
        """Return each category's index in `labels`, or -1 for an unknown category."""
        codes = {label: code for code, label in enumerate(self.labels)}
        if input_name not in batch.columns:
            return batch.broadcast_constant(codes.get(to_label(batch.inputs[input_name].value), -1))
        if not is_text(batch.columns[input_name].dtype):
            codes = {alias: codes[k] for k, alias in _BOOLEAN_ALIASES.items() if k in codes} | codes
        return batch.read_label_indices(input_name, codes)

    def _build_level_constraint(self, codes: Array, input_name: str) -> Constraint:
        levels = format_list(self.labels)
        return Constraint(codes < 0, f"must be one of the levels ({levels})", (input_name,))

    def _build_indicators(self, codes: Array) -> Array:
        if (size := len(self.labels) * codes.size) > _MAX_INDICATORS:
            raise ArgumentError(
                f"{len(self.labels):,} levels for a batch of {codes.size:,} rows need {size:,} "
                f"values, over the limit of {_MAX_INDICATORS:,}. Merge rare levels, or count the "
                "rows by key and category first and pass count=."
            )
        indicators: Array = (codes == np.arange(len(self.labels))[:, None]) * 1.0
        return indicators

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        if "category" in row:
            yield self._build_level_constraint(row["category"], "category")

    def compute_statistics(self, row: Values) -> Values:
        if "category" not in row:
            return {"count": np.stack([row[name] for name in self._count_inputs])}
        indicators = self._build_indicators(row["category"])
        return {"count": indicators * row["count"] if "count" in row else indicators}

    def update_prior(self, prior: DirichletDistribution, obs: Values) -> DirichletDistribution:
        return DirichletDistribution(prior.alpha + obs["count"], self.labels)

    def apply_dispersion(
        self, post: DirichletDistribution, dispersion: Array
    ) -> DirichletDistribution:
        factor = compute_strength_factor(post.get_strength(), dispersion)
        return DirichletDistribution(post.alpha * factor, self.labels)

    def build_predictive(self, post: DirichletDistribution, inputs: Values) -> Distribution:
        return DirichletMultinomialDistribution(inputs["trials"], post)

    def get_observed_inputs(self, observed: Any) -> dict[str, Any]:
        """Map `observed`, one category or a count per level, to named inputs."""
        if isinstance(observed, Mapping | list | tuple):
            counts = fields.index_by_label("observed", observed, self.labels)
            return create_vector_inputs("observed", counts)
        return {"observed": observed}

    def read_observed(self, batch: Batch, inputs: Values) -> Array:
        if "observed" in batch:
            codes = self._encode_categories(batch, "observed")
            self._build_level_constraint(codes, "observed").validate_batch(batch)
            counts = np.where(np.isnan(codes), np.nan, self._build_indicators(codes))
        else:
            counts = fields.read_vector(batch, "observed", self.labels, NON_NEGATIVE_INTEGER)
        mismatch = np.abs(counts.sum(axis=0) - inputs["trials"]) > 0
        description = "must be the total of the observed counts"
        Constraint(mismatch, description, ("trials",)).validate_batch(batch)
        return counts

    def compute_log_base(self, row: Values) -> Array:
        """Compute the log multinomial coefficient of each row."""
        counts = self.compute_statistics(row)["count"]
        return np.asarray(compute_log_choose(counts.cumsum(axis=0), counts).sum(axis=0))

    def compute_log_evidence(self, prior: DirichletDistribution, obs: Values) -> Array:
        by_level = compute_log_rising(prior.alpha, obs["count"]).sum(axis=0)
        total = compute_log_rising(prior.get_strength(), obs["count"].sum(axis=0))
        return np.asarray(by_level - total)
