"""Expression nodes and traced arrays. Calling a NumPy formula on them builds its expression graph.

The graph is evaluated by NumPy, Polars or SQL. Null represents NaN in it, because Polars and SQL
order NaN above all numbers. A null condition is false.
"""

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from decimal import Decimal
from functools import partial, reduce
from numbers import Real
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI, sum_stirling_series

#: Delimits the index of a node that is formatted into a message.
_PLACEHOLDER_DELIMITER = "\0"
AGGREGATES = frozenset({"sum", "min", "max", "mean", "count", "var", "cov"})

_LOGICAL = {"bitwise_and", "bitwise_or", "invert"}
_CONDITIONS = _LOGICAL | {"less", "less_equal", "greater", "greater_equal", "equal", "isnan"}
_PRIMITIVES = _CONDITIONS | {
    *("add", "subtract", "multiply", "divide", "power", "negative", "absolute", "floor", "sqrt"),
    *("exp", "expm1", "log", "log1p", "sin", "cos", "arctan2"),
}
_MAX_FLOAT = float(np.finfo(np.float64).max)

_INTERNED_NODES: WeakValueDictionary[object, ExpressionNode] = WeakValueDictionary()
_INTERNING_LOCK = threading.RLock()
_FORMATTED_NODES: ContextVar[list[ExpressionNode]] = ContextVar("formatted_nodes")


class UntraceableError(Exception):
    """A formula requires concrete values, so it cannot be traced."""


class _Symbolic:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", (None,))[0]
        is_numeric_out = isinstance(out, np.ndarray) and out.dtype not in (np.object_, np.bool_)
        if method != "__call__" or options or is_numeric_out:
            raise UntraceableError(ufunc.__name__)
        result = _map_elements(lambda *nodes: _apply_ufunc(ufunc, nodes), *inputs)
        if isinstance(out, TracedArray):
            out.view(np.ndarray)[...] = result
        return result

    def __array_function__(self, function: Any, _types: Any, inputs: Any, options: Any) -> Any:
        if function is np.where:
            return _map_elements(where, *inputs)
        if fill := _FILL_FUNCTIONS.get(function):
            return _map_elements(lambda _: to_node(fill(*inputs[1:])), inputs[0])
        if function is np.stack:
            arrays = [to_traced_array(x).view(np.ndarray) for x in inputs[0]]
            return np.stack(arrays).view(TracedArray)
        if function in (np.shape, np.ndim):
            return function(np.asarray(inputs[0]))
        if function in _STRUCTURAL_FUNCTIONS:
            arrays = [x.view(np.ndarray) if isinstance(x, TracedArray) else x for x in inputs]
            return to_traced_array(function(*arrays, **options))
        raise UntraceableError(function.__name__)


class ExpressionNode(_Symbolic, NDArrayOperatorsMixin):
    """One value per row or group. Nodes are interned, so equal subexpressions are identical."""

    op: str
    args: tuple[ExpressionNode, ...]
    #: A constant, a backend's reference to a column, or an option of `op`.
    value: Any

    __hash__ = object.__hash__

    def __new__(cls, op: str, *args: ExpressionNode, value: Any = None) -> ExpressionNode:
        key = op, *map(id, args), type(value), id(value) if op == "expression" else value
        with _INTERNING_LOCK:
            if (node := _INTERNED_NODES.get(key)) is None:
                node = _INTERNED_NODES[key] = super().__new__(cls)
                node.op, node.args, node.value = op, args, value
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(ExpressionNode, self.op, value=self.value), self.args

    def __bool__(self) -> NoReturn:
        raise UntraceableError("conversion to bool")

    def __float__(self) -> NoReturn:
        raise UntraceableError("conversion to float")

    def __format__(self, _: str) -> str:
        if self.is_constant:
            return "null" if self.value is None else str(self.value)
        nodes = _FORMATTED_NODES.get([])
        nodes.append(self)
        return f"{_PLACEHOLDER_DELIMITER}{len(nodes) - 1}{_PLACEHOLDER_DELIMITER}"

    def __getattr__(self, name: str) -> Any:
        """Provide ufuncs such as `sqrt` as methods, which NumPy calls on an object array."""
        if name in _PRIMITIVES:
            return lambda: getattr(np, name)(self)
        raise AttributeError(name)

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def is_condition(self) -> bool:
        return self.op in _CONDITIONS or (self.is_constant and isinstance(self.value, bool))

    # Aggregates skip nulls. An empty sum is 0.

    def sum(self) -> ExpressionNode:
        return ExpressionNode("sum", self)

    def min(self) -> ExpressionNode:
        return ExpressionNode("min", self)

    def max(self) -> ExpressionNode:
        return ExpressionNode("max", self)

    def mean(self) -> ExpressionNode:
        return ExpressionNode("mean", self)

    def count(self) -> ExpressionNode:
        return ExpressionNode("count", self)

    def cov(self, other: ExpressionNode) -> ExpressionNode:
        """Return the population covariance (ddof=0)."""
        return ExpressionNode("var", self) if other is self else ExpressionNode("cov", self, other)

    def to_table_aggregate(self) -> ExpressionNode:
        """Return this aggregate over the whole table, broadcast to every row."""
        return ExpressionNode("table aggregate", self)

    def clip(self, low: ExpressionNode, high: ExpressionNode) -> ExpressionNode:
        return ExpressionNode("clip", self, low, high)

    def fill_null(self, other: Any) -> ExpressionNode:
        """Return this value, or `other` where it is null."""
        if self.is_constant:
            return to_node(other) if self.value is None else self
        return self if to_node(other) is NULL else ExpressionNode("coalesce", self, to_node(other))


