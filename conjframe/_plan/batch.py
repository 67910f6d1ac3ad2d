"""A batch of rows, read as NumPy arrays, with errors that name the caller's columns."""

from collections.abc import Collection, Mapping
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from conjframe._core.arguments import is_number
from conjframe._core.arrays import Array, Mask, UInt64Array
from conjframe._core.domains import Domain
from conjframe._core.dtypes import TICKS_PER_SECOND, is_numeric_like, is_text, replace_nan_with_null
from conjframe._ir.validation import reject_rows
from conjframe._plan.inputs import Inputs, PosteriorColumn
from conjframe._runtime.key_hashing import hash_keys
from conjframe.exceptions import ArgumentError, DataError, InputTypeError

_CSV_TEXT_HINT = (
    ' A CSV column is read as text if it has entries such as "N/A" (see the reader\'s null_values= '
    'or na_values=) or "1,200", or in Polars if it is empty.'
)
_OUTPUT_DTYPES = (pl.Float64(), pl.List(pl.Float64))


def to_label(value: object) -> str:
    """Format a category or feature for a column name: 3.0 as "3", and midnight as its date."""
    if isinstance(value, float | np.floating | Decimal) and np.isfinite(float(value)):
        return str(int(value) if value == int(value) else float(str(value)))
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return str(value.date())
    return str(value)


