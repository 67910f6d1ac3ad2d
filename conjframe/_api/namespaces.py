"""Registration of the `.bayes` namespaces, and `cf.bayes`, their statically typed accessor."""

from typing import Any, Protocol, overload

import pandas as pd
import polars as pl
import pyarrow as pa

from conjframe._api.column import ExprBayes, SeriesBayes
from conjframe._api.model_methods import ColumnModels
from conjframe._api.table import TableBayes
from conjframe._backends.dispatch import create_sql_backend
from conjframe._core.arguments import PandasSeries
from conjframe._models.base import ModelCall
from conjframe.exceptions import InputTypeError


# Engine tables are typed structurally, since their libraries may not be installed.
class _SparkTable(Protocol):
    def toArrow(self) -> Any: ...


class _DuckDBTable(Protocol):
    def sql_query(self) -> str: ...


class _IbisTable(Protocol):
    def to_pyarrow(self) -> Any: ...


class _ArrowTable(Protocol):
    def to_batches(self) -> Any: ...


class PandasSeriesBayes(ColumnModels[pd.DataFrame]):
    """Model methods of a pandas Series. Each returns a posterior table with the same index."""

    def __init__(self, series: PandasSeries) -> None:
        self._column = series

    def _compute_posterior(self, call: ModelCall) -> pd.DataFrame:
        return TableBayes(pd.DataFrame(index=self._column.index))._compute_posterior(call)


pl.api.register_dataframe_namespace("bayes")(TableBayes)
pl.api.register_lazyframe_namespace("bayes")(TableBayes)
pl.api.register_expr_namespace("bayes")(ExprBayes)
pl.api.register_series_namespace("bayes")(SeriesBayes)
pd.api.extensions.register_dataframe_accessor("bayes")(TableBayes)
pd.api.extensions.register_series_accessor("bayes")(PandasSeriesBayes)


@overload
def bayes(obj: pl.DataFrame) -> TableBayes[pl.DataFrame]: ...
@overload
def bayes(obj: pl.LazyFrame) -> TableBayes[pl.LazyFrame]: ...
@overload
def bayes(obj: pl.Expr) -> ExprBayes: ...
@overload
def bayes(obj: pl.Series) -> SeriesBayes: ...
@overload
def bayes(obj: pd.DataFrame) -> TableBayes[pd.DataFrame]: ...
@overload
def bayes(obj: PandasSeries) -> PandasSeriesBayes: ...
@overload
def bayes[E: _SparkTable | _DuckDBTable | _IbisTable | _ArrowTable](obj: E) -> TableBayes[E]: ...
def bayes(obj: Any) -> Any:
    """Return the `.bayes` namespace of `obj`, with types that editors and type checkers resolve.

    It is also the entry point for the tables of Spark, DuckDB, Ibis and PyArrow.

    Parameters
    ----------
    obj
        A Polars DataFrame, LazyFrame, Expr or Series, a pandas DataFrame or Series, a Spark
        DataFrame, a DuckDB relation, or an Ibis or PyArrow table.

    Returns
    -------
    namespace
        The model methods and operations for `obj`: the same as `obj.bayes`, where that exists.

    Examples
    --------
    >>> cf.bayes(counts).beta_binomial("clicks", trials="views")["post_alpha"].to_list()
    [5.0, 31.0]
    """
    if isinstance(obj, pl.Expr):
        return ExprBayes(obj)
    if isinstance(obj, pl.Series):
        return SeriesBayes(obj)
    if isinstance(obj, pd.Series):
        return PandasSeriesBayes(obj)
    is_local_table = isinstance(obj, pl.DataFrame | pl.LazyFrame | pd.DataFrame | pa.Table)
    if is_local_table or create_sql_backend(obj, "cf.bayes"):
        return TableBayes(obj)
    raise InputTypeError(
        "cf.bayes takes a Polars DataFrame, LazyFrame, Expr or Series, a pandas DataFrame or "
        "Series, a Spark DataFrame, a DuckDB relation, or an Ibis or PyArrow table, not "
        f"{type(obj).__name__}."
    )
