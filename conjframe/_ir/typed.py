"""Expression nodes with a dtype, and their conversions to numbers."""

from typing import NamedTuple

import polars as pl

from conjframe._core.dtypes import is_calendar
from conjframe._ir.nodes import ExpressionNode, to_node

type TypedNodes = dict[str, TypedNode]


class TypedNode(NamedTuple):
    node: ExpressionNode
    dtype: pl.DataType
    is_nan_free: bool = False

    @property
    def nullable_node(self) -> ExpressionNode:
        """The value, with NaN replaced by null."""
        may_be_nan = self.dtype.is_float() and not (self.is_nan_free or self.node.is_constant)
        return ExpressionNode("nan as null", self.node) if may_be_nan else self.node

    @property
    def float_node(self) -> ExpressionNode:
        """The value as Float64. A duration is counted in its own time unit."""
        if self.node.is_constant:
            return to_node(self.node.value)
        if self.dtype == pl.Float64:
            return self.nullable_node
        # A PostgreSQL decimal may be NaN.
        dtype = pl.Float64() if self.dtype.is_decimal() else self.dtype
        return TypedNode(ExpressionNode("float", self.node, value=self.dtype), dtype).nullable_node

    @property
    def seconds_node(self) -> ExpressionNode:
        """A duration in seconds, a date or datetime in seconds since 1970, or else a float."""
        if isinstance(self.dtype, pl.Datetime):
            return ExpressionNode("instant" if self.dtype.time_zone else "datetime", self.node)
        if is_calendar(self.dtype) or self.dtype == pl.Duration:
            return ExpressionNode("date" if self.dtype == pl.Date else "duration", self.node)
        return self.float_node

    def replace_nan(self) -> TypedNode:
        return TypedNode(self.nullable_node, self.dtype, is_nan_free=True)

    def fill_null(self, other: TypedNode) -> TypedNode:
        return self._replace(node=self.node.fill_null(other.node))
