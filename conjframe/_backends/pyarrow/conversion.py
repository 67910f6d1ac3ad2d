"""Conversion of Arrow columns to Polars, which supports fewer types."""

import re

import polars as pl
import pyarrow as pa

from conjframe.exceptions import InputTypeError


def from_arrow(name: str, values: pa.Array | pa.ChunkedArray) -> pl.Series:
    try:
        return pl.Series(name, _cast_to_supported_type(values))
    except pa.ArrowException, pl.exceptions.PolarsError:
        raise InputTypeError(
            f"Column {name!r} has the unsupported type {values.type}. Cast it to a numeric, string "
            "or temporal type, or drop it."
        ) from None


def from_arrow_table(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame([*map(from_arrow, table.column_names, table.columns, strict=True)])


def _cast_to_supported_type(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Cast time zone offsets such as +05:30 and 256-bit decimals, which Polars does not support."""
    dtype = values.type
    if pa.types.is_timestamp(dtype) and re.fullmatch(r"[+-]\d\d:(?!00).+", dtype.tz or ""):
        return values.cast(pa.timestamp(dtype.unit, "UTC"))
    if pa.types.is_decimal256(dtype):
        return values.cast(pa.decimal128(38, min(dtype.scale, 18)))
    return values
