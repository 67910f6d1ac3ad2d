"""The tracer: it runs a transform on expression nodes, and records its formulas and checks."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from conjframe._core.arrays import Array, Mask
from conjframe._core.dtypes import is_text
from conjframe._ir import nodes as ir
from conjframe._ir.nodes import ExpressionNode, to_node, to_traced_array, where
from conjframe._ir.typed import TypedNodes
from conjframe._ir.validation import VALIDATION_HANDLER, ValidationCheck, concat_text
from conjframe._plan.batch import Batch
from conjframe._plan.inputs import Inputs
from conjframe._plan.transform import Transform


class Trace(NamedTuple):
    outputs: dict[str, ExpressionNode]
    checks: list[ValidationCheck]


def trace_transform(transform: Transform, inputs: TypedNodes) -> Trace:
    """Trace `transform`, or raise `UntraceableError` if it needs concrete values."""
    checks: list[ValidationCheck] = []

    def record_check(violation: Any, format_message: Callable[[], str]) -> None:
        if (node := to_traced_array(violation).item()) is not ir.FALSE:
            checks.append(ValidationCheck(node, ir.split_message(format_message)))

    with VALIDATION_HANDLER.set(record_check), np.errstate(all="ignore"):
        columns = transform.compute(TracedBatch(transform.inputs, inputs))
    outputs = {name: _to_column_node(values) for name, values in columns.items()}
    return Trace(outputs | {name: inputs[name].node for name in transform.passthrough}, checks)


def _to_column_node(values: Any) -> ExpressionNode:
    if isinstance(values, pl.Series):
        raise ir.UntraceableError("a Series")
    if (array := to_traced_array(values)).ndim == 1:
        return to_node(array.item())
    return where(np.isnan(array.T).any(axis=0).item(), None, ExpressionNode("list", *array.flat))


class TracedBatch(Batch):
    """A batch whose inputs are read as `nodes`. Its `columns` have dtypes but no values."""

    def __init__(self, inputs: Inputs, nodes: TypedNodes) -> None:
        super().__init__(inputs, {k: pl.Series([None], dtype=v.dtype) for k, v in nodes.items()}, 1)
        self.nodes = nodes

    def _read_floats(self, name: str) -> Any:
        return to_traced_array(self.nodes[name].float_node)

    def read_matrix(self, name: str, order: int) -> Array:
        if name not in self.columns:
            values = to_traced_array(self.inputs[name].value.values[..., None])
            return np.broadcast_to(values, (order, order, 1))
        lists, size = self.nodes[name].node, order * order
        entries = [to_traced_array(ExpressionNode("entry", lists, value=i)) for i in range(size)]
        length = ExpressionNode("length", lists)
        invalid = to_traced_array((length < size) | (length > size))
        self.reject_rows(invalid, lambda: self.format_matrix_error(name, order))
        return np.stack(entries).reshape(order, order, 1)

    def read_label_indices(self, name: str, labels: Mapping[str, int]) -> Any:
        column, dtype = self.nodes[name], self.nodes[name].dtype
        node = column.float_node if dtype.is_float() or dtype.is_decimal() else column.node
        node = ExpressionNode("text", node) if is_text(dtype) else node
        branches = [
            where(ExpressionNode("equal", node, ExpressionNode("constant", value=value)), index)
            for label, index in labels.items()
            if (value := _parse_label(label, dtype)) is not None
        ]
        other = where(np.isnan(node), None, -1.0)
        return to_traced_array(ExpressionNode("coalesce", *branches, other) if branches else other)

    def read_text(self, name: str) -> Any:
        return to_traced_array(self.nodes[name].node)

    def is_missing(self, name: str) -> Any:
        return np.isnan(to_traced_array(self.nodes[name].nullable_node))

    def is_unequal(self, name: str, other: str) -> Any:
        left, right = self.nodes[name].node, self.nodes[other].node
        return to_traced_array((left < right) | (left > right))

    def broadcast_constant(self, value: Any, shape: tuple[int, ...] = ()) -> Any:
        return np.broadcast_to(to_traced_array(value) * 1.0, (*shape, 1))

    def select_text(self, condition: Any, then: str, otherwise: str) -> Any:
        return to_traced_array(where(to_node(condition), then, otherwise))

    def flush_to_zero(self, values: Array, threshold: float) -> Array:
        return np.where(abs(values) < threshold, 0.0, values)

    def get_first_value(self, name: str, mask: Mask) -> Any:
        return self.nodes[name].node if name in self.nodes else self.inputs[name].value

    def format_row(self, mask: Mask, *names: str) -> str:
        parts: list[Any] = []
        for name in names:
            spec, value = self.inputs[name], self.get_first_value(name, mask)
            text = value if name in self.nodes else str(value)
            parts += ", ", f"{spec.column_name or spec} = ", text
        return f"{concat_text(*parts[1:])}" if names else ""


def _parse_label(label: str, dtype: pl.DataType) -> Any:
    """Return the value of `dtype` that has `label`, or None if there is none."""
    if is_text(dtype):
        return label
    if dtype == pl.Boolean:
        return {"True": True, "False": False}.get(label)
    text = pl.Series([label])
    with suppress(pl.exceptions.PolarsError):
        if isinstance(dtype, pl.Datetime):
            return text.str.to_datetime().item()
        if dtype == pl.Date:
            return text.str.to_date().item()
        return text.cast(pl.Float64 if dtype.is_decimal() else dtype).item()
    return None
