"""The engine for PySpark DataFrames."""

import io
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import Column
from pyspark.sql import functions as f
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import DayTimeIntervalType, StructType

from conjframe._backends.sql.engine import Engine
from conjframe._backends.sql.kernel import Kernel
from conjframe._plan.capabilities import UDF_CAPABILITIES, BackendProfile

#: The minimum rows per kernel call. Spark's batches are too small to amortize its fixed cost.
_MIN_KERNEL_ROWS = 50_000
_SECOND_INTERVAL = DayTimeIntervalType(DayTimeIntervalType.SECOND)


def _to_epoch_seconds(naive: Column) -> Column:
    """Convert without the session's time zone, which may have daylight saving transitions."""
    return f.timestamp_diff("microsecond", f.lit("1970-01-01").cast("timestamp_ntz"), naive) / 1e6


class SparkEngine(Engine):
    profile = BackendProfile("Spark", "Spark", UDF_CAPABILITIES, "pl.from_arrow(table.toArrow())")
    is_distributed = True
    functions = {
        "log": f.log,
        "arctan2": f.atan2,
        "list": f.array,
        "length": f.array_size,
        "entry": f.get,
        "date": lambda date: f.unix_date(date) * 86400.0,
        "datetime": _to_epoch_seconds,
        "instant": lambda instant: f.unix_micros(instant) / 1e6,
        "duration": lambda x: x.cast(_SECOND_INTERVAL).cast("decimal(24,6)").cast("double"),
        "assert": lambda text: f.when(text.isNull(), True).otherwise(f.raise_error(text)),
    }

    def find_duration_columns(self, frame: Any) -> list[str]:
        return [x.name for x in frame.schema if isinstance(x.dataType, DayTimeIntervalType)]

    def get_column(self, frame: Any, name: str) -> Column:
        return f.col("`" + name.replace("`", "``") + "`")

    def select_columns(self, frame: Any, columns: Mapping[str, Any]) -> Any:
        return frame.select(*columns.values()).toDF(*columns)

    def is_expression(self, value: object) -> bool:
        return isinstance(value, Column)

    def get_expression_name(self, frame: Any, expression: Any) -> str:
        return str(frame.select(expression).columns[0])

    def union_by_name(self, upper: Any, lower: Any) -> Any:
        return upper.unionByName(lower, allowMissingColumns=True)

    def upload_table(self, frame: Any, table: pa.Table) -> Any:
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        return frame.sparkSession.createDataFrame(table, schema)

    def fetch_table(self, frame: Any) -> pa.Table:
        return frame.toArrow()

    def apply_kernel(self, frame: Any, kernel: Kernel, keys: Sequence[str] | None) -> Any:
        schema = StructType([*frame.schema, *from_arrow_schema(kernel.schema)])
        if keys:
            frame = frame.repartition(*keys).sortWithinPartitions(*keys)
        elif keys is not None:
            frame = frame.repartition(1)
        _Pickler(buffer := io.BytesIO()).dump(kernel)
        payload = buffer.getvalue()

        def map_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            kernel = pickle.loads(payload)
            # A list output may contain many draws per row, so larger batches could exhaust memory.
            min_rows = 1 if any(map(pa.types.is_list, kernel.schema.types)) else _MIN_KERNEL_ROWS
            for rows in _merge_batches(batches, keys, min_rows):
                yield from kernel.append_outputs(rows).to_batches()

        return frame.mapInArrow(map_batches, schema)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        """Replace the Spark columns in a transform's inputs, which cannot be pickled."""
        return (object, ()) if isinstance(obj, Column) else super().reducer_override(obj)


def _merge_batches(
    batches: Iterator[pa.RecordBatch], keys: Sequence[str] | None, min_rows: int
) -> Iterator[pa.Table]:
    """Merge `batches`, sorted by `keys`, to at least `min_rows` rows without splitting a group."""
    pending: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        end = len(batch) if keys is None else _find_last_group_start(batch, keys)
        if end and sum(map(len, pending)) + end >= min_rows:
            yield pa.Table.from_batches([*pending, batch[:end]])
            pending, batch = [], batch[end:]
        pending.append(batch)
    if sum(map(len, pending)):
        yield pa.Table.from_batches(pending)


def _find_last_group_start(batch: pa.RecordBatch, keys: Sequence[str]) -> int:
    if not keys:
        return 0
    runs = pl.DataFrame(batch.select(keys)).to_struct().rle_id().to_numpy()
    return int(np.searchsorted(runs, runs[-1]))
