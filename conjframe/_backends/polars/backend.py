"""The backend of a Polars DataFrame or LazyFrame."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import polars as pl

from conjframe._backends.eager import Frame, collect_in_memory, to_frame
from conjframe._backends.local import LOSSY_COLUMN, LocalBackend, Rebuild
from conjframe._backends.type_matching import is_lossless, select_concat_type
from conjframe._core.dtypes import is_numeric_like, is_text
from conjframe._plan.aggregation import IS_APPENDED
from conjframe._plan.inputs import InputSpec
from conjframe._plan.polars_udf import ResolvedColumn, select_column, to_input_expression
from conjframe._plan.transform import SeriesByName
from conjframe._runtime.threads import map_parallel
from conjframe._schema.names import is_reserved
from conjframe.exceptions import ArgumentError, InputTypeError

#: On fewer rows, `with_columns` costs more than it saves.
_WITH_COLUMNS_THRESHOLD = 100_000


class PolarsBackend(LocalBackend[Frame]):
    def __init__(self, frame: Frame) -> None:
        self._schema, self.in_memory = frame.collect_schema(), isinstance(frame, pl.DataFrame)
        super().__init__(frame, self._schema.names())

    @property
    def is_empty(self) -> bool:
        return self.in_memory and self.get_rows().is_empty()

    def _resolve_column(self, spec: InputSpec) -> ResolvedColumn:
        expr, value = to_input_expression(spec), spec.value
        if isinstance(value, str):
            self.require_column(spec, value, self.column_names)
        dtype = self._schema[value] if isinstance(value, str) else self._infer_dtype(spec, expr)
        if dtype == pl.Object:
            raise InputTypeError(
                f"`{spec}` is {value!s}, which contains Python objects. Convert it first, with "
                ".map_elements(str, pl.String) for instance."
            )
        return ResolvedColumn(expr, dtype)

    def _infer_dtype(self, spec: InputSpec, expr: pl.Expr) -> pl.DataType:
        value, row_count = spec.value, self.get_rows().height if self.in_memory else None
        if isinstance(value, pl.Series) and row_count not in (None, len(value)):
            raise ArgumentError(f"`{spec}` has {len(value)} rows, but the table has {row_count}.")
        try:
            dtypes = self.to_lazy().select(expr).collect_schema().dtypes()
        except pl.exceptions.ColumnNotFoundError:
            for name in expr.meta.root_names():
                self.require_column(spec, name, self.column_names)
            raise
        if len(dtypes) != 1:
            raise ArgumentError(f"`{spec}` must be one column, but {value} gives {len(dtypes)}.")
        return dtypes[0]

    def resolve_key(self, spec: InputSpec) -> tuple[Any, ResolvedColumn]:
        column = self._resolve_column(spec)
        return spec.value if isinstance(spec.value, str) else column.expr.meta.output_name(), column

    def to_lazy(self) -> pl.LazyFrame:
        return self.frame.lazy()

    def get_rows(self) -> pl.DataFrame:
        assert isinstance(self.frame, pl.DataFrame)
        return self.frame

    def _attach_columns(self, columns: SeriesByName, dropped: Sequence[str]) -> Frame:
        rows = self.get_rows().drop(pl.selectors.by_name(dropped)) if dropped else self.get_rows()
        if rows.height < _WITH_COLUMNS_THRESHOLD:
            return to_frame(rows.to_dict() | dict(columns), rows.height)
        # Polars stores a literal once, without broadcasting it.
        new = {name: pl.lit(v).first() if len(v) == 1 else v for name, v in columns.items()}
        return rows.with_columns(values.alias(name) for name, values in new.items())

    def _attach_query(self, rows: pl.LazyFrame, written: Sequence[str], dropped: Any) -> Frame:
        if self.in_memory:
            return super()._attach_query(rows, written, dropped)
        excluded = set(dropped)
        kept = [name for name in self.column_names if name not in excluded]
        return rows.select(pl.selectors.by_name(dict.fromkeys([*kept, *written])))

    def _wrap_result(self, result: Frame, keys: Mapping[str, Any]) -> Frame:
        result = result.rename(dict(keys))
        return collect_in_memory(result) if self.in_memory else result

    def concat_rows(self, other: Any, keys: Sequence[str], columns: Mapping[str, str]) -> Self:
        lower = {key: other.bind_input(InputSpec(key, "by")) for key in keys}
        specs = {new: InputSpec(old, "batch") for old, new in columns.items() if new not in keys}
        lower |= other.bind_inputs(specs)
        # For the upper and the lower table: the new columns, and the markers of lossy casts.
        exprs: list[dict[str, pl.Expr]] = [{}, {name: x.expr for name, x in lower.items()}]
        lossy = [[pl.lit(None, pl.String)], [pl.lit(None, pl.String)]]
        for name in lower.keys() & self._schema.keys():
            pair = ResolvedColumn(select_column(name), self._schema[name]), lower[name]
            if (dtypes := [column.dtype for column in pair])[0] == dtypes[1]:
                continue
            choice = select_concat_type(name, dtypes[0], dtypes[1], (self.is_empty, other.is_empty))
            dtype = dtypes[choice == "lower"]
            if choice == "upper" and dtype == pl.Enum and is_text(dtypes[1]) and not other.is_empty:
                dtype = pl.String()
            for side, column in enumerate(pair):
                if choice == "float":
                    exprs[side][name] = cast = _parse_floats(*column)
                    is_lost = cast.is_null() & column.expr.is_not_null()
                    lossy[side].append(pl.when(is_lost).then(pl.lit(name)))
                    continue
                exprs[side][name] = cast = column.expr.cast(dtype, strict=not side)
                if side and not (is_reserved(name) or other.is_empty):
                    is_exact = is_lossless(name, column, ResolvedColumn(cast, dtype))
                    lossy[side].append(pl.when(~is_exact).then(pl.lit(name)))
        for side in range(2):
            exprs[side][IS_APPENDED] = pl.lit(side, pl.UInt8)
            exprs[side][LOSSY_COLUMN] = pl.coalesce(lossy[side])
        # Keyword arguments would fail for a column named "self".
        upper_exprs, lower_exprs = ([v.alias(k) for k, v in side.items()] for side in exprs)
        parts = self.to_lazy().with_columns(upper_exprs), other.to_lazy().select(lower_exprs)
        return self.wrap_frame(self._wrap_result(pl.concat(parts, how="diagonal"), {}))

    def _rebuild_frame(self, rows: pl.LazyFrame, rebuild: Rebuild) -> Frame:
        def rebuild_rows(frame: pl.DataFrame) -> pl.DataFrame:
            sources, new, names = rebuild(frame)

            def get_column(name: str) -> pl.Series:
                # Series methods interpret a name such as "^a$" as a pattern.
                return new[name] if name in new else frame[name].alias("").gather(sources)

            columns = map_parallel(get_column, names, frame.height)
            return pl.DataFrame(dict(zip(names, columns, strict=True)))

        if self.in_memory:
            return rebuild_rows(rows.collect())
        schema = rebuild_rows(rows.collect_schema().to_frame()).schema
        pushdown = dict.fromkeys(
            ("predicate_pushdown", "projection_pushdown", "slice_pushdown"), False
        )
        return rows.map_batches(rebuild_rows, schema=schema, **pushdown)


def _parse_floats(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Convert `values` to Float64, with null for anything that is not a number."""
    if is_text(dtype):
        return values.cast(pl.String).cast(pl.Float64, strict=False)
    return values.cast(pl.Float64) if is_numeric_like(dtype) else pl.lit(None, pl.Float64)
