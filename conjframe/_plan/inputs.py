"""Input specifications: the source of each input of a transform, and its name in errors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum, auto
from typing import Any

import polars as pl

from conjframe._core.arguments import is_number, to_list
from conjframe._core.arrays import Array
from conjframe.exceptions import ArgumentError, DataError

type Inputs = Mapping[str, InputSpec]


@dataclass(frozen=True)
class ConstantMatrix:
    """A matrix argument that is the same for every row."""

    values: Array


class Usage(Enum):
    """The purpose of an input, where a backend treats it differently from data."""

    DATA = auto()
    PRIOR = auto()
    DRAW_KEY = auto()
    LABEL = auto()


@dataclass(frozen=True, eq=False)
class InputSpec:
    """An argument as the caller passed it: a column name, an expression, a Series or a constant."""

    value: Any = None
    #: The name of the parameter.
    argument: str = ""
    #: The entry, if the parameter is a vector.
    label: str = ""
    usage: Usage = Usage.DATA
    #: Appended to the error for a column that does not exist.
    hint: str = ""

    def __str__(self) -> str:
        name = self.argument or self.column_name or ""
        return f"{name}[{self.label!r}]" if self.label else name

    @property
    def column_name(self) -> str | None:
        return get_column_name(self.value)

    @property
    def is_constant(self) -> bool:
        """Whether a transform reads `value` directly, with no column from the backend."""
        return is_constant(self.value) and not isinstance(self, TypedLiteral)


class PosteriorColumn(InputSpec):
    """A column that conjframe wrote, by name. In an expression it is a field of the struct."""


class TypedLiteral(InputSpec):
    """A constant that the backend broadcasts to a column, so that it keeps its dtype."""

    @property
    def dtype(self) -> pl.DataType:
        return pl.select(pl.lit(self.value)).dtypes[0]


class RowIndex(InputSpec):
    """The position of each row."""


class RowCount(InputSpec):
    """The number of rows in the table."""


class BoundInput(InputSpec):
    """A column that the backend has already resolved."""


def is_constant(value: object) -> bool:
    return is_number(value) or isinstance(value, timedelta | ConstantMatrix)


def get_column_name(value: object) -> str | None:
    """Return the name of the column that `value` is, or None if it is computed or constant."""
    if isinstance(value, pl.Expr):
        return value.meta.output_name() if value.meta.is_column() else None
    name = value if isinstance(value, str) else getattr(value, "name", None)
    return name if isinstance(name, str) and name else None


def select_column_inputs(inputs: Inputs) -> dict[str, InputSpec]:
    return {name: spec for name, spec in inputs.items() if not spec.is_constant}


def create_inputs(arguments: Mapping[str, Any]) -> dict[str, InputSpec]:
    """Wrap each argument in an `InputSpec`, unless it is one."""
    return {k: v if isinstance(v, InputSpec) else InputSpec(v, k) for k, v in arguments.items()}


def create_column_inputs(names: Iterable[str], prefix: str = "") -> dict[str, InputSpec]:
    return {name: PosteriorColumn(prefix + name) for name in names}


def create_vector_inputs(
    argument: str, values: Mapping[str, Any], hint: str = ""
) -> dict[str, InputSpec]:
    return {f"{argument}__{k}": InputSpec(v, argument, k, hint=hint) for k, v in values.items()}


def create_key_inputs(
    argument: str, keys: object, usage: Usage = Usage.DATA
) -> dict[str, InputSpec]:
    """Return an input for each of `keys`. The first is named `argument`."""
    columns = [] if keys is None else to_list(keys)
    if any(map(is_constant, columns)):
        raise ArgumentError(f"{argument} must name columns, not {keys!r}.")
    specs = (InputSpec(column, argument, usage=usage) for column in columns)
    return {f"{argument} {index}" if index else argument: spec for index, spec in enumerate(specs)}


def create_time_input(argument: str, value: Any) -> InputSpec:
    is_literal = is_number(value) or isinstance(value, date)
    if is_literal and value != value:
        raise DataError(f"`{argument}` must contain a time, not {value}.")
    return (TypedLiteral if is_literal else InputSpec)(value, argument)
