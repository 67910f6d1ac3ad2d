"""Priors, pooling, updates and decisions on every engine, against Polars."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from tests.support.assertions import assert_close, assert_finite, assert_same_posterior
from tests.support.engines import Arrow, DuckDB, Postgres, Spark, import_library
from tests.support.interfaces import Eager


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    n = rng.integers(5, 60, 48)
    rows = {"site": ["x", "y", None] * 16, "arm": np.arange(48) // 3, "n": n}
    return pl.DataFrame(
        rows | {"k": rng.binomial(n, rng.beta(4, 9, 48)), "size": rng.normal(size=48)}
    )


def assert_matches_polars(engine, rows, run_pipeline, rtol=1e-9):
    actual, expected = run_pipeline(engine(rows)).to_polars(), run_pipeline(Eager(rows)).to_polars()
    assert_frame_equal(actual, expected, rel_tol=rtol, abs_tol=rtol / 10, check_dtypes=False)


def apply_beta_binomial(interface, **options):
    return interface.beta_binomial("k", trials="n", **options)


def test_pool_over_matches_polars(any_engine, counts):
    assert_matches_polars(
        any_engine, counts, lambda interface: interface.normal("size", weight="n").pool(over="site")
    )
    assert_matches_polars(
        any_engine,
        counts,
        lambda interface: apply_beta_binomial(interface).pool(over=[]).decay(0.5),
    )


def test_differing_priors_within_group_are_rejected(any_engine, counts):
    assert_matches_polars(
        any_engine,
        counts,
        lambda interface: apply_beta_binomial(interface, by="n", prior=cf.Beta(2, "n")),
    )
    with pytest.raises(Exception, match="differ in prior_beta: one group has both"):
        apply_beta_binomial(any_engine(counts), by="site", prior=cf.Beta(2, "n")).to_polars()


@pytest.mark.parametrize("is_local", [True, False])
def test_prior_table_joins_null_keys_and_rejects_missing_or_duplicate_keys(
    any_engine, counts, is_local
):
    priors = pl.DataFrame({"site": ["x", "y", None], "prior_alpha": [1, 2, 3], "prior_beta": 4})

    def apply_priors(priors):
        return apply_beta_binomial(
            any_engine(counts), prior=priors if is_local else any_engine.load_table(priors)
        )

    assert_same_posterior(
        apply_priors(priors).to_polars(),
        apply_beta_binomial(Eager(counts), prior=priors).to_polars(),
    )
    with pytest.raises(Exception, match=r"no row for site = '?y"):
        apply_priors(priors[[0, 2]]).to_polars()
    with pytest.raises(Exception, match=r"more than one row for site = '?x"):
        apply_priors(priors[[0, 0, 1, 2]]).to_polars()


@pytest.mark.parametrize("is_local", [True, False])
def test_fitted_prior_table_uses_fallback_for_unseen_keys(any_engine, counts, is_local):
    priors = apply_beta_binomial(Eager(counts.drop_nulls())).fit_prior("site").to_polars()
    actual = apply_beta_binomial(
        any_engine(counts), prior=priors if is_local else any_engine.load_table(priors)
    ).to_polars()
    assert_frame_equal(
        actual, apply_beta_binomial(Eager(counts), prior=priors).to_polars(), rel_tol=1e-12
    )
    assert "unseen" in actual["prior_status"]


def test_fitted_prior_with_duplicate_statistics_matches_polars(any_engine, counts):
    rows = pl.concat([counts, counts.head(9)])
    assert_matches_polars(
        any_engine,
        rows,
        lambda interface: apply_beta_binomial(interface, prior=cf.Fit(by="site")),
        1e-7,
    )
    if any_engine.runs_kernels:
        assert_matches_polars(
            any_engine,
            rows,
            lambda interface: apply_beta_binomial(interface, prior=cf.Fit(covariates="size")),
            1e-7,
        )
    else:
        with pytest.raises(cf.ArgumentError, match=r"needs .* fetch it"):
            apply_beta_binomial(any_engine(rows), prior=cf.Fit(covariates="size"))


def test_grouped_decisions_and_running_match_polars(any_engine, counts):
    if not any_engine.runs_kernels:
        with pytest.raises(cf.ArgumentError, match=r"compare needs .* fetch it"):
            apply_beta_binomial(any_engine(counts)).compare("arm", within="site")
        return

    def run_pipeline(interface):
        post = apply_beta_binomial(interface).compare("arm", within="site", control=0).rank(top=3)
        return post.q_value(above=0.3, within="site")

    assert_matches_polars(any_engine, counts, run_pipeline, 1e-7)
    running_options = {"over": "site", "order_by": "arm", "include_current": False, "half_life": 2}
    assert_matches_polars(
        any_engine,
        counts,
        lambda interface: apply_beta_binomial(interface).running(**running_options),
    )


def test_thompson_accepts_engine_table_of_units(any_engine, counts):
    arms, interface = (
        apply_beta_binomial(Eager(counts), by="arm").to_polars(),
        any_engine({"user": range(20)}),
    )
    if any_engine.runs_kernels:
        interface.frame = arms.bayes.thompson("arm", interface.frame, key="user", seed=1)
        expected = arms.bayes.thompson("arm", pl.DataFrame({"user": range(20)}), key="user", seed=1)
        assert_frame_equal(interface.to_polars(), expected)
        assert_finite(expected["arm"])
    else:
        with pytest.raises(cf.ArgumentError, match=r"thompson needs .* fetch it"):
            arms.bayes.thompson("arm", interface.frame, key="user", seed=1)


def build_daily_posterior(day_number, keys, prior=None):
    rows = pl.DataFrame({"g": keys, "k": 2, "n": 5, "day": date(2024, 3, day_number)})
    return apply_beta_binomial(
        Eager(rows), by="g", time="day", prior=prior or cf.Beta(1, 2)
    ).to_polars()


def run_update(interface, state, batch, **options):
    batch = batch if interface is Eager else interface.load_table(batch)
    return interface(state).update(batch, by="g", **options).to_polars().sort("g")


def test_update_preserves_priors_and_user_columns_and_applies_decay(any_engine):
    state = build_daily_posterior(1, ["a", "b", None]).with_columns(
        note=pl.Series(["one", None, "three"])
    )
    batch = build_daily_posterior(15, ["b", "c", None], cf.Beta(3, 4)).with_columns(
        note=pl.lit("new")
    )
    state = state.bayes.summary()
    for options in ({"half_life": "7d"}, {"prior": cf.Beta(5, 6)}):
        actual, expected = (
            run_update(interface, state, batch, **options) for interface in (any_engine, Eager)
        )
        assert_frame_equal(actual, expected, rel_tol=1e-12)
    state = run_update(Eager, state, batch, half_life="7d")
    assert_close(state["obs_trials"], [6.25, 1.25, 6.25, 5])
    later_batch = build_daily_posterior(22, ["a"])
    assert_frame_equal(
        run_update(any_engine, state, later_batch), run_update(Eager, state, later_batch)
    )
    assert_matches_polars(
        any_engine, state, lambda interface: interface.decay(to=datetime(2024, 3, 20, 12))
    )


def test_decay_factor_underflow_returns_prior(any_engine):
    post = (
        any_engine(build_daily_posterior(1, ["a"]))
        .decay(half_life="1s", to=date(2024, 3, 2))
        .summary(None)
    )
    assert_close(post.to_polars()["post_mean"], 1 / 3)


def test_update_rejects_double_counting(any_engine):
    state = run_update(Eager, build_daily_posterior(1, ["a"]), build_daily_posterior(5, ["b"]))
    with pytest.raises(Exception, match=r"overlaps the 2024-03-01 to 2024-03-05.*retry"):
        run_update(any_engine, state, build_daily_posterior(5, ["b"]))
    with pytest.raises(Exception, match="late data"):
        run_update(any_engine, state, build_daily_posterior(3, ["z"]), overlap="skip")
    with pytest.raises(Exception, match="batch records no time range"):
        run_update(any_engine, state, build_daily_posterior(9, ["a"]).drop("^obs_time.*$"))
    with pytest.raises(Exception, match="update would merge them"):
        run_update(any_engine, pl.concat([state, state]), build_daily_posterior(9, ["a"]))
    assert_frame_equal(
        run_update(any_engine, state, build_daily_posterior(5, ["b", "c"]), overlap="skip"), state
    )
    assert_close(
        run_update(any_engine, state, build_daily_posterior(5, ["b"]), overlap="add")["obs_trials"],
        [5, 10],
    )


@pytest.mark.parametrize(
    ("state_time", "batch_time", "expected"),
    [
        (pl.lit(1, pl.Float32), pl.lit(1_700_000_001), 1_700_000_001),
        (pl.datetime(2024, 3, 1, 12), pl.date(2024, 3, 2), datetime(2024, 3, 2)),
    ],
)
def test_update_casts_times_to_common_dtype(engine, state_time, batch_time, expected):
    state, batch = (
        pl.select(g=pl.lit("a"), k=1, t=time).bayes.beta_binomial("k", by="g", time="t")
        for time in (state_time, batch_time)
    )
    time_range = run_update(engine, state, batch).select("obs_time_first", "obs_time_last").row(0)
    assert time_range == (state["obs_time_first"][0], expected)


def test_repeated_state_key_raises_when_only_key_is_selected():
    state = DuckDB.load_table(pl.concat([build_daily_posterior(1, ["a"])] * 2))
    merged = cf.bayes(state).update(DuckDB.load_table(build_daily_posterior(2, ["a"])), by="g")
    with pytest.raises(Exception, match="update would merge them"):
        merged.select("g").fetchall()


def test_decay_rejects_nan_time(engine):
    post = pl.DataFrame({"k": [1], "t": [1.5]}).bayes.beta_binomial("k", time="t")
    with pytest.raises(cf.DataError, match="must contain a time"):
        engine(post).decay(to=float("nan"), half_life=1).to_polars()


def test_arguments_accept_native_expressions(any_engine, counts):
    interface = any_engine(counts)
    library = type(interface.frame).__module__.partition(".")[0].lstrip("_")
    col = {
        "pyspark": lambda name: import_library("pyspark.sql.functions").col(name),
        "ibis": lambda name: import_library("ibis")._[name],
        "duckdb": lambda name: import_library("duckdb").ColumnExpression(name),
        "pyarrow": pc.field,
    }[library]

    def run_pipeline(interface, col):
        post = interface.beta_binomial(
            "k", failures=col("n") - col("k"), prior=cf.Beta(1, col("n") + 1)
        )
        return post.predict(trials=col("n") * 2, level=0.9 if any_engine.runs_kernels else None)

    assert_same_posterior(
        run_pipeline(interface, col).to_polars(), run_pipeline(Eager(counts), pl.col).to_polars()
    )


def test_unsupported_operation_error_names_alternative(engine, counts):
    post = apply_beta_binomial(engine(counts))
    for operation in (
        post.check,
        post.to_scipy,
        lambda: cf.bayes(post.frame).plot,
        lambda: post.save("unwritten.parquet"),
    ):
        with pytest.raises(cf.ArgumentError, match=r"needs the table in memory.*table\.(to|pl)"):
            operation()
    with pytest.raises(cf.ArgumentError, match="draws need key="):
        post.draw()
    with pytest.raises(cf.InputTypeError, match="as the state is"):
        post.update(apply_beta_binomial(Eager(counts)).frame, by="arm")


def test_pyarrow_preserves_column_types(counts, tmp_path):
    rows = Arrow.load_table(counts).append_column("tag", pa.array(["t"] * 48).dictionary_encode())
    post = cf.bayes(rows).beta_binomial("k", trials="n")
    assert post.select(rows.column_names).equals(rows)
    assert cf.bayes(post).pool("site")["site"].type == pa.string()
    cf.bayes(post).save(tmp_path / "post.parquet")
    assert pl.read_parquet(tmp_path / "post.parquet")["obs_trials"].sum() == counts["n"].sum()


def test_chained_updates_with_constant_time_match_polars(engine):
    def run_pipeline(interface):
        def build_batch(day_number):
            rows = interface({"g": ["a", "b"][: 1 + day_number % 2], "k": 1})
            return rows.beta_binomial("k", by="g", time=date(2024, 3, day_number))

        state = build_batch(1)
        for day_number in range(2, 3 if engine is Spark else 6):
            state.update(build_batch(day_number).frame, by="g", half_life="2d")
        return state.summary(None).to_polars()

    assert_frame_equal(run_pipeline(engine), run_pipeline(Eager), rel_tol=1e-12)


def test_postgres_query_with_many_levels_matches_polars():
    rows = {"level": np.arange(90) % 47}
    assert_matches_polars(
        Postgres,
        rows,
        lambda interface: interface.dirichlet_categorical("level", range(47), by=[]).summary(None),
    )


def test_postgres_handles_enums_padded_text_and_decimal_nan(counts):
    database, table = Postgres.get_connection(), Postgres(counts.drop_nulls()).frame.get_name()
    name = table.rpartition(".")[2]
    with database.begin() as cursor:
        cursor.execute(f"""
            CREATE TYPE pg_temp.{name}_kind AS ENUM ('x', 'y');
            CREATE TEMP TABLE {name}_typed AS SELECT row_order, k, n, site::char(3) AS padded,
                site::pg_temp.{name}_kind AS kind, 'NaN'::numeric AS unknown FROM {name}
        """)
    typed_table = database.table(f"{name}_typed")
    expected = apply_beta_binomial(Eager(counts.drop_nulls()), prior=cf.Fit(by="site")).to_polars()
    for key in ("padded", "kind"):
        post = cf.bayes(typed_table.drop("unknown")).beta_binomial(
            "k", trials="n", prior=cf.Fit(by=key)
        )
        assert_same_posterior(post.order_by("row_order").to_polars(), expected, 1e-7)
    post = cf.bayes(typed_table).normal("unknown", by="kind").to_polars()
    assert post["obs_count"].to_list() == [0, 0]


def test_column_names_differing_only_by_case_are_rejected():
    relation = DuckDB.get_connection().sql('SELECT 1 AS k, 2 AS "K"')
    with pytest.raises(cf.ArgumentError, match="'k', 'K', which SQL cannot tell apart"):
        cf.bayes(relation)


def test_prior_table_joins_at_nanosecond_precision():
    duckdb = pytest.importorskip("duckdb")
    times = pl.Series([1_700_000_000 * 10**9 + step for step in (0, 1)]).cast(pl.Datetime("ns"))
    rows = duckdb.from_arrow(pl.DataFrame({"t": times, "k": [0, 0]}).to_arrow())
    priors = pl.DataFrame({"t": times, "prior_alpha": [2.0, 5.0], "prior_beta": 1.0})
    post = cf.bayes(rows).beta_binomial("k", prior=priors)
    assert post.pl().sort("t")["post_alpha"].to_list() == [2, 5]
