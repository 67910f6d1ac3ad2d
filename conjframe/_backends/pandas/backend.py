"""The backend of a pandas DataFrame. Only the input columns are converted to Polars."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
from pandas.api.typing import Expression

from conjframe._backends.eager import Frame, collect_query
from conjframe._backends.local import LocalBackend, Rebuild
from conjframe._backends.pandas import conversion
from conjframe._backends.pandas.concat import concat_frames, restore_numpy_dtype
from conjframe._core.arguments import is_integer
from conjframe._core.messages import describe_value
from conjframe._plan.aggregation import IS_APPENDED
from conjframe._plan.inputs import Inputs, InputSpec, Usage
from conjframe._plan.polars_udf import ResolvedColumn
from conjframe._plan.transform import TEMPORARY_PREFIX, SeriesByName
from conjframe._runtime.threads import map_parallel
from conjframe.exceptions import ArgumentError, InputTypeError


class PandasBackend(LocalBackend[pd.DataFrame]):
    def __init__(self, frame: pd.DataFrame) -> None:
        if isinstance(frame.columns, pd.MultiIndex):
            raise InputTypeError(
                "The table's columns have several levels. Flatten them first, with "
                'df.columns = df.columns.map("_".join) for instance.'
            )
        self._labels, self.is_empty = frame.columns.tolist(), not len(frame)
        super().__init__(frame, [name for name in self._labels if isinstance(name, str)])
        self._converted: list[pl.Series] = []
        #: The dtypes that the columns had before `concat_rows`.
        self._original_dtypes: dict[Hashable, Any] = {}
        self._key_decoders: dict[Hashable, Callable[[pl.Series], pd.Series[Any]]] = {}

    @property
    def column_labels(self) -> Sequence[Any]:
        return self._labels

    def has_column(self, name: str) -> bool:
        return name in self.column_names or name in self.frame.index.names

    def bind_inputs(self, inputs: Inputs) -> dict[str, Any]:
        for spec in inputs.values() if len(self.column_names) < len(self._labels) else ():
            is_data = spec.is_constant and spec.usage is not Usage.PRIOR
            if is_data and is_integer(value := spec.value) and value in self.frame.columns:
                raise ArgumentError(
                    f"`{spec}` is {value}, which is also the label of a column. Write df[{value}] "
                    f"for the column, or {float(value)} for the number."
                )
        return super().bind_inputs(inputs)

    def _resolve_column(self, spec: InputSpec) -> ResolvedColumn:
        series = self._get_series(spec)
        is_mixed = spec.usage is not Usage.LABEL and conversion.is_mixed(series)
        if is_mixed and (spec.usage is Usage.DRAW_KEY or conversion.is_ambiguous_as_text(series)):
            raise InputTypeError(
                f"Column {series.name!r} mixes types, so its values would be grouped or hashed by "
                "their text. Convert it first, with .astype(str) for instance."
            )
        return self._add_converted(conversion.to_polars(series))

    def resolve_key(self, spec: InputSpec) -> tuple[Any, ResolvedColumn]:
        series = self._get_series(spec)
        name = "key" if series.name is None else series.name
        values, self._key_decoders[name] = conversion.to_key(series)
        return name, self._add_converted(values)

    def _add_converted(self, series: pl.Series) -> ResolvedColumn:
        name = f"{TEMPORARY_PREFIX}input {len(self._converted)}"
        self._converted.append(series.alias(name))
        return ResolvedColumn(pl.col(name), series.dtype)

    def get_rows(self) -> pl.DataFrame:
        return pl.DataFrame(self._converted or [pl.Series(TEMPORARY_PREFIX).clear(len(self.frame))])

    def _attach_columns(self, columns: SeriesByName, dropped: Sequence[str]) -> pd.DataFrame:
        frame = self.frame.drop(columns=list(dropped)) if dropped else self.frame.copy(False)

        def convert_column(name: str) -> Any:
            values = conversion.to_pandas(columns[name])
            return values if len(values) == len(frame) else values.repeat(len(frame))

        new = dict(zip(columns, map_parallel(convert_column, columns, len(frame)), strict=True))
        added = {name: values for name, values in new.items() if name not in self.column_names}
        for index, name in enumerate(frame.columns.tolist()):
            if name in new:
                # pandas would copy an array that is not wrapped in a Series.
                column: Any = pd.Series(new[name], frame.index, copy=False)
                frame.isetitem(index, column)
        parts = [frame, pd.DataFrame(added, frame.index, copy=False)] if added else [frame]
        result = pd.concat(parts, axis=1)
        result.columns.name, result.attrs = frame.columns.name, frame.attrs
        return result

    def _wrap_result(self, result: Frame, keys: Mapping[str, Any]) -> pd.DataFrame:
        columns = {}
        for name, series in collect_query(result).to_dict().items():
            convert = self._key_decoders[keys[name]] if name in keys else conversion.to_pandas
            columns[keys.get(name, name)] = convert(series)
        return pd.DataFrame(columns, copy=False)

    def concat_rows(self, other: Any, keys: Sequence[str], columns: Mapping[str, str]) -> Self:
        upper = conversion.reset_index_levels(self.frame, self.frame.index.names)
        if len(repeated := upper.columns[upper.columns.duplicated()]):
            raise ArgumentError(
                f"The state has several columns named {repeated[0]!r}. Rename them."
            )
        names = {**dict(zip(keys, keys, strict=True)), **columns}
        specs = {new: InputSpec(old, "by") for old, new in names.items()}
        if isinstance(other, PandasBackend):
            lower = {name: other._get_series(spec).array for name, spec in specs.items()}
        else:
            lower = {
                k: conversion.to_pandas(v) for k, v in other.collect_batch(specs).columns.items()
            }
        for key in keys:
            self._get_series(specs[key])
        result = concat_frames(upper, pd.DataFrame(lower, copy=False))
        table = self.wrap_frame(
            result.assign(**{IS_APPENDED: np.arange(len(result)) >= len(upper)})
        )
        table._original_dtypes = dict(upper.dtypes)
        return table

    def _rebuild_frame(self, rows: pl.LazyFrame, rebuild: Rebuild) -> pd.DataFrame:
        sources, new, names = rebuild(rows.collect())

        def get_column(name: Any) -> Any:
            if name in new.columns:
                return conversion.to_pandas(new[name])
            values = self.frame[name].take(sources.to_numpy()).reset_index(drop=True)
            return restore_numpy_dtype(values, self._original_dtypes.get(name))

        return pd.DataFrame({name: get_column(name) for name in names}, copy=False)

    def _get_series(self, spec: InputSpec) -> pd.Series[Any]:
        frame, value = self.frame, spec.value
        if isinstance(value, Expression):
            try:
                return _evaluate_expression(frame, value)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise ArgumentError(f"`{spec}` cannot be evaluated: {error}") from None
        if isinstance(value, pd.Series):
            if value.index.equals(frame.index):
                return value
            if not value.index.is_unique or not frame.index.isin(value.index).all():
                raise ArgumentError(
                    f"The index of `{spec}` does not match the table's, so its rows cannot be "
                    "aligned. Make it a column of the table first."
                )
            return value.reindex(frame.index)
        if not (isinstance(value, str) or is_integer(value)):
            expected = "a column name, a number, a pandas Series or pd.col(...)"
            raise InputTypeError(f"`{spec}` must be {expected}, not {describe_value(value)}.")
        if value not in self._labels and value in frame.index.names:
            level = conversion.validate_index_level(frame, value)
            return frame.index.get_level_values(level).to_series()
        if not self._labels:
            raise ArgumentError(
                f"`{spec}` is the name {value!r}, but a Series has no other columns. "
                f"Pass df[{value!r}] or pd.col({value!r})."
            )
        self.require_column(spec, value, self._labels)
        series: pd.Series[Any] | pd.DataFrame = frame[value]
        if isinstance(series, pd.DataFrame):
            raise ArgumentError(f"`{spec}` names {series.shape[1]} columns: {value!r}. Rename one.")
        return series


def _evaluate_expression(frame: pd.DataFrame, expression: Expression) -> pd.Series[Any]:
    """Evaluate a `pd.col` expression, and name the result after its leftmost column."""
    values = frame.assign(**{TEMPORARY_PREFIX: expression})[TEMPORARY_PREFIX]
    # pandas exposes no expression tree, and evaluates a method's arguments before its receiver.
    text = str(expression)
    offsets = {name: text.find(str(pd.col(name))) for name in frame if isinstance(name, str)}
    names = sorted((offset, name) for name, offset in offsets.items() if offset >= 0)
    return values.rename(names[0][1] if names else None)
