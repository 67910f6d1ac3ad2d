"""The two plans that produce posterior columns: a row-wise transform, and an aggregation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conjframe._ir.nodes import ExpressionNode, Nodes
from conjframe._operations.sources import FieldSource, Sources
from conjframe._plan.aggregation import Aggregation
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Field, Rank, Values, is_present, read_entries, write_entries
from conjframe._plan.inputs import InputSpec, create_column_inputs
from conjframe._plan.transform import Outputs, Transform
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema

#: A value that must be equal within a group is aggregated as its minimum and, under this prefix,
#: its maximum.
MAX_PREFIX = "max "
CONSTANTS_HINT = "The known constants of a model must be equal."
_IMPROPER_PRIOR_MESSAGE = (
    "Exponential decay needs a proper prior: under an improper one, the estimates of a group "
    "without new data grow without bound. Pass one as prior=."
)


def format_mismatch(column: str, low: object, high: object, hint: str) -> str:
    return f"Rows to be merged differ in {column}: one group has both {low} and {high}. {hint}"


def _validate_agreement(batch: Batch, name: str, hint: str) -> None:
    differ = batch.is_unequal(name, MAX_PREFIX + name)
    extremes = (batch.get_first_value(prefix + name, differ) for prefix in ("", MAX_PREFIX))
    batch.reject_rows(differ, lambda: format_mismatch(name, next(extremes), next(extremes), hint))


def _validate_proper(batch: Batch, schema: PosteriorSchema, prior: Values) -> None:
    is_improper = is_present(prior) & ~schema.build_distribution(prior).is_proper()
    batch.reject_rows(is_improper, lambda: _IMPROPER_PRIOR_MESSAGE)


def build_posterior_transform(
    schema: PosteriorSchema, sources: Sources, *, decays: bool = False
) -> Transform:
    def compute_posterior(batch: Batch) -> Values:
        statistics, constants, prior = (source.read_values(batch) for source in sources)
        if decays:
            _validate_proper(batch, schema, prior)
        return schema.build_columns(statistics, constants, prior)

    return Transform(sources.inputs, compute_posterior, schema.is_derived, is_traceable=True)


class _GroupInvariant(NamedTuple):
    """Constants or a prior in an aggregation. They are compared within a group, not merged."""

    source: FieldSource
    fields: Sequence[Field]
    kind: str
    #: Ends the error for rows that differ. If None, each row keeps its own value.
    hint: str | None

    @property
    def entry_names(self) -> list[str]:
        fields = [] if self.source.is_constant else self.fields
        return [name for field in fields for name in field.get_entry_names(self.kind)]

    def prepare_entries(self, batch: Batch) -> Values:
        if self.source.is_constant:
            return {}
        return write_entries(self.fields, self.source.read_values(batch), self.kind)

    def build_aggregates(self, rows: Nodes) -> Nodes:
        if self.hint is None:
            return {name: rows[name] for name in self.entry_names}
        minima = {name: rows[name].min() for name in self.entry_names}
        return minima | {MAX_PREFIX + name: rows[name].max() for name in self.entry_names}

    def read_result(self, batch: Batch) -> Values:
        if self.source.is_constant:
            return self.source.read_values(batch)
        for name in self.entry_names if self.hint else ():
            _validate_agreement(batch, name, self.hint or "")
        return read_entries(self.fields, batch, self.kind)


def build_posterior_aggregation(
    schema: PosteriorSchema,
    sources: Sources,
    prior_hint: str | None,
    *,
    shared: bool = False,
    decays: bool = False,
) -> Aggregation:
    """Merge the statistics of each group. `prior_hint` ends the error for priors that differ."""
    constants = _GroupInvariant(sources.constants, schema.constant_fields, "obs_", CONSTANTS_HINT)
    prior = _GroupInvariant(sources.prior, schema.parameter_fields, "prior_", prior_hint)

    def prepare_rows(batch: Batch) -> Values:
        values = sources.statistics.read_values(batch)
        entries = write_entries([f for f in schema.statistic_fields if f.name in values], values)
        return entries | constants.prepare_entries(batch) | prior.prepare_entries(batch)

    def build_aggregates(rows: Nodes) -> Nodes:
        merged = {k: v for s in schema.statistics for k, v in s.merge_rows(rows).items()}
        return {**merged, **constants.build_aggregates(rows), **prior.build_aggregates(rows)}

    def finalize_groups(batch: Batch) -> Outputs:
        known, parameters = constants.read_result(batch), prior.read_result(batch)
        if decays:
            _validate_proper(batch, schema, parameters)
        statistics = read_entries(schema.statistic_fields, batch)
        marker = {schema.prefix + names.SHARED: np.ones(batch.row_count, bool)} if shared else {}
        return {**schema.build_columns(statistics, known, parameters), **marker}

    fixed = {k: v for source in sources[1:] if source.is_constant for k, v in source.inputs.items()}
    return Aggregation(
        Transform(sources.inputs, prepare_rows, is_traceable=True),
        build_aggregates,
        Transform(fixed, finalize_groups, schema.is_derived, is_traceable=True),
        prefers_expressions=all(field.rank is Rank.SCALAR for field in schema.obs_fields)
        and all(source.is_constant or source.is_stored for source in sources[1:])
        and not sources.statistics.is_constant
        and (sources.statistics.is_stored or not schema.has_log_base),
    )


class PassthroughAggregate(NamedTuple):
    """The minimum or maximum of a column that is not a statistic, which keeps its dtype."""

    name: str
    #: None if the aggregation's `prepare` writes the column.
    source: InputSpec | None
    function: Callable[[ExpressionNode], ExpressionNode] = ExpressionNode.min
    #: Ends the error for rows that differ. If None, they may differ.
    hint: str | None = None

    def extend_aggregation(self, aggregation: Aggregation) -> Aggregation:
        name, hint, prepare = self.name, self.hint, aggregation.prepare
        finalize = aggregation.finalize.add_passthrough(create_column_inputs([name]))
        aggregation = aggregation.add_aggregates(lambda rows: {name: self.function(rows[name])})
        if hint:
            aggregation = aggregation.add_aggregates(lambda x: {MAX_PREFIX + name: x[name].max()})
            finalize = finalize.add_validation({}, lambda b: _validate_agreement(b, name, hint))
        prepare = prepare.add_passthrough({name: self.source} if self.source else {})
        return replace(aggregation, prepare=prepare, finalize=finalize)


def add_time_range(
    aggregation: Aggregation, sources: Mapping[str, InputSpec | None]
) -> Aggregation:
    """Aggregate the first and last time. `sources` has those two columns in order, or none."""
    for name, function in zip(sources, (ExpressionNode.min, ExpressionNode.max), strict=False):
        aggregation = PassthroughAggregate(name, sources[name], function).extend_aggregation(
            aggregation
        )
    return aggregation
