"""Helpers that format values and suggestions for error messages."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches


def format_list(values: Iterable[object], max_items: int = 12) -> str:
    items = [repr(value) for value in values]
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + suffix or "none"


def describe_value(value: object) -> str:
    """Return the abbreviated repr of a built-in value, or else its library and type."""
    library = type(value).__module__.partition(".")[0]
    return reprlib.repr(value) if library == "builtins" else f"a {library} {type(value).__name__}"


def suggest_nearest(value: object, choices: Iterable[object]) -> str:
    """Return a hint that names the choice most similar to `value`, or "" if none is similar."""
    by_text = {str(choice).casefold(): choice for choice in choices}
    matches = get_close_matches(str(value).casefold(), by_text, n=1)
    return f"Did you mean {by_text[matches[0]]!r}?" if matches else ""


def suggest_choices(value: object, choices: Iterable[object]) -> str:
    """Return a hint that names the choice most similar to `value`, or else lists `choices`."""
    choices = list(choices)
    return suggest_nearest(value, choices) or f"The choices are: {format_list(choices)}."
