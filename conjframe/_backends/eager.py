"""Transforms on in-memory columns. A Polars query would add a millisecond, and copy more."""

from collections.abc import Sequence

import polars as pl

from conjframe._plan.inputs import get_column_name
from conjframe._plan.polars_udf import ResolvedColumns
from conjframe._plan.transform import TEMPORARY_PREFIX, SeriesByName, Transform, broadcast_series
from conjframe._runtime.threads import map_parallel
from conjframe.exceptions import ArgumentError, ConjframeError

type Frame = pl.DataFrame | pl.LazyFrame


def collect_query(query: Frame) -> pl.DataFrame:
    """Collect `query`, removing from conjframe's errors the expression dump that Polars appends."""
    try:
        return query if isinstance(query, pl.DataFrame) else query.collect()
    except ConjframeError as error:
        raise type(error)(str(error).partition("\n\n")[0]) from None


def collect_in_memory(query: Frame) -> pl.DataFrame:
    """Collect a query on an in-memory table, where only an argument can have the wrong length."""
    try:
        return collect_query(query)
    except pl.exceptions.ShapeError:
        raise ArgumentError(
            "An expression among the arguments does not give one value for each of the table's "
            "rows. To use some of the rows, filter the table first."
        ) from None


def evaluate_columns(rows: pl.DataFrame, columns: ResolvedColumns) -> dict[str, pl.Series]:
    names = {key: get_column_name(column.expr) for key, column in columns.items()}
    values = {key: rows.get_column(name) for key, name in names.items() if name}
    if computed := [key for key in columns if key not in values]:
        exprs = {TEMPORARY_PREFIX + key: columns[key].expr for key in computed}
        query = rows.lazy().with_columns(**exprs).select(pl.selectors.by_name(*exprs))
        values |= zip(computed, collect_in_memory(query).get_columns(), strict=True)
    return {key: values[key] for key in columns}


def execute_transform(transform: Transform, columns: SeriesByName, row_count: int) -> SeriesByName:
    """Return the outputs and passthrough columns of `transform`.

    A constant is a Series of one row, in and out. An unchanged input is the same object.
    """
    full = {name: broadcast_series(values, row_count) for name, values in columns.items()}
    blocks = transform.split_blocks(row_count)

    def compute_block(rows: slice) -> dict[str, pl.Series]:
        length = rows.stop - rows.start
        block = {k: v if length == row_count else v[rows] for k, v in full.items()}
        originals = {id(values): full[name] for name, values in block.items()}
        outputs = transform.compute_columns(block, length, keep_scalars=True)
        return {name: originals.get(id(values), values) for name, values in outputs.items()}

    parts = map_parallel(compute_block, blocks)
    outputs = {name: _concat_blocks([part[name] for part in parts], blocks) for name in parts[0]}
    return outputs | {name: full[name] for name in transform.passthrough}


def _concat_blocks(parts: Sequence[pl.Series], blocks: Sequence[slice]) -> pl.Series:
    first, row_count = parts[0], blocks[-1].stop
    if all(part is first or (len(part) == 1 and part.equals(first)) for part in parts):
        return first
    chunks = [
        part[rows] if len(part) == row_count else broadcast_series(part, rows.stop - rows.start)
        for part, rows in zip(parts, blocks, strict=True)
    ]
    return pl.concat(chunks, rechunk=False)


def to_frame(columns: SeriesByName, row_count: int) -> pl.DataFrame:
    return pl.DataFrame({name: broadcast_series(v, row_count) for name, v in columns.items()})
