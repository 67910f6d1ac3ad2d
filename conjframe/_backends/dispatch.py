"""Selection of the backend for a frame. An engine is imported only once its table appears."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import pandas as pd
import polars as pl
import pyarrow as pa
lazy from duckdb import DuckDBPyRelation
lazy from ibis import Table as IbisTable
lazy from pyspark.sql import DataFrame as SparkDataFrame

from conjframe._backends.local import LocalBackend
from conjframe._backends.pandas.backend import PandasBackend
from conjframe._backends.pandas.conversion import to_polars_frame
from conjframe._backends.polars.backend import PolarsBackend
from conjframe._backends.pyarrow.backend import ArrowBackend
from conjframe._backends.pyarrow.conversion import from_arrow_table
from conjframe._plan.backend import Backend
from conjframe._plan.capabilities import Capability
from conjframe.exceptions import InputTypeError
lazy from conjframe._backends.sql.backend import SqlBackend
lazy from conjframe._backends.sql.duckdb import DuckDBEngine
lazy from conjframe._backends.sql.ibis import IbisEngine
lazy from conjframe._backends.sql.spark import SparkEngine


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Name the `extra` to install in the error for a missing module."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which the extra {extra!r} installs. In a clone of "
            f'conjframe: pip install ".[{extra}]"',
            name=error.name,
        ) from None


def create_sql_backend(frame: object, operation: str) -> Backend[Any] | None:
    """Return the backend of an engine's table, or None. `operation` is named in errors."""
    if "pyspark.sql" in sys.modules and isinstance(frame, SparkDataFrame):
        with require_extra("spark"):
            return SqlBackend(frame, SparkEngine(frame), operation)
    with require_extra("sql"):
        if "duckdb" in sys.modules and isinstance(frame, DuckDBPyRelation):
            return SqlBackend(frame, DuckDBEngine(frame), operation)
        if "ibis" in sys.modules and isinstance(frame, IbisTable):
            return SqlBackend(frame, IbisEngine(frame), operation)
    return None


def create_backend(frame: object, operation: str, argument: str = "The table") -> Backend[Any]:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return PolarsBackend(frame)
    if isinstance(frame, pd.DataFrame):
        return PandasBackend(frame)
    if isinstance(frame, pa.Table):
        return ArrowBackend(frame)
    if backend := create_sql_backend(frame, operation):
        return backend
    expected = "a Polars, pandas or PyArrow table"
    raise InputTypeError(f"{argument} must be {expected}, not {type(frame).__name__}.")


def require_local(frame: object, operation: str) -> None:
    if backend := create_sql_backend(frame, operation):
        backend.profile.require_capability(Capability.LOCAL, operation)


def create_local_backend(frame: object, operation: str) -> LocalBackend[Any]:
    require_local(frame, operation)
    return cast(LocalBackend[Any], create_backend(frame, operation))


def wrap_prior_table(prior: object) -> object:
    """Return a table of priors as a lazy backend, and any other `prior` unchanged."""
    if isinstance(prior, pd.DataFrame):
        prior = to_polars_frame(prior)
    elif isinstance(prior, pa.Table):
        prior = from_arrow_table(prior)
    if isinstance(prior, pl.DataFrame | pl.LazyFrame):
        return PolarsBackend(prior.lazy())
    return create_sql_backend(prior, "A table of priors") or prior
