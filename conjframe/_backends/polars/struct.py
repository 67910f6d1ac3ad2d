"""Operations on a struct expression, whose fields are known only once Polars has the schema."""

from collections.abc import Callable

import polars as pl

from conjframe._schema.detection import detect_schema
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import InputTypeError

_POSTERIOR_HINT = (
    'a posterior. Call a model first: pl.col("successes").bayes.beta_binomial(trials="trials")'
)


def map_posterior_struct(
    struct: pl.Expr, build: Callable[[pl.Expr, PosteriorSchema, pl.Struct], pl.Expr]
) -> pl.Expr:
    def build_with_schema(expr: pl.Expr, dtype: pl.Struct) -> pl.Expr:
        return build(expr, detect_schema([*dtype.to_schema()], None), dtype)

    return map_struct(struct, build_with_schema, _POSTERIOR_HINT)


def map_struct(
    struct: pl.Expr, build: Callable[[pl.Expr, pl.Struct], pl.Expr], expected: str
) -> pl.Expr:
    def build_with_dtype(expr: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if not isinstance(dtype, pl.Struct):
            name = struct.meta.output_name(raise_if_undetermined=False)
            subject = f"Column {name!r}" if name else "The column"
            raise InputTypeError(f"{subject} contains {dtype}, but this call works on {expected}.")
        return build(expr, dtype)

    # Polars marks pipe_with_dtype as unstable, so this is its only use.
    return struct.pipe_with_dtype(build_with_dtype)
