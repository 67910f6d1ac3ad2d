"""Concatenation of pandas tables. `pd.concat` alone makes ids floats and categories objects."""

from typing import Any

import pandas as pd
import polars as pl

from conjframe._backends.pandas.conversion import is_numpy_numeric, to_polars
from conjframe._backends.type_matching import format_lossy_cast, is_lossless, select_concat_type
from conjframe._plan.polars_udf import ResolvedColumn
from conjframe._schema.names import is_reserved
from conjframe.exceptions import DataError


def concat_frames(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    upper, lower = dict(first.items()), dict(second.items())
    for columns, others in (upper, lower), (lower, upper):
        columns.update({name: _to_nullable(columns[name]) for name in columns.keys() - others})
    for name in upper.keys() & lower.keys():
        if upper[name].dtype != lower[name].dtype and not is_reserved(str(name)):
            upper[name], lower[name] = _cast_to_common_dtype(str(name), upper[name], lower[name])
    return pd.concat([pd.DataFrame(x, copy=False) for x in (upper, lower)], ignore_index=True)


def restore_numpy_dtype(values: pd.Series[Any], dtype: Any) -> pd.Series[Any]:
    """Cast a column that `concat_frames` made nullable back to `dtype`, if it has no nulls."""
    was_numpy = is_numpy_numeric(dtype) and getattr(values.dtype, "numpy_dtype", None) is dtype
    return values.astype(dtype) if was_numpy and not values.hasnans else values


def _to_nullable(values: pd.Series[Any]) -> pd.Series[Any]:
    is_non_nullable = is_numpy_numeric(values.dtype) and values.dtype.kind != "f"
    return values.convert_dtypes() if is_non_nullable else values


def _cast_to_common_dtype(name: str, upper: Any, lower: Any) -> tuple[Any, Any]:
    original, is_blank = to_polars(lower), (upper.isna().all(), lower.isna().all())
    if select_concat_type(name, to_polars(upper).dtype, original.dtype, is_blank) == "lower":
        return _to_nullable(lower).iloc[:0].reindex(upper.index), _to_nullable(lower)
    if is_blank[1]:
        return _to_nullable(upper), _to_nullable(upper).iloc[:0].reindex(lower.index)
    if isinstance(dtype := upper.dtype, pd.CategoricalDtype):
        new = pd.Index(lower.dropna().unique().tolist()).difference(dtype.categories)
        upper, lower = upper.cat.add_categories(new), lower.astype(object)
    elif upper.dtype == object and original.dtype.is_temporal():
        upper = to_polars(upper).to_pandas().set_axis(upper.index)
    upper = _to_nullable(upper)
    try:
        cast = lower.astype(upper.dtype)
    except TypeError, ValueError, OverflowError:
        raise DataError(format_lossy_cast(name)) from None
    columns = (
        ResolvedColumn(pl.lit(series), series.dtype) for series in (original, to_polars(cast))
    )
    if not pl.select(is_lossless(name, *columns).all()).item():
        raise DataError(format_lossy_cast(name))
    return upper, cast
