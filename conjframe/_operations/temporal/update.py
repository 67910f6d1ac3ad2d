"""`update`: merging the posterior table of a batch into that of the state."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from conjframe._core.arguments import to_list, validate_choice
from conjframe._core.arrays import is_uniform
from conjframe._core.messages import format_list
from conjframe._ir.nodes import Nodes, where
from conjframe._operations import plans
from conjframe._operations.merge_rules import PriorPolicy, validate_merge_keys
from conjframe._operations.sources import create_prior_source, get_stored_sources
from conjframe._operations.temporal import decay
from conjframe._operations.temporal.scan import StatisticsMerger, restrict_to_segments
from conjframe._operations.temporal.time_ranges import BATCH_PREFIX, Overlap, validate_overlap
from conjframe._plan.aggregation import DISCARD_APPENDED, IS_APPENDED, Aggregation, Upsert
from conjframe._plan.backend import Backend
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, read_entries, take_values, write_entries
from conjframe._plan.inputs import create_column_inputs
from conjframe._plan.time_expressions import TimeExpressions, read_time_expressions
from conjframe._plan.times import DurationLike, TimeInterval
from conjframe._plan.transform import Outputs
from conjframe._runtime.group_index import SortedGroups
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError, InputTypeError

_PRIOR_HINT = "Pool the batch with prior= first."
_REPEATED_KEY_MESSAGE = (
    "The state has several rows for one key, and update would merge them. Give by= all the keys "
    "of the state, or pool it first."
)
_TIME_RANGE = (names.TIME_FIRST, names.TIME_LAST)
_TIME_INPUTS = [p + name for p in ("", BATCH_PREFIX) for name in (*_TIME_RANGE, names.AS_OF)]
_STATE_ROWS, _STATE_PREFIX = "state rows", "state "


def update_state[F](
    state: Backend[F],
    schema: PosteriorSchema,
    batch: Backend[Any],
    batch_schema: PosteriorSchema,
    by: object,
    prior: object,
    overlap: Overlap,
    half_life: DurationLike | None,
) -> F:
    validate_choice("overlap", overlap, ("raise", "skip", "add"))
    interval = TimeInterval.from_argument("half_life", half_life)
    _validate_compatible(schema, batch_schema)
    has_times = schema.has_time_range or batch_schema.has_time_range
    if decays := bool(interval) or schema.is_decayed or batch_schema.is_decayed:
        schema.validate_decay_support("half_life")
        if not has_times:
            raise ArgumentError(decay.NO_TIME_MESSAGE)
    if prior is None and schema.is_fitted:
        # A default prior that is estimated from the whole table must track the table as it grows.
        prior = schema.model.get_empirical_prior()
    policy = PriorPolicy(schema, "keep" if prior is None else prior)
    if not all(isinstance(key, str) for key in to_list(by)):
        raise InputTypeError(
            f"by must name columns that both tables have, not {by!r}. "
            "Rename a pandas column whose label is not text."
        )
    validate_merge_keys(schema, keys := to_list(by))
    table = state.concat_rows(batch, keys, _map_batch_columns(state, schema, batch, batch_schema))
    plan = _UpdatePlan(
        schema, batch_schema, policy, overlap, interval, has_times, decays, state.is_local
    )
    merged = table.apply_upsert(plan.build_upsert(keys))
    return (
        merged if policy.keeps_priors else policy.recompute_posterior(state, merged, decays=decays)
    )


def _validate_compatible(state: PosteriorSchema, batch: PosteriorSchema) -> None:
    batch.validate_not_shared("merge")
    if state.model.name != batch.model.name:
        raise ArgumentError(
            f"The state is a {state.model.name} posterior, but the batch is {batch.model.name}. "
            "Make the batch with the same model call."
        )
    if state.prefix and batch.prefix and state.prefix != batch.prefix:
        raise ArgumentError(
            f"The state's posterior is named {state.prefix[:-1]!r}, but the batch's is named "
            f"{batch.prefix[:-1]!r}. Give both model calls the same name=."
        )
    if set(state.model.labels) != set(batch.model.labels):
        raise ArgumentError(
            f"The state has the levels or features {format_list(state.model.labels)}, but the "
            f"batch has {format_list(batch.model.labels)}. They must match."
        )
    if state.has_unit != batch.has_unit:
        raise ArgumentError("Only one of the state and the batch has a unit=. Give both the same.")
    if state.has_log_base and not batch.has_log_base:
        raise ArgumentError(
            "The state supports log_evidence, but the batch does not. Make the batch with "
            f"marginal=True, or drop {state.prefix}obs_log_base from the state."
        )


def _map_batch_columns(
    state: Backend[Any], schema: PosteriorSchema, batch: Backend[Any], batch_schema: PosteriorSchema
) -> dict[str, str]:
    """Map the columns that the batch contributes to their names in the concatenated table."""
    old, new = batch_schema.prefix, schema.prefix
    columns = {old + name.removeprefix(new): name for name in schema.column_names}
    columns |= {spec.value: BATCH_PREFIX + k for k, spec in batch_schema.get_time_inputs().items()}
    fit_metadata = [name for name in batch.column_names if names.is_fit_metadata(name, old)]
    columns |= {name: new + name.removeprefix(old) for name in fit_metadata}
    # A new group gets the user's columns from the batch, but not those of another posterior.
    common = filter(batch.has_column, state.column_names)
    return columns | {name: name for name in common if not names.is_reserved(name)}


@dataclass(frozen=True)
class _UpdatePlan:
    """The aggregation of `pool`, with the rules for overlap, decay and priors added."""

    schema: PosteriorSchema
    batch_schema: PosteriorSchema
    policy: PriorPolicy
    overlap: Overlap
    half_life: TimeInterval | None
    has_times: bool
    decays: bool
    #: Whether the batch's priors must agree even in a group that keeps the state's prior.
    checks_unused_priors: bool

    @property
    def prior_entries(self) -> list[str]:
        fields = self.schema.parameter_fields if self.policy.keeps_priors else []
        return [name for field in fields for name in field.get_entry_names("prior_")]

    def build_upsert(self, keys: list[str]) -> Upsert:
        schema, sources = self.schema, get_stored_sources(self.schema)
        if not (keeps_priors := self.policy.keeps_priors):
            sources = sources._replace(
                prior=create_prior_source(schema, schema.model.get_default_prior())
            )
        decays = self.decays and keeps_priors
        base = plans.build_posterior_aggregation(schema, sources, _PRIOR_HINT, decays=decays)

        def prepare_rows(batch: Batch) -> Outputs:
            entries: Any = base.prepare.compute(batch)
            return {**entries, **self._prepare_times(batch), **self._prepare_state(batch, entries)}

        def build_aggregates(rows: Nodes) -> Nodes:
            aggregates = {**base.build_aggregates(rows), _STATE_ROWS: rows[_STATE_ROWS].sum()}
            # The state's prior takes precedence. It is null in a group that was added by the
            # update of another posterior, and then the batch's applies.
            for name in self.prior_entries:
                extremes = name, plans.MAX_PREFIX + name
                differ = (aggregates[name] < aggregates[extremes[1]]) & self.checks_unused_priors
                state_prior = where(differ, None, rows[_STATE_PREFIX + name].max())
                aggregates |= {key: state_prior.fill_null(aggregates[key]) for key in extremes}
            return aggregates

        def validate_unique_keys(batch: Batch) -> None:
            batch.reject_rows(batch.read_numbers(_STATE_ROWS) > 1, lambda: _REPEATED_KEY_MESSAGE)

        batch_times = [BATCH_PREFIX + name for name in self.batch_schema.get_time_inputs()]
        inputs = schema.get_time_inputs() | create_column_inputs([*batch_times, IS_APPENDED])
        prepare = replace(
            base.prepare.add_inputs(inputs), compute=prepare_rows, requires_all_rows=True
        )
        merge = Aggregation(
            prepare, build_aggregates, base.finalize.add_validation({}, validate_unique_keys)
        )
        time_range = [schema.prefix + name for name in _TIME_RANGE * self.has_times]
        merge = plans.add_time_range(merge, dict.fromkeys(time_range))
        for name in (names.AS_OF, names.HALF_LIFE) * self.decays:
            merge = plans.PassthroughAggregate(schema.prefix + name, None).extend_aggregation(merge)
        entry_names = [name for statistic in schema.statistics for name in statistic.entry_names]
        return Upsert(merge, keys, self.policy.is_invalidated, self._merge_pairwise, entry_names)

    def _prepare_state(self, batch: Batch, entries: Values) -> Values:
        """Return the indicator of the state's rows, and the priors of each table separately."""
        is_batch = batch.read_numbers(IS_APPENDED) > 0
        columns = {_STATE_ROWS: np.where(is_batch, 0.0, 1.0)}
        columns |= {_STATE_PREFIX + name: entries[name] for name in self.prior_entries}
        # A prior that is equal in all rows needs no mask, and is much faster to aggregate.
        priors = {k: entries[k] for k in self.prior_entries if not is_uniform(entries[k])}
        # Excluding a partly null prior prevents a mixture of its parameters and the batch's.
        is_excluded = reduce(or_, map(np.isnan, priors.values()), is_batch)
        for name, prior in priors.items():
            columns[name] = np.where(is_batch, prior, np.nan)
            columns[_STATE_PREFIX + name] = np.where(is_excluded, np.nan, prior)
        return columns

    def _prepare_times(self, batch: Batch) -> Outputs:
        """Return the outcome of the overlap check, the time ranges, and any decayed statistics."""
        schema, times = self.schema, read_time_expressions(batch, _TIME_INPUTS)
        is_retry = validate_overlap(times, self.overlap)
        columns: dict[str, Any] = {DISCARD_APPENDED: times.to_array(is_retry)}
        for name in _TIME_RANGE * self.has_times:
            merged = times[name].fill_null(times[BATCH_PREFIX + name])
            columns[schema.prefix + name] = times.to_column(merged)
        return columns | (self._decay_to_latest(batch, times, is_retry) if self.decays else {})

    def _decay_to_latest(self, batch: Batch, times: TimeExpressions, is_retry: Any) -> Any:
        state_start, state_end = decay.find_reference_times(times)
        batch_start, batch_end = decay.find_reference_times(times, BATCH_PREFIX)
        start = where(times.read_number(IS_APPENDED) > 0, batch_start, state_start)
        end = where(~is_retry & (batch_end > state_end), batch_end, state_end.fill_null(batch_end))
        batch_half_life = where(~is_retry, times.read_number(BATCH_PREFIX + names.HALF_LIFE))
        stored = times.read_number(names.HALF_LIFE).fill_null(batch_half_life)
        length = decay.resolve_half_life(times, self.half_life, stored)
        decayed, columns = decay.decay_statistics(batch, self.schema, times, start, end, length)
        return {**write_entries(self.schema.statistic_fields, decayed), **columns}

    def _merge_pairwise(self, batch: Batch, groups: SortedGroups) -> Values:
        schema, merger = self.schema, StatisticsMerger(self.schema.statistics)
        statistics = schema.fill_missing(read_entries(schema.statistic_fields, batch))
        rows, indices = groups.later_rows
        merged, added = take_values(statistics, groups.first_rows), take_values(statistics, rows)
        if len(last_rows := np.flatnonzero(np.diff(indices, append=-1))) < len(indices):
            added = merger.merge_cumulative(added, restrict_to_segments(indices))
            added, indices = take_values(added, last_rows), indices[last_rows]
        for name, values in merger.merge_pair(take_values(merged, indices), added).items():
            merged[name][..., indices] = values
        return write_entries(schema.statistic_fields, merged)
