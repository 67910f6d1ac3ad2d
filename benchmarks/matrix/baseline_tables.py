"""Hand-optimized Polars and pandas table operations from which the baselines are composed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.matrix.algebra import Columns, Formula, Value, Values, is_constant
from benchmarks.matrix.statistics import MAXIMUM_COLUMN

BLOCK_SIZE = 8192
_THREAD_POOL = ThreadPoolExecutor(pl.thread_pool_size())


def _evaluate_in_blocks(
    get_column: Callable[[str], Value],
    row_count: int,
    formula: Formula,
    thread_count: int,
    chunk_size: int,
) -> Values:
    """Evaluate `formula` in blocks of a multiple of `chunk_size` rows, to limit memory use."""
    block_count = thread_count * -(-row_count // (BLOCK_SIZE * thread_count))
    block_size = chunk_size * -(-row_count // (block_count * chunk_size))

    def evaluate_block(start: int) -> Values:
        with np.errstate(all="ignore"):
            return formula(Columns(lambda name: get_column(name)[start : start + block_size]))

    results = list(
        (_THREAD_POOL.map if thread_count > 1 else map)(
            evaluate_block, range(0, row_count, block_size)
        )
    )
    if len(results) == 1:
        return results[0]
    return {
        name: np.concatenate([result[name] for result in results]) if np.ndim(first) else first
        for name, first in results[0].items()
    }


def _to_expressions(values: Values) -> dict[str, pl.Expr]:
    return {k: v if isinstance(v, pl.Expr) else pl.lit(v) for k, v in values.items()}


class PolarsTable:
    """A lazy Polars query. SciPy runs blockwise on all threads, like an elementwise map_batches."""

    def __init__(self, table: pl.DataFrame | pl.LazyFrame) -> None:
        self.table = table

    def to_frame(self) -> pl.DataFrame:
        return self.table.collect() if isinstance(self.table, pl.LazyFrame) else self.table

    def to_arrays(self) -> Columns:
        table = self.to_frame()
        return Columns(cache(lambda k: s.to_numpy() if (s := table[k]).dtype.is_numeric() else s))

    def from_columns(self, columns: Values) -> PolarsTable:
        return PolarsTable(pl.DataFrame(columns))

    def add_columns(self, values: Values) -> PolarsTable:
        return PolarsTable(self.to_frame().with_columns(**values))

    def apply_formulas(self, *formulas: Formula) -> PolarsTable:
        query = self.table.lazy()
        for formula in formulas:
            query = query.with_columns(**_to_expressions(formula(Columns(pl.col))))
        return PolarsTable(query)

    def apply_blockwise(self, formula: Formula, chunk_size: int = 1) -> PolarsTable:
        collected = PolarsTable(self.to_frame())
        row_count = collected.table.height
        thread_count = pl.thread_pool_size() if row_count >= 1000 else 1
        return collected.add_columns(
            _evaluate_in_blocks(
                collected.to_arrays().get_column, row_count, formula, thread_count, chunk_size
            )
        )

    def sort_rows(self, keys: list[str]) -> PolarsTable:
        return PolarsTable(self.table.lazy().sort(keys))

    def concat_rows(self, other: PolarsTable) -> PolarsTable:
        return PolarsTable(pl.concat([self.table.lazy(), other.table.lazy()]))

    def _aggregate_terms(
        self, terms: Formula, sum_method: str, max_method: str
    ) -> dict[str, pl.Expr]:
        return {
            name: pl.len()
            if is_constant(term, 1)
            else getattr(term, max_method if name == MAXIMUM_COLUMN else sum_method)()
            for name, term in terms(Columns(pl.col)).items()
        }

    def aggregate_groups(self, keys: list[str], terms: Formula) -> PolarsTable:
        aggregates = self._aggregate_terms(terms, "sum", "max")
        return PolarsTable(self.table.lazy().group_by(keys).agg(**aggregates).sort(keys))

    def aggregate_window(
        self, keys: list[str], terms: Formula, exclude_current: bool = False
    ) -> PolarsTable:
        row_terms = terms(Columns(pl.col))
        aggregates = {
            k: aggregate.over(keys)
            for k, aggregate in self._aggregate_terms(terms, "sum", "max").items()
        }
        return self.apply_formulas(
            lambda _: (
                {k: aggregates[k] - row_terms[k] for k in row_terms}
                if exclude_current
                else aggregates
            )
        )

    def aggregate_cumulative(self, keys: list[str], order_by: str, terms: Formula) -> PolarsTable:
        aggregates = self._aggregate_terms(terms, "cum_sum", "cum_max")
        return self.apply_formulas(
            lambda _: {
                name: aggregate.over(keys, order_by=order_by)
                for name, aggregate in aggregates.items()
            }
        )


class PandasTable:
    """Single-threaded NumPy on pandas columns. New columns are concatenated once, in `to_frame`."""

    def __init__(self, table: pd.DataFrame, added: Values | None = None) -> None:
        self.table, self.added = table, added or {}

    def to_frame(self) -> pd.DataFrame:
        if not self.added:
            return self.table
        new_columns = pd.DataFrame(self.added, index=self.table.index, copy=False)
        replaced = [name for name in self.added if name in self.table]
        return pd.concat(
            [self.table.drop(columns=replaced) if replaced else self.table, new_columns], axis=1
        )

    def to_arrays(self) -> Columns:
        def get_column(name: str) -> Value:
            series = self.table[name]
            return series.to_numpy() if series.dtype.kind in "biuf" else series.array

        return Columns(cache(get_column)).override_columns(self.added)

    def from_columns(self, columns: Values) -> PandasTable:
        return PandasTable(pd.DataFrame(columns))

    def add_columns(self, values: Values) -> PandasTable:
        return PandasTable(self.table, self.added | values)

    def apply_formulas(self, *formulas: Formula) -> PandasTable:
        for formula in formulas:
            self = self.add_columns(formula(self.to_arrays()))
        return self

    def apply_blockwise(self, formula: Formula, chunk_size: int = 1) -> PandasTable:
        def get_column(name: str) -> Value:
            values = arrays[name]
            return values if np.ndim(values) else np.broadcast_to(values, len(self.table))

        arrays = self.to_arrays()
        return self.add_columns(
            _evaluate_in_blocks(get_column, len(self.table), formula, 1, chunk_size)
        )

    def sort_rows(self, keys: list[str]) -> PandasTable:
        return PandasTable(self.to_frame().sort_values(keys))

    def concat_rows(self, other: PandasTable) -> PandasTable:
        return PandasTable(pd.concat([self.table, other.table], ignore_index=True))

    def _build_frame(self, keys: list[str], values: Values) -> pd.DataFrame:
        return pd.DataFrame({**{key: self.table[key] for key in keys}, **values}, copy=False)

    def _aggregate_terms(
        self, grouped: Any, names: list[str], merge: Callable[[Any, str], Any]
    ) -> Any:
        aggregates = merge(grouped[[name for name in names if name != MAXIMUM_COLUMN]], "sum")
        if MAXIMUM_COLUMN in names:
            aggregates[MAXIMUM_COLUMN] = merge(grouped[MAXIMUM_COLUMN], "max")
        return aggregates

    def aggregate_groups(self, keys: list[str], terms: Formula) -> PandasTable:
        values = terms(self.to_arrays())
        columns = {name: term for name, term in values.items() if not is_constant(term, 1)}
        grouped = self._build_frame(keys, columns).groupby(keys, observed=True)
        aggregates = self._aggregate_terms(
            grouped, list(columns), lambda selection, method: getattr(selection, method)()
        )
        counts = {name: grouped.size().to_numpy() for name in values if name not in columns}
        return PandasTable(aggregates.reset_index(), counts)

    def aggregate_window(
        self, keys: list[str], terms: Formula, exclude_current: bool = False
    ) -> PandasTable:
        row_terms = terms(self.to_arrays())
        grouped = self._build_frame(keys, row_terms).groupby(keys, observed=True, sort=False)
        aggregates = self._aggregate_terms(
            grouped, list(row_terms), lambda selection, method: selection.transform(method)
        )
        totals = {name: aggregates[name].to_numpy() for name in row_terms}
        return self.add_columns(
            {name: totals[name] - row_terms[name] for name in row_terms}
            if exclude_current
            else totals
        )

    def aggregate_cumulative(self, keys: list[str], order_by: str, terms: Formula) -> PandasTable:
        row_terms, sort_indices = (
            terms(self.to_arrays()),
            self.table[order_by].to_numpy().argsort(kind="stable"),
        )
        grouped = (
            self._build_frame(keys, row_terms)
            .take(sort_indices)
            .groupby(keys, observed=True, sort=False)
        )
        aggregates = self._aggregate_terms(
            grouped, list(row_terms), lambda selection, method: getattr(selection, f"cum{method}")()
        )
        inverse_indices = np.empty_like(sort_indices)
        inverse_indices[sort_indices] = np.arange(len(sort_indices))
        return self.add_columns(
            {name: aggregates[name].to_numpy()[inverse_indices] for name in row_terms}
        )


BaselineTable = PolarsTable | PandasTable