class Batch:
    """The values of `inputs` for `row_count` rows. `columns` has those that are not constant."""

    reject_rows = staticmethod(reject_rows)

    def __init__(self, inputs: Inputs, columns: Mapping[str, pl.Series], row_count: int) -> None:
        self.inputs, self.columns, self.row_count = inputs, columns, row_count
        self._arrays: dict[str, Array] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.inputs

    def read_numbers(self, name: str, unit: float | Array | None = None) -> Array:
        """Return an input as Float64, NaN where null. A duration is counted in `unit` seconds."""
        spec = self.inputs[name]
        if name not in self.columns:
            if isinstance(value := spec.value, timedelta):
                value = value.total_seconds() / self._require_unit(name, unit)
            return self.broadcast_constant(value)
        series = self.columns[name]
        if isinstance(dtype := series.dtype, pl.Duration):
            ticks_per_unit = self._require_unit(name, unit) * TICKS_PER_SECOND[dtype.time_unit]
            return self._read_floats(name) / ticks_per_unit
        if is_numeric_like(dtype):
            return self._read_floats(name)
        message = (
            f"{self.describe_dtype(name)}, but `{spec}` needs numbers. Convert it first: "
            ".cast(pl.Float64) in Polars, or pd.to_numeric in pandas."
        ) + _CSV_TEXT_HINT * is_text(dtype)
        # A CSV reader infers text for a stored column that is entirely null.
        may_be_null = isinstance(spec, PosteriorColumn) and is_text(dtype)
        if not may_be_null or series.null_count() < self.row_count:
            raise InputTypeError(message)
        # A traced batch has no null count, so the check is deferred to the rows.
        reject_rows(~self.is_missing(name), lambda: message)
        return self.broadcast_constant(np.nan)

    def _require_unit(self, name: str, unit: float | Array | None) -> float | Array:
        if unit is None:
            raise InputTypeError(
                f"{self.describe_input(name)} is a duration, so it needs a unit. For a duration or "
                'an exposure, pass one to the model call, as in unit="h". Otherwise give a number.'
            )
        return unit

    def _read_floats(self, name: str) -> Array:
        if name not in self._arrays:
            series = self.columns[name]
            if not isinstance(dtype := series.dtype, pl.Float64):
                series = series.to_physical() if isinstance(dtype, pl.Duration) else series
                series = series.cast(pl.Float64)
            self._arrays[name] = series.to_numpy()
            self._arrays[name].flags.writeable = False
        return self._arrays[name]

    def read_in_domain(
        self, name: str, domain: Domain, *, nullable: bool, unit: float | Array | None = None
    ) -> Array:
        """Return an input as Float64, and reject the rows whose value is outside `domain`."""
        self.validate_constant(name, domain)
        values = self.read_numbers(name, unit)
        if not domain.contains_all(values):
            invalid = domain.is_outside(values)
            invalid = invalid if nullable else invalid | np.isnan(values)
            constraint = f"must be {domain.description}"
            reject_rows(invalid, lambda: self.format_error(invalid, constraint, name))
        return values

    def read_matrix(self, name: str, order: int) -> Array:
        """Return a list column of row-major matrices as an array of shape (order, order, rows)."""
        shape = order, order, self.row_count
        if name not in self.columns:
            return np.broadcast_to(self.inputs[name].value.values[..., None], shape)
        if name not in self._arrays:
            try:
                flat = self.columns[name].cast(pl.Array(pl.Float64, order * order)).to_numpy()
            except pl.exceptions.PolarsError:
                raise DataError(self.format_matrix_error(name, order)) from None
            self._arrays[name] = np.asfortranarray(flat)
            self._arrays[name].flags.writeable = False
        return self._arrays[name].T.reshape(shape)

    def read_label_indices(self, name: str, labels: Mapping[str, int]) -> Array:
        """Return the index in `labels` of each value: -1 if it is unknown, and NaN if null."""
        series = self.columns[name]
        if series.dtype.is_nested():
            hint = "Convert it to text first."
            raise InputTypeError(f"{self.describe_dtype(name)}, but a category is a scalar. {hint}")
        series = replace_nan_with_null(series, series.dtype)
        if is_text(series.dtype):
            series, mapping = series.cast(pl.String), labels
        else:
            # A Float32 is interpreted as its shortest decimal representation.
            if series.dtype == pl.Float32:
                series = series.cast(pl.String).cast(pl.Float64)
            mapping = {v: labels.get(to_label(v), -1) for v in series.drop_nulls().unique()}
        codes = series.replace_strict(mapping, default=-1, return_dtype=pl.Float64).to_numpy()
        return np.where(series.is_null().to_numpy(), np.nan, codes) if series.has_nulls() else codes

    def read_text(self, name: str) -> pl.Series:
        return self.columns[name].cast(pl.String)

    def hash_keys(self, names: Collection[str]) -> UInt64Array:
        """Return a dtype-independent hash of each row's key. It is 0 if `names` is empty."""
        columns = [self.columns[name] for name in names]
        try:
            return hash_keys(columns) if columns else np.zeros(self.row_count, np.uint64)
        except TypeError as error:
            descriptions = " or ".join(map(self.describe_input, names))
            hint = "Convert it to numbers, text or times."
            raise InputTypeError(f"{descriptions} cannot be used: {error}. {hint}") from None

    def find_source_column(self, values: Array | Mask) -> pl.Series | None:
        """Return the column that the output `values` was read from, if it needs no conversion."""
        for name, array in self._arrays.items():
            is_view = values.ndim > 1 and values.__array_interface__ == array.__array_interface__
            if values is array or is_view:
                has_nan = self.row_count and np.isnan(array.min())
                series = self.columns[name]
                return series if series.dtype in _OUTPUT_DTYPES and not has_nan else None
        return None

    def is_missing(self, name: str) -> Mask:
        series = self.columns[name]
        return replace_nan_with_null(series, series.dtype).is_null().to_numpy()

    def is_unequal(self, name: str, other: str) -> Mask:
        return self.columns[name].ne_missing(self.columns[other]).to_numpy()

    def broadcast_constant(self, value: Any, shape: tuple[int, ...] = ()) -> Array:
        return np.broadcast_to(np.asarray(value, np.float64), (*shape, self.row_count))

    def select_text(self, condition: Any, then: str, otherwise: str) -> pl.Series:
        """Return a constant text column, selected by a scalar `condition`."""
        return pl.Series([then if condition else otherwise]).new_from_index(0, self.row_count)

    def flush_to_zero(self, values: Array, threshold: float) -> Array:
        """Set `values` below `threshold` to 0, on a backend that raises on underflow."""
        return values

    def validate_constant(self, name: str, domain: Domain) -> None:
        """Raise for a number outside `domain` at the call, even if there are no rows."""
        spec = self.inputs[name]
        if is_number(spec.value) and not domain.contains_all(np.array([spec.value], np.float64)):
            raise ArgumentError(f"`{spec}` must be {domain.description}, not {spec.value}.")

    def describe_input(self, name: str) -> str:
        spec = self.inputs[name]
        return f"Column {spec.column_name!r}" if spec.column_name else f"`{spec}`"

    def describe_dtype(self, name: str) -> str:
        dtype = self.columns[name].dtype
        return f"{self.describe_input(name)} contains {'text' if is_text(dtype) else dtype}"

    def format_matrix_error(self, name: str, order: int) -> str:
        shape = f"lists of {order * order} numbers: a {order} by {order} matrix in row-major order"
        return f"{self.describe_input(name)} must contain {shape}."

    def format_error(self, violation: Mask, constraint: str, *names: str) -> str:
        """Describe the violation of `constraint` by the first of `names`, with its first row."""
        row = self.format_row(violation, *names)
        return f"{self.describe_input(names[0])} {constraint}, but a row has {row}."

    def get_first_value(self, name: str, mask: Mask) -> Any:
        is_column = name in self.columns
        return self.columns[name][int(np.argmax(mask))] if is_column else self.inputs[name].value

    def format_row(self, mask: Mask, *names: str) -> str:
        """Format the values of the inputs `names` in the first row of `mask`."""
        parts = []
        for name in names:
            spec, value = self.inputs[name], self.get_first_value(name, mask)
            text = "null" if value is None else repr(value) if isinstance(value, str) else value
            parts.append(f"{spec.column_name or spec} = {text}")
        return ", ".join(parts)
