"""`pool`: merging the sufficient statistics of rows that are already posteriors."""

from conjframe._core.arguments import to_list, validate_choice
from conjframe._models.base import EmpiricalPrior
from conjframe._operations import plans
from conjframe._operations.merge_rules import REFERENCE_TIME_HINT, PriorPolicy, validate_merge_keys
from conjframe._operations.temporal.running import WindowSpec, compute_window_posteriors
from conjframe._plan.aggregation import Aggregation, Window
from conjframe._plan.backend import Backend
from conjframe._plan.inputs import PosteriorColumn, create_column_inputs
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError


def pool_posteriors[F](
    table: Backend[F],
    schema: PosteriorSchema,
    by: object,
    over: object,
    include_current: bool,
    prior: object,
) -> F:
    if (by is None) == (over is None):
        raise ArgumentError(
            "pool needs one of by= (one row per key; by=[] for the whole table) and over= (every "
            "row kept)."
        )
    validate_choice("include_current", include_current, (True, False))
    if not include_current:
        if over is None:
            raise ArgumentError("include_current=False needs over=: by= has no current row.")
        window_spec = WindowSpec.from_arguments(table, over)
        return compute_window_posteriors(table, schema, window_spec, prior)
    if prior is None and schema.is_fitted:
        prior = schema.model.get_empirical_prior()
    policy = PriorPolicy(schema, prior, shared=over is not None)
    aggregation = _build_aggregation(schema, policy, shared=over is not None)
    if over is None:
        validate_merge_keys(schema, keys := table.resolve_keys("by", by))
        return policy.apply_deferred_prior(table, table.aggregate_groups(aggregation, keys))
    window = Window(aggregation, table.resolve_keys("over", over), policy.is_invalidated)
    # Without keys all rows have the same statistics, so a constant column groups them.
    distinct_by = to_list(over) or [schema.prefix + names.SHARED]
    return policy.apply_deferred_prior(table, table.apply_window(window), distinct_by)


def build_struct_aggregation(schema: PosteriorSchema, prior: object) -> Aggregation:
    """Return the aggregation behind an expression's `pool`."""
    if isinstance(prior, EmpiricalPrior):
        raise ArgumentError(
            "An aggregating expression receives one group at a time, so it cannot fit a prior. "
            'Pool with prior="keep" or a distribution, and then call with_prior(cf.Fit()).'
        )
    return _build_aggregation(schema, PriorPolicy(schema, prior), shared=False)


def _build_aggregation(schema: PosteriorSchema, policy: PriorPolicy, shared: bool) -> Aggregation:
    result = plans.build_posterior_aggregation(
        schema, policy.sources, policy.mismatch_hint, shared=shared
    )
    hints: dict[str, str | None] = dict.fromkeys(schema.decay_columns, REFERENCE_TIME_HINT)
    if not shared:
        result = plans.add_time_range(result, create_column_inputs(schema.time_range_columns))
        if schema.is_fitted and policy.keeps_priors:
            hints = {schema.prefix + names.STATUS: None, **hints}
    for name, hint in hints.items():
        passthrough = plans.PassthroughAggregate(name, PosteriorColumn(name), hint=hint)
        result = passthrough.extend_aggregation(result)
    return result
