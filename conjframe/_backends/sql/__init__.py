"""Spark, DuckDB and Ibis tables, by way of Narwhals."""
