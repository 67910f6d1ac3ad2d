"""The plan node that computes new columns from a batch of inputs, in NumPy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from conjframe._core.arrays import Array, Mask
from conjframe._plan.batch import Batch
from conjframe._plan.inputs import Inputs, select_column_inputs
from conjframe._runtime.threads import split_rows_evenly

type Outputs = Mapping[str, Array | Mask | pl.Series]
type SeriesByName = Mapping[str, pl.Series]
#: Returns whether an existing column is stale, given the names of the columns just written.
type Invalidation = Callable[[str, Sequence[str]], bool]

#: The prefix of columns that exist only while an operation runs.
TEMPORARY_PREFIX = "conjframe working column "
#: A constant input that a backend adds when a batch has only some of the `partition_by` groups.
IS_PARTITION = "is partition"
#: The temporaries of this many rows fit in the processor's cache.
ROWS_PER_BLOCK = 1 << 16
#: With fewer rows per thread, contention for the GIL outweighs the parallelism.
_MIN_ROWS_PER_THREAD = 15_000


@dataclass(frozen=True)
class Transform:
    """New columns as a function of `inputs`.

    A two-dimensional output becomes a list column, and NaN becomes null. A transform first runs on
    an empty batch, which gives its schema and raises argument errors at the call.
    """

    inputs: Inputs
    compute: Callable[[Batch], Outputs]
    invalidates: Invalidation = lambda column, written: False
    #: If false, `compute` receives blocks of rows, in parallel.
    requires_all_rows: bool = False
    #: With `requires_all_rows`, the inputs whose groups can be computed independently.
    partition_by: Sequence[str] = ()
    #: Whether a backend may try to trace `compute` into its own expressions.
    is_traceable: bool = False
    #: Inputs that are also outputs, such as times. They bypass `compute` and keep their dtype.
    passthrough: Sequence[str] = ()

    @property
    def column_inputs(self) -> Inputs:
        return select_column_inputs(self.inputs)

    def add_inputs(self, inputs: Inputs) -> Transform:
        return replace(self, inputs={**self.inputs, **inputs})

    def add_passthrough(self, inputs: Inputs) -> Transform:
        return replace(self.add_inputs(inputs), passthrough=[*self.passthrough, *inputs])

    def add_validation(self, inputs: Inputs, validate: Callable[[Batch], object]) -> Transform:
        """Return a transform with the additional `inputs` that first calls `validate`."""

        def compute_outputs(batch: Batch) -> Outputs:
            validate(batch)
            return self.compute(batch)

        return replace(self.add_inputs(inputs), compute=compute_outputs)

    def split_blocks(self, row_count: int) -> list[slice]:
        if self.requires_all_rows:
            return [slice(0, row_count)]
        return split_rows_evenly(row_count, _MIN_ROWS_PER_THREAD, ROWS_PER_BLOCK)

    def compute_columns(
        self, columns: SeriesByName, row_count: int, *, keep_scalars: bool = False
    ) -> dict[str, pl.Series]:
        """Run `compute`. An unchanged input is returned as the same Series object.

        With `keep_scalars`, a constant output has one row.
        """
        batch, results = Batch(self.inputs, columns, row_count), {}
        with np.errstate(all="ignore"):
            outputs = self.compute(batch)
        for name, values in outputs.items():
            series = values if isinstance(values, pl.Series) else batch.find_source_column(values)
            if series is None:
                series = to_series(name, values, keep_scalar=True)
                series = series if keep_scalars else broadcast_series(series, len(values))
            results[name] = series
        return results

    def infer_schema(self, dtypes: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
        empty = {name: pl.Series(dtype=dtypes.get(name, pl.Null)) for name in self.column_inputs}
        return {name: series.dtype for name, series in self.compute_columns(empty, 0).items()}


def to_series(name: str, values: Any, *, keep_scalar: bool = False) -> pl.Series:
    """Convert an output to a Series. With `keep_scalar`, a broadcast array gives one row."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    values = values[:1] if keep_scalar and not values.strides[0] else values
    flat = np.ascontiguousarray(values).reshape(-1)
    if values.ndim == 1:
        return pl.Series(name, flat, nan_to_null=True)
    if values.size == 0:
        return pl.Series(name, dtype=pl.List(pl.Float64))
    lists = pl.Series(name, flat).reshape(values.shape).arr.to_list()
    if np.isnan(flat.max()):
        rows = np.where(np.isnan(values).any(axis=1), np.nan, np.arange(len(values)))
        return lists.gather(pl.Series(rows, nan_to_null=True).cast(pl.Int64))
    return lists


def broadcast_series(values: pl.Series, row_count: int) -> pl.Series:
    return values.new_from_index(0, row_count) if len(values) == 1 != row_count else values
