"""Transforms and their inputs as Polars expressions."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from conjframe._core.dtypes import replace_nan_with_null
from conjframe._core.messages import describe_value
from conjframe._plan.inputs import InputSpec, PosteriorColumn, RowCount, RowIndex, TypedLiteral
from conjframe._plan.transform import ROWS_PER_BLOCK, TEMPORARY_PREFIX, Transform
from conjframe._runtime.threads import map_parallel
from conjframe.exceptions import ArgumentError, InputTypeError

type Exprs = Mapping[str, pl.Expr]
type ResolvedColumns = Mapping[str, ResolvedColumn]

RESULT_COLUMN = f"{TEMPORARY_PREFIX}result"
_MAX_STREAMING_BATCH = 4 * ROWS_PER_BLOCK
_POSTERIOR_FIELD, _UNUSED_FIELD = "posterior columns", "unused"


class ResolvedColumn(NamedTuple):
    """An input or a key, as an expression on a particular frame."""

    expr: pl.Expr
    dtype: pl.DataType

    def replace_nan(self) -> ResolvedColumn:
        return self._replace(expr=replace_nan_with_null(*self))

    def fill_null(self, other: ResolvedColumn) -> ResolvedColumn:
        return self._replace(expr=pl.coalesce(self.expr, other.expr))


def select_column(name: str) -> pl.Expr:
    """Select the column `name` literally, even if it looks like a regular expression."""
    is_pattern = name == "*" or name.startswith("^")
    return pl.selectors.by_name(name).as_expr() if is_pattern else pl.col(name)


def to_input_expression(spec: InputSpec, struct: pl.Expr | None = None) -> pl.Expr:
    """Convert an input to an expression. Rows are those of `struct`, or else of the frame."""
    if isinstance(spec, RowIndex | RowCount):
        row_count = pl.len() if struct is None else struct.len()
        return row_count if isinstance(spec, RowCount) else pl.int_range(row_count, dtype=pl.UInt64)
    if isinstance(value := spec.value, str):
        return select_column(value)
    if isinstance(spec, TypedLiteral) or isinstance(value, pl.Series):
        return pl.lit(value)
    if not isinstance(value, pl.Expr):
        expected = "a column name, a number or a Polars expression"
        raise InputTypeError(f"`{spec}` must be {expected}, not {describe_value(value)}.")
    if value.meta.is_column_selection() and value.meta.has_multiple_outputs():
        raise ArgumentError(f"`{spec}` must be one column, but {value} can select several.")
    return value


def to_bound_struct(transform: Transform, columns: ResolvedColumns) -> tuple[pl.Expr, list[str]]:
    """Return the outputs of `transform` on a frame's `columns` as a struct, and its field names."""
    schema = transform.infer_schema({name: column.dtype for name, column in columns.items()})
    exprs = {name: column.expr for name, column in columns.items()}
    udf = _build_udf(transform, exprs, schema, is_bound=True)
    return _add_passthrough(udf, transform, exprs), [*schema, *transform.passthrough]


def to_struct(transform: Transform, posterior: pl.Expr | None = None) -> tuple[pl.Expr, list[str]]:
    """Return the same without a frame. `posterior` is a struct of the `PosteriorColumn` inputs."""
    specs = {k: v for k, v in transform.column_inputs.items() if not isinstance(v, PosteriorColumn)}
    exprs = {name: to_input_expression(spec, posterior) for name, spec in specs.items()}
    if data := [exprs[k] for k, spec in specs.items() if not isinstance(spec, RowIndex | RowCount)]:
        # Polars fuses a filter with earlier ones, and so evaluates it on rows that they remove,
        # unless the filter is fallible. A strict cast marks it as fallible.
        exprs[_UNUSED_FIELD] = data[0].is_null().cast(pl.Int8).cast(pl.UInt8)
    fields = {}
    if posterior is not None:
        stored = [name for name in transform.passthrough if name not in exprs]
        fields = {name: posterior.struct.field(transform.inputs[name].value) for name in stored}
        exprs = {_POSTERIOR_FIELD: posterior, **exprs}
    schema = transform.infer_schema({})
    udf = _build_udf(transform, exprs, schema, is_bound=False)
    return _add_passthrough(udf, transform, exprs | fields), [*schema, *transform.passthrough]


def _add_passthrough(struct: pl.Expr, transform: Transform, exprs: Exprs) -> pl.Expr:
    fields = [exprs[name].alias(name) for name in transform.passthrough]
    return struct.struct.with_fields(fields) if fields else struct


def _build_udf(
    transform: Transform, exprs: Exprs, schema: Mapping[str, pl.DataType], *, is_bound: bool
) -> pl.Expr:
    """Return all outputs as one struct, so that Polars runs the transform once.

    If `is_bound`, `schema` was inferred from the real dtypes, so an empty batch can be skipped.
    """
    stored = {k: v.value for k, v in transform.inputs.items() if isinstance(v, PosteriorColumn)}
    # Such a transform must see where the index restarts, as it does inside a group_by.
    uses_row_index = any(isinstance(spec, RowIndex) for spec in transform.inputs.values())
    dtype, is_elementwise = pl.Struct(schema), not transform.requires_all_rows

    def compute_block(struct: pl.Series) -> pl.Series:
        columns = {series.name: series for series in struct.struct.unnest()}
        if _POSTERIOR_FIELD in columns:
            fields = columns.pop(_POSTERIOR_FIELD).struct.unnest()
            columns |= {name: fields.get_column(field) for name, field in stored.items()}
        outputs = transform.compute_columns(columns, len(struct))
        return pl.DataFrame([v.alias(name) for name, v in outputs.items()]).to_struct(struct.name)

    def compute_batch(struct: pl.Series, **_: object) -> pl.Series:
        if is_bound and is_elementwise and struct.is_empty():
            return pl.Series(struct.name, dtype=dtype)
        blocks = transform.split_blocks(len(struct))
        # The streaming engine parallelizes its own batches. Otherwise Polars uses one thread.
        if len(blocks) == 1 or uses_row_index or (is_bound and len(struct) < _MAX_STREAMING_BATCH):
            return compute_block(struct)
        return pl.concat(map_parallel(lambda rows: compute_block(struct[rows]), blocks))

    fields = [expr.alias(name) for name, expr in exprs.items()] or [pl.lit(0).alias(_UNUSED_FIELD)]
    return pl.struct(fields).map_batches(compute_batch, dtype, is_elementwise=is_elementwise)
