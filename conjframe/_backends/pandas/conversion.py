"""Column-wise conversion between pandas and Polars. Converting frames loses index and dtypes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from conjframe._backends.pyarrow.conversion import from_arrow
from conjframe._core.dtypes import is_text
from conjframe.exceptions import ArgumentError, InputTypeError


def to_polars(values: pd.Series[Any]) -> pl.Series:
    """Convert `values`. Types that Polars does not support, such as intervals, become strings."""
    if isinstance(dtype := values.dtype, pd.CategoricalDtype):
        codes = _to_nullable_codes(values.cat.codes.to_numpy())
        return to_polars(dtype.categories.to_series()).gather(codes)
    if isinstance(dtype, pd.SparseDtype):
        return to_polars(pd.Series(np.asarray(values)))
    if is_numpy_numeric(dtype):
        return pl.Series(values.to_numpy())
    if not isinstance(dtype, pd.IntervalDtype | pd.PeriodDtype):
        try:
            return from_arrow("", pa.array(values, from_pandas=True))
        except pa.ArrowException, OverflowError, TypeError:
            pass
        except UnicodeEncodeError as error:
            raise InputTypeError(
                f"Column {values.name!r} contains {error.object!r}, which is not valid Unicode. "
                "Read the file again with the correct encoding=."
            ) from None
    return pl.Series(pa.array(values.map(str, na_action="ignore"), pa.string(), from_pandas=True))


def to_polars_frame(frame: pd.DataFrame) -> pl.DataFrame:
    """Convert a small table, with its named index levels as columns."""
    flat = reset_index_levels(frame, frame.index.names)
    return pl.DataFrame({str(name): to_polars(values) for name, values in flat.items()})


def to_key(values: pd.Series[Any]) -> tuple[pl.Series, Callable[[pl.Series], pd.Series[Any]]]:
    """Return a column that groups and sorts like `values`, and the inverse conversion."""
    if is_numpy_numeric(dtype := values.dtype):
        return to_polars(values), lambda keys: pd.Series(keys.to_numpy(), dtype=dtype)
    if isinstance(dtype, pd.StringDtype) and dtype.storage != "python":
        return to_polars(values), lambda keys: pd.Series(pd.array(keys.to_arrow(), dtype))
    uniques: Any
    if isinstance(dtype, pd.CategoricalDtype):
        codes, uniques = values.cat.codes.to_numpy(), pd.Categorical(dtype.categories, dtype=dtype)
    else:
        try:
            codes, index = pd.factorize(values, sort=True)
            uniques = index.array
        except (NotImplementedError, TypeError) as error:
            raise InputTypeError(
                f"The key {values.name!r} contains values that cannot be grouped and sorted "
                f"({error}). Convert it first, for example with .astype(str)."
            ) from None

    def decode_keys(keys: pl.Series) -> pd.Series[Any]:
        return pd.Series(uniques.take(keys.fill_null(-1).to_numpy(), allow_fill=True), dtype=dtype)

    return _to_nullable_codes(codes), decode_keys


def to_pandas(series: pl.Series) -> Any:
    """Convert an output column. Lists become arrays of object dtype, which all readers support."""
    series = series.alias("")  # Series methods interpret a name such as "^a$" as a regex.
    if series.dtype == pl.Float64 and series.n_chunks() > 1:
        return np.concatenate([chunk.to_numpy() for chunk in series.get_chunks()])
    if series.dtype in (pl.Float64, pl.Boolean):
        return series.to_numpy(writable=True)
    if (rows := _to_matrix(series)) is not None:
        return np.fromiter(rows, object, len(rows))
    if series.dtype.is_integer() and series.has_nulls():
        array = series.to_arrow()
        return pd.Series(array, dtype=pd.ArrowDtype(array.type)).convert_dtypes().array
    series = series.cast(pl.String) if is_text(series.dtype) else series
    return series.to_arrow().to_pandas(date_as_object=False).array.copy()


def _to_matrix(lists: pl.Series) -> Any:
    """Return equal-length float lists as a matrix, or None. NumPy splits rows faster than Arrow."""
    if lists.dtype != pl.List(pl.Float64) or lists.has_nulls() or lists.is_empty():
        return None
    try:
        return lists.cast(pl.Array(pl.Float64, len(lists[0]))).to_numpy()
    except pl.exceptions.PolarsError:
        return None


def restore_dtype(values: pd.Series[Any], original: Any) -> pd.Series[Any]:
    """Convert `values` from Polars back to the intervals or categories of `original`."""
    if not isinstance(original, pd.Series) or original.dtype == values.dtype:
        return values
    uniques = original.drop_duplicates()
    indices = pd.Index(to_pandas(to_polars(uniques))).get_indexer(pd.Index(values))
    return values if (indices < 0).any() else uniques.take(indices).set_axis(values.index)


def validate_index_level(frame: pd.DataFrame, name: Any) -> Any:
    """Return `name`, or raise if several index levels have that name."""
    if frame.index.names.count(name) > 1:
        raise ArgumentError(f"The index has several levels named {name!r}. Rename or drop one.")
    return name


def reset_index_levels(frame: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """Move the index levels in `names` to columns, unless a column has the same name."""
    names = (name for name in names if name is not None and name in frame.index.names)
    levels = [validate_index_level(frame, name) for name in names if name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def is_mixed(values: pd.Series[Any]) -> bool:
    """Return whether `values` contains non-string objects that `to_polars` converts to strings."""
    if values.dtype != object or pd.api.types.infer_dtype(values) == "string":
        return False
    return to_polars(values).dtype == pl.String


def is_ambiguous_as_text(values: pd.Series[Any]) -> bool:
    """Return whether `str` merges unequal values (1 and "1") or splits equal ones (1 and 1.0)."""
    text = values.map(str, na_action="ignore")
    try:
        return not np.array_equal(pd.factorize(values)[0], pd.factorize(text)[0])
    except TypeError:
        return False


def is_numpy_numeric(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def _to_nullable_codes(codes: np.ndarray[Any, Any]) -> pl.Series:
    """Convert pandas codes to indices, with null for -1."""
    return pl.Series(pa.array(codes, mask=codes < 0))
