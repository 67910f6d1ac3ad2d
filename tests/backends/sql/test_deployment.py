"""Engines end to end: flight data, query plans, a Spark cluster, exported SQL, missing extras."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from conjframe._api.model_methods import TableModels
from conjframe._api.table import TableBayes
from conjframe._plan.capabilities import Capability
from tests.support import engines
from tests.support.assertions import assert_same_posterior
from tests.support.interfaces import Eager

ROOT = Path(__file__).parents[3]
MONTHS = pl.read_csv(ROOT / "examples/data/route_months.csv")


def run_python(*arguments, cwd=None, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment, text=True, capture_output=True, timeout=300
    )


def test_flight_data_results_match_polars(engine):
    def run_pipeline(interface):
        post = interface(MONTHS).beta_binomial(
            "cancelled", trials="flights", by=["carrier", "route"]
        )
        post = post.pool("route").with_prior(cf.Beta(1, 39)).summary(None)
        if engine.runs_kernels:
            post.summary().predict(trials=100).draw_predictive(5, trials=100, seed=7, key="route")
        return post.to_polars()

    assert_frame_equal(run_pipeline(engine), run_pipeline(Eager), rel_tol=1e-9, abs_tol=0)


def test_spark_count_model_shuffles_only_partial_sums(capsys):
    engines.Spark(MONTHS).beta_binomial(
        "cancelled", trials="flights", by="route"
    ).summary().frame.explain()
    plan_nodes = [
        line.lstrip(" +-").split("(")[0].split()[0]
        for line in capsys.readouterr().out.splitlines()
        if line
    ]
    relevant_nodes = [
        node for node in plan_nodes if node in ("MapInArrow", "HashAggregate", "Exchange", "Sort")
    ]
    assert relevant_nodes == ["MapInArrow", "HashAggregate", "Exchange", "HashAggregate"]


def test_spark_validates_rows_without_ansi_mode():
    settings = engines.Spark.get_connection().conf
    settings.set("spark.sql.ansi.enabled", "false")
    try:
        with pytest.raises(Exception, match="must not exceed the trials"):
            engines.Spark({"g": [1, 1], "k": [3, 0]}).beta_binomial(
                "k", trials=2, by="g"
            ).to_polars()
    finally:
        settings.unset("spark.sql.ansi.enabled")


def test_spark_example_runs_on_two_executors(tmp_path):
    engines.import_library("pyspark")
    event_directory = tmp_path / "events"
    event_directory.mkdir()
    settings = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": event_directory,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": 2,
        "spark.sql.adaptive.enabled": "false",
        "spark.executor.extraJavaOptions": engines.JVM_OPTIONS,
        "spark.driver.extraJavaOptions": engines.JVM_OPTIONS,
    }
    options = " ".join(f'--conf "{name}={value}"' for name, value in settings.items())
    script, cluster = ROOT / "examples/spark_routes.py", "local-cluster[2,1,1024]"
    process = run_python(
        script, cluster, cwd=tmp_path, PYSPARK_SUBMIT_ARGS=f"{options} pyspark-shell"
    )
    assert process.returncode == 0, process.stderr[-3000:]
    log = "".join(file.read_text() for file in event_directory.rglob("events_*"))
    tasks = [
        line
        for line in log.splitlines()
        if "SparkListenerTaskEnd" in line and "Python workers" in line
    ]
    assert {line.partition('"Executor ID":"')[2][0] for line in tasks} == {"0", "1"}
    keys = ["route", "carrier"]
    expected = (
        MONTHS.bayes.beta_binomial("delayed", trials="arrived", by=keys, prior=cf.Beta(5, 15))
        .bayes.summary()
        .bayes.compare("carrier", within="route", best="lowest")
        .bayes.draw_predictive(trials=100, seed=7, key=keys)
    )
    actual = pl.read_parquet(tmp_path / "carriers/*.parquet").sort(keys)
    assert_same_posterior(actual, expected, 1e-9, 1e-9)


def test_sql_example_exports_valid_postgres_query(tmp_path):
    database = engines.Postgres.get_connection()
    process = run_python(
        ROOT / "examples/sql_routes.py", os.environ["CONJFRAME_TEST_POSTGRES"], cwd=tmp_path
    )
    assert process.stdout.startswith("LGA-MHT  19.2%  13.9% to 25.2%"), process.stderr
    table = engines.Postgres.load_table(MONTHS).get_name().rpartition(".")[2]
    query = (tmp_path / "routes.sql").read_text()
    query = re.sub(r'("\w+"\.)*"route_months"', table, query)
    with database.begin() as cursor:
        rows = cursor.execute(query).fetchall()
        actual = pl.DataFrame(rows, [column.name for column in cursor.description], orient="row")
    post = MONTHS.bayes.beta_binomial(
        "cancelled", trials="flights", by="route", prior=cf.Beta(1, 39)
    )
    assert_frame_equal(actual.sort("route"), post.bayes.summary(None), rel_tol=1e-12)


def test_duckdb_relation_is_lazy_and_uses_caller_connection(tmp_path):
    database = engines.import_library("duckdb").connect(tmp_path / "ads.db")
    database.sql("CREATE TABLE events AS SELECT 'a' AS ad, 1 AS k")
    post = cf.bayes(database.table("events")).beta_binomial("k", by="ad")
    summary = cf.bayes(post).summary()
    database.sql("INSERT INTO events VALUES ('a', 1), ('a', 0)")
    summary.create("rates")
    assert database.sql("SELECT post_mean FROM rates").fetchall() == [(0.6,)]
    assert database.sql(post.sql_query()).fetchall() == summary.select(*post.columns).fetchall()


def test_support_matrix_lists_every_operation_and_matches_declared_capabilities():
    for library in ("duckdb", "ibis", "pyspark"):
        engines.import_library(library)
    from conjframe._backends.sql import duckdb, ibis, spark

    profiles = [spark.SparkEngine.profile, duckdb.DuckDBEngine.profile]
    profiles += ibis.DUCKDB_PROFILE, ibis.DATABASE_PROFILE
    section = (ROOT / "docs/engines.md").read_text().partition("## Where each operation runs")[2]
    lines = section.strip().partition("\n\n")[0].splitlines()
    header, _, *rows = (line.strip("| ").split(" | ") for line in lines)
    assert header[1:] == [profile.name for profile in profiles]
    operations = {name for name in set(dir(TableBayes)) - set(dir(TableModels)) if name[0] != "_"}
    assert operations == {name for row in rows for name in re.findall(r"`(\w+)`", row[0])}
    required = [None, Capability.BATCH_UDF, Capability.GROUP_UDF, None, Capability.LOCAL]
    for row, capability in zip(rows, required, strict=True):
        expected = [capability in (None, *profile.capabilities) for profile in profiles]
        assert [cell != "fetch first" for cell in row[1:]] == expected, row[0]


def test_import_loads_no_engine_and_missing_extra_error_names_install_command():
    engines.import_library("duckdb")
    script = """
