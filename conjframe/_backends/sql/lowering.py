"""Lowering of nodes to operations that all engines support and that never raise.

A database raises where NumPy returns NaN or an infinity. The guard is on the argument rather than
around the operation, since an engine may evaluate a subexpression of a branch that is not taken.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from conjframe._ir.nodes import NULL, ExpressionNode, sort_topologically, to_node, where
from conjframe._ir.typed import TypedNode

# PostgreSQL raises when a result underflows, as well as when it overflows.
_MIN_EXPONENT, _MAX_EXPONENT = -700.0, 709.0
_MIN_SUBNORMAL = float(np.finfo(np.float64).smallest_subnormal)


def rewrite_nodes(
    roots: Sequence[ExpressionNode],
    replacements: dict[ExpressionNode, ExpressionNode],
    rule: Callable[[ExpressionNode], ExpressionNode] = lambda node: node,
) -> list[ExpressionNode]:
    """Rebuild `roots` bottom-up: substitute `replacements`, and apply `rule` to all other nodes."""
    new = dict(replacements)
    for node in sort_topologically(roots, replacements.__contains__):
        if node not in new:
            args = (new[arg] for arg in node.args)
            new[node] = rule(ExpressionNode(node.op, *args, value=node.value))
    return [new[root] for root in roots]


def lower_nodes(roots: Sequence[ExpressionNode]) -> list[ExpressionNode]:
    return rewrite_nodes(roots, {}, _lower_node)


def _lower_node(node: ExpressionNode) -> Any:
    if node.op == "float":
        return _lower_float(node.args[0], node.value)
    return _RULES[node.op](*node.args) if node.op in _RULES else node


def _lower_float(x: ExpressionNode, dtype: pl.DataType) -> Any:
    if dtype == pl.Boolean:
        return where(x, 1.0, where(np.isnan(x), None, 0.0))
    if isinstance(dtype, pl.Duration):
        return TypedNode(x, dtype).seconds_node * 1e6
    return ExpressionNode("double", x)


def _lower_divide(x: Any, y: Any) -> Any:
    """Return null where `y` is 0, or infinity if only `x` is constant, as in a flat prior's sd."""
    if y.is_constant:
        return NULL if y.value == 0 else ExpressionNode("divide", x, y)
    quotient = ExpressionNode("divide", x, where(ExpressionNode("not_equal", y, to_node(0)), y))
    return where(y == 0, x.value * np.inf, quotient) if x.is_constant else quotient


def _lower_log(x: Any) -> Any:
    return ExpressionNode("log", where(x > 0, x))


def _lower_exp(x: Any) -> Any:
    in_range = ExpressionNode("exp", where((x > _MIN_EXPONENT) & (x < _MAX_EXPONENT), x))
    return where(x <= _MIN_EXPONENT, 0.0, where(x >= _MAX_EXPONENT, np.inf, in_range))


def _lower_log1p(x: Any) -> Any:
    """Use Kahan's formula, in which the rounding error of 1 + x cancels."""
    rounded = 1 + x
    return where(rounded == 1, x, _lower_log(rounded) * _lower_divide(x, rounded - 1))


def _lower_expm1(x: Any) -> Any:
    rounded = _lower_exp(x)
    near_zero = where(rounded == 1, x, (rounded - 1) * _lower_divide(x, _lower_log(rounded)))
    return where(abs(x) < 1, near_zero, rounded - 1)


def _lower_power(x: Any, y: Any) -> Any:
    if y.is_constant and y.value == 2:
        return x * x
    at_zero = where(y > 0, 0.0, where(y < 0, np.inf))
    power = ExpressionNode("power", where(x > 0, x), y)
    return where(y == 0, 1.0, where(x == 0, at_zero, power))


def _lower_less(x: ExpressionNode, y: ExpressionNode) -> ExpressionNode:
    if y is to_node(_MIN_SUBNORMAL):
        return ExpressionNode("less_equal", x, to_node(0))
    return ExpressionNode("less", x, y)


_RULES: dict[str, Callable[..., Any]] = {
    "less": _lower_less,
    "divide": _lower_divide,
    "log": _lower_log,
    "exp": _lower_exp,
    "log1p": _lower_log1p,
    "expm1": _lower_expm1,
    "power": _lower_power,
    "negative": lambda x: 0.0 - x,
    "sin": lambda x: ExpressionNode("sin", where(np.isfinite(x), x)),
    "cos": lambda x: ExpressionNode("cos", where(np.isfinite(x), x)),
    "sqrt": lambda x: ExpressionNode("sqrt", where(x >= 0, x)),
    "clip": lambda x, low, high: where(x < low, low, where(x > high, high, x)),
}
