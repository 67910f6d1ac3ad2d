"""Argument types, and the validation and parsing of arguments that operations share."""

import re
from collections.abc import Collection, Iterable, KeysView, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import polars as pl
from pandas.api.typing import Expression

from conjframe._core.messages import describe_value, suggest_choices
from conjframe.exceptions import ArgumentError, InputTypeError

if TYPE_CHECKING:
    type PandasSeries = pd.Series[Any]
else:
    # Only the stubs are generic, so a subscript would fail when annotations are evaluated.
    PandasSeries = pd.Series

type Data = str | float | timedelta | pl.Expr | pl.Series | PandasSeries | Expression
type Columns = Sequence[Data] | Mapping[Any, Data]
type Key = str | int | pl.Expr | pl.Series | PandasSeries | Expression
type Keys = Key | Sequence[Key]

_UNIT_SECONDS = {
    name: seconds
    for seconds, names in {
        1e-9: "ns nanosecond nanoseconds",
        1e-6: "us microsecond microseconds",
        1e-3: "ms millisecond milliseconds",
        1.0: "s second seconds",
        60.0: "m min minute minutes",
        3600.0: "h hour hours",
        86400.0: "d D day days",
        604800.0: "w W week weeks",
    }.items()
    for name in names.split()
}


def is_number(value: object) -> bool:
    # NumPy registers its timedelta as an integer.
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def to_list(value: Any) -> list[Any]:
    """Convert a sequence to a list, and wrap any other value, including a Series, in one."""
    is_sequence = isinstance(value, list | tuple | range | KeysView | np.ndarray | pd.Index)
    return list(value) if is_sequence else [value]


def to_value_list(values: Any) -> list[Any]:
    """Like `to_list`, but also expand a Series or any other iterable except a string."""
    is_iterable = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return list(values) if is_iterable else [values]


def validate_choice(argument: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ArgumentError(f"{argument}={value!r} is invalid. {suggest_choices(value, choices)}")


def require_exactly_one(function: str, **alternatives: Any) -> tuple[str, Any]:
    """Return the name and value of the only one of `alternatives` that is not None."""
    passed = {name: value for name, value in alternatives.items() if value is not None}
    if len(passed) != 1:
        expected, actual = "=, ".join(alternatives), " and ".join(f"{k}=" for k in passed) or "none"
        raise InputTypeError(f"{function} takes exactly one of {expected}=, but got {actual}.")
    return passed.popitem()


def validate_keywords(function: str, keywords: Iterable[str], accepted: Collection[str]) -> None:
    for keyword in keywords:
        if keyword not in accepted:
            hint = suggest_choices(keyword, accepted)
            raise InputTypeError(f"{function} takes no argument {keyword!r}. {hint}")


def parse_probability(argument: str, value: Any) -> float:
    if not is_number(value):
        expected = "one number between 0 and 1, such as 0.95"
        raise InputTypeError(f"{argument} must be {expected}, not {describe_value(value)}.")
    if not 0 < float(value) < 1:
        hint = f" For {value:g}%, write {value / 100:g}." if 1 < float(value) < 100 else ""
        raise ArgumentError(f"{argument} must lie strictly between 0 and 1, not {value}.{hint}")
    # Parse the shortest decimal form, so that a Float32 0.95 does not become 0.949999988.
    return float(str(value) if isinstance(value, np.floating) else value)


def parse_probabilities(argument: str, values: object) -> list[float]:
    return [] if values is None else [parse_probability(argument, p) for p in to_list(values)]


def parse_duration(unit: str | timedelta, argument: str = "unit") -> float:
    """Convert a duration such as "h", "30d" or a timedelta to seconds."""
    if isinstance(unit, timedelta):
        seconds = unit.total_seconds()
    elif (match := re.fullmatch(r"(\d*) ?(\w+)", str(unit))) and match[2] in _UNIT_SECONDS:
        seconds = int(match[1] or 1) * _UNIT_SECONDS[match[2]]
    else:
        seconds = 0.0
    if seconds <= 0:
        raise ArgumentError(
            f"{argument}={unit!r} is not a fixed, positive duration. "
            'Use "ns", "us", "ms", "s", "m", "h", "d" or "w", or a multiple such as "30d".'
        )
    return seconds
