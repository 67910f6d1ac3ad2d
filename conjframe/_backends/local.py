"""The base of the backends that Polars and NumPy execute: Polars, pandas and PyArrow."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from conjframe._backends import eager, eager_aggregation
from conjframe._backends.polars.aggregation import build_group_by
from conjframe._backends.type_matching import format_lossy_cast, to_comparable
from conjframe._plan.aggregation import Aggregation, Upsert, Window
from conjframe._plan.backend import KEY_COUNT, Backend
from conjframe._plan.batch import Batch
from conjframe._plan.capabilities import BackendProfile, Capability
from conjframe._plan.inputs import (
    BoundInput,
    Inputs,
    InputSpec,
    PosteriorColumn,
    RowCount,
    RowIndex,
    TypedLiteral,
)
from conjframe._plan.polars_udf import (
    RESULT_COLUMN,
    ResolvedColumn,
    select_column,
    to_bound_struct,
    to_input_expression,
)
from conjframe._plan.transform import TEMPORARY_PREFIX, SeriesByName, Transform
from conjframe._runtime.threads import map_parallel
from conjframe.exceptions import ArgumentError, DataError

#: After `concat_rows`, the name of a column whose value in this row was lost in a cast, or null.
LOSSY_COLUMN = f"{TEMPORARY_PREFIX}lossy column"

_COLUMN_THRESHOLD, _MAX_OUTPUT_VALUES = 100, 10**9
#: On fewer rows, inferring the output schema in advance would be a large part of the work.
_SIZE_CHECK_THRESHOLD = 20_000

#: Returns, for the collected rows, the source row of each result row, the new columns, and the
#: names of all result columns.
type Rebuild = Callable[[pl.DataFrame], tuple[pl.Series, pl.DataFrame, list[Any]]]


def _validate_output_size(row_count: int, column_count: int) -> None:
    """Raise if columns per level would exhaust memory, as they can for a small input."""
    if column_count > _COLUMN_THRESHOLD and (size := row_count * column_count) > _MAX_OUTPUT_VALUES:
        raise ArgumentError(
            f"{column_count:,} new columns for {row_count:,} rows make {size:,} values, above the "
            f"limit of {_MAX_OUTPUT_VALUES:,}. Group the rows with by=, merge rare levels, or "
            "stream a LazyFrame to a file."
        )


class LocalBackend[F](Backend[F]):
    """Inputs must be resolved before the rows are requested, which have only those columns."""

    profile = BackendProfile("Polars", "Polars, pandas or PyArrow", frozenset(Capability))
    #: False for a query.
    in_memory = True
    #: The right side of each pending join, with its left key expressions by name.
    _joins: Sequence[tuple[pl.LazyFrame, dict[str, pl.Expr]]] = ()

    @abstractmethod
    def _resolve_column(self, spec: InputSpec) -> ResolvedColumn:
        """Resolve a column name or an expression."""

    @abstractmethod
    def get_rows(self) -> pl.DataFrame:
        """Return the rows of an in-memory table."""

    @abstractmethod
    def _attach_columns(self, columns: SeriesByName, dropped: Sequence[str]) -> F:
        """Return the in-memory frame with `columns`. A Series of one row is broadcast."""

    @abstractmethod
    def _wrap_result(self, result: eager.Frame, keys: Mapping[str, Any]) -> F:
        """Convert `result` to a new frame. `keys` maps its key columns to their final names."""

    @abstractmethod
    def _rebuild_frame(self, rows: pl.LazyFrame, rebuild: Rebuild) -> F: ...

    @property
    def column_labels(self) -> Sequence[Any]:
        """The column names, and any labels that are not strings."""
        return self.column_names

    def to_lazy(self) -> pl.LazyFrame:
        return self.get_rows().lazy()

    def _resolve_input(self, spec: InputSpec) -> ResolvedColumn:
        if isinstance(spec, TypedLiteral | RowIndex | RowCount):
            dtype = spec.dtype if isinstance(spec, TypedLiteral) else pl.UInt64()
            return ResolvedColumn(to_input_expression(spec), dtype)
        return self._resolve_column(spec)

    def collect_batch(self, inputs: Inputs) -> Batch:
        exprs = [column.expr.alias(name) for name, column in self.bind_inputs(inputs).items()]
        rows = eager.collect_query(self.to_lazy().select(exprs))
        return Batch(inputs, rows.to_dict(), rows.height)

    def apply_transform(self, transform: Transform) -> F:
        columns = self.bind_inputs(transform.inputs)
        if self._joins or not self.in_memory:
            rows = self.to_lazy()
            for right, keys in self._joins:
                rows = rows.with_columns(**keys).join(
                    right, on=list(keys), how="left", nulls_equal=True, maintain_order="left"
                )
            struct, written = to_bound_struct(transform, columns)
            # The expression `struct.unnest` would interpret a field named "*" as a pattern.
            rows = rows.with_columns(struct.alias(RESULT_COLUMN))
            rows = rows.drop(pl.selectors.by_name(written, require_all=False)).unnest(RESULT_COLUMN)
            return self._attach_query(
                rows, written, self.find_invalidated(transform.invalidates, written)
            )
        table = self.get_rows()
        if table.height > _SIZE_CHECK_THRESHOLD:
            schema = transform.infer_schema({name: x.dtype for name, x in columns.items()})
            _validate_output_size(table.height, len(schema))
        inputs = eager.evaluate_columns(table, columns)
        new = eager.execute_transform(transform, inputs, table.height)
        specs = transform.inputs.items()
        stored = {s.value: inputs[name] for name, s in specs if isinstance(s, PosteriorColumn)}
        changed = {name: values for name, values in new.items() if values is not stored.get(name)}
        return self._attach_columns(changed, self.find_invalidated(transform.invalidates, [*new]))

    def _attach_query(
        self, rows: pl.LazyFrame, written: Sequence[str], dropped: Sequence[str]
    ) -> F:
        """Return the frame with the `written` columns of `rows`, which has the same rows."""
        _validate_output_size(self.get_rows().height, len(written))
        new = eager.collect_in_memory(rows.select(pl.selectors.by_name(written)))
        return self._attach_columns(new.to_dict(), dropped)

    def aggregate_groups(self, aggregation: Aggregation, keys: Mapping[Any, Any]) -> F:
        columns = self.bind_inputs(aggregation.prepare.inputs)
        names = {f"{TEMPORARY_PREFIX}key {index}": name for index, name in enumerate(keys)}
        keys = {alias: keys[name] for alias, name in names.items()}
        if self.in_memory and eager_aggregation.is_numpy_faster(aggregation, self.get_rows(), keys):
            table = self.get_rows()
            values, key_values = (eager.evaluate_columns(table, x) for x in (columns, keys))
            result = eager_aggregation.aggregate_by_key(aggregation, values, key_values, len(table))
            return self._wrap_result(result, names)
        rows = self.to_lazy().with_columns(**{alias: key.expr for alias, key in keys.items()})
        try:
            query = build_group_by(aggregation, rows, columns, names, in_memory=self.in_memory)
            return self._wrap_result(query, names)
        except DataError as error:
            group_error = error
        # That error identifies only the group. A second pass over the rows shows the invalid one.
        first_output = to_bound_struct(aggregation.prepare, columns)[0].struct[0]
        self._attach_query(
            rows.with_columns(first_output.alias(RESULT_COLUMN)), [RESULT_COLUMN], []
        )
        raise group_error

    def apply_window(self, window: Window) -> F:
        return self.apply_transform(eager_aggregation.build_window_transform(window))

    def apply_upsert(self, upsert: Upsert) -> F:
        keys = self.resolve_key_inputs("by", upsert.keys)
        lossy = {name: PosteriorColumn(name) for name in [LOSSY_COLUMN] if self.has_column(name)}
        columns = self.bind_inputs({**upsert.aggregation.prepare.inputs, **keys, **lossy})

        def merge_rows(rows: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame, list[Any]]:
            if lossy and len(names := rows[RESULT_COLUMN + LOSSY_COLUMN].drop_nulls()):
                raise DataError(format_lossy_cast(names[0]))
            inputs = [name for name in columns if name not in lossy]
            series = map_parallel(lambda k: rows[RESULT_COLUMN + k].rechunk(), inputs, len(rows))
            values = dict(zip(inputs, series, strict=True))
            key_values = [values.pop(name) for name in keys]
            sources, new = eager_aggregation.execute_upsert(upsert, values, key_values, len(rows))
            kept = [x for x in self.column_labels if not str(x).startswith(TEMPORARY_PREFIX)]
            kept = [x for x in kept if x in new or not upsert.invalidates(str(x), new.columns)]
            return sources, new, list(dict.fromkeys([*kept, *new.columns]))

        exprs = {RESULT_COLUMN + name: column.expr for name, column in columns.items()}
        return self._rebuild_frame(self.to_lazy().with_columns(**exprs), merge_rows)

    def map_groups(self, transform: Transform, keys: Inputs) -> F:
        resolved = {name: self.resolve_key(spec) for name, spec in keys.items()}
        key_inputs = {name: BoundInput(key.replace_nan()) for name, (_, key) in resolved.items()}
        struct, _ = to_bound_struct(transform, self.bind_inputs({**transform.inputs, **key_inputs}))
        rows = self.to_lazy().select(struct.alias(RESULT_COLUMN)).unnest(RESULT_COLUMN)
        rows = rows.sort(*keys, nulls_last=True) if keys else rows
        return self._wrap_result(rows, {name: output for name, (output, _) in resolved.items()})

    def select_join_rows(self, transform: Transform, keys: Sequence[str] | None) -> pl.LazyFrame:
        """Return `keys` and the outputs of `transform`, as the right side of `left_join`."""
        columns = self.resolve_keys("prior", keys or [])
        count = pl.len().over(*(key.expr for key in columns.values())) if keys else pl.len()
        transform = transform.add_inputs(
            {KEY_COUNT: BoundInput(ResolvedColumn(count, pl.UInt32()))}
        )
        inputs, rows = self.bind_inputs(transform.inputs), self.to_lazy()
        if keys is None:
            sources = [column.expr for name, column in inputs.items() if name != KEY_COUNT]
            rows = rows.select(sources).unique().filter(pl.len() == 1)
        struct = to_bound_struct(transform, inputs)[0].alias(RESULT_COLUMN)
        return rows.select(*map(select_column, keys or []), struct).unnest(RESULT_COLUMN)

    def _join_columns(self, right: Any, transform: Transform, keys: Sequence[str] | None) -> Any:
        rows, keys = right.select_join_rows(transform, keys), keys or []
        schema, suffix = rows.collect_schema(), f" {len(self._joins)}"
        columns = {name: ResolvedColumn(select_column(name), schema[name]) for name in schema}
        left_keys = (self.bind_input(InputSpec(key, "prior")) for key in keys)
        pairs = [to_comparable(k, x, columns.pop(k)) for k, x in zip(keys, left_keys, strict=True)]
        pairs = pairs or [(pl.lit(0), pl.lit(0))]
        names = [f"{TEMPORARY_PREFIX}join {index}" for index in range(len(pairs))]
        left, other = (dict(zip(names, side, strict=True)) for side in zip(*pairs, strict=True))
        values = (column.expr.alias(name + suffix) for name, column in columns.items())
        self._joins = [*self._joins, (rows.with_columns(**other).select(*names, *values), left)]
        return {k: v._replace(expr=select_column(k + suffix)) for k, v in columns.items()}