import sys
import conjframe as cf
assert not {"narwhals", "duckdb", "ibis", "pyspark"} & set(sys.modules)
sys.modules["narwhals"] = sys.modules["pyspark"] = None
import duckdb
try:
    cf.bayes(duckdb.sql("SELECT 1"))
except ImportError as error:
    print(error)
try:
    import conjframe.spark
except ImportError as error:
    print(error)
"""
    sql_error, spark_error = run_python("-c", script).stdout.splitlines()
    assert sql_error.endswith('pip install ".[sql]"')
    assert spark_error.endswith('pip install ".[spark]"')


@pytest.mark.parametrize(
    "interface", [engines.Spark, engines.DuckDB], ids=lambda interface: interface.__name__
)
def test_groups_are_not_split_across_batches(interface):
    row_index = pl.int_range(130_000)
    rows = pl.select(set=row_index * 7919 % 9001, k=row_index % 13, n=row_index % 17 + 13)

    def run_pipeline(interface):
        post = interface(rows).beta_binomial("k", trials="n")
        return post.q_value(above=0.3, within="set").to_polars()

    assert_same_posterior(run_pipeline(interface), run_pipeline(Eager))


def test_spark_supports_large_string_arrow_batches():
    settings = engines.Spark.get_connection().conf
    settings.set("spark.sql.execution.arrow.useLargeVarTypes", "true")
    try:
        arms = pl.DataFrame({"ad": ["a"], "k": [1]}).bayes.beta_binomial("k")
        users = engines.Spark({"user": ["u"]}).frame
        assert arms.bayes.thompson("ad", users, key="user", seed=1).first()["ad"] == "a"
    finally:
        settings.unset("spark.sql.execution.arrow.useLargeVarTypes")
