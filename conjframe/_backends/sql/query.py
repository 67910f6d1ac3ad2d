"""Compilation of nodes to layers of Narwhals projections, with common subexpressions as columns."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

import narwhals as nw

from conjframe._backends.sql.engine import Engine
from conjframe._backends.sql.lowering import lower_nodes, rewrite_nodes
from conjframe._ir.nodes import AGGREGATES, NULL, ExpressionNode, sort_topologically
from conjframe._ir.to_polars import OPERATORS

#: A shared subexpression with at most this many operations is repeated, to save a projection.
_MAX_REPEATED_SIZE = 2
#: A larger subexpression becomes a column even if it is used once, since parsers limit the depth.
_MAX_INLINED_SIZE = 60
#: An optimization fence follows a column that would have more operations if fully inlined.
_MAX_UNFENCED_SIZE = 200

type _ColumnNames = Mapping[ExpressionNode, str]


def reference_column(name: str) -> ExpressionNode:
    return ExpressionNode("column", value=name)


_OPERATIONS: dict[str, Callable[..., nw.Expr]] = {
    **OPERATORS,
    "not_equal": operator.ne,
    "coalesce": nw.coalesce,
    "to datetime": lambda x: x.cast(nw.Datetime),
    "double": lambda x: x.cast(nw.Float64),
    "count": lambda x: x.count(),
    "cov": lambda x, y: nw.cov(x, y, ddof=0),
}


@dataclass(frozen=True)
class Query:
    """A frame whose column names need no quoting, and a generator of further such names."""

    engine: Engine
    frame: nw.LazyFrame[Any]
    unused_names: Iterator[str]
    #: The name of the operation, for error messages.
    operation: str

    @property
    def native(self) -> Any:
        return self.frame.to_native()

    def wrap_native(self, native: Any) -> Self:
        return replace(self, frame=nw.from_native(native))

    def compute_columns(
        self, nodes: Iterable[ExpressionNode], keys: Sequence[ExpressionNode] = ()
    ) -> tuple[Self, list[str]]:
        """Return a query with `nodes` as columns, and their names. Other columns may be dropped.

        Aggregates are windows over `keys`.
        """
        nodes = list(nodes)
        roots = lower_nodes([*nodes, *keys])
        roots = roots if keys else rewrite_nodes(roots, {}, _to_table_aggregate)
        query, names = self._project_layers(roots, roots[len(nodes) :])
        return query, names[: len(nodes)]

    def aggregate_groups(
        self, keys: Sequence[ExpressionNode], nodes: Iterable[ExpressionNode]
    ) -> tuple[Self, list[str], list[ExpressionNode]]:
        """Return a query with one row per group, its key names, and `nodes` in terms of it."""
        nodes = list(nodes)
        aggregates = list(filter(_is_aggregate, sort_topologically(nodes, _is_aggregate)))
        args = [arg for node in aggregates for arg in node.args]
        rows, names = self.compute_columns([*keys, *args], keys)
        key_names, arg_names = names[: len(keys)], dict(zip(args, names[len(keys) :], strict=True))
        outputs = {node: next(self.unused_names) for node in aggregates}
        exprs = {name: _convert_aggregate(node, arg_names) for node, name in outputs.items()}
        size = next(self.unused_names)
        if key_names:
            frame = rows.frame.group_by(list(dict.fromkeys(key_names))).agg(**exprs)
        else:
            frame = rows.frame.select(nw.len().alias(size), **exprs).filter(nw.col(size) > 0)
        columns = {x: _cast_count(x, reference_column(name)) for x, name in outputs.items()}
        return replace(self, frame=frame), key_names, rewrite_nodes(nodes, columns)

    def add_optimization_fence(self) -> Self:
        if not self.engine.writes_sql:
            return self
        return self.wrap_native(self.engine.add_optimization_fence(self.native))

    def count_distinct_rows(self, names: Sequence[str], count_name: str) -> Self:
        return replace(self, frame=self.frame.group_by(names).agg(nw.len().alias(count_name)))

    def _project_layers(
        self, roots: Sequence[ExpressionNode], keys: Sequence[ExpressionNode]
    ) -> tuple[Self, list[str]]:
        if self.engine.is_distributed and (aggregates := _find_innermost_table_aggregates(roots)):
            # A cross join avoids a window over the whole table, which would use one partition.
            totals, _, nodes = self.aggregate_groups([], [node.args[0] for node in aggregates])
            query = replace(self, frame=self.frame.join(totals.frame, how="cross"))
            joined = dict(zip(aggregates, lower_nodes(nodes), strict=True))
            return query._project_layers(rewrite_nodes(roots, joined), rewrite_nodes(keys, joined))
        depths = _assign_layers(roots, keys, self.engine.functions)
        names = {node: node.value for node in sort_topologically(roots) if node.op == "column"}
        query, sizes = self, dict.fromkeys(names, 1)
        for depth in range(1, max(depths.values(), default=0) + 1):
            layer = {node: next(self.unused_names) for node in depths if depths[node] == depth}
            remaining = sort_topologically(roots, (names | layer).__contains__)
            retained = [names[node] for node in remaining if node in names]
            query = query._project_layer(retained, layer, names, keys)
            names |= layer
            if _measure_inlined_size(layer, sizes) > _MAX_UNFENCED_SIZE:
                query, sizes = query.add_optimization_fence(), dict.fromkeys(names, 1)
        return query, [names[root] for root in roots]

    def _project_layer(
        self,
        retained: list[str],
        layer: _ColumnNames,
        names: _ColumnNames,
        keys: Sequence[ExpressionNode],
    ) -> Self:
        engine, query = self.engine, self
        if calls := {name: node for node, name in layer.items() if node.op in engine.functions}:
            frame = self.native
            columns = {name: engine.get_column(frame, name) for name in self.frame.columns}
            for name, node in calls.items():
                options = [] if node.value is None else [node.value]
                args = (columns[names[arg]] for arg in node.args)
                columns[name] = engine.functions[node.op](*args, *options)
            query = self.wrap_native(engine.select_columns(frame, columns))
        nodes = {name: node for node, name in layer.items() if name not in calls}
        exprs = {name: _to_narwhals(x, names, keys, engine.writes_sql) for name, x in nodes.items()}
        if not exprs:
            return query
        if retained:
            return replace(self, frame=query.frame.select(*retained, *calls, **exprs))
        # A select of only constants and aggregates would return a single row.
        return replace(self, frame=query.frame.with_columns(**exprs).select(*layer.values()))


def _is_aggregate(node: ExpressionNode) -> bool:
    return node.op in AGGREGATES


def _convert_aggregate(node: ExpressionNode, names: _ColumnNames) -> nw.Expr:
    return _OPERATIONS[node.op](*(nw.col(names[arg]) for arg in node.args))


def _cast_count(aggregate: ExpressionNode, result: ExpressionNode) -> ExpressionNode:
    return ExpressionNode("double", result) if aggregate.op == "count" else result


def _to_table_aggregate(node: ExpressionNode) -> ExpressionNode:
    if node.op == "table aggregate":
        return node.args[0]  # The rewrite is bottom-up, so this is already a table aggregate.
    return node.to_table_aggregate() if _is_aggregate(node) else node


def _find_innermost_table_aggregates(roots: Sequence[ExpressionNode]) -> list[ExpressionNode]:
    nodes = [node for node in sort_topologically(roots) if node.op == "table aggregate"]
    nested_ops = ((node, {x.op for x in sort_topologically(node.args)}) for node in nodes)
    return [node for node, ops in nested_ops if "table aggregate" not in ops]


def _measure_inlined_size(layer: _ColumnNames, sizes: dict[ExpressionNode, int]) -> int:
    """Return the largest size of a node in `layer` with all columns inlined. Update `sizes`."""
    for node in sort_topologically(layer, sizes.__contains__):
        if node not in sizes:
            sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
    return max(sizes[node] for node in layer)


def _get_operands(node: ExpressionNode) -> tuple[ExpressionNode, ...]:
    return node.args[0].args if node.op == "table aggregate" else node.args


def _assign_layers(
    roots: Sequence[ExpressionNode], keys: Sequence[ExpressionNode], functions: Mapping[str, Any]
) -> dict[ExpressionNode, int]:
    """Map each node that becomes a column to the depth of the projection that computes it."""
    nodes = sort_topologically(roots, get_children=_get_operands)
    use_counts = Counter(arg for node in nodes for arg in _get_operands(node))
    calls = [x for x in nodes if x.op in functions or x.op == "table aggregate" or _is_aggregate(x)]
    columns = {*roots, *calls, *(arg for node in calls for arg in _get_operands(node))}
    depths: dict[ExpressionNode, int] = {}
    # The depth of the last projection that each node depends on.
    min_depths: dict[ExpressionNode, int] = {}
    sizes: dict[ExpressionNode, int] = {}
    for node in sort_topologically([*keys, *roots], get_children=_get_operands):
        dependencies = [*_get_operands(node), *(keys if _is_aggregate(node) else ())]
        min_depths[node] = max((min_depths[x] for x in dependencies), default=0)
        sizes[node] = bool(node.args) + sum(sizes[arg] for arg in _get_operands(node))
        if node.op == "concat":
            # Inline a message in its CASE branch, or it would be formatted for every row.
            sizes[node] = 0
        max_size = _MAX_REPEATED_SIZE if use_counts[node] > 1 else _MAX_INLINED_SIZE
        if node.op != "column" and (node in columns or sizes[node] > max_size):
            depths[node] = min_depths[node] + 1
            min_depths[node], sizes[node] = depths[node], 0
    return depths


def _to_narwhals(
    root: ExpressionNode, names: _ColumnNames, keys: Sequence[ExpressionNode], writes_sql: bool
) -> nw.Expr:
    def to_expr(node: ExpressionNode) -> nw.Expr:
        if isinstance(node.value, datetime) and node.value.tzinfo is None:
            # Spark would interpret a naive datetime literal in the driver's time zone.
            return nw.lit(node.value.isoformat(" ")).cast(nw.Datetime)
        if node.is_constant:
            return nw.lit(node.value, nw.Float64 if node is NULL else None)
        if node in names:
            return nw.col(names[node])
        if node.op == "where":
            return build_case(node)
        if node.op == "concat":
            parts = (
                to_expr(x) if x.is_constant or x.op == "concat" else to_text(x).fill_null("null")
                for x in node.args
            )
            return nw.concat_str(parts, ignore_nulls=True)
        if node.op == "text":
            return to_text(node.args[0])
        if node.op == "table aggregate" or _is_aggregate(node):
            aggregate, partition = (
                (node.args[0], ()) if node.op == "table aggregate" else (node, keys)
            )
            expr = _convert_aggregate(aggregate, names)
            expr = expr.over([*dict.fromkeys(names[k] for k in partition)]) if partition else expr
            return expr.cast(nw.Float64) if aggregate.op == "count" else expr
        return _OPERATIONS[node.op](*map(to_expr, node.args))

    def build_case(node: ExpressionNode) -> nw.Expr:
        """Flatten nested `where` nodes into one CASE, which engines evaluate faster."""
        chain: Any = nw
        while node.op == "where" and (chain is nw or node not in names):
            condition, then, node = node.args
            if then is NULL:
                # Use the implicit ELSE, since a null literal may not match the other branch's type.
                condition, then, node = ~condition, node, NULL
            chain = chain.when(to_expr(condition)).then(to_typed_expr(then))
        expr: nw.Expr = chain if node is NULL else chain.otherwise(to_typed_expr(node))
        return expr

    def to_text(node: ExpressionNode) -> nw.Expr:
        # Ibis treats enum and CHAR(n) columns as strings, and would omit a cast.
        expr = to_expr(node)
        return nw.concat_str(expr, nw.lit("")) if writes_sql else expr.cast(nw.String)

    def to_typed_expr(node: ExpressionNode) -> nw.Expr:
        # A numeric literal in SQL text is a decimal, unless it is combined with a float.
        needs_cast = writes_sql and node.is_constant and isinstance(node.value, float)
        return nw.lit(repr(node.value)).cast(nw.Float64) if needs_cast else to_expr(node)

    return to_typed_expr(root)
