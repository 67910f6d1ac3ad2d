"""Expression nodes over the time columns of a batch, with table-wide aggregates.

Times have no lossless float representation, so rules on them are nodes and not NumPy formulas.
Polars evaluates the nodes on a local batch. On a traced batch they become part of the trace.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from conjframe._core.arrays import Array
from conjframe._core.dtypes import is_calendar
from conjframe._ir.nodes import NULL, ExpressionNode, split_message, to_node, to_traced_array
from conjframe._ir.to_polars import from_polars, to_polars_expression
from conjframe._ir.typed import TypedNode
from conjframe._plan import times
from conjframe._plan.batch import Batch
from conjframe._plan.tracing import TracedBatch
from conjframe._plan.transform import broadcast_series
from conjframe.exceptions import DataError, InputTypeError


class TimeExpressions:
    """The time inputs `names` of a local batch, in a common `dtype`. An absent input is null."""

    def __init__(self, batch: Batch, names: Iterable[str]) -> None:
        columns = times.read_stored_times(batch, names)
        self._batch, self._nodes = batch, {k: from_polars(pl.lit(v)) for k, v in columns.items()}
        self.dtype = times.find_common_time_dtype(series.dtype for series in columns.values())

    def __getitem__(self, name: str) -> Any:
        return self._nodes.get(name, NULL)

    def read_number(self, name: str) -> Any:
        """Return a numeric input as a node."""
        if name not in self._batch:
            return NULL
        return from_polars(pl.lit(pl.Series(self._batch.read_numbers(name), nan_to_null=True)))

    def find_min(self, node: ExpressionNode) -> Any:
        return node if node is NULL else self._aggregate_table(node.min())

    def find_max(self, node: ExpressionNode) -> Any:
        return node if node is NULL else self._aggregate_table(node.max())

    def _aggregate_table(self, aggregate: ExpressionNode) -> ExpressionNode:
        return from_polars(pl.lit(self._evaluate_node(aggregate)).first())

    def _evaluate_node(self, node: Any) -> pl.Series:
        return pl.select(to_polars_expression(to_node(node), {NULL: pl.lit(None)})).to_series()

    def reject_rows(self, violation: Any, format_message: Callable[[], str]) -> None:
        """Raise a `DataError` if `violation` is true. The message may format aggregate nodes."""
        if self._batch.row_count and self._evaluate_node(violation).any():
            parts = split_message(format_message)
            values = (p if isinstance(p, str) else str(self._evaluate_node(p)[0]) for p in parts)
            raise DataError("".join(values))

    def to_column(self, node: ExpressionNode) -> Any:
        """Return a time node as an output of the transform."""
        return broadcast_series(self._evaluate_node(node).cast(self.dtype), self._batch.row_count)

    def to_array(self, node: Any) -> Array:
        """Return a scalar number or condition as a Float64 array."""
        return self._batch.broadcast_constant(self._evaluate_node(node).cast(pl.Float64)[0])

    def count_intervals(self, start: Any, end: Any, length: Any) -> Any:
        """Return (`end` - `start`) / `length`. `end` and `length` are scalars."""
        if not self._batch.row_count:
            return np.empty(0)
        start, end, length = map(self._evaluate_node, (start, end, length))
        elapsed = times.to_ticks(end) - times.to_ticks(start)
        intervals = elapsed / times.convert_to_ticks(length[0], self.dtype)
        return np.broadcast_to(intervals, self._batch.row_count)


class _TracedTimeExpressions(TimeExpressions):
    def __init__(self, batch: TracedBatch, names: Iterable[str]) -> None:
        columns = {name: batch.nodes[name] for name in names if name in batch}
        for name, column in columns.items():
            if not (column.dtype.is_numeric() or is_calendar(column.dtype)):
                hint = "Cast it to a date or a timestamp."
                raise InputTypeError(f"{batch.describe_input(name)} is {column.dtype}. {hint}")
        dtypes = [column.dtype for column in columns.values()]
        self._batch, self.dtype = batch, times.find_common_time_dtype(dtypes)
        if len({getattr(dtype, "time_zone", None) is None for dtype in dtypes}) > 1:
            raise InputTypeError(
                "Times with and without a time zone cannot be compared, since the engine would use "
                "its session's zone. Cast them to one type."
            )
        self._nodes = {name: column.nullable_node for name, column in columns.items()}
        for name, column in columns.items():
            if column.dtype == pl.Date != self.dtype:
                self._nodes[name] = ExpressionNode("to datetime", column.node)
            elif self.dtype == pl.Float64:
                self._nodes[name] = column.float_node

    def read_number(self, name: str) -> Any:
        return self._batch.read_numbers(name).item() if name in self._batch else NULL

    def _aggregate_table(self, aggregate: ExpressionNode) -> ExpressionNode:
        return aggregate.to_table_aggregate()

    def reject_rows(self, violation: Any, format_message: Callable[[], str]) -> None:
        self._batch.reject_rows(violation, format_message)

    def to_column(self, node: ExpressionNode) -> Any:
        return to_traced_array(node)

    def to_array(self, node: Any) -> Any:
        return self._batch.broadcast_constant(node)

    def count_intervals(self, start: Any, end: Any, length: Any) -> Any:
        start, end = (TypedNode(node, self.dtype, True).seconds_node for node in (start, end))
        return to_traced_array((end - start) / length)


def read_time_expressions(batch: Batch, names: Iterable[str]) -> TimeExpressions:
    if isinstance(batch, TracedBatch):
        return _TracedTimeExpressions(batch, names)
    return TimeExpressions(batch, names)
