"""Missing values, invalid rows, dtypes and SQL quoting, on every engine."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from tests.support.assertions import assert_close, assert_finite, assert_same_posterior
from tests.support.engines import import_library
from tests.support.interfaces import Eager

nw = import_library("narwhals")


def test_null_and_nan_are_missing_in_keys_and_values(any_engine):
    rows = {
        "g": [1.0, 1.0, None, math.nan, 2.0, 2.0],
        "x": [1.0, 4.0, 2.0, 5.0, None, math.nan],
    }
    post = any_engine(rows).normal("x", by="g").summary(None).to_polars()
    assert post["g"].to_list() == [1, 2, None]
    assert_close(post["obs_count"], [2, 0, 2])
    assert_close(post["obs_mean"], [2.5, None, 3.5])
    assert_close(post["obs_ssd"], [4.5, 0, 4.5])
    assert_close(post["post_mean"], [None] * 3)


def test_integer_inputs_avoid_overflow_and_integer_division(any_engine):
    rows = pl.DataFrame(
        {
            "k": pl.Series([1, 2, 0], dtype=pl.Int16),
            "n": pl.Series([2**62] * 3, dtype=pl.Int64),
            "d": pl.Series([Decimal("0.50"), Decimal("1.25"), None], dtype=pl.Decimal(9, 2)),
            "b": [True, None, False],
            "f": pl.Series([0.5, math.nan, 2], dtype=pl.Float32),
        }
    )
    post = any_engine(rows).beta_binomial("k", trials="n", name="a").beta_binomial("b", name="b")
    post = post.gamma_poisson("k", "d", name="c").gamma_poisson("k", "f", name="d")
    for name, statistic, total in [("a", "trials", 3 * 2**62), ("c", "exposure", 1.75)]:
        pooled = cf.bayes(cf.bayes(post.frame).pool([], name=name)).summary(None)
        assert_close(pl.DataFrame(post.fetch_table(pooled))[f"{name}_obs_{statistic}"], total)
    result = post.summary(None, name="b").to_polars()
    assert_close(result["b_post_mean"], [2 / 3, 1 / 2, 1 / 3])
    assert_close(result["d_obs_events"], [1, 0, 0])
    assert set(result.select("^._(obs|post|prior)_.*$").dtypes) == {pl.Float64}


def test_ssd_is_accurate_with_large_offset(any_engine):
    rows = {"x": [1e9 + 0.25, 1e9 + 0.5, 1e9 + 0.75], "w": [1, 2, 1]}
    assert_close(any_engine(rows).normal("x", by=[]).to_polars()["obs_ssd"], 0.125, 1e-6)
    assert_close(
        any_engine(rows).normal("x", by=[], weight="w").to_polars()["obs_ssd"], 0.125, 1e-6
    )


@pytest.mark.parametrize(
    ("by", "message"),
    [(None, "k = 5, n = 3"), ("g", "(the group g = b|k = 5)"), ([], "k = 5, n = 3")],
)
def test_invalid_row_raises_even_when_sums_are_valid(any_engine, by, message):
    rows = {"g": ["a", "b", "b"], "k": [1, 5, 0], "n": [2, 3, 50]}
    with pytest.raises(Exception, match=f"Column 'k' must not exceed the trials.*{message}"):
        any_engine(rows).beta_binomial("k", trials="n", by=by).summary(None).to_polars()


def test_null_count_with_positive_trials_raises_unless_skipped(any_engine):
    rows = {"k": [1, None], "n": [2, 30]}
    with pytest.raises(Exception, match=r"Column 'k' must not be null beside.*fill_null"):
        any_engine(rows).beta_binomial("k", trials="n", by=[]).to_polars()
    post = any_engine(rows).beta_binomial("k", trials="n", by=[], invalid="skip").to_polars()
    assert post["obs_trials"].item() == 2


def test_filtered_out_row_is_not_validated(engine):
    interface = engine({"k": [1, 5, 2], "n": [2, 3, 9]})
    interface.frame = nw.from_native(interface.frame).filter(nw.col("k") <= nw.col("n")).to_native()
    post = nw.from_native(interface.beta_binomial("k", trials="n").frame)
    interface.frame = post.filter(nw.col("post_alpha") > 2).to_native()
    assert interface.to_polars()["k"].to_list() == [2]


def test_invalid_arguments_raise_at_call_time(any_engine):
    interface = any_engine({"k": [1], "text": ["1"]})
    with pytest.raises(cf.ArgumentError, match=r"names no column: 'kk'.*'k'"):
        interface.beta_binomial("kk")
    with pytest.raises(cf.InputTypeError, match="'text' contains text"):
        interface.beta_binomial("text", by=[])
    with pytest.raises(cf.InputTypeError, match=r"must be a cf\.Beta"):
        interface.beta_binomial("k", prior=cf.Normal(0, 1))
    with pytest.raises(cf.ArgumentError, match=r"write 0\.95"):
        interface.beta_binomial("k").summary(95)


@pytest.mark.parametrize("by", [None, "g", []])
def test_empty_input_returns_empty_table_with_full_schema(any_engine, by):
    rows = pl.DataFrame(schema={"g": pl.String, "k": pl.Int64})
    level = 0.9 if any_engine.runs_kernels else None
    actual, expected = (
        interface(rows).beta_binomial("k", by=by).summary(level)
        for interface in (any_engine, Eager)
    )
    assert_frame_equal(actual.to_polars(), expected.to_polars())


def test_identifiers_and_literals_are_quoted(any_engine):
    key, category, count = 'the "group".id', "select", "Count `of` it's; -- {x} %s"
    levels = ["a.b", "x'); DROP TABLE t; --", 'q"uo`te', "back\\", "é 100%"]
    rows = {
        key: levels[::-1],
        category: levels,
        count: [1, 2, 3, 4, 5],
        "cf_1": range(5),
        "*": range(5),
    }
    priors = pl.DataFrame({key: levels} | {f"my rate_prior_alpha__{k}": 2.0 for k in levels})

    def run_pipeline(interface, by):
        post = interface(rows).dirichlet_categorical(category, levels, count, by=by, name="my rate")
        post = post.with_prior(priors).summary(0.9 if any_engine.runs_kernels else None)
        return post.to_polars().sort(pl.selectors.by_name(key))

    for by in (None, key):
        assert_frame_equal(run_pipeline(any_engine, by), run_pipeline(Eager, by), rel_tol=1e-12)
    with pytest.raises(Exception, match=r"must be one of the levels.*DROP TABLE"):
        any_engine(rows).dirichlet_categorical(category, levels[::2] + levels[3:4]).to_polars()


def test_levels_match_numbers_booleans_and_dates_by_value(any_engine):
    days = [date(2024, 1, 1), date(2024, 1, 2)]
    rows = {"i": [1, 0, 1, None], "f": [1.0, 0.0, 1.0, math.nan], "b": [True, False, True, None]}
    rows["d"] = [days[1], days[0], days[1], None]
    interface = any_engine(rows)
    for name in rows:
        interface.dirichlet_categorical(name, days if name == "d" else [0, 1], name=name)
    counts = interface.to_polars().select("^._obs_count__.*$").sum().row(0)
    assert counts == (1, 2) * 4


def test_duration_is_converted_to_unit(any_engine):
    rows = {"k": [1, 2], "t": [timedelta(hours=36), timedelta(minutes=30, microseconds=3600)]}
    post = any_engine(rows).gamma_poisson("k", "t", unit="h")
    post = post.predict(exposure="t", level=0.9 if any_engine.runs_kernels else None)
    actual = pl.DataFrame(post.fetch_table(nw.from_native(post.frame).drop("t").to_native()))
    assert_close(
        actual.sort("k").select("obs_exposure", "pred_exposure").to_numpy().ravel(),
        [36, 36, 0.500001, 0.500001],
    )


def test_keyed_draws_match_polars(any_engine):
    if not any_engine.runs_kernels:
        with pytest.raises(cf.ArgumentError, match=r"draw needs .* fetch it"):
            any_engine({"k": [1]}).beta_binomial("k").draw(seed=7, key="k")
        return
    rows = {
        "text": ["a", None, "é"],
        "id": [2**60 + 1, 3, None],
        "price": pl.Series([Decimal("3.00"), Decimal("0.10"), None], dtype=pl.Decimal(9, 2)),
        "day": [date(2024, 3, 10), None, date(1960, 1, 1)],
        "local": [datetime(2024, 3, 10, 2, 30)] * 3,
        "instant": [datetime(2024, 3, 10, 7, 30, tzinfo=UTC)] * 3,
    }

    def run_pipeline(interface):
        post = interface(rows | {"k": [1, 0, 1]}).beta_binomial("k").draw(3, seed=7, key=list(rows))
        return post.draw_predictive(seed=7, key="id", trials=1000).to_polars()

    actual = run_pipeline(any_engine)
    assert_same_posterior(actual, run_pipeline(Eager), 1e-12)
    assert_finite(actual["post_draw"].to_list(), actual["pred_draw"])
