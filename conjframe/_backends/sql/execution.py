"""Transforms on a query: traced into native expressions if possible, or else run as a UDF."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from conjframe._backends.sql.kernel import Kernel, to_portable_arrow
from conjframe._backends.sql.query import Query, reference_column
from conjframe._ir.nodes import ExpressionNode, UntraceableError, where
from conjframe._ir.typed import TypedNode, TypedNodes
from conjframe._ir.validation import ValidationCheck, concat_text, select_first_violation
from conjframe._plan.aggregation import Aggregation
from conjframe._plan.capabilities import Capability
from conjframe._plan.inputs import InputSpec
from conjframe._plan.tracing import Trace, trace_transform
from conjframe._plan.transform import IS_PARTITION, Transform


def plan_unchecked(
    query: Query, transform: Transform, inputs: TypedNodes, may_fetch: bool = False
) -> tuple[Query, TypedNodes, list[ValidationCheck]]:
    """Return a query with all of its columns, the outputs in terms of it, and their checks.

    If `may_fetch`, a backend without UDFs computes an untraceable transform on fetched rows.
    """
    dtypes = transform.infer_schema({name: column.dtype for name, column in inputs.items()})
    trace = None
    if transform.is_traceable:
        with suppress(UntraceableError):
            trace = trace_transform(transform, inputs)
    if trace is None:
        query, nodes = _apply_kernel(query, transform, inputs, dtypes, may_fetch)
        trace = Trace(nodes, [])
    dtypes |= {name: inputs[name].dtype for name in transform.passthrough}
    outputs = {name: TypedNode(node, dtypes[name], True) for name, node in trace.outputs.items()}
    return query, outputs, trace.checks


def plan_transform(
    query: Query, transform: Transform, inputs: TypedNodes, may_fetch: bool = False
) -> tuple[Query, TypedNodes]:
    """Like `plan_unchecked`, with outputs that raise in a row that fails a check."""
    query, outputs, checks = plan_unchecked(query, transform, inputs, may_fetch)
    return query, guard_columns(outputs, checks)


def guard_columns(columns: TypedNodes, checks: Sequence[ValidationCheck]) -> TypedNodes:
    """Attach `checks` to each value. As a filter, they could be moved before the user's own."""
    if not checks:
        return columns
    messages = (concat_text(*check.message) for check in checks)
    is_valid = ExpressionNode("assert", select_first_violation(checks, messages))
    variables = {name: column for name, column in columns.items() if not column.node.is_constant}
    return columns | {k: v._replace(node=where(is_valid, v.node)) for k, v in variables.items()}


def build_aggregates(aggregation: Aggregation, rows: TypedNodes) -> TypedNodes:
    """Return the aggregates of `rows`. A minimum or maximum has the dtype of its operand."""
    dtypes = {column.node: column.dtype for column in rows.values()}
    aggregates = {}
    for name, node in aggregation.build_aggregates(get_nodes(rows)).items():
        dtype = dtypes.get(node.args[0]) if node.op in ("min", "max") else None
        aggregates[name] = TypedNode(node, dtype or pl.Float64(), is_nan_free=True)
    return aggregates


def get_nodes(columns: TypedNodes) -> dict[str, ExpressionNode]:
    return {name: column.node for name, column in columns.items()}


def materialize_columns(
    query: Query, *tables: TypedNodes, keys: Sequence[ExpressionNode] = ()
) -> tuple[Query, list[TypedNodes]]:
    """Compute each of `tables` as columns of the query. Aggregates are windows over `keys`."""
    query, names = query.compute_columns((x.node for table in tables for x in table.values()), keys)
    nodes = map(reference_column, names)
    return query, [{k: v._replace(node=next(nodes)) for k, v in table.items()} for table in tables]


def _apply_kernel(
    query: Query,
    transform: Transform,
    inputs: TypedNodes,
    dtypes: dict[str, pl.DataType],
    may_fetch: bool,
) -> tuple[Query, dict[str, ExpressionNode]]:
    engine, by_group = query.engine, transform.requires_all_rows
    required = Capability.GROUP_UDF if by_group else Capability.BATCH_UDF
    if not (is_fetched := may_fetch and required not in engine.profile.capabilities):
        engine.profile.require_capability(required, query.operation)
    durations = frozenset(name for name, column in inputs.items() if column.dtype == pl.Duration)
    nodes = [x.float_node if name in durations else x.node for name, x in inputs.items()]
    keys = [inputs[name].nullable_node for name in transform.partition_by]
    existing = map(reference_column, query.frame.columns)
    query, names = query.compute_columns([*nodes, *keys, *existing])
    sources, key_names = dict(zip(inputs, names, strict=False)), names[len(nodes) :][: len(keys)]
    outputs = {name: next(query.unused_names) for name in dtypes}
    schema = to_portable_arrow(pl.DataFrame(schema={outputs[k]: dtypes[k] for k in outputs})).schema
    transform = transform.add_inputs({IS_PARTITION: InputSpec(1)} if keys else {})
    kernel = Kernel(transform, sources, durations, schema)
    if is_fetched:
        rows = kernel.append_outputs(engine.fetch_table(query.native))
        result = engine.upload_table(query.native, rows)
    else:
        groups = list(dict.fromkeys(key_names)) if by_group else None
        result = engine.apply_kernel(query.native, kernel, groups)
    outputs |= {name: sources[name] for name in transform.passthrough}
    return query.wrap_native(result), {k: reference_column(name) for k, name in outputs.items()}
