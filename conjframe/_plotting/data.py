"""Collection of a plot's input columns in one query, and selection of row labels."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from conjframe._backends.local import LocalBackend
from conjframe._core.arguments import is_integer, to_list
from conjframe._core.arrays import Indices
from conjframe._core.dtypes import is_text
from conjframe._plan.batch import Batch, to_label
from conjframe._plan.inputs import (
    BoundInput,
    Inputs,
    InputSpec,
    Usage,
    get_column_name,
)
from conjframe._plotting.formatting import format_label
from conjframe._schema.names import is_reserved
from conjframe.exceptions import ArgumentError

#: Matches a column of the `check` report. Group 1 is the posterior's prefix.
_REPORT_COLUMN = re.compile(r"(.*)check_(?:rows|bias|variance_ratio|(?:coverage|expected)_[\dp]+)")

_MAX_CANDIDATES = 12
_MAX_LABELS = 3


@dataclass(frozen=True)
class PlotRows:
    batch: Batch
    #: The label columns, under their original names.
    keys: list[pl.Series]
    #: Each row's index in the source table.
    indices: Indices

    def __len__(self) -> int:
        return self.batch.row_count

    def take_rows(self, indices: Indices) -> Self:
        columns = {name: series.gather(indices) for name, series in self.batch.columns.items()}
        batch = Batch(self.batch.inputs, columns, len(indices))
        return type(self)(batch, [key.gather(indices) for key in self.keys], self.indices[indices])

    @property
    def heading(self) -> str:
        return ", ".join(format_label(key.name) for key in self.keys if key.name)

    def format_labels(self) -> list[str]:
        """Format a label for each row. Call `take_rows` first on a large table."""
        if not self.keys:
            return [f"row {index}" for index in self.indices]
        return [", ".join(map(_format_key, values)) for values in zip(*self.keys, strict=True)]


def _format_key(value: object) -> str:
    if isinstance(value, pl.Series):
        value = value.to_list()
    return "null" if value is None else format_label(to_label(value))


@dataclass(frozen=True)
class PlotSource:
    """An in-memory or lazy table. `index` has the pandas index levels usable as labels."""

    table: LocalBackend[Any]
    index: Sequence[Any] = ()

    def find_keys(self, predicate: Callable[[pl.DataType], bool]) -> list[Any]:
        """Return the index levels and leading user columns whose dtype satisfies `predicate`."""
        unique = (name for name, count in Counter(self.table.column_names).items() if count == 1)
        names = [x for x in unique if not is_reserved(x) and not _REPORT_COLUMN.fullmatch(x)]
        keys = [*self.index, *names[:_MAX_CANDIDATES]]
        specs = (InputSpec(key, "label", usage=Usage.LABEL) for key in keys)
        return [spec.value for spec in specs if predicate(self.table.bind_input(spec).dtype)]

    def read_rows(self, inputs: Inputs, label: object) -> PlotRows:
        """Collect `inputs` and `label`, by default the fewest columns that identify the rows."""
        keys = self.find_keys(_is_label_dtype) if label is None else to_list(label)
        specs = (InputSpec(key, "label", usage=Usage.LABEL) for key in keys)
        labels = {
            f"label {i}": BoundInput(self.table.bind_input(x).replace_nan())
            for i, x in enumerate(specs)
        }
        batch = self.table.collect_batch({**inputs, **labels})
        names = (str(key) if is_integer(key) else get_column_name(key) or "" for key in keys)
        columns = [batch.columns[key].alias(name) for key, name in zip(labels, names, strict=True)]
        columns = _select_label_columns(columns) if label is None else columns
        return PlotRows(batch, columns, np.arange(batch.row_count))


def _is_label_dtype(dtype: pl.DataType) -> bool:
    return is_text(dtype) or dtype.is_integer() or dtype.is_temporal() or dtype == pl.Boolean


def _select_label_columns(columns: list[pl.Series]) -> list[pl.Series]:
    """Select the fewest columns that identify rows: strings first, integers (often data) last."""
    ordered = sorted(columns, key=lambda key: (not is_text(key.dtype), key.dtype.is_integer()))
    text = [key for key in ordered if is_text(key.dtype)][:_MAX_LABELS]
    if not ordered or len(ordered[0]) < 2:
        return text
    for count in range(1, _MAX_LABELS + 1):
        keys = pl.DataFrame({str(index): key for index, key in enumerate(ordered[:count])})
        if keys.n_unique() == keys.height:
            return ordered[:count]
    return text


def validate_top(top: int) -> int:
    if not is_integer(top) or top < 1:
        raise ArgumentError(f"top must be a whole number, 1 or more, not {top!r}.")
    return int(top)


def subsample_indices(size: int, limit: int) -> Indices:
    """Return at most `limit` evenly spaced indices below `size`, including both endpoints."""
    return np.linspace(0, size - 1, min(size, limit)).round().astype(np.intp)
