"""The backend of a PyArrow table. Columns that are not inputs keep their type and memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import polars as pl
import pyarrow as pa
lazy from pyarrow import compute, dataset

from conjframe._backends.eager import Frame, collect_query, to_frame
from conjframe._backends.local import LocalBackend, Rebuild
from conjframe._backends.polars.backend import PolarsBackend
from conjframe._backends.pyarrow.conversion import from_arrow, from_arrow_table
from conjframe._plan.inputs import InputSpec
from conjframe._plan.polars_udf import ResolvedColumn, select_column
from conjframe._plan.transform import TEMPORARY_PREFIX, SeriesByName
from conjframe.exceptions import ArgumentError


class ArrowBackend(LocalBackend[pa.Table]):
    def __init__(self, frame: pa.Table) -> None:
        super().__init__(frame, frame.column_names)
        self.is_empty = not len(frame)
        self._converted: dict[str, pl.Series] = {}

    def _resolve_column(self, spec: InputSpec) -> ResolvedColumn:
        name, value = f"{TEMPORARY_PREFIX}argument {len(self._converted)}", spec.value
        if isinstance(value, str):
            self.require_column(spec, value, self.column_names)
            if self.column_names.count(value) > 1:
                raise ArgumentError(f"`{spec}` names several columns: {value!r}. Rename one.")
            name, series = value, from_arrow(value, self.frame[value])
        elif isinstance(value, compute.Expression):
            series = from_arrow(
                str(spec), dataset.dataset(self.frame).to_table({name: value})[name]
            )
        else:
            rows = from_arrow_table(self.frame)
            series = rows.with_columns(PolarsBackend(rows).bind_input(spec).expr.alias(name))[name]
        self._converted[name] = series.alias(name)
        return ResolvedColumn(select_column(name), series.dtype)

    def resolve_key(self, spec: InputSpec) -> tuple[Any, ResolvedColumn]:
        name = spec.value.meta.output_name() if isinstance(spec.value, pl.Expr) else str(spec.value)
        return name, self._resolve_column(spec)

    def get_rows(self) -> pl.DataFrame:
        columns = [*self._converted.values()]
        return pl.DataFrame(columns or [pl.Series(TEMPORARY_PREFIX).clear(len(self.frame))])

    def _attach_columns(self, columns: SeriesByName, dropped: Sequence[str]) -> pa.Table:
        new, table = _to_arrow(to_frame(columns, len(self.frame))), self.frame.drop_columns(dropped)
        for name in new.column_names:
            if (index := table.schema.get_field_index(name)) < 0:
                table = table.append_column(name, new[name])
            else:
                table = table.set_column(index, name, new[name])
        return table

    def _wrap_result(self, result: Frame, keys: Mapping[str, Any]) -> pa.Table:
        return self._restore_key_types(collect_query(result.rename(dict(keys))), keys.values())

    def concat_rows(self, other: Any, keys: Sequence[str], columns: Mapping[str, str]) -> Self:
        result = PolarsBackend(from_arrow_table(self.frame)).concat_rows(other, keys, columns)
        return self.wrap_frame(self._restore_key_types(result.get_rows(), keys))

    def _rebuild_frame(self, rows: pl.LazyFrame, rebuild: Rebuild) -> pa.Table:
        sources, new, names = rebuild(rows.collect())
        kept, written = self.frame.take(sources.to_arrow()), _to_arrow(new)
        return pa.table({name: written[name] if name in new else kept[name] for name in names})

    def _restore_key_types(self, frame: pl.DataFrame, keys: Iterable[str]) -> pa.Table:
        """Convert `frame`, and cast `keys` to their original Arrow types, which Polars lacks."""
        table = _to_arrow(frame)
        for key in set(keys) & set(self.column_names):
            empty = self.frame[key][:0]
            is_same = from_arrow(key, empty).dtype == frame[key].dtype
            if is_same and not pa.types.is_dictionary(arrow_type := empty.type):
                values = table[key].cast(getattr(arrow_type, "storage_type", arrow_type))
                table = table.set_column(frame.columns.index(key), key, values.cast(arrow_type))
        return table


def _to_arrow(frame: pl.DataFrame) -> pa.Table:
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())
