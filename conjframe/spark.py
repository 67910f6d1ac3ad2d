"""Importing this module gives every Spark DataFrame the `.bayes` namespace."""

from conjframe._api.namespaces import bayes
from conjframe._backends.dispatch import require_extra

with require_extra("spark"):
    import narwhals  # noqa: F401
    from pyspark.sql import DataFrame

# Spark has no API to register a namespace.
DataFrame.bayes = property(bayes)  # type: ignore[attr-defined]
