"""Aggregations, windows and upserts on in-memory columns, in NumPy."""

import numpy as np
import polars as pl

from conjframe._backends.eager import execute_transform, to_frame
from conjframe._core.arrays import Array, is_uniform
from conjframe._ir.nodes import Nodes
from conjframe._ir.to_numpy import evaluate_nodes, is_per_row
from conjframe._plan.aggregation import DISCARD_APPENDED, IS_APPENDED, Aggregation, Upsert, Window
from conjframe._plan.batch import Batch
from conjframe._plan.inputs import BoundInput, create_column_inputs, get_column_name
from conjframe._plan.polars_udf import ResolvedColumns
from conjframe._plan.transform import Outputs, SeriesByName, Transform, broadcast_series, to_series
from conjframe._runtime.group_index import (
    GroupIndex,
    SortedGroups,
    factorize_keys,
    find_dense_range,
)
from conjframe._runtime.threads import run_parallel

_ROW_THRESHOLD, _GROUP_THRESHOLD = 200_000, 20_000


def is_numpy_faster(aggregation: Aggregation, rows: pl.DataFrame, keys: ResolvedColumns) -> bool:
    """Polars is faster on many rows, unless its hash table spills and the key can be an index."""
    if rows.height <= _ROW_THRESHOLD:
        return True
    # Vector statistics would materialize a column per level for all rows at once.
    if len(keys) != 1 or not aggregation.prefers_expressions:
        return False
    name = get_column_name(next(iter(keys.values())).expr)
    if name is None or not (key := rows.get_column(name)).dtype.is_integer() or key.has_nulls():
        return False
    # A sample excludes most keys without a full pass.
    sample = key.gather_every(len(key) // 500).cast(pl.Float64).to_numpy()
    return np.ptp(sample) >= _GROUP_THRESHOLD and find_dense_range([key]) is not None


def evaluate_aggregates(nodes: Nodes, rows: SeriesByName, groups: GroupIndex) -> SeriesByName:
    """Evaluate `nodes` on `rows`. A constant is a Series of one row, in and out."""
    columns = {name: broadcast_series(values, groups.row_count) for name, values in rows.items()}
    with np.errstate(all="ignore"):
        results = evaluate_nodes(nodes, columns, groups)
    return {name: to_series(name, values, keep_scalar=True) for name, values in results.items()}


def _finalize_groups(aggregation: Aggregation, results: SeriesByName, count: int) -> pl.DataFrame:
    return to_frame(execute_transform(aggregation.build_finalize(results), results, count), count)


def aggregate_by_group(
    plan: Aggregation, columns: SeriesByName, groups: GroupIndex
) -> pl.DataFrame:
    rows = execute_transform(plan.prepare, columns, groups.row_count)
    results = evaluate_aggregates(plan.trace_aggregates(rows), rows, groups)
    return _finalize_groups(plan, results, groups.group_count)


def aggregate_by_key(
    aggregation: Aggregation, columns: SeriesByName, keys: SeriesByName, row_count: int
) -> pl.DataFrame:
    """Return the sorted distinct `keys` and the aggregated columns."""
    groups, codes, key_range = factorize_keys([*keys.values()], row_count)
    if key_range is None:
        distinct = [values.alias(name).gather(codes) for name, values in keys.items()]
    else:
        distinct = [pl.Series(k, codes + key_range.start).cast(v.dtype) for k, v in keys.items()]
    result = pl.DataFrame(distinct + aggregate_by_group(aggregation, columns, groups).get_columns())
    return result.sort(*keys, nulls_last=True) if keys and key_range is None else result


def build_window_transform(window: Window) -> Transform:
    aggregation, prepare = window.aggregation, window.aggregation.prepare
    keys = {f"over {index}": BoundInput(key) for index, key in enumerate(window.keys.values())}

    def compute_window(batch: Batch) -> Outputs:
        groups = factorize_keys([batch.columns[name] for name in keys], batch.row_count).groups
        rows = execute_transform(prepare, batch.columns, batch.row_count)
        nodes = aggregation.trace_aggregates(rows)
        results = evaluate_aggregates(nodes, rows, groups)

        def broadcast_column(values: pl.Series) -> Array | pl.Series:
            if values.dtype != pl.Float64 or values.is_empty():
                return broadcast_series(values, groups.group_count).alias("").gather(groups.indices)
            if len(floats := values.to_numpy()) == 1 or is_uniform(floats):
                return batch.broadcast_constant(floats[0])
            return groups.broadcast_to_rows(floats)

        if not any(map(is_per_row, nodes.values())):
            finalize = aggregation.build_finalize(results)
            outputs = execute_transform(finalize, results, groups.group_count)
            return {name: broadcast_column(values) for name, values in outputs.items()}
        results = {
            name: values if is_per_row(nodes[name]) else to_series(name, broadcast_column(values))
            for name, values in results.items()
        }
        return _finalize_groups(aggregation, results, batch.row_count).to_dict()

    return Transform({**prepare.inputs, **keys}, compute_window, window.invalidates, True)


def execute_upsert(
    upsert: Upsert, columns: SeriesByName, keys: list[pl.Series], row_count: int
) -> tuple[pl.Series, pl.DataFrame]:
    """Return the first row of each key, in key order, and the aggregated columns."""
    plan = upsert.aggregation
    rows, groups = run_parallel(
        row_count,
        lambda: dict(execute_transform(plan.prepare, columns, row_count)),
        lambda: SortedGroups.from_keys(keys, row_count),
    )
    if rows.pop(DISCARD_APPENDED).max():
        row_count -= int(columns[IS_APPENDED].sum())
        rows = {name: values[:row_count] for name, values in rows.items()}
        groups = SortedGroups.from_keys([key[:row_count] for key in keys], row_count)
    nodes = {k: v for k, v in plan.trace_aggregates(rows).items() if k not in upsert.pairwise_names}
    entries = {k: broadcast_series(rows[k], row_count) for k in rows if k in upsert.pairwise_names}
    batch = Batch(create_column_inputs(entries), entries, row_count)
    pairwise, others = run_parallel(
        row_count,
        lambda: {k: to_series(k, v) for k, v in upsert.merge_pairwise(batch, groups).items()},
        lambda: evaluate_aggregates(nodes, rows, groups),
    )
    result = _finalize_groups(plan, pairwise | others, groups.group_count)
    return pl.Series(groups.first_rows), result
