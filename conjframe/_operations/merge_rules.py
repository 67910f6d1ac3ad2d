"""Invariants of a merge of stored posteriors: statistics count once, under a single prior."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from conjframe._models.base import Constraint
from conjframe._operations.plans import build_posterior_transform
from conjframe._operations.priors.with_prior import is_deferred, replace_prior
from conjframe._operations.sources import FieldSource, create_prior_source, get_stored_sources
from conjframe._plan.backend import Backend
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Rank, Values
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

REFERENCE_TIME_HINT = "Decay them to one reference time first, with decay(half_life=, to=)."
_PRIOR_HINT = "Specify the prior of the result with prior=: a distribution, a table or cf.Fit()."
_KEEP_HINT = ' prior="keep" keeps the prior of each row.'
_REFIT_HINT = f"Merged groups need not vary as these do. {_PRIOR_HINT}{_KEEP_HINT}"
_LEAKAGE_HINT = (
    "If they were fitted on these rows, each row's own outcome would leak through them: pass a "
    'table from fit_prior on earlier history as prior=. If they come from one, pass prior="keep".'
)


class PriorPolicy:
    """The argument `prior=` of an operation that merges: None, "keep", or any kind of prior."""

    def __init__(
        self, schema: PosteriorSchema, prior: object, shared: bool = False, leave_out: bool = False
    ) -> None:
        """If `shared`, all rows are kept. If `leave_out`, each excludes its own statistics."""
        schema.validate_not_shared("merge")
        if prior is None and schema.is_fitted and schema.model.get_empirical_prior():
            raise ArgumentError(
                f"By default {schema.model.name} estimates its prior from the whole table, which "
                f"this merge cannot do. Pass prior=cf.{schema.family.__name__}(...)."
            )
        if prior is None and schema.is_fitted:
            hint = _LEAKAGE_HINT if leave_out else _REFIT_HINT
            column = schema.prefix + names.STATUS
            raise ArgumentError(f"These priors were fitted (see {column}). {hint}")
        self._schema, self._prior, self._shared = schema, prior, shared
        self.keeps_priors = prior is None or (isinstance(prior, str) and prior == "keep")
        self.sources = get_stored_sources(schema)._replace(statistics=_create_merge_source(schema))
        if not self.keeps_priors:
            explicit = schema.model.get_default_prior() if is_deferred(prior) else prior
            self.sources = self.sources._replace(prior=create_prior_source(schema, explicit))
        may_differ = shared and prior is not None
        #: Ends the error for priors that differ within a group. If None, they may differ.
        self.mismatch_hint = None if may_differ else _PRIOR_HINT + _KEEP_HINT * shared

    def is_invalidated(self, column: str, _written: Sequence[str]) -> bool:
        schema = self._schema
        # The time range describes the row's own statistics, which shared statistics replace.
        is_stale_range = self._shared and column in schema.time_range_columns
        is_stale_fit = not self.keeps_priors and names.is_fit_metadata(column, schema.prefix)
        return is_stale_range or is_stale_fit or schema.is_derived(column)

    def apply_deferred_prior[F](self, table: Backend[F], merged: F, over: Sequence[Any] = ()) -> F:
        """Apply a table of priors or a fit, if any, to `merged`, a result from `table`."""
        if not is_deferred(self._prior):
            return merged
        return replace_prior(table.wrap_frame(merged), self._schema, self._prior, over)

    def recompute_posterior[F](self, table: Backend[F], merged: F, *, decays: bool) -> F:
        """Recompute the posterior of `merged`, a result from `table` with new statistics."""
        schema, sources = self._schema, get_stored_sources(self._schema)
        decays |= schema.is_decayed
        if is_deferred(self._prior):
            merged = self.apply_deferred_prior(table, merged)
            if not decays:
                return merged
        else:
            sources = sources._replace(prior=self.sources.prior)
        transform = build_posterior_transform(schema, sources, decays=decays)
        return table.wrap_frame(merged).apply_transform(transform)


def _create_merge_source(schema: PosteriorSchema) -> FieldSource:
    """Return the stored statistics, rejecting rows whose constants or reference time are null."""
    stored = get_stored_sources(schema)
    required = {**stored.constants.inputs, **schema.get_decay_inputs()}
    totals = schema.get_inputs("obs_", [f for f in schema.statistic_fields if f.rank < Rank.MATRIX])

    def read_statistics(batch: Batch) -> Values:
        for name in required:
            has_data = reduce(operator.or_, (batch.read_numbers(total) > 0 for total in totals))
            description = "must not be null in a row with data, as after stacking unlike tables"
            Constraint(has_data & batch.is_missing(name), description, (name,)).validate_batch(
                batch
            )
        return stored.statistics.read_values(batch)

    return FieldSource({**stored.statistics.inputs, **required}, read_statistics)


def validate_merge_keys(schema: PosteriorSchema, keys: Iterable[object]) -> None:
    reserved = {*schema.column_names, *schema.metadata_columns}
    if conflicts := [key for key in keys if key in reserved]:
        raise ArgumentError(
            f"{conflicts[0]!r} cannot be a key, since merging rewrites it. Copy it to another name."
        )
