"""Classification of Polars dtypes."""

import polars as pl

from conjframe.exceptions import InputTypeError

TICKS_PER_SECOND = {"ns": 10**9, "us": 10**6, "ms": 10**3}


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_numeric_like(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Null)


def is_calendar(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Date | pl.Datetime)


def replace_nan_with_null[V: (pl.Expr, pl.Series)](values: V, dtype: pl.DataType) -> V:
    return values.fill_nan(None) if dtype.is_float() else values


def _classify_dtype(dtype: pl.DataType) -> object:
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    return "text" if is_text(dtype) else "time" if is_calendar(dtype) else dtype.base_type()


def validate_comparable(name: str, left: pl.DataType, right: pl.DataType) -> None:
    """Raise unless the column `name` of two tables can be compared by value."""
    differ = _classify_dtype(left) != _classify_dtype(right) or (left.is_nested() and left != right)
    if differ and pl.Null not in (left, right):
        raise InputTypeError(
            f"Column {name!r} is {left} in one table but {right} in the other. "
            "Cast one to match the other."
        )
