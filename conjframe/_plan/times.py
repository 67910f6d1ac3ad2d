"""Time columns and time intervals. Calendar intervals are in seconds, numeric ones unitless."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from conjframe._core.arguments import is_number, parse_duration
from conjframe._core.dtypes import TICKS_PER_SECOND, is_calendar, replace_nan_with_null
from conjframe._core.messages import format_list
from conjframe._plan.batch import Batch
from conjframe.exceptions import ArgumentError, DataError, InputTypeError

type DurationLike = str | float | timedelta
type Ticks = NDArray[Any]


def validate_time(batch: Batch, name: str) -> None:
    """Raise unless the input `name` is a column of times without nulls."""
    if name not in batch.columns:
        raise ArgumentError(
            f"`{name}` must be a column of times, not {batch.inputs[name].value!r}."
        )
    dtype = batch.columns[name].dtype
    if not (is_calendar(dtype) or dtype.is_numeric() or dtype == pl.Null):
        raise InputTypeError(
            f"{batch.describe_dtype(name)}, but `{name}` needs dates, datetimes or numbers. Parse "
            "it with .str.to_datetime() in Polars, pd.to_datetime or .dt.to_timestamp() in pandas."
        )
    missing = batch.is_missing(name)
    batch.reject_rows(missing, lambda: batch.format_error(missing, "must contain a time", name))


def read_stored_times(batch: Batch, names: Iterable[str]) -> dict[str, pl.Series]:
    """Return those of the time inputs `names` that `batch` has, cast to a common dtype."""
    columns = {name: _parse_times(batch.columns[name]) for name in names if name in batch}
    dtype = find_common_time_dtype(series.dtype for series in columns.values())
    return {name: series.cast(dtype) for name, series in columns.items()}


def _parse_times(times: pl.Series) -> pl.Series:
    """Parse times that a CSV reader left as text."""
    if times.dtype != pl.String:
        # A Float32 is interpreted as its shortest decimal representation, as a CSV stores it.
        times = times.cast(pl.String).cast(pl.Float64) if times.dtype == pl.Float32 else times
        return replace_nan_with_null(times, times.dtype)
    try:
        is_null = times.null_count() == len(times)
        unit: Any = "ns" if times.str.contains(r"\.\d{7}").any() else "us"
        return (times if is_null else times.str.to_datetime(time_unit=unit)).cast(pl.Datetime(unit))
    except pl.exceptions.PolarsError:
        raise DataError(
            f"Stored times such as {times.drop_nulls()[0]!r} cannot be read. Parse the obs_time_ "
            "and obs_as_of columns first, or store the table as Parquet."
        ) from None


def to_ticks(times: pl.Series) -> Ticks:
    """Return the physical values of times without nulls, as Int64 or Float64."""
    times = times.to_physical() if is_calendar(times.dtype) else times
    try:
        return times.cast(pl.Int64 if times.dtype.is_integer() else pl.Float64).to_numpy()
    except pl.exceptions.InvalidOperationError:
        raise DataError(
            f"Integer times must fit in Int64, but these range from {times.min()!s} to "
            f"{times.max()!s}. Subtract an origin from them, or use their rank."
        ) from None


def convert_to_ticks(length: float, dtype: pl.DataType) -> float:
    """Convert the `length` of an interval to the physical unit of `dtype`."""
    if isinstance(dtype, pl.Datetime):
        # Rounding removes the representation error of a length such as 0.001 seconds.
        return float(f"{length * TICKS_PER_SECOND[dtype.time_unit]:.15g}")
    return length / 86400 if dtype == pl.Date else length


class TimeInterval(NamedTuple):
    """A half-life or a window."""

    argument: str
    length: float
    is_calendar: bool

    @classmethod
    def from_argument(cls, argument: str, value: Any) -> TimeInterval | None:
        if value is None:
            return None
        if not is_number(value):
            return cls(argument, parse_duration(value, argument), is_calendar=True)
        if not 0 < value < np.inf:
            raise ArgumentError(f"{argument} must be finite and above 0, not {value}.")
        return cls(argument, float(value), is_calendar=False)

    def get_length(self, dtype: pl.DataType) -> float:
        """Return the length, or raise if the interval is incompatible with times of `dtype`."""
        if dtype != pl.Null and self.is_calendar != is_calendar(dtype):
            expected = 'a length of time such as "30d"' if is_calendar(dtype) else "a number"
            raise InputTypeError(f"The times are {dtype}, so {self.argument}= must be {expected}.")
        return self.length

    def to_ticks(self, dtype: pl.DataType) -> float:
        return convert_to_ticks(self.get_length(dtype), dtype)


def find_common_time_dtype(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    """Return a supertype of the time `dtypes`. A time without a zone is interpreted as UTC."""
    known = [dtype for dtype in dict.fromkeys(dtypes) if dtype != pl.Null]
    if len(known) < 2:
        return known[0] if known else pl.Null()
    if all(dtype.is_numeric() for dtype in known):
        return pl.Int64() if all(dtype.is_integer() for dtype in known) else pl.Float64()
    if not all(map(is_calendar, known)):
        raise InputTypeError(f"Times of the types {format_list(known)} cannot be compared.")
    datetimes = [dtype for dtype in known if isinstance(dtype, pl.Datetime)]
    zone = next((dtype.time_zone for dtype in datetimes if dtype.time_zone), None)
    return pl.Datetime("ns" if any(dtype.time_unit == "ns" for dtype in datetimes) else "us", zone)
