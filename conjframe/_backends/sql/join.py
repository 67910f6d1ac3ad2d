"""A left join with null-safe keys, on queries."""

from collections.abc import Sequence

import narwhals as nw
import numpy as np
import polars as pl

from conjframe._backends.sql.query import Query, reference_column
from conjframe._core.dtypes import is_calendar
from conjframe._ir.nodes import ExpressionNode, to_node, where
from conjframe._ir.typed import TypedNode, TypedNodes


def to_join_keys(keys: Sequence[TypedNode], others: Sequence[TypedNode]) -> list[ExpressionNode]:
    """Return a non-null value and a null flag per key. A database hashes only plain equality."""
    nodes: list[ExpressionNode] = []
    for key, other in zip(keys, others, strict=True):
        # Seconds in a float cannot resolve nanoseconds, so those are matched as text.
        is_nanoseconds = key.dtype == other.dtype == pl.Datetime("ns")
        if key.dtype.is_numeric():
            value, default = key.nullable_node, ExpressionNode("constant", value=0)
        elif key.dtype in (pl.Boolean, pl.Duration) or (
            is_calendar(key.dtype) and not is_nanoseconds
        ):
            value, default = key.seconds_node, to_node(0)
        else:
            value, default = ExpressionNode("text", key.node), to_node("")
        nodes += value.fill_null(default), where(np.isnan(value), 1.0, 0.0)
    return nodes or [to_node(0)]


def join_queries(
    left: Query,
    left_keys: list[ExpressionNode],
    right: Query,
    right_keys: list[ExpressionNode],
    columns: TypedNodes,
) -> tuple[Query, TypedNodes]:
    """Return `left` with the `columns` of `right`, and those columns in terms of the result."""
    left, names = left.compute_columns([*left_keys, *map(reference_column, left.frame.columns)])
    right, sources = right.compute_columns([*right_keys, *(x.node for x in columns.values())])
    aliases, count = [next(left.unused_names) for _ in sources], len(left_keys)
    renamed = right.frame.select(**dict(zip(aliases, map(nw.col, sources), strict=True)))
    frame = left.frame.join(renamed, how="left", left_on=names[:count], right_on=aliases[:count])
    nodes = map(reference_column, aliases[count:])
    joined = {name: column._replace(node=next(nodes)) for name, column in columns.items()}
    return left.wrap_native(frame.to_native()), joined
