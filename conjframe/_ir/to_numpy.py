"""Evaluation of aggregate expressions in NumPy, over a group index."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from conjframe._core.arrays import Array, is_uniform, select_where
from conjframe._ir.nodes import AGGREGATES, ExpressionNode, Nodes, sort_topologically
from conjframe._runtime.group_index import GroupIndex


def is_per_row(root: ExpressionNode) -> bool:
    """Return whether `root` reads a column outside any aggregate."""
    nodes = sort_topologically([root], lambda node: node.op in AGGREGATES)
    return any(node.op == "column" for node in nodes)


def evaluate_nodes(roots: Nodes, columns: Mapping[str, pl.Series], groups: GroupIndex) -> Any:
    """Return each root's value by name: one per group, or one per row if `is_per_row`.

    Missing values in `columns` must be null, not NaN.
    """

    def is_column_sum(node: ExpressionNode) -> bool:
        is_sum = node.op == "sum" and node.args[0].op == "column"
        return is_sum and not columns[node.args[0].value].has_nulls()

    order = sort_topologically(roots.values(), is_column_sum)
    last_use = {arg: node for node in order if not is_column_sum(node) for arg in node.args}
    last_use |= {root: root for root in roots.values()}
    aggregator, values, per_row = _Aggregator(groups), dict[ExpressionNode, Any](), set()
    for node in order:
        if is_column_sum(node):
            values[node] = groups.sum_series(columns[node.args[0].value])
            continue
        operands = [values[arg] for arg in node.args]
        if node.op == "column":
            series = columns[node.value]
            values[node] = series.to_numpy() if series.dtype == pl.Float64 else series
            per_row.add(node)
        elif node.is_constant:
            values[node] = np.nan if node.value is None else node.value
        elif node.op in AGGREGATES:
            values[node] = getattr(aggregator, node.op)(*operands)
        else:
            if per_row.intersection(node.args):
                per_row.add(node)
                operands = [
                    value if arg in per_row or arg.is_constant else groups.broadcast_to_rows(value)
                    for arg, value in zip(node.args, operands, strict=True)
                ]
            values[node] = (_FUNCTIONS.get(node.op) or getattr(np, node.op))(*operands)
        for arg in {arg for arg in node.args if last_use[arg] is node}:
            del values[arg]
    return {name: values[root] for name, root in roots.items()}


def _has_nan(values: Array) -> bool:
    return bool(values.size and np.isnan(values.min()))


def _coalesce_values(first: Any, *others: Any) -> Any:
    return select_where(~np.isnan(first), first, _coalesce_values(*others)) if others else first


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "coalesce": _coalesce_values,
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
}


class _Aggregator:
    """One method per name in `AGGREGATES`. They skip NaN, as SQL aggregates skip null."""

    def __init__(self, groups: GroupIndex) -> None:
        self._groups = groups
        #: `_centre_values` by array id. The entry keeps its array alive, so the id stays unique.
        self._centred: dict[int, tuple[Array, Array, Array, Array]] = {}

    def sum(self, values: Array) -> Any:
        values = np.where(np.isnan(values), 0.0, values) if _has_nan(values) else values
        return self._groups.reduce_groups(np.add, values, 0.0)

    def count(self, values: Array) -> Any:
        if _has_nan(values):
            return self._groups.reduce_groups(np.add, 1.0 - np.isnan(values), 0.0)
        return self._groups.sizes.astype(np.float64)

    def min(self, values: Any) -> Any:
        return self._find_extremes(values, np.minimum, np.fmin, pl.Expr.min)

    def max(self, values: Any) -> Any:
        return self._find_extremes(values, np.maximum, np.fmax, pl.Expr.max)

    def _find_extremes(self, values: Any, ufunc: np.ufunc, nan_ufunc: np.ufunc, method: Any) -> Any:
        groups = self._groups
        if isinstance(values, pl.Series):
            return self._find_typed_extremes(values, ufunc, method)
        if is_uniform(values):
            extremes = np.broadcast_to(values[0], groups.group_count)
        elif not values.size or _has_nan(values):
            return groups.reduce_groups(nan_ufunc, values, np.nan)
        else:
            # `ufunc` has faster inner loops than `nan_ufunc`.
            extremes = groups.reduce_groups(
                ufunc, values, np.inf if ufunc is np.minimum else -np.inf
            )
        return np.where(groups.sizes > 0, extremes, np.nan) if groups.has_empty_groups else extremes

    def _find_typed_extremes(self, values: pl.Series, ufunc: np.ufunc, method: Any) -> pl.Series:
        groups, physical = self._groups, values.to_physical()
        is_integer = physical.dtype in (pl.Int32, pl.Int64)
        if is_integer and not (values.has_nulls() or groups.has_empty_groups):
            limits = np.iinfo((integers := physical.to_numpy()).dtype)
            identity = limits.max if ufunc is np.minimum else limits.min
            return pl.Series(groups.reduce_groups(ufunc, integers, identity)).cast(values.dtype)
        rows = pl.DataFrame({"group": groups.indices, "value": values})
        extremes = rows.group_by("group").agg(method(pl.col("value")))
        positions = pl.Series(dtype=pl.Int64).clear(groups.group_count)
        return extremes["value"].gather(
            positions.scatter(extremes["group"], np.arange(len(extremes)))
        )

    def mean(self, values: Array) -> Array:
        return self._centre_values(values)[0]

    def var(self, values: Array) -> Any:
        return self.cov(values, values)

    def cov(self, x: Array, y: Array) -> Any:
        (_, left, count), (_, right, _) = self._centre_values(x), self._centre_values(y)
        return self._groups.reduce_groups(np.add, left * right, 0.0) / count

    def _centre_values(self, values: Array) -> tuple[Array, Array, Array]:
        """Return the group means, the deviations (0 where missing) and the group counts."""
        if id(values) not in self._centred:
            count, broadcast = self.count(values), self._groups.broadcast_to_rows
            deviations = values - broadcast(mean := self.sum(values) / count)
            # A second pass corrects the rounding error of the first (Björck's correction).
            deviations -= broadcast(correction := self.sum(deviations) / count)
            if count.sum() < values.size:
                deviations[np.isnan(values)] = 0
            self._centred[id(values)] = values, mean + correction, deviations, count
        return self._centred[id(values)][1:]
