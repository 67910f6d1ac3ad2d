"""The engine for DuckDB relations."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from conjframe._backends.sql.engine import Engine
from conjframe._backends.sql.kernel import Kernel, to_list_udf, to_struct_udf
from conjframe._plan.capabilities import UDF_CAPABILITIES, BackendProfile


def _bind_function(name: str) -> Callable[..., Any]:
    return lambda *arguments: duckdb.FunctionExpression(name, *arguments)


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _join_identifiers(names: Sequence[str]) -> str:
    return ", ".join(map(_quote_identifier, names))


def _get_connection(relation: Any) -> Any:
    # There is no public accessor, and a result on another connection cannot be joined or stored.
    return relation._con


class DuckDBEngine(Engine):
    profile = BackendProfile("DuckDB", "DuckDB", UDF_CAPABILITIES, "table.pl()")
    functions = {
        "log": _bind_function("ln"),
        "arctan2": _bind_function("atan2"),
        "list": _bind_function("list_value"),
        "length": _bind_function("len"),
        "entry": lambda x, i: _bind_function("list_extract")(x, duckdb.ConstantExpression(i + 1)),
        **dict.fromkeys(("date", "datetime", "instant", "duration"), _bind_function("epoch")),
        "assert": lambda text: duckdb.CaseExpression(
            text.isnull(), duckdb.ConstantExpression(True)
        ).otherwise(_bind_function("error")(text)),
    }

    def get_column(self, frame: Any, name: str) -> Any:
        return duckdb.SQLExpression(_quote_identifier(name))

    def select_columns(self, frame: Any, columns: Mapping[str, Any]) -> Any:
        return frame.select(*(value.alias(name) for name, value in columns.items()))

    def is_expression(self, value: object) -> bool:
        return isinstance(value, duckdb.Expression)

    def get_expression_name(self, frame: Any, expression: Any) -> str:
        return str(frame.select(expression).columns[0])

    def union_by_name(self, upper: Any, lower: Any) -> Any:
        return upper.union_by_name(lower)

    def upload_table(self, frame: Any, table: pa.Table) -> Any:
        return _get_connection(frame).from_arrow(table)

    def fetch_table(self, frame: Any) -> pa.Table:
        return frame.to_arrow_table()

    def apply_kernel(self, frame: Any, kernel: Kernel, keys: Sequence[str] | None) -> Any:
        inputs = f"struct_pack({_join_identifiers(kernel.sources)})"
        outputs = self.upload_table(frame, kernel.schema.empty_table())
        output_type = duckdb.struct_type(dict(zip(outputs.columns, outputs.types, strict=True)))
        name, columns = f"conjframe_{secrets.token_hex(6)}", _join_identifiers(frame.columns)
        _get_connection(frame).create_function(
            name,
            to_struct_udf(kernel) if keys is None else to_list_udf(kernel),
            None,
            output_type if keys is None else duckdb.list_type(output_type),
            type="arrow",
            null_handling="special",
            # Otherwise a pushed-down filter on an output reruns the kernel, even on excluded rows.
            side_effects=True,
        )
        if keys is None:
            return frame.select(f"*, {name}({inputs}) AS {name}").select(f"{columns}, {name}.*")
        lists = frame.aggregate(f"list(struct_pack({columns})) AS cf_rows", _join_identifiers(keys))
        rows = lists.select(f"unnest(cf_rows) AS {name}_row, unnest({name}(cf_rows)) AS {name}")
        return rows.select(f"{name}_row.*, {name}.*")
