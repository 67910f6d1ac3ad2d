"""The backend of a Spark, DuckDB or Ibis table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Self

import narwhals as nw
import polars as pl

from conjframe._backends.eager import collect_query
from conjframe._backends.sql import execution
from conjframe._backends.sql.engine import Engine
from conjframe._backends.sql.execution import get_nodes, materialize_columns, plan_transform
from conjframe._backends.sql.join import join_queries, to_join_keys
from conjframe._backends.sql.kernel import to_portable_arrow
from conjframe._backends.sql.query import Query, reference_column
from conjframe._backends.type_matching import select_concat_type
from conjframe._core.dtypes import is_calendar, is_text, validate_comparable
from conjframe._core.messages import format_list
from conjframe._fitting.fit import FREQUENCY_WEIGHTS
from conjframe._ir.nodes import ExpressionNode, to_node
from conjframe._ir.typed import TypedNode, TypedNodes
from conjframe._plan.aggregation import DISCARD_APPENDED, IS_APPENDED, Aggregation, Upsert, Window
from conjframe._plan.backend import KEY_COUNT, Backend
from conjframe._plan.group_validation import build_group_validation, encode_violations
from conjframe._plan.inputs import Inputs, InputSpec, RowCount, RowIndex, TypedLiteral
from conjframe._plan.tracing import trace_transform
from conjframe._plan.transform import TEMPORARY_PREFIX, Invalidation, Transform
from conjframe.exceptions import ArgumentError, InputTypeError

#: The limit on distinct rows that `map_groups` fetches.
MAX_FETCHED_ROWS = 10_000_000

_SAFE_NAME = re.compile(r"(?!cf_)[a-z][a-z0-9_]{0,50}")


class SqlBackend(Backend[Any]):
    def __init__(self, frame: Any, engine: Engine, operation: str) -> None:
        super().__init__(frame, names := list(frame.columns))
        self.engine, self.profile, self._operation = engine, engine.profile, operation
        counts = Counter(name.casefold() for name in names)
        if repeated := [name for name in names if counts[name.casefold()] > 1]:
            raise ArgumentError(
                f"The table has the columns {format_list(repeated)}, which SQL cannot tell apart. "
                "Rename or drop the duplicates."
            )
        self._unused_names = (f"cf_{index}" for index in count(1))
        # Narwhals interprets a dot in a name as a field access, and some engines ignore case.
        self._aliases = {
            n: n if _SAFE_NAME.fullmatch(n) else next(self._unused_names) for n in names
        }
        schema = engine.get_schema(frame)
        self.columns = {
            k: TypedNode(reference_column(v), schema[k]) for k, v in self._aliases.items()
        }
        self._expressions: dict[str, Any] = {}
        self._joined_query: Query | None = None

    def wrap_frame(self, frame: Any) -> Self:
        return type(self)(frame, type(self.engine)(frame), self._operation)

    def _resolve_input(self, spec: InputSpec) -> TypedNode:
        engine, value = self.engine, spec.value
        if isinstance(spec, RowIndex):
            raise ArgumentError(
                f"Rows in {self.profile.name} have no position, so draws need key=: the columns "
                "that identify a row."
            )
        if isinstance(spec, TypedLiteral):
            return TypedNode(ExpressionNode("constant", value=value), spec.dtype)
        if isinstance(value, str):
            self.require_column(spec, value, self.column_names)
            return self.columns[value]
        if not engine.is_expression(value):
            expected = f"a column name, a number or an expression of {self.profile.name}"
            raise InputTypeError(f"`{spec}` must be {expected}, not {type(value).__name__}.")
        self._expressions[alias := next(self._unused_names)] = value
        schema = engine.get_schema(engine.select_columns(self.frame, {alias: value}))
        return TypedNode(reference_column(alias), schema[alias])

    def bind_inputs(self, inputs: Inputs) -> TypedNodes:
        # The kernel supplies a `RowCount`, as the length of its batch.
        return super().bind_inputs({k: v for k, v in inputs.items() if not isinstance(v, RowCount)})

    def resolve_key(self, spec: InputSpec) -> tuple[Any, TypedNode]:
        column, key = self._resolve_input(spec), spec.value
        name = key if isinstance(key, str) else self.engine.get_expression_name(self.frame, key)
        return name, column

    def _build_query(self) -> Query:
        """Return the rows, with the expressions that have been resolved and any joins."""
        if self._joined_query:
            return self._joined_query
        frame, engine = self.frame, self.engine
        if self._expressions or [*self._aliases] != [*self._aliases.values()]:
            columns = {
                alias: engine.get_column(frame, name) for name, alias in self._aliases.items()
            }
            frame = engine.select_columns(frame, columns | self._expressions)
        return Query(engine, nw.from_native(frame), self._unused_names, self._operation)

    def _select_result(self, query: Query, columns: TypedNodes) -> Any:
        query, names = query.compute_columns(get_nodes(columns).values())
        frame, engine = query.add_optimization_fence().native, self.engine
        selected = (engine.get_column(frame, name) for name in names)
        return engine.select_columns(frame, dict(zip(columns, selected, strict=True)))

    def _merge_columns(
        self, old: TypedNodes, new: TypedNodes, invalidates: Invalidation
    ) -> TypedNodes:
        dropped = self.find_invalidated(invalidates, list(new))
        return {name: column for name, column in (old | new).items() if name not in dropped}

    def apply_transform(self, transform: Transform) -> Any:
        inputs = self.bind_inputs(transform.inputs)
        query, new = plan_transform(self._build_query(), transform, inputs)
        return self._select_result(
            query, self._merge_columns(self.columns, new, transform.invalidates)
        )

    def aggregate_groups(self, aggregation: Aggregation, keys: Mapping[Any, Any]) -> Any:
        inputs = self.bind_inputs(aggregation.prepare.inputs)
        query, rows, checks = execution.plan_unchecked(
            self._build_query(), aggregation.prepare, inputs
        )
        results = execution.build_aggregates(aggregation, rows)
        finalize = aggregation.build_finalize(results)
        key_inputs = {name: InputSpec(None, name) for name in keys}
        violations = encode_violations(checks, key_inputs) if checks else {}
        nodes = [*get_nodes(results).values(), *(node.max() for node in violations.values())]
        query, names, nodes = query.aggregate_groups([key.node for key in keys.values()], nodes)
        key_nodes, group_nodes = map(reference_column, names), iter(nodes)
        keys = {name: key._replace(node=next(key_nodes)) for name, key in keys.items()}
        results = {
            name: result._replace(node=next(group_nodes)) for name, result in results.items()
        }
        codes = {name: TypedNode(next(group_nodes), pl.Float64(), True) for name in violations}
        checks = trace_transform(build_group_validation(checks, key_inputs), keys | codes).checks
        query, new = plan_transform(query, finalize, execution.guard_columns(results, checks), True)
        return self._select_result(query, keys | new)

    def apply_window(self, window: Window) -> Any:
        aggregation, keys = window.aggregation, [key.node for key in window.keys.values()]
        inputs = self.bind_inputs(aggregation.prepare.inputs)
        query, rows = plan_transform(self._build_query(), aggregation.prepare, inputs)
        results = execution.build_aggregates(aggregation, rows)
        query, (old, results) = materialize_columns(query, self.columns, results, keys=keys)
        query, new = plan_transform(query, aggregation.build_finalize(results), results)
        return self._select_result(query, self._merge_columns(old, new, window.invalidates))

    def apply_upsert(self, upsert: Upsert) -> Any:
        aggregation, old = upsert.aggregation, self.columns | self.resolve_keys("by", upsert.keys)
        inputs = self.bind_inputs(aggregation.prepare.inputs)
        query, rows = plan_transform(self._build_query(), aggregation.prepare, inputs)
        may_discard = not rows[DISCARD_APPENDED].node.is_constant
        query, (old, rows) = materialize_columns(query, old, rows)
        if may_discard:
            # The filter also keeps the flag's validation in a query that selects no statistic.
            flags = (nw.col(x.node.value) for x in (rows[DISCARD_APPENDED], old[IS_APPENDED]))
            query = replace(query, frame=query.frame.filter(nw.sum_horizontal(flags) < 2))
        results = execution.build_aggregates(aggregation, rows)
        keys = [old[key].node for key in upsert.keys]
        query, (old, results) = materialize_columns(query, old, results, keys=keys)
        finalize = aggregation.build_finalize(results)
        query, new, checks = execution.plan_unchecked(query, finalize, results, may_fetch=True)
        # The rank reads `IS_APPENDED`, so no projection can remove the checks that guard it.
        new = execution.guard_columns(new | {IS_APPENDED: old[IS_APPENDED]}, checks)
        merged = self._merge_columns(old, new, upsert.invalidates)
        query, (columns,) = materialize_columns(query, merged)
        rank = nw.col(columns[IS_APPENDED].node.value).rank("ordinal")
        partition = list(dict.fromkeys(columns[key].node.value for key in upsert.keys))
        frame = query.frame.with_columns(cf_0=rank.over(partition) if partition else rank)
        kept = {name: x for name, x in columns.items() if not name.startswith(TEMPORARY_PREFIX)}
        return self._select_result(replace(query, frame=frame.filter(nw.col("cf_0") == 1)), kept)

    def map_groups(self, transform: Transform, keys: Inputs) -> Any:
        """Run `transform` locally, on the distinct rows with their frequency weights."""
        key_names = {name: self.resolve_key(spec)[0] for name, spec in keys.items()}
        inputs = self.bind_inputs(transform.inputs)
        transform.infer_schema({name: column.dtype for name, column in inputs.items()})
        query, names = self._build_query().compute_columns(map(_to_fetchable, inputs.values()))
        query = query.count_distinct_rows(
            [*dict.fromkeys(names)], weights := next(query.unused_names)
        )
        limited = query.frame.head(MAX_FETCHED_ROWS + 1).to_native()
        if len(rows := pl.DataFrame(self.engine.fetch_table(limited)).rechunk()) > MAX_FETCHED_ROWS:
            raise ArgumentError(
                f"A fit fetches at most {MAX_FETCHED_ROWS:,} distinct rows of statistics, and this "
                "table has more. Use fit_prior on a sample of the groups, and pass it as prior=."
            )
        columns = {key: rows[name] for key, name in zip(inputs, names, strict=True)}
        transform = transform.add_inputs({FREQUENCY_WEIGHTS: InputSpec()})
        outputs = transform.compute_columns(columns | {FREQUENCY_WEIGHTS: rows[weights]}, len(rows))
        return self._upload_rows(pl.DataFrame(outputs).rename(key_names))

    def _upload_rows(self, rows: pl.DataFrame) -> Any:
        return self.engine.upload_table(self.frame, to_portable_arrow(rows))

    def concat_rows(self, other: Any, keys: Sequence[str], columns: Mapping[str, str]) -> Self:
        for table in self, other:
            table.resolve_keys("by", keys)  # raises for a missing or repeated key
        names = {**dict(zip(keys, keys, strict=True)), **columns}
        upper, lower = dict(self.columns), {new: other.columns[old] for old, new in names.items()}
        for name in upper.keys() & lower.keys():
            left, right = upper[name].dtype, lower[name].dtype
            if select_concat_type(name, left, right) == "float":
                for side in upper, lower:
                    side[name] = TypedNode(side[name].float_node, pl.Float64())
            elif left.is_float() != right.is_float() or [left, right].count(pl.Boolean()) == 1:
                raise InputTypeError(
                    f"Column {name!r} is {left} in the state but {right} in the batch, and the "
                    "engine would round one to the other. Cast one to match."
                )
        upper[IS_APPENDED], lower[IS_APPENDED] = (
            TypedNode(to_node(x), pl.Float64()) for x in (0, 1)
        )
        parts = (t._select_result(t._build_query(), x) for t, x in ((self, upper), (other, lower)))
        return self.wrap_frame(self.engine.union_by_name(*parts))

    def _join_columns(self, right: Any, transform: Transform, keys: Sequence[str] | None) -> Any:
        if is_local := right.is_local:
            rows = collect_query(right.select_join_rows(transform, keys))
            right = self.wrap_frame(self._upload_rows(rows))
        if right.profile.library != self.profile.library:
            raise InputTypeError(f"A table of priors must be local, or in {self.profile.name}.")
        left_columns, other = (
            [table.columns[key] for key in keys or ()] for table in (self, right)
        )
        for key, left_key, right_key in zip(keys or (), left_columns, other, strict=True):
            validate_comparable(key, left_key.dtype, right_key.dtype)
        query, right_keys = right._build_query(), to_join_keys(other, left_columns)
        columns = {name: x for name, x in right.columns.items() if name not in (keys or ())}
        if not is_local:
            query, columns = right._plan_join_rows(transform, right_keys if keys else keys)
        left = self._build_query()
        self._joined_query, columns = join_queries(
            left, to_join_keys(left_columns, other), query, right_keys, columns
        )
        return columns

    def _plan_join_rows(self, transform: Transform, keys: Any) -> tuple[Query, TypedNodes]:
        """Plan `transform` as the right side of `left_join`, whose `keys` are nodes or None."""
        inputs, query = self.bind_inputs(transform.inputs), self._build_query()
        counts = {KEY_COUNT: TypedNode(to_node(1).count(), pl.Float64(), is_nan_free=True)}
        if keys is None:
            names = list(dict.fromkeys(column.node.value for column in inputs.values()))
            distinct = query.count_distinct_rows(names, name := next(query.unused_names)).frame
            distinct = distinct.with_columns(nw.len().alias(name)).filter(nw.col(name) == 1)
            query = replace(query, frame=distinct)
            counts[KEY_COUNT] = TypedNode(to_node(1), pl.Float64())
        else:
            query, (counts, _) = materialize_columns(query, counts, self.columns, keys=keys)
        return plan_transform(
            query, transform.add_inputs({KEY_COUNT: InputSpec()}), inputs | counts
        )


def _to_fetchable(column: TypedNode) -> ExpressionNode:
    """Return a value that still joins to its source after it is fetched and uploaded."""
    if is_text(dtype := column.dtype):
        return ExpressionNode("text", column.node)
    if not (dtype.is_numeric() or is_calendar(dtype) or dtype == pl.Boolean):
        raise InputTypeError(f"A fit cannot fetch a column of {dtype}. Cast it to text first.")
    return column.nullable_node