type Nodes = Mapping[str, ExpressionNode]


class TracedArray(_Symbolic, np.ndarray[Any, Any]):  # type: ignore[misc, unused-ignore]
    """An array of nodes. Its last axis has length 1 and represents all rows."""

    def __getitem__(self, index: Any) -> Any:
        """Ignore a traced mask, so that the selected rows stay aligned with the others."""
        return self if isinstance(index, TracedArray) else super().__getitem__(index)

    def __setitem__(self, index: Any, values: Any) -> None:
        if isinstance(index, TracedArray):
            index, values = ..., np.where(index, values, self)
        self.view(np.ndarray)[index] = to_traced_array(values)

    def any(self, axis: Any = None) -> Any:  # type: ignore[override]
        """Reduce `axis`. If it is None, return whether a row may be true, to disable fast paths."""
        if axis is None:
            return not all(node is FALSE for node in self.flat)
        return self._reduce_first_axis(np.bitwise_or, axis)

    def all(self, axis: Any = None) -> Any:  # type: ignore[override]
        if axis is None:
            return all(node is TRUE for node in self.flat)
        return self._reduce_first_axis(np.bitwise_and, axis)

    def sum(self, axis: Any = None) -> Any:  # type: ignore[override]
        if axis is None:
            return self.item().sum().to_table_aggregate()
        return self._reduce_first_axis(np.add, axis)

    def cumsum(self, axis: Any = None) -> Any:  # type: ignore[override]
        """Sum each half recursively, so that the expression depth is logarithmic."""
        if axis != 0 or self.ndim < 2:
            raise UntraceableError("a cumulative sum")
        if (half := len(self) // 2) == 0:
            return self
        first, rest = self[:half].cumsum(0), self[half:].cumsum(0)
        return np.stack([*first, *(first[-1] + rest)])

    def _reduce_first_axis(self, ufunc: np.ufunc, axis: Any) -> Any:
        if axis != 0 or self.ndim < 2:
            raise UntraceableError("a reduction")
        arrays = list(self)
        while len(arrays) > 1:
            # Reduce pairwise: a linear chain could exceed the depth limit of a SQL parser.
            arrays = [reduce(ufunc, arrays[i : i + 2]) for i in range(0, len(arrays), 2)]
        return arrays[0]


def to_node(value: Any) -> ExpressionNode:
    if isinstance(value, ExpressionNode):
        return value
    if isinstance(value, complex):
        raise UntraceableError("a complex number")
    if isinstance(value, bool | np.bool_):
        value = bool(value)
    elif isinstance(value, Real | Decimal):
        value = None if math.isnan(value) else float(value)
    return ExpressionNode("constant", value=value)


NULL, TRUE, FALSE, _ZERO, _ONE = map(to_node, (None, True, False, 0.0, 1.0))


def to_traced_array(values: Any) -> Any:
    """Convert a node, a number or an array of either to a `TracedArray`."""
    return np.atleast_1d(np.asarray(_map_elements(to_node, values))).view(TracedArray)


def _map_elements(function: Callable[..., ExpressionNode], *inputs: Any) -> Any:
    arrays = [x for x in inputs if isinstance(x, np.ndarray)]
    if all(array.size == 1 for array in arrays):
        result = function(*(to_node(x.item() if isinstance(x, np.ndarray) else x) for x in inputs))
        if not (rank := max((array.ndim for array in arrays), default=0)):
            return result
        results = np.empty(1, object)
        results[0] = result
        return results.reshape((1,) * rank).view(TracedArray)
    broadcast = np.broadcast(*(np.asarray(x, dtype=object) for x in inputs))
    results = np.empty(broadcast.size, object)
    results[:] = [function(*map(to_node, elements)) for elements in broadcast]
    return results.reshape(broadcast.shape).view(TracedArray)


def where(condition: Any, then: Any, otherwise: Any = None) -> ExpressionNode:
    then, otherwise = to_node(then), to_node(otherwise)
    if condition.is_constant or then is otherwise:
        return to_node(then if condition.value else otherwise)
    if condition.op == "isnan" and condition.args[0] is otherwise:
        return to_node(otherwise).fill_null(then)
    return ExpressionNode("where", condition, then, otherwise)


def _apply_ufunc(ufunc: np.ufunc, nodes: tuple[ExpressionNode, ...]) -> ExpressionNode:
    name, left, right = ufunc.__name__, nodes[0], nodes[-1]
    if name == "isnan" and left.is_constant:
        return to_node(left is NULL)
    if all(node.is_constant for node in nodes):
        is_logical = name in _LOGICAL
        values = [bool(x.value) if is_logical else np.nan if x is NULL else x.value for x in nodes]
        with np.errstate(all="ignore"):
            return to_node(ufunc(*values))
    if ufunc in _DECOMPOSITIONS:
        return to_node(_DECOMPOSITIONS[ufunc](*nodes))
    if name not in _PRIMITIVES:
        raise UntraceableError(name)
    if name in ("bitwise_and", "bitwise_or"):
        absorbing = TRUE if name == "bitwise_or" else FALSE
        for operand, other in (left, right), (right, left):
            if operand.is_constant:
                return absorbing if bool(operand.value) == absorbing.value else other
    elif name != "invert":
        nodes = tuple(where(node, 1.0, 0.0) if node.is_condition else node for node in nodes)
        if (simplified := _simplify_ufunc(name, nodes[0], nodes[-1])) is not None:
            return simplified
    return ExpressionNode(name, *nodes)


def _simplify_ufunc(op: str, left: ExpressionNode, right: ExpressionNode) -> ExpressionNode | None:
    if left is NULL or right is NULL:
        return FALSE if op in _CONDITIONS else NULL
    if left.op == "float" and not left.value.is_float() and right.is_constant:
        # No integer satisfies these comparisons, and folding one saves a pass over the rows.
        bounds = {"greater": _MAX_FLOAT, "less": -_MAX_FLOAT}
        if bounds.get(op) == right.value:
            return FALSE
    identities = {"add": _ZERO, "subtract": _ZERO, "multiply": _ONE, "divide": _ONE, "power": _ONE}
    if identities.get(op) is right:
        return left
    return right if op in ("add", "multiply") and identities[op] is left else None


def _build_hypot(x: Any, y: Any) -> Any:
    scale = np.maximum(abs(x), abs(y))
    return where(scale == 0, 0.0, scale * np.sqrt((x / scale) ** 2 + (y / scale) ** 2))


def _build_log_gamma(x: Any) -> Any:
    """Build Stirling's series, evaluated at x + 10 and corrected by recurrence where x < 10."""
    small_x = where(x < 10, x)
    correction = np.log(reduce(np.multiply, (small_x + k for k in range(10)))).fill_null(0.0)
    z = (small_x + 10).fill_null(x)
    return (z - 0.5) * np.log(z) - z + LOG_SQRT_TWO_PI + sum_stirling_series(z) - correction


_DECOMPOSITIONS: dict[object, Callable[..., Any]] = {
    np.not_equal: lambda x, y: ~(x == y),
    np.maximum: lambda x, y: where(x >= y, x, where(x < y, y)),
    np.minimum: lambda x, y: where(x <= y, x, where(x > y, y)),
    np.fmax: lambda x, y: where(x < y, y, x.fill_null(y)),
    np.isfinite: lambda x: abs(x) <= _MAX_FLOAT,
    np.isinf: lambda x: abs(x) > _MAX_FLOAT,
    np.square: lambda x: x**2,
    np.reciprocal: lambda x: 1 / x,
    np.exp2: lambda x: np.exp(x * math.log(2)),
    np.hypot: _build_hypot,
    special.gammaln: _build_log_gamma,
    special.xlogy: lambda x, y: where(x == 0, 0.0, x * where(y == 0, -np.inf, np.log(y))),
}
_FILL_FUNCTIONS: dict[object, Callable[..., Any]] = {
    np.ones_like: lambda: 1.0,
    np.zeros_like: lambda: 0.0,
    np.full_like: lambda value: value,
}
_STRUCTURAL_FUNCTIONS = {np.einsum, np.broadcast_to, np.atleast_1d}


def sort_topologically(
    roots: Iterable[ExpressionNode],
    is_leaf: Callable[[ExpressionNode], bool] = lambda _: False,
    get_children: Callable[[ExpressionNode], Iterable[ExpressionNode]] = lambda node: node.args,
) -> list[ExpressionNode]:
    """Return each node that is reachable from `roots` once, after its children."""
    visited: dict[ExpressionNode, None] = {}

    def visit_node(node: ExpressionNode) -> None:
        if node not in visited:
            for child in () if is_leaf(node) else get_children(node):
                visit_node(child)
            visited[node] = None

    for root in roots:
        visit_node(root)
    return list(visited)


def split_message(format_message: Callable[[], str]) -> list[str | ExpressionNode]:
    """Split a message into its literal text and the nodes that are formatted into it."""
    nodes: list[ExpressionNode] = []
    with _FORMATTED_NODES.set(nodes):
        parts = format_message().split(_PLACEHOLDER_DELIMITER)
    return [nodes[int(part)] if index % 2 else part for index, part in enumerate(parts)]
