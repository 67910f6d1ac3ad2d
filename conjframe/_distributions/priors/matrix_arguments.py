"""Parsing of matrix arguments: nested lists, dicts, dataframes, diagonals, scalars and columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from conjframe._core.arrays import Array
from conjframe._core.messages import format_list
from conjframe._numerics import linalg
from conjframe._plan.fields import Labels, index_by_label, validate_labels
from conjframe._plan.inputs import ConstantMatrix
from conjframe.exceptions import ArgumentError
lazy from conjframe._core.arguments import Data

type Matrix = Data | Sequence[Any] | Mapping[Any, Any] | Array | pd.DataFrame | pl.DataFrame


def get_matrix_labels(matrix: Matrix) -> Labels | None:
    """Return the labels of `matrix`, or None if it is unlabelled."""
    named = _to_mapping(matrix)
    return validate_labels("A matrix", named) if isinstance(named, Mapping) else None


def parse_matrix(
    argument: str, matrix: Matrix, labels: Labels, output: Labels, *, definite: bool, invert: bool
) -> Any:
    """Return a validated constant matrix in the order of `output`, or a column unchanged.

    Unlabelled rows and columns of `matrix` are in the order of `labels`.
    """
    if isinstance(matrix, str | pl.Expr | pl.Series | pd.Series):
        return matrix
    order = [labels.index(label) for label in output]
    square = _to_square_array(argument, matrix, labels)[np.ix_(order, order)][..., None]
    with np.errstate(all="ignore"):
        violations = linalg.find_violations(square, definite=definite or invert)
        if rule := next((rule for rule, mask in violations.items() if mask[0]), None):
            raise ArgumentError(f"{argument} must be {rule}, not {matrix!r}.")
        if invert:
            return ConstantMatrix(linalg.invert_matrix(square)[..., 0])
        square = square / 2 + linalg.transpose(square) / 2
    return ConstantMatrix(square[..., 0])


def _to_mapping(matrix: Matrix) -> Any:
    """Convert a dataframe to nested dicts. A Polars frame's rows follow its column order."""
    if isinstance(matrix, pl.DataFrame) and matrix.height == matrix.width:
        return {column.name: dict(zip(matrix.columns, column, strict=True)) for column in matrix}
    return matrix.to_dict() if isinstance(matrix, pd.DataFrame) else matrix


def _to_square_array(argument: str, matrix: Any, labels: Labels) -> Array:
    def sort_entries(entry: Any) -> Any:
        if not isinstance(entry, Mapping):
            return entry
        return [sort_entries(value) for value in index_by_label(argument, entry, labels).values()]

    size, entries = len(labels), sort_entries(_to_mapping(matrix))
    try:
        values = np.array(entries, np.float64)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.shape == (size, size):
        return values
    if values.shape in ((), (size,)):
        return np.diag(np.broadcast_to(values, size))
    raise ArgumentError(
        f"{argument} has the labels {format_list(labels)}, so it must be {size} by {size} numbers, "
        f"a diagonal of {size}, or one number for the whole diagonal; not {matrix!r}."
    )
