"""Conversion between expression nodes and Polars expressions."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from conjframe._ir.nodes import ExpressionNode, sort_topologically

_METHODS = "floor", "sqrt", "exp", "sin", "cos", "sum", "min", "max", "mean"
#: The operations that have the same syntax in Polars and Narwhals.
OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "invert": lambda condition: ~condition.fill_null(False),
    "isnan": operator.methodcaller("is_null"),
    "absolute": operator.methodcaller("abs"),
    "nan as null": operator.methodcaller("fill_nan", None),
    "var": operator.methodcaller("var", ddof=0),
    **{name: operator.methodcaller(name) for name in _METHODS},
}

_OPERATIONS: dict[str, Callable[..., pl.Expr]] = {
    **OPERATORS,
    "negative": operator.neg,
    "expm1": lambda x: (
        pl.when(x.abs() < 1).then(2 * (x / 2).sinh() * (x / 2).exp()).otherwise(x.exp() - 1)
    ),
    "log": pl.Expr.log,
    "log1p": pl.Expr.log1p,
    "where": lambda condition, then, otherwise: pl.when(condition).then(then).otherwise(otherwise),
    "coalesce": pl.coalesce,
    "clip": pl.Expr.clip,
    "count": lambda x: x.count().cast(pl.Float64),
    "cov": lambda x, y: pl.cov(x, y, ddof=0),
}


def from_polars(expr: pl.Expr) -> ExpressionNode:
    return ExpressionNode("expression", value=expr)


def to_polars_expression(
    root: ExpressionNode, converted: Mapping[ExpressionNode, pl.Expr] | None = None
) -> pl.Expr:
    """Convert `root`, reusing the expressions of the nodes in `converted`."""
    exprs = dict(converted or {})
    for node in sort_topologically([root], exprs.__contains__):
        if node not in exprs:
            exprs[node] = _convert_node(node, [exprs[arg] for arg in node.args])
    return exprs[root]


def _convert_node(node: ExpressionNode, args: list[pl.Expr]) -> pl.Expr:
    if node.op == "expression":
        expr: pl.Expr = node.value
        return expr
    if node.is_constant:
        return pl.lit(node.value, pl.Float64 if node.value is None else None)
    if node.op == "float":
        return (args[0].to_physical() if node.value == pl.Duration else args[0]).cast(pl.Float64)
    return _OPERATIONS[node.op](*args)
