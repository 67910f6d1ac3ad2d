"""The column layout of scalar, vector and matrix fields.

The row is always the last array axis, so that a scalar broadcasts against a vector or matrix.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from conjframe._core.arguments import to_list
from conjframe._core.arrays import Array, Indices, Mask
from conjframe._core.domains import FINITE, Domain
from conjframe._core.messages import format_list
from conjframe._numerics import linalg
from conjframe._plan.batch import Batch, to_label
from conjframe._plan.inputs import get_column_name
from conjframe.exceptions import ArgumentError, DataError

type Labels = tuple[str, ...]
type Values = dict[str, Array]


class Rank(IntEnum):
    SCALAR = 0
    VECTOR = 1
    MATRIX = 2


@dataclass(frozen=True)
class Field:
    """A statistic or parameter. A vector has a column per label; a matrix is one list column.

    Aggregations operate on entries, the distinct scalars of a field. Every matrix is symmetric.
    """

    name: str
    #: For a matrix, the domain of its eigenvalues.
    domain: Domain = FINITE
    rank: Rank = Rank.SCALAR
    labels: Labels = ()

    @property
    def index_pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.labels)), 2))

    def get_column_names(self, prefix: str = "") -> list[str]:
        if self.rank is Rank.VECTOR:
            return [f"{prefix}{self.name}__{label}" for label in self.labels]
        return [prefix + self.name]

    def get_entry_names(self, prefix: str = "") -> list[str]:
        if self.rank is Rank.MATRIX:
            return [f"{prefix}{self.name}[{i}, {j}]" for i, j in self.index_pairs]
        return self.get_column_names(prefix)

    def read_values(self, batch: Batch, prefix: str = "") -> Array:
        if self.rank is not Rank.MATRIX:
            return self.read_entries(batch, prefix)
        series, order = batch.columns.get(prefix + self.name), len(self.labels)
        # A pandas merge that matches no key produces a float column of NaN.
        if series is not None and series.dtype.is_float() and not series.is_finite().any():
            return batch.broadcast_constant(np.nan, (order, order))
        return batch.read_matrix(prefix + self.name, order)

    def read_entries(self, batch: Batch, prefix: str = "") -> Array:
        entries = [batch.read_numbers(name) for name in self.get_entry_names(prefix)]
        if self.rank is not Rank.MATRIX:
            return np.stack(entries) if self.rank is Rank.VECTOR else entries[0]
        upper, order = dict(zip(self.index_pairs, entries, strict=True)), len(self.labels)
        flat = np.stack([upper[min(pair), max(pair)] for pair in product(range(order), repeat=2)])
        return flat.reshape(order, order, flat.shape[-1])

    def validate_values(self, batch: Batch, prefix: str = "", *, nullable: bool) -> None:
        """Reject the rows whose column values are outside the domain."""
        for name in filter(batch.columns.__contains__, self.get_column_names(prefix)):
            if self.rank is not Rank.MATRIX:
                batch.read_in_domain(name, self.domain, nullable=nullable)
                continue
            values = self.read_values(batch, prefix)
            is_exempt = nullable & np.isnan(values).all(axis=(0, 1))
            for rule, mask in linalg.find_violations(values, definite=self.domain.low > 0).items():
                if (invalid := mask & ~is_exempt).any():
                    raise DataError(
                        f"{batch.describe_input(name)} must contain matrices that are {rule}, but "
                        f"a row has {values[..., invalid.argmax()].tolist()}."
                    )

    def to_columns(self, values: Array, prefix: str = "") -> Values:
        if self.rank is Rank.MATRIX:
            return {prefix + self.name: values.reshape(len(self.labels) ** 2, -1).T}
        return self.to_entries(values, prefix)

    def to_entries(self, values: Array, prefix: str = "") -> Values:
        entries = list(values) if self.rank is Rank.VECTOR else [values]
        if self.rank is Rank.MATRIX:
            entries = [values[pair] for pair in self.index_pairs]
        return dict(zip(self.get_entry_names(prefix), entries, strict=True))


def read_fields(fields: Iterable[Field], batch: Batch, prefix: str = "") -> Values:
    return {field.name: field.read_values(batch, prefix) for field in fields}


def write_fields(fields: Iterable[Field], values: Values, prefix: str = "") -> Values:
    return {k: v for f in fields for k, v in f.to_columns(values[f.name], prefix).items()}


def read_entries(fields: Iterable[Field], batch: Batch, prefix: str = "") -> Values:
    return {field.name: field.read_entries(batch, prefix) for field in fields}


def write_entries(fields: Iterable[Field], values: Values, prefix: str = "") -> Values:
    return {k: v for f in fields for k, v in f.to_entries(values[f.name], prefix).items()}


def validate_labels(argument: str, values: Iterable[object]) -> Labels:
    """Return `values` as labels, which must stay distinct in a case-insensitive SQL engine."""
    labels: dict[str, str] = {}
    for value in values:
        label = to_label(value)
        if value is None or value != value or not label:
            raise ArgumentError(f"{argument} cannot contain {value!r}: each entry names a column.")
        if label.casefold() in labels:
            raise ArgumentError(
                f"{argument} contains {labels[label.casefold()]!r} and {label!r}, whose column "
                "names would be equal, or differ only in case. Merge them or rename one."
            )
        labels[label.casefold()] = label
    return tuple(labels.values())


def index_by_label(argument: str, columns: Any, labels: Labels | None = None) -> dict[str, Any]:
    """Convert a list or dict of columns to a dict by label. It must have `labels`, if given."""
    if not isinstance(columns, Mapping):
        names = list(map(get_column_name, columns := to_list(columns)))
        if None in names:
            expected = "a list of column names, or a dict that names each entry"
            raise ArgumentError(f"{argument} must be {expected}.")
        columns = dict(zip(validate_labels(argument, names), columns, strict=True))
    entries = dict(zip(validate_labels(argument, columns), columns.values(), strict=True))
    if labels is not None and set(entries) != set(labels):
        expected, actual = format_list(labels), format_list(entries)
        raise ArgumentError(f"{argument} must have exactly the labels {expected}, not {actual}.")
    return entries if labels is None else {label: entries[label] for label in labels}


def read_vector(batch: Batch, argument: str, labels: Labels, domain: Domain) -> Array:
    """Read a vector argument, whose entries must be null or inside `domain`."""
    names = (f"{argument}__{label}" for label in labels)
    return np.stack([batch.read_in_domain(name, domain, nullable=True) for name in names])


def is_present(values: Values) -> Mask:
    """Return the rows in which the fields are not null, judged by the first entry."""
    first = next(iter(values.values()))
    entry: Array = first[(0,) * (first.ndim - 1)]
    return ~np.isnan(entry)


def take_values(values: Values, rows: slice | Indices) -> Values:
    """Select `rows` of each field. Indices that are out of range are clipped."""
    if isinstance(rows, slice):
        return {name: array[..., rows] for name, array in values.items()}
    return {name: array.take(rows, axis=-1, mode="clip") for name, array in values.items()}
