"""Arithmetic on both Polars expressions and NumPy arrays, so that each baseline is written once.

A matrix is a list of rows, and each entry is a column of the table.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

#: A Polars expression, a NumPy array or a number.
Value = Any
Values = dict[str, Value]
Matrix = list[list[Value]]


class Columns:
    """Access to a table's columns by item or attribute."""

    def __init__(self, get_column: Callable[[str], Value]) -> None:
        self.get_column = get_column

    def __getitem__(self, name: str) -> Value:
        return self.get_column(name)

    __getattr__ = __getitem__

    def override_columns(self, values: Mapping[str, Value]) -> Columns:
        return Columns(lambda name: values[name] if name in values else self[name])

    def select_prefix(self, prefix: str) -> Columns:
        return Columns(lambda name: self[prefix + name])

    def get_vector(self, name: str, labels: Iterable[str]) -> list[Value]:
        return [self[f"{name}__{label}"] for label in labels]

    def get_matrix(self, name: str, size: int = 2) -> Matrix:
        return build_matrix(size, lambda i, j: self[f"{name}_{min(i, j)}{max(i, j)}"])


Formula = Callable[[Columns], Values]


def _dispatch_on_type(
    polars_function: Callable[..., Value], numpy_function: Callable[..., Value]
) -> Any:
    return lambda x, *arguments: (polars_function if isinstance(x, pl.Expr) else numpy_function)(
        x, *arguments
    )


log, log1p, exp, sqrt, cos, sin = (
    _dispatch_on_type(getattr(pl.Expr, name), getattr(np, name))
    for name in ("log", "log1p", "exp", "sqrt", "cos", "sin")
)
arctan2 = _dispatch_on_type(pl.arctan2, np.arctan2)
maximum = _dispatch_on_type(pl.Expr.clip, np.maximum)
minimum = _dispatch_on_type(lambda x, upper: x.clip(None, upper), np.minimum)
select_where = _dispatch_on_type(
    lambda condition, if_true, if_false: pl.when(condition).then(if_true).otherwise(if_false),
    np.where,
)
to_float = _dispatch_on_type(lambda x: x.cast(pl.Float64), lambda x: np.asarray(x, np.float64)[()])
is_present = _dispatch_on_type(pl.Expr.is_not_null, lambda x: x == x)
fill_missing = _dispatch_on_type(lambda x: x.fill_null(0), lambda x: np.where(x == x, x, 0))


def is_constant(x: Value, value: float) -> bool:
    return isinstance(x, int | float) and x == value


def apply_weight(weight: Value, x: Value) -> Value:
    return x if is_constant(weight, 1) else weight * x


def sum_terms(terms: Iterable[Value]) -> Value:
    return reduce(operator.add, [term for term in terms if not is_constant(term, 0)] or [0.0])


def compute_dot_product(left: Iterable[Value], right: Iterable[Value]) -> Value:
    return sum_terms(x * y for x, y in zip(left, right, strict=True))


def build_matrix(size: int, entry: Callable[[int, int], Value]) -> Matrix:
    return [[entry(i, j) for j in range(size)] for i in range(size)]


def flatten_symmetric(name: str, size: int, entry: Callable[[int, int], Value]) -> Values:
    """Return one column per upper-triangle entry of a symmetric matrix."""
    return {f"{name}_{i}{j}": entry(i, j) for i in range(size) for j in range(i, size)}


def label_values(name: str, labels: Iterable[str], values: Iterable[Value]) -> Values:
    pairs = zip(labels, values, strict=True)
    return {f"{name}__{label}" if label else name: value for label, value in pairs}


def compute_determinant(m: Matrix) -> Value:
    """Return the determinant. Like the next two functions, this requires a symmetric 2 by 2 `m`."""
    return m[0][0] * m[1][1] - m[0][1] * m[0][1]


def invert_matrix(m: Matrix) -> Matrix:
    scale = 1 / compute_determinant(m)
    off_diagonal = -m[0][1] * scale
    return [[m[1][1] * scale, off_diagonal], [off_diagonal, m[0][0] * scale]]


def compute_quadratic_form(m: Matrix, x: list[Value]) -> Value:
    return m[0][0] * x[0] * x[0] + 2 * m[0][1] * x[0] * x[1] + m[1][1] * x[1] * x[1]


def compute_cholesky(m: Matrix) -> Matrix:
    """Return the lower-triangular Cholesky factor. Row i has i + 1 entries."""
    lower: Matrix = []
    for i, row in enumerate(m):
        lower.append([])
        for j in range(i + 1):
            residual = row[j] - sum(lower[i][k] * lower[j][k] for k in range(j))
            lower[i].append(sqrt(residual) if i == j else residual / lower[j][j])
    return lower
