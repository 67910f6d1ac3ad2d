"""Joins and merges of tables with different dtypes: values match exactly or raise an error."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import conjframe as cf
from tests.support import interfaces
from tests.support.assertions import assert_close

LARGE_INTEGER = 15 * 10**17
NANOSECOND_TIMES = pl.Series([1, 2]).cast(pl.Datetime("ns"))


@pytest.mark.parametrize(
    ("keys", "prior_keys"),
    [
        (
            [LARGE_INTEGER + 1, LARGE_INTEGER + 2],
            pl.Series([LARGE_INTEGER + 1, LARGE_INTEGER + 2]).cast(pl.Decimal(38, 0)),
        ),
        (NANOSECOND_TIMES, NANOSECOND_TIMES.dt.replace_time_zone("UTC")),
        ([0.1, 2.0], [Decimal("0.1"), Decimal("2.0")]),
    ],
)
def test_prior_table_joins_without_rounding(table_interface, keys, prior_keys):
    priors = pl.DataFrame({"g": prior_keys, "prior_alpha": [5, 6], "prior_beta": 1})
    assert_close(
        table_interface({"g": keys}).beta_binomial(0, prior=priors).to_polars()["post_alpha"],
        [5, 6],
    )


def test_large_integer_key_does_not_match_nearest_float(table_interface):
    priors = pl.DataFrame({"g": [float(LARGE_INTEGER)], "prior_alpha": 5, "prior_beta": 1})
    with pytest.raises(cf.DataError, match="no row for"):
        table_interface({"g": [LARGE_INTEGER + 1]}).beta_binomial(0, prior=priors).to_polars()


def test_incompatible_prior_table_is_rejected(table_interface):
    rows = pl.DataFrame({"g": range(6), "c": list("abcabc"), "k": [1, 9, 4, 0, 7, 3]})
    with pytest.raises(cf.ArgumentError, match=r"statistics would be lost.*update"):
        table_interface(rows).gamma_poisson(
            "k", by="g", prior=rows.bayes.gamma_poisson("k", by="g")
        )
    extra_level_priors = pl.DataFrame({f"prior_alpha__{level}": [1] for level in "abcd"})
    with pytest.raises(cf.ArgumentError, match="'prior_alpha__d'"):
        table_interface(rows).dirichlet_categorical("c", list("abc"), prior=extra_level_priors)
    daily = rows.bayes.gamma_poisson("k", timedelta(days=2), unit="d").bayes.fit_prior()
    with pytest.raises(cf.ArgumentError, match="unit="):
        table_interface(rows).gamma_poisson("k", 48, prior=daily)


def build_posterior(**columns):
    return pl.DataFrame(columns).bayes.beta_binomial(1)


@pytest.mark.parametrize("batch_interface", interfaces.TABLES)
@pytest.mark.parametrize(
    ("state_keys", "batch_keys", "trials"),
    [
        ([LARGE_INTEGER + 1], [LARGE_INTEGER + 1, LARGE_INTEGER + 2], [2, 1]),
        (pl.Series([LARGE_INTEGER + 1], dtype=pl.UInt64), [LARGE_INTEGER + 2], [1, 1]),
        ([LARGE_INTEGER + 1], pl.Series([], dtype=pl.Float64), [1]),
        ([3, 4], [4.0, None], [1, 2, 1]),
        (
            pl.Series(["b"], dtype=pl.Enum(["b", "a"])),
            pl.Series(["b"], dtype=pl.Enum(["c", "b"])),
            [2],
        ),
        ([date(2026, 1, 1)], [datetime(2026, 1, 1), datetime(2026, 1, 2)], [2, 1]),
        (
            [datetime(2026, 1, 1, tzinfo=UTC)],
            pl.Series([datetime(2026, 1, 1, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo"),
            [2],
        ),
    ],
)
def test_update_matches_keys_by_value(
    table_interface, batch_interface, state_keys, batch_keys, trials
):
    post = (
        table_interface(build_posterior(g=state_keys))
        .update(batch_interface(build_posterior(g=batch_keys)).frame, by="g")
        .to_polars()
    )
    assert_close(post["obs_trials"], trials)
    assert post["g"][0] in (pl.Series(state_keys)[0], datetime(2026, 1, 1))


def test_null_key_does_not_convert_integer_keys_to_float():
    post = (
        build_posterior(g=[LARGE_INTEGER + 1])
        .to_pandas()
        .bayes.update(build_posterior(g=[LARGE_INTEGER + 2, None]), by="g")
    )
    assert post["g"].tolist() == [LARGE_INTEGER + 1, LARGE_INTEGER + 2, pd.NA]


def test_pandas_state_accepts_polars_batch(tmp_path):
    state = build_posterior(g=[date(2026, 1, 1)])
    state.bayes.save(tmp_path / "state.parquet")
    assert_close(
        pd.read_parquet(tmp_path / "state.parquet").bayes.update(state, "g")["obs_trials"], 2
    )


@pytest.mark.parametrize(
    ("state_columns", "batch_columns"),
    [
        ({"g": [1]}, {"g": [1.5]}),
        ({"g": pl.Series([1], dtype=pl.Int8)}, {"g": [300]}),
        ({"g": NANOSECOND_TIMES[:1].dt.cast_time_unit("ms")}, {"g": NANOSECOND_TIMES}),
        ({"g": [1], "note": [LARGE_INTEGER + 1]}, {"g": [2], "note": [0.5]}),
        ({"g": [1], "note": [7]}, {"g": [2], "note": ["z"]}),
    ],
)
def test_update_rejects_lossy_cast_to_state_dtype(table_interface, state_columns, batch_columns):
    with pytest.raises(cf.ConjframeError, match="Cast"):
        table_interface(build_posterior(**state_columns)).update(
            build_posterior(**batch_columns), by="g"
        ).to_polars()


def test_update_preserves_non_key_index_levels():
    state = build_posterior(g=[1], region=["north"]).to_pandas().set_index(["region", "g"])
    assert state.bayes.update(build_posterior(g=[1]), by="g")["region"].tolist() == ["north"]


def test_update_rejects_differently_named_posteriors(table_interface):
    batch = pl.DataFrame({"g": [1]}).bayes.beta_binomial(1, name="returns")
    with pytest.raises(cf.ArgumentError, match=r"'clicks'.*'returns'"):
        table_interface({"g": [1]}).beta_binomial(1, name="clicks").update(batch, by="g")


@pytest.mark.parametrize(
    "time", [NANOSECOND_TIMES[1:] + timedelta(days=9), pl.Series([0.4], dtype=pl.Float32)]
)
def test_retry_is_detected_after_csv_round_trip(tmp_path, time):
    batch = pl.DataFrame({"g": [1], "t": time}).bayes.beta_binomial(1, by="g", time="t")
    batch.write_csv(tmp_path / "state.csv")
    retried = pl.read_csv(tmp_path / "state.csv").bayes.update(batch, by="g", overlap="skip")
    assert_close(retried["obs_trials"], 1)


@pytest.mark.parametrize(
    "keys", [{"by": "g"}, {"over": "g"}, {"over": "g", "include_current": False}]
)
def test_pool_rejects_mismatched_unit_or_reference_time(table_interface, keys):
    rows = pl.DataFrame({"g": [1], "t": [0]})
    unitless = rows.bayes.gamma_poisson(2, time="t", prior=cf.Gamma(1, rate=1))
    hourly = rows.bayes.gamma_poisson(2, time="t", prior=cf.Gamma(1, rate=1), unit="h")
    early, late = (unitless.bayes.decay(half_life=1, to=to) for to in (1, 2))
    for parts in ((unitless, hourly), (unitless, late), (early, late)):
        with pytest.raises(cf.DataError, match=r"obs_known_unit|obs_as_of"):
            table_interface(pl.concat(parts, how="diagonal")).pool(**keys).to_polars()


def test_decayed_statistics_require_proper_prior(table_interface):
    post = table_interface({"t": [0]}).gamma_poisson(2, time="t", prior=cf.Gamma(1, rate=1))
    with pytest.raises(cf.DataError, match="needs a proper prior"):
        post.decay(half_life=1, to=60).with_prior(cf.Gamma.jeffreys()).to_polars()


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Decimal(10, 1)], ids=str)
@pytest.mark.parametrize("include_current", [True, False])
def test_fractional_window_has_exact_boundaries(dtype, include_current):
    post = build_posterior(t=(pl.Series(range(120)) / 10).cast(dtype))
    post = post.bayes.running(order_by="t", window=0.3, include_current=include_current)
    assert_close(post["obs_trials"], np.minimum(np.arange(120) + include_current, 3))
    unbounded = build_posterior(t=[1, 2]).bayes.running(
        order_by="t", window=1e30, include_current=True
    )
    assert_close(unbounded["obs_trials"], [1, 2])


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (pl.Series([1, 2, 2]).cast(pl.Decimal(5, 1)), [1, 2]),
        ([False, True, True], [0, 1]),
        ([0, 1, 1], [False, True]),
        (pl.Series([0.1, 0.5, 0.5], dtype=pl.Float32), [0.1, 0.5]),
        ([date(2026, 1, day) for day in (1, 2, 2)], [date(2026, 1, 1), date(2026, 1, 2)]),
        (list("abb"), pl.Series(["a", "b"])),
        (list("abb"), pd.Index(["a", "b"])),
    ],
)
def test_levels_match_by_value(table_interface, values, levels):
    post = table_interface({"c": values}).dirichlet_categorical("c", levels, by=[]).to_polars()
    assert post.select("^obs_.*$").row(0) == (1, 2)


def test_draw_rejects_mixed_type_key():
    with pytest.raises(cf.InputTypeError, match="mixes types"):
        pd.DataFrame({"id": [1, "x"]}).bayes.beta_binomial(1).bayes.draw(key="id")


COUNTS = pl.DataFrame({"g": ["a", "b", "c"], "k": [1, 2, 9], "n": [10, 20, 30]})
NON_NUMERIC_COLUMNS = [pl.Series(["1", "2", "1,009"]), pl.Series([date(2020, 1, 1)] * 3)]


@pytest.mark.parametrize("values", NON_NUMERIC_COLUMNS)
@pytest.mark.parametrize("invalid_table", ["state", "batch"])
def test_update_rejects_non_numeric_statistics(table_interface, invalid_table, values):
    post = COUNTS.bayes.beta_binomial("k", trials="n")
    tables = {"state": post, "batch": post, invalid_table: post.with_columns(obs_successes=values)}
    with pytest.raises(cf.ConjframeError, match="obs_successes"):
        table_interface(tables["state"]).update(
            table_interface(tables["batch"]).frame, by="g"
        ).to_polars()


@pytest.mark.parametrize("values", NON_NUMERIC_COLUMNS)
@pytest.mark.parametrize("name", ["obs_successes", "prior_alpha"])
def test_pool_rejects_non_numeric_stored_columns(table_interface, name, values):
    post = COUNTS.bayes.beta_binomial("k", trials="n").with_columns(values.alias(name))
    with pytest.raises(cf.ConjframeError, match=f"{name}.* needs numbers"):
        table_interface(post).pool(by="g").to_polars()


def test_pool_accepts_all_null_string_column(table_interface):
    rows = pl.DataFrame({"g": [1, 1, 2], "x": pl.Series([None] * 3, dtype=pl.Float64)})
    post = rows.bayes.normal("x", prior=cf.NormalInverseGamma(4, 1, 2, 3))
    pooled = table_interface(post.cast({"obs_mean": pl.String})).pool(by="g").to_polars()
    assert pooled.select("obs_count", "obs_mean", "post_mu").rows() == [(0, None, 4)] * 2


@pytest.mark.parametrize("keys", [[1, "1", "a"], [1, 1.0, "a"]])
def test_compare_rejects_mixed_type_object_keys(keys):
    post = COUNTS.to_pandas().assign(test=keys).bayes.beta_binomial("k", trials="n")
    with pytest.raises(cf.InputTypeError, match="'test' mixes types"):
        post.bayes.compare("g", within="test")


@pytest.mark.parametrize("dtype", [pl.Decimal(30, 0), pl.Int128])
def test_update_preserves_128_bit_times(dtype):
    def build_timed_posterior(times):
        rows = COUNTS.with_columns(t=pl.Series(times).cast(dtype))
        return rows.bayes.beta_binomial("k", trials="n", time="t")

    state = build_timed_posterior(
        [LARGE_INTEGER + 2, LARGE_INTEGER + 1, LARGE_INTEGER]
    ).bayes.update(build_timed_posterior([LARGE_INTEGER + 3] * 3)[:2], by="g")
    assert state["obs_time_first"].to_list() == [
        LARGE_INTEGER + 2,
        LARGE_INTEGER + 1,
        LARGE_INTEGER,
    ]
    assert state["obs_time_last"].to_list() == [LARGE_INTEGER + 3, LARGE_INTEGER + 3, LARGE_INTEGER]


def test_arrow_types_unsupported_by_polars_are_converted_or_rejected():
    decimals = pa.array([Decimal(2)] * 3, pa.decimal256(76, 38))
    timestamps = pa.array([0, 0, 60], pa.timestamp("s", "+05:30"))
    intervals = pa.array([(1, 0, 0)] * 3, pa.month_day_nano_interval())
    rows = cf.bayes(pa.table({"x": decimals, "t": timestamps, "span": intervals}))
    post = rows.gamma_poisson("x", by="t")
    assert (post["obs_events"].to_pylist(), post["t"].cast(pa.int64())[0].as_py()) == ([4, 2], 0)
    with pytest.raises(cf.InputTypeError, match="'span' has the unsupported type month_day_nano"):
        rows.gamma_poisson("x", by="span")
