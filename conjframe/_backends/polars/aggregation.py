"""Aggregations in a Polars query: a group_by, or an aggregating expression."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from conjframe._backends.eager import to_frame
from conjframe._backends.eager_aggregation import aggregate_by_group, evaluate_aggregates
from conjframe._ir.nodes import AGGREGATES, ExpressionNode, Nodes, sort_topologically
from conjframe._ir.to_polars import from_polars, to_polars_expression
from conjframe._ir.typed import TypedNode
from conjframe._ir.validation import ValidationCheck
from conjframe._plan import polars_udf
from conjframe._plan.aggregation import Aggregation
from conjframe._plan.batch import Batch
from conjframe._plan.group_validation import (
    VIOLATION_INDEX,
    build_group_validation,
    encode_violations,
)
from conjframe._plan.inputs import InputSpec, PosteriorColumn
from conjframe._plan.polars_udf import RESULT_COLUMN, ResolvedColumn, ResolvedColumns, select_column
from conjframe._plan.tracing import trace_transform
from conjframe._plan.transform import ROWS_PER_BLOCK, TEMPORARY_PREFIX
from conjframe._runtime.group_index import ContiguousGroups
from conjframe._runtime.threads import map_parallel
from conjframe.exceptions import DataError

_ROW_PREFIX = f"{TEMPORARY_PREFIX}row "
_POSTERIOR = f"{TEMPORARY_PREFIX}posterior"
_TWO_PASS = f"{TEMPORARY_PREFIX}two passes"

type _ListAggregator = Callable[[pl.DataFrame, ContiguousGroups], pl.DataFrame]
type _Substitutions = Mapping[ExpressionNode, pl.Expr]


def build_group_by(
    aggregation: Aggregation,
    rows: pl.LazyFrame,
    columns: ResolvedColumns,
    keys: Mapping[str, Any],
    in_memory: bool,
) -> pl.LazyFrame:
    """Return the sorted keys and the aggregated columns. `keys` maps columns to names in errors."""
    if keys and aggregation.prefers_expressions:
        rows, names, checks, conversions = _prepare_natively(aggregation, rows, columns)
    else:
        (struct, names), checks = polars_udf.to_bound_struct(aggregation.prepare, columns), []
        struct = struct.struct.rename_fields([_ROW_PREFIX + name for name in names])
        rows = rows.with_columns(struct.alias(RESULT_COLUMN)).unnest(RESULT_COLUMN)
    nodes = aggregation.trace_aggregates(names)
    entries = {ExpressionNode("column", value=k): select_column(_ROW_PREFIX + k) for k in names}
    # An aggregate of columns that are imploded anyway is also faster in NumPy.
    imploded = _find_columns(filter(_needs_two_passes, nodes.values()))
    two_pass = {name: node for name, node in nodes.items() if _find_columns([node]) <= imploded}
    exprs = {k: to_polars_expression(v, entries) for k, v in nodes.items() if k not in two_pass}
    finalize, first = aggregation.build_finalize(nodes), next(iter(entries))
    if checks:
        violations = (to_polars_expression(check.violation, conversions) for check in checks)
        if_invalid = pl.when(reduce(operator.or_, violations))
        if in_memory and first.value in exprs and nodes[first.value] is first.sum():
            # Set the first summed column to NaN in invalid rows; a separate aggregate costs 10%.
            marked = if_invalid.then(math.nan).otherwise(entries[first])
            rows = rows.with_columns(marked.alias(_ROW_PREFIX + first.value))
            finalize = finalize.add_validation({}, lambda batch: _validate_sum(batch, first.value))
        else:
            key_inputs = {column: InputSpec(None, str(name)) for column, name in keys.items()}
            index = encode_violations(checks, key_inputs)[VIOLATION_INDEX]
            # Polars skips the branch if no row is invalid.
            codes = if_invalid.then(to_polars_expression(index, conversions).cast(pl.UInt8))
            rows = rows.with_columns(codes.alias(VIOLATION_INDEX))
            validation = build_group_validation(checks, key_inputs)
            finalize = finalize.add_validation(validation.inputs, validation.compute)
            exprs[VIOLATION_INDEX] = pl.col(VIOLATION_INDEX).max()
    exprs |= {_TWO_PASS: _aggregate_imploded(two_pass)} if two_pass else {}
    if keys:
        groups = rows.group_by(*keys).agg(**exprs).sort(*keys, nulls_last=True)
    else:
        groups = rows.select(pl.len().alias(RESULT_COLUMN), **exprs).filter(
            pl.col(RESULT_COLUMN) > 0
        )
    groups = groups.unnest(_TWO_PASS) if two_pass else groups
    inputs = {
        name: ResolvedColumn(select_column(name), pl.Null()) for name in finalize.column_inputs
    }
    struct = polars_udf.to_bound_struct(finalize, inputs)[0].alias(RESULT_COLUMN)
    return groups.with_columns(struct).select(*keys, RESULT_COLUMN).unnest(RESULT_COLUMN)


def _prepare_natively(
    aggregation: Aggregation, rows: pl.LazyFrame, columns: ResolvedColumns
) -> tuple[pl.LazyFrame, list[str], list[ValidationCheck], _Substitutions]:
    """Trace `prepare`. Return the rows, its output names, its checks and the converted inputs."""

    def is_conversion(node: ExpressionNode) -> bool:
        return node.op in ("float", "nan as null")

    inputs = {name: TypedNode(from_polars(expr), dtype) for name, (expr, dtype) in columns.items()}
    outputs, checks = trace_transform(aggregation.prepare, inputs)
    # Polars would otherwise convert an input again at each of its uses.
    nodes = sort_topologically([*outputs.values(), *(c.violation for c in checks)], is_conversion)
    names = {x: f"{TEMPORARY_PREFIX}float {i}" for i, x in enumerate(filter(is_conversion, nodes))}
    conversions = {node: select_column(name) for node, name in names.items()}
    rows = rows.with_columns(**{name: to_polars_expression(node) for node, name in names.items()})
    exprs = {_ROW_PREFIX + k: to_polars_expression(v, conversions) for k, v in outputs.items()}
    return rows.with_columns(**exprs), list(outputs), checks, conversions


def _validate_sum(batch: Batch, name: str) -> None:
    """Raise without details. The caller reruns the rows to report an invalid one, if any."""
    if batch.row_count and batch.columns[name].is_nan().any():
        raise DataError(f"The sum of a group's {name} is not a number. Use a larger unit.")


def aggregate_struct(aggregation: Aggregation, struct: pl.Expr, dtype: pl.Struct) -> pl.Expr:
    """Return an aggregating expression that merges the rows of a posterior struct."""
    inputs = aggregation.prepare.column_inputs
    specs = {name: spec for name, spec in inputs.items() if not isinstance(spec, PosteriorColumn)}
    others = [polars_udf.to_input_expression(spec).alias(name) for name, spec in specs.items()]

    def merge_groups(rows: pl.DataFrame, groups: ContiguousGroups) -> pl.DataFrame:
        fields = rows.get_column(_POSTERIOR).struct.unnest() if others else rows
        columns = {k: rows[k] if k in specs else fields[spec.value] for k, spec in inputs.items()}
        return aggregate_by_group(aggregation, columns, groups)

    empty: Any = (
        {_POSTERIOR: dtype, **dict.fromkeys(specs, pl.Null)} if others else dtype.to_schema()
    )
    schema = merge_groups(pl.DataFrame(schema=empty), ContiguousGroups(np.empty(0, np.intp))).schema
    struct = pl.struct(struct.alias(_POSTERIOR), *others) if others else struct
    return _build_list_udf(struct, merge_groups, schema)


def _find_columns(roots: Iterable[ExpressionNode]) -> set[str]:
    return {node.value for node in sort_topologically(roots) if node.op == "column"}


def _needs_two_passes(root: ExpressionNode) -> bool:
    """Polars is slow at nested aggregates, and its one-pass covariance loses precision."""
    outer = [node for node in sort_topologically([root]) if node.op in AGGREGATES]
    inner = sort_topologically(arg for node in outer for arg in node.args)
    return any(node.op == "cov" for node in outer) or any(node.op in AGGREGATES for node in inner)


def _aggregate_imploded(nodes: Nodes) -> pl.Expr:
    def merge_groups(rows: pl.DataFrame, groups: ContiguousGroups) -> pl.DataFrame:
        return to_frame(evaluate_aggregates(nodes, rows.to_dict(), groups), groups.group_count)

    names = sorted(_find_columns(nodes.values()))
    struct = pl.struct(select_column(_ROW_PREFIX + name).alias(name) for name in names)
    return _build_list_udf(struct, merge_groups, dict.fromkeys(nodes, pl.Float64()))


def _build_list_udf(struct: pl.Expr, merge: _ListAggregator, schema: Mapping[str, Any]) -> pl.Expr:
    """Return an aggregation in Python, which Polars calls once for many groups."""

    def merge_batch(lists: pl.Series) -> pl.Series:
        rows = lists.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
        sizes = lists.list.len().fill_null(0).to_numpy().astype(np.intp)
        starts = np.append(0, sizes.cumsum())
        edges = np.unique(starts.searchsorted(np.arange(0, rows.height + 1, ROWS_PER_BLOCK)))

        def merge_block(bounds: tuple[int, int]) -> pl.DataFrame:
            first, last = bounds
            block = rows.slice(starts[first], starts[last] - starts[first])
            return merge(block, ContiguousGroups(sizes[first:last]))

        blocks = pairwise([*edges.tolist(), len(sizes)])
        return pl.concat(map_parallel(merge_block, blocks)).to_struct(lists.name)

    return struct.implode().map_batches(merge_batch, pl.Struct(schema), is_elementwise=True)
