"""Row validation: it raises on arrays, and is recorded as checks while a formula is traced."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from itertools import groupby
from typing import Any, NamedTuple

from conjframe._core.arrays import Mask
from conjframe._ir.nodes import NULL, ExpressionNode, to_node, where
from conjframe.exceptions import DataError


class ValidationCheck(NamedTuple):
    violation: ExpressionNode
    #: Text, interleaved with the nodes whose values in the invalid row the message shows.
    message: Sequence[str | ExpressionNode]


def _raise_if_any(violation: Mask, format_message: Callable[[], str]) -> None:
    if violation.any():
        raise DataError(format_message())


#: The tracer replaces this handler with one that records a `ValidationCheck`.
VALIDATION_HANDLER = ContextVar("validation_handler", default=_raise_if_any)


def reject_rows(violation: Mask, format_message: Callable[[], str]) -> None:
    """Raise a `DataError` if any row is in the mask `violation`."""
    VALIDATION_HANDLER.get()(violation, format_message)


def select_first_violation(checks: Sequence[ValidationCheck], values: Iterable[Any]) -> Any:
    """Return a node with the entry of `values` for the first check that a row fails, or null."""
    result = NULL
    for check, value in reversed(list(zip(checks, values, strict=True))):
        result = where(check.violation, value, result)
    return result


def concat_text(*parts: str | ExpressionNode) -> ExpressionNode:
    runs = groupby(parts, lambda part: isinstance(part, str))
    merged = [x for is_str, run in runs for x in (["".join(map(str, run))] if is_str else run)]
    return ExpressionNode("concat", *map(to_node, merged))
