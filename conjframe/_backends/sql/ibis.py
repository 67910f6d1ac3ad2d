"""The engine for Ibis tables, on PostgreSQL and other databases."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import ibis
import pyarrow as pa
from ibis.expr import datatypes

from conjframe._backends.sql.engine import Engine
from conjframe._backends.sql.kernel import Kernel, to_list_udf, to_struct_udf
from conjframe._plan.capabilities import UDF_CAPABILITIES, BackendProfile
from conjframe.exceptions import ArgumentError

DUCKDB_PROFILE = BackendProfile("Ibis on DuckDB", "Ibis", UDF_CAPABILITIES, "table.to_polars()")
DATABASE_PROFILE = DUCKDB_PROFILE._replace(name="Ibis on a database", capabilities=frozenset())
_ROWS = "cf_rows"


def _to_epoch_seconds(times: Any) -> Any:
    # `epoch_seconds` in Ibis returns a 32-bit integer.
    signature = (datatypes.string, times.type()), datatypes.float64
    date_part = ibis.udf.scalar.builtin(_extract_date_part, name="date_part", signature=signature)
    return date_part("epoch", times)


def _extract_date_part(part: str, value: Any) -> None: ...


class IbisEngine(Engine):
    writes_sql = True
    functions = {
        "log": lambda x: x.ln(),
        "arctan2": lambda y, x: y.atan2(x),
        "list": lambda *entries: ibis.array(entries),
        "length": lambda values: values.length(),
        "entry": lambda values, index: values[index],
        **dict.fromkeys(("date", "datetime", "instant", "duration"), _to_epoch_seconds),
        # SQL has no standard way to raise an error, but that of a failed cast includes the text.
        "assert": lambda text: text.cast("int32").isnull(),
    }

    def __init__(self, table: Any) -> None:
        self._is_bound = not table.op().find(ibis.expr.operations.UnboundTable)
        is_duckdb = self._is_bound and ibis.get_backend(table).name == "duckdb"
        self.profile = DUCKDB_PROFILE if is_duckdb else DATABASE_PROFILE

    def add_optimization_fence(self, frame: Any) -> Any:
        """Add a volatile column. Otherwise PostgreSQL inlines the subquery, in exponential time.

        The alias creates a CTE, which keeps a long chain within Python's recursion limit.
        """
        volatile = frame.mutate(cf_fence=ibis.random())
        return volatile.alias(f"cf_{secrets.token_hex(4)}").select(*frame.columns)

    def find_duration_columns(self, frame: Any) -> list[str]:
        return [name for name, dtype in frame.schema().items() if dtype.is_interval()]

    def get_column(self, frame: Any, name: str) -> Any:
        return frame[name]

    def select_columns(self, frame: Any, columns: Mapping[str, Any]) -> Any:
        return frame.select(*(frame.bind(value)[0].name(name) for name, value in columns.items()))

    def is_expression(self, value: object) -> bool:
        return isinstance(value, ibis.Value | ibis.Deferred)

    def get_expression_name(self, frame: Any, expression: Any) -> str:
        return str(frame.bind(expression)[0].get_name())

    def union_by_name(self, upper: Any, lower: Any) -> Any:
        schemas = upper.schema(), lower.schema()
        dtypes = {}
        for name in (*upper.columns, *lower.columns):
            candidates = (schema[name].copy(nullable=True) for schema in schemas if name in schema)
            dtypes[name] = datatypes.highest_precedence(candidates)

        def cast_columns(frame: Any) -> Any:
            nulls = {name: ibis.null(dtype) for name, dtype in dtypes.items()}
            columns = {name: frame[name].cast(dtypes[name]) for name in frame.columns}
            return self.select_columns(frame, nulls | columns)

        return cast_columns(upper).union(cast_columns(lower))

    def upload_table(self, frame: Any, table: pa.Table) -> Any:
        # Use temporary names, since Ibis would interpret a % in a name as a query parameter.
        memtable = ibis.memtable(table.rename_columns([f"c{i}" for i in range(table.num_columns)]))
        return memtable.rename(dict(zip(table.column_names, memtable.columns, strict=True)))

    def fetch_table(self, frame: Any) -> pa.Table:
        if not self._is_bound:
            raise ArgumentError("This operation runs a query eagerly, so it needs a bound table.")
        uuids = {name: "string" for name, dtype in frame.schema().items() if dtype.is_uuid()}
        return (frame.cast(uuids) if uuids else frame).to_pyarrow()

    def apply_kernel(self, frame: Any, kernel: Kernel, keys: Sequence[str] | None) -> Any:
        name, create_udf = f"conjframe_{secrets.token_hex(6)}", ibis.udf.scalar.pyarrow
        output_type = datatypes.Struct(ibis.Schema.from_pyarrow(kernel.schema))
        sources = kernel.sources if keys is None else frame.columns
        rows = ibis.struct({source: frame[source] for source in sources})
        if keys is None:
            signature = (rows.type(),), output_type
            udf = create_udf(to_struct_udf(kernel), name=name, signature=signature)
            return frame.mutate(udf(rows).name(name)).unpack(name)
        lists = frame.aggregate(rows.collect().name(_ROWS), by=list(keys))
        signature = (lists[_ROWS].type(),), datatypes.Array(output_type)
        udf = create_udf(to_list_udf(kernel), name=name, signature=signature)
        lists = lists.mutate(udf(lists[_ROWS]).name(name))
        structs = lists.select(lists[_ROWS].unnest().name(_ROWS), lists[name].unnest().name(name))
        return structs.unpack(_ROWS, name)
