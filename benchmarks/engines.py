"""Benchmarks on DuckDB and Spark against hand-written SQL for the same statistics."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import conjframe as cf
from benchmarks.timing import BenchmarkCase, build_column_check

ROW_COUNT = 20_000_000
#: Each model's arguments, and the equivalent hand-written SQL aggregates.
MODELS = {
    "beta_binomial": (
        {"successes": "k", "trials": "n"},
        "sum(k) AS obs_successes, sum(n) AS obs_trials, "
        "1 + sum(k) AS post_alpha, 1 + sum(n) - sum(k) AS post_beta",
    ),
    "gamma_poisson": (
        {"events": "k", "exposure": "x"},
        "sum(k) AS obs_events, sum(x) AS obs_exposure, 0.5 + sum(k) AS post_shape",
    ),
    "normal": (
        {"x": "x"},
        "count(x) AS obs_count, avg(x) AS obs_mean, var_pop(x) * count(x) AS obs_ssd",
    ),
}


def write_events(
    rng: np.random.Generator, directory: Path, row_count: int, group_count: int
) -> str:
    rates = rng.beta(2, 50, group_count)
    for file_index in range(4):
        g, n = rng.integers(0, group_count, row_count // 4), rng.integers(1, 200, row_count // 4)
        events = {"g": g, "k": rng.binomial(n, rates[g]), "n": n, "x": rng.gamma(3, size=len(g))}
        pl.DataFrame(events).write_parquet(directory / f"events-{file_index}.parquet")
    return str(directory / "events-*.parquet")


def _build_parquet_check(*columns: str):
    def assert_equivalent(candidate: str, baseline: str) -> None:
        frames = (
            pl.read_parquet(path).sort("g").cast(pl.Float64) for path in (candidate, baseline)
        )
        build_column_check(*columns)(*frames)

    return assert_equivalent


def _build_aggregation_cases(
    rng, engine_name, read_parquet, aggregate_events, write_result
) -> Iterator[BenchmarkCase]:
    """Yield cases in which both implementations plan a query, read Parquet and write Parquet."""
    for group_count in (1000, 1_000_000):
        with tempfile.TemporaryDirectory() as directory:
            source = write_events(rng, Path(directory), ROW_COUNT, group_count)
            for model, (arguments, sql) in MODELS.items():
                columns = [clause.split()[0].rstrip(",") for clause in sql.split(" AS ")[1:]]

                def run_candidate(model=model, arguments=arguments, columns=columns, source=source):
                    posterior = getattr(cf.bayes(read_parquet(source)), model)(**arguments, by="g")
                    return write_result(posterior.select("g", *columns), f"{directory}/candidate")

                def run_baseline(sql=sql, source=source):
                    return write_result(aggregate_events(source, sql), f"{directory}/baseline")

                size = f"{ROW_COUNT // 10**6}M rows to {group_count:,} groups"
                workload = f"{model} on {engine_name}, {size}"
                yield BenchmarkCase(
                    workload,
                    "GROUP BY, unvalidated",
                    1 / 1.3,
                    run_candidate,
                    run_baseline,
                    _build_parquet_check(*columns),
                )


def benchmark_duckdb_engine(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    import duckdb

    connection = duckdb.connect()

    def write_result(relation, path):
        relation.write_parquet(path)
        return path

    def aggregate_events(source, sql):
        return connection.sql(f"SELECT g, {sql} FROM '{source}' GROUP BY g")

    yield from _build_aggregation_cases(
        rng, "DuckDB", connection.read_parquet, aggregate_events, write_result
    )


def _start_spark():
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.driver.memory": "4g",
        "spark.sql.shuffle.partitions": "4",
    }
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def _warm_up_cases(cases: Iterator[BenchmarkCase]) -> Iterator[BenchmarkCase]:
    """Run the first case twice: starting Python workers and JIT compilation take many seconds."""
    for index, case in enumerate(cases):
        for _ in range(0 if index else 2):
            case.run_candidate(), case.run_baseline()
        yield case


def _write_spark_parquet(frame, path):
    frame.write.parquet(path, mode="overwrite")
    return f"{path}/*.parquet"


def benchmark_spark_engine(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    spark = _start_spark()

    def aggregate_events(source, sql):
        return spark.sql(f"SELECT g, {sql} FROM parquet.`{source}` GROUP BY g")

    yield from _warm_up_cases(
        _build_aggregation_cases(
            rng, "Spark", spark.read.parquet, aggregate_events, _write_spark_parquet
        )
    )


def benchmark_spark_intervals(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    yield from _warm_up_cases(_build_interval_cases(rng))


def _build_interval_cases(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    from pyspark.sql import functions as f

    spark, group_count = _start_spark(), 1_000_000

    @f.pandas_udf("post_lower_95 double, post_upper_95 double")
    def compute_interval(a: pd.Series, b: pd.Series) -> pd.DataFrame:
        from scipy.special import betaincinv

        bounds = {"post_lower_95": 0.025, "post_upper_95": 0.975}
        return pd.DataFrame({name: betaincinv(a, b, p) for name, p in bounds.items()})

    with tempfile.TemporaryDirectory() as directory:
        source = write_events(rng, Path(directory), 4 * group_count, group_count)
        counts = (
            spark.read.parquet(source)
            .groupBy("g")
            .agg(f.sum("k").alias("k"), f.sum("n").alias("n"))
        )
        counts_path = _write_spark_parquet(counts, f"{directory}/counts")
        columns = ["post_alpha", "post_beta", "post_mean", "post_lower_95", "post_upper_95"]

        def run_candidate(path, by):
            posterior = cf.bayes(spark.read.parquet(path)).beta_binomial("k", trials="n", by=by)
            return _write_spark_parquet(
                cf.bayes(posterior).summary().select("g", *columns), f"{directory}/candidate"
            )

        def run_baseline(path, by):
            rows = spark.read.parquet(path)
            rows = (
                rows.groupBy(by).agg(f.sum("k").alias("k"), f.sum("n").alias("n")) if by else rows
            )
            posterior = rows.selectExpr("g", "1d + k AS post_alpha", "1d + n - k AS post_beta")
            posterior = posterior.withColumn(
                "post_mean", f.expr("post_alpha / (post_alpha + post_beta)")
            )
            posterior = posterior.withColumn("bounds", compute_interval("post_alpha", "post_beta"))
            return _write_spark_parquet(
                posterior.select("g", *columns[:3], "bounds.*"), f"{directory}/baseline"
            )

        for workload, path, by in [
            ("1M grouped counts", counts_path, None),
            ("4M rows to 1M groups", source, "g"),
        ]:
            yield BenchmarkCase(
                f"intervals on Spark, {workload}",
                "a pandas UDF over betaincinv",
                2,
                lambda path=path, by=by: run_candidate(path, by),
                lambda path=path, by=by: run_baseline(path, by),
                _build_parquet_check(*columns),
            )


SUITES = [benchmark_duckdb_engine, benchmark_spark_engine, benchmark_spark_intervals]
