"""The exceptions that conjframe raises.

Each takes a single string, so that Polars can reconstruct it when it crosses a UDF.
"""


class ConjframeError(Exception):
    """Base class of every conjframe exception."""


class DataError(ConjframeError, ValueError):
    """The rows contain an invalid value, such as more successes than trials."""


class ArgumentError(ConjframeError, ValueError):
    """An argument has an invalid value, or names a column that does not exist."""


class InputTypeError(ConjframeError, TypeError):
    """An argument or a column has the wrong type, such as text where numbers are required."""
