"""Argument handling shared by the model functions."""

from datetime import timedelta
from typing import Any

from conjframe._core.arguments import parse_duration
from conjframe._models.base import UNIT_FIELD


def omit_none(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def build_unit_constant(unit: str | timedelta | None) -> dict[str, float]:
    """Return `unit` in seconds as an entry of `ModelCall.constants`, or no entry for None."""
    return {} if unit is None else {UNIT_FIELD.name: parse_duration(unit)}
