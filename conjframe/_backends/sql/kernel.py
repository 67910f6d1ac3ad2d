"""A transform as a UDF on Arrow batches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from conjframe._plan.inputs import RowCount
from conjframe._plan.transform import Transform


@dataclass(frozen=True)
class Kernel:
    transform: Transform
    #: The source column of each input name.
    inputs: Mapping[str, str]
    #: The duration inputs. They are passed as microseconds, since Arrow has several duration types.
    durations: frozenset[str]
    #: The transform's outputs, in order, under their column names in the query.
    schema: pa.Schema

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(self.inputs.values()))

    def __call__(self, rows: pa.Table | pa.RecordBatch) -> pa.RecordBatch:
        frame = pl.DataFrame(rows.select(self.sources)).rechunk()
        columns = {name: frame[source] for name, source in self.inputs.items()}
        for name in self.durations:
            columns[name] = columns[name].round().cast(pl.Int64).cast(pl.Duration("us"))
        for name, spec in self.transform.column_inputs.items():
            if isinstance(spec, RowCount):
                columns[name] = pl.repeat(frame.height, frame.height, eager=True)
        outputs = self.transform.compute_columns(columns, frame.height).values()
        arrays = [to_portable_arrow(x.to_frame("")).column(0).combine_chunks() for x in outputs]
        return pa.record_batch(arrays, names=self.schema.names)

    def append_outputs(self, rows: pa.Table) -> pa.Table:
        new = self(rows)
        return pa.table([*rows.columns, *new.columns], [*rows.column_names, *new.column_names])


def to_portable_arrow(frame: pl.DataFrame) -> pa.Table:
    """Convert `frame` to the Arrow types that all engines support."""
    table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    fields = (field.with_type(_to_portable_type(field.type)) for field in table.schema)
    return table.cast(pa.schema(fields))


def _to_portable_type(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype):
        return pa.list_(_to_portable_type(dtype.value_type))
    if pa.types.is_dictionary(dtype) or pa.types.is_large_string(dtype):
        return pa.string()
    if pa.types.is_null(dtype):
        return pa.float64()
    if pa.types.is_unsigned_integer(dtype):
        return pa.decimal128(20, 0) if dtype == pa.uint64() else pa.int64()
    return pa.binary() if pa.types.is_large_binary(dtype) else dtype


def to_struct_udf(kernel: Kernel) -> Callable[[pa.ChunkedArray], pa.Array]:
    """Wrap `kernel` as a SQL function of one struct per row."""

    def map_rows(rows: pa.ChunkedArray) -> pa.Array:
        return kernel(pa.Table.from_struct_array(rows)).to_struct_array()

    return map_rows


def to_list_udf(kernel: Kernel) -> Callable[[pa.ChunkedArray], pa.Array]:
    """Wrap `kernel` as a SQL function of one list of structs per group."""

    def map_groups(groups: pa.ChunkedArray) -> pa.Array:
        lists = groups.combine_chunks()
        offsets = np.cumsum([0, *lists.value_lengths().fill_null(0).to_numpy()], dtype=np.int32)
        return pa.ListArray.from_arrays(offsets, to_struct_udf(kernel)(lists.flatten()))

    return map_groups
