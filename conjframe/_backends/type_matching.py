"""The dtype rules for combining two tables, in joins and in concatenation."""

from typing import Literal

import polars as pl

from conjframe._core.dtypes import is_text, validate_comparable
from conjframe._plan.polars_udf import ResolvedColumn
from conjframe._schema.names import is_reserved

_NANOSECONDS = {"day": 86_400 * 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def select_concat_type(
    name: str, upper: pl.DataType, lower: pl.DataType, is_blank: tuple[bool, bool] = (False, False)
) -> Literal["float", "upper", "lower"]:
    """Decide which dtype the column `name` has when two tables are concatenated.

    The upper table's applies, unless `is_blank` says that it has no values: a reader only guesses
    the dtype of such a column. Stored numbers are always Float64.
    """
    if is_reserved(name) and (upper.is_numeric() or lower.is_numeric()):
        return "float"
    if is_blank[1]:
        return "upper"
    if is_blank[0] or upper == pl.Null:
        return "lower"
    validate_comparable(name, upper, lower)
    return "upper"


def is_lossless(name: str, original: ResolvedColumn, cast: ResolvedColumn) -> pl.Expr:
    return pl.Expr.eq_missing(*to_comparable(name, cast, original))


def format_lossy_cast(name: str) -> str:
    return (
        f"Column {name!r} has a value in one table that its type in the other cannot hold. "
        "Cast it to one type in both the state and the batch."
    )


def to_comparable(
    name: str, left: ResolvedColumn, right: ResolvedColumn
) -> tuple[pl.Expr, pl.Expr]:
    """Return expressions that compare by value: 3.0 equals 3, and a category equals its text."""
    validate_comparable(name, left.dtype, right.dtype)
    left, right = left.replace_nan(), right.replace_nan()
    if pl.Null in (left.dtype, right.dtype) or left.dtype == right.dtype:
        dtype = right.dtype if left.dtype == pl.Null else left.dtype
        return left.expr.cast(dtype), right.expr.cast(dtype)
    return _to_exact_key(*left), _to_exact_key(*right)


def _to_exact_key(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if is_text(dtype):
        return values.cast(pl.String)
    if dtype.is_temporal():
        return (
            values.to_physical().cast(pl.Int128) * _NANOSECONDS[getattr(dtype, "time_unit", "day")]
        )
    is_integer = (
        values.floor() == values if dtype.is_float() or dtype.is_decimal() else pl.lit(True)
    )
    # The float matches 0.1 to its Decimal. The integer separates large ids that round alike.
    integers = pl.when(is_integer).then(values).cast(pl.Int128, strict=False)
    return pl.struct(rounded=values.cast(pl.Float64), integer=integers)
