"""Test interfaces for SQL engines and PyArrow. Each connects on first use."""

import os
import secrets
import sys
from functools import cache
from importlib import import_module

import polars as pl
import pyarrow as pa
import pytest

import conjframe as cf
from conjframe._backends.sql.kernel import to_portable_arrow
from conjframe._schema.names import is_reserved

ORDER_COLUMN = "row_order"


#: Short runs do not recover the cost of the optimizing compiler or of a parallel collector.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def report_unavailable_engine(reason):
    if os.environ.get("CONJFRAME_TEST_ALL_ENGINES"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def import_library(name):
    try:
        import_module("narwhals")
        return import_module(name)
    except ModuleNotFoundError as error:
        report_unavailable_engine(f"{error.name} is not installed")


def start_spark():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = import_library("pyspark.sql").SparkSession.builder.master("local[1]")
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.shuffle.partitions": "2",
        "spark.log.level": "OFF",
        # The remaining settings reduce the fixed cost of a query without changing its plan.
        "spark.driver.extraJavaOptions": f"{JVM_OPTIONS} -Xms1g",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }
    return builder.config(map=settings).getOrCreate()


class EngineInterface:
    """A chain of calls on an engine. `to_polars` restores the input row order."""

    runs_kernels = True

    def __init__(self, data):
        self.frame = self.load_table(pl.DataFrame(data).with_row_index(ORDER_COLUMN))
        self.frame_type = type(self.frame)

    def __getattr__(self, method):
        def call_method(*args, **kwargs):
            self.frame = getattr(cf.bayes(self.frame), method)(*args, **kwargs)
            assert type(self.frame) is self.frame_type
            return self

        return call_method

    def to_polars(self):
        table = pl.DataFrame(self.fetch_table(self.frame))
        keys = (
            [ORDER_COLUMN]
            if ORDER_COLUMN in table
            else [name for name in table.columns if not is_reserved(name)]
        )
        table = table.sort(map(pl.selectors.by_name, keys), nulls_last=True) if keys else table
        return table.drop(ORDER_COLUMN, strict=False)


class Spark(EngineInterface):
    @staticmethod
    @cache
    def get_connection():
        return start_spark()

    @classmethod
    def load_table(cls, rows):
        from pyspark.sql.pandas.types import from_arrow_schema

        table = to_portable_arrow(rows)
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        return cls.get_connection().createDataFrame(table, schema)

    @staticmethod
    def fetch_table(frame):
        return frame.toArrow()


class DuckDB(EngineInterface):
    @staticmethod
    @cache
    def get_connection():
        return import_library("duckdb").connect()

    @classmethod
    def load_table(cls, rows):
        return cls.get_connection().from_arrow(to_portable_arrow(rows))

    @staticmethod
    def fetch_table(frame):
        return frame.to_arrow_table()


class Postgres(EngineInterface):
    runs_kernels = False

    @staticmethod
    @cache
    def get_connection():
        if not (url := os.environ.get("CONJFRAME_TEST_POSTGRES")):
            report_unavailable_engine(
                "CONJFRAME_TEST_POSTGRES is not set: run under .ci/with-postgres"
            )
        return import_library("ibis").connect(url)

    @classmethod
    def load_table(cls, rows):
        """Load `rows` with COPY: the Ibis loader uses pandas, which conflates NaN and null."""
        database, table, name = (
            cls.get_connection(),
            to_portable_arrow(rows),
            f"t{secrets.token_hex(6)}",
        )
        # Ibis maps the PostgreSQL interval type to the unit "s", although it stores microseconds.
        fields = [
            f.with_type(pa.duration("s")) if f.type == pa.duration("us") else f
            for f in table.schema
        ]
        schema = import_library("ibis").Schema.from_pyarrow(pa.schema(fields))
        created = database.create_table(name, schema=schema, temp=True)
        with database.begin() as cursor, cursor.copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows.iter_rows():
                copy.write_row(row)
        return created

    @staticmethod
    def fetch_table(frame):
        return frame.to_pyarrow()


class IbisDuckDB(Postgres):
    runs_kernels = True

    @staticmethod
    def get_connection():
        return import_library("ibis")

    @classmethod
    def load_table(cls, rows):
        return cls.get_connection().memtable(to_portable_arrow(rows))


class Arrow(EngineInterface):
    @staticmethod
    def get_connection():
        return pa

    load_table = staticmethod(to_portable_arrow)
    fetch_table = staticmethod(lambda frame: frame)


#: One engine per SQL adapter.
ENGINES = [DuckDB, Postgres, Spark]
ALL = [*ENGINES, IbisDuckDB, Arrow]
