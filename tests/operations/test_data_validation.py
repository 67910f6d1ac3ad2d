"""Validation of missing values, invalid rows, dtypes and arguments, on every interface."""

from datetime import timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import conjframe as cf
from tests.support.assertions import assert_close, assert_same_posterior, select_posterior_columns

NAN = float("nan")


@pytest.mark.parametrize("missing", [None, NAN])
def test_missing_value_excludes_entire_row(interface, missing):
    rows = {
        "k": [1.0, 2.0, missing, 3.0, missing],
        "n": [4.0, missing, missing, 5.0, 0.0],
        "w": [1.0, 1.0, 1.0, missing, 1.0],
    }
    post = interface(rows).beta_binomial("k", trials="n", weight="w").to_polars()
    assert_close(post["obs_successes"], [1, 0, 0, 0, 0])
    assert_close(post["post_beta"], [4, 1, 1, 1, 1])
    post = interface(rows).beta_binomial("k", trials="n", weight="w", by=[]).to_polars()
    assert post.select("obs_successes", "obs_trials").row(0) == (1, 4)


@pytest.mark.parametrize("by", [None, []])
@pytest.mark.parametrize(
    ("model", "size_parameter"),
    [("beta_binomial", "trials"), ("beta_binomial", "failures"), ("gamma_poisson", "exposure")],
)
def test_null_count_with_positive_size_raises_unless_skipped(interface, model, size_parameter, by):
    rows = {"k": [1, None], "n": [10, 90]}
    with pytest.raises(cf.DataError, match=r"(?s)'k'.*n = 90.*fill_null\(0\)"):
        getattr(interface(rows), model)("k", by=by, **{size_parameter: "n"}).to_polars()
    skipped = getattr(interface(rows), model)(
        "k", by=[], invalid="skip", **{size_parameter: "n"}
    ).to_polars()
    assert_same_posterior(
        skipped, getattr(interface({"k": [1]}), model)("k", **{size_parameter: 10}).to_polars()
    )


def test_null_keys_sort_last_and_empty_group_returns_prior(interface):
    rows = {"g": ["b", None, "a", None, "c"], "k": [1, 0, 1, 1, None]}
    post = interface(rows).beta_binomial("k", by="g", prior=cf.Beta(2, 5)).to_polars()
    assert post["g"].to_list() == ["a", "b", "c", None]
    assert_close(post["post_alpha"], [3, 3, 2, 3])
    assert_close(post["post_beta"], [5, 5, 5, 6])


def test_nan_and_null_keys_form_one_group(table_interface):
    post = (
        table_interface({"g": [NAN, None, 1.0], "k": [1, 1, 0]})
        .beta_binomial("k", by="g")
        .to_polars()
    )
    assert post.select("g", "obs_trials").rows() == [(1, 1), (None, 2)]


@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.UInt8, pl.Int32, pl.UInt64, pl.Float32, pl.Decimal(10, 2)], ids=str
)
def test_numeric_dtypes_produce_float64_statistics(interface, dtype):
    rows = pl.DataFrame({"k": [100.0, 120.0, None] * 3, "n": [127.0, 125.0, None] * 3})
    post = interface(rows.cast(dtype)).beta_binomial("k", trials="n", by=[]).to_polars()
    assert select_posterior_columns(post).schema.dtypes() == [pl.Float64] * 6
    assert post.select("obs_successes", "obs_trials").row(0) == (660, 756)


@pytest.mark.parametrize(("dtype", "value"), [(pl.Int32, 2**31 - 1), (pl.Int64, 2**62)])
def test_integer_sums_do_not_overflow(interface, dtype, value):
    post = (
        interface({"k": pl.Series([value] * 4, dtype=dtype)}).gamma_poisson("k", by=[]).to_polars()
    )
    assert_close(post["obs_events"], 4.0 * value)


@pytest.mark.parametrize("time_unit", ["ms", "us", "ns"])
def test_duration_is_converted_to_unit(interface, time_unit):
    durations = pl.Series([timedelta(minutes=90), timedelta(days=1)], dtype=pl.Duration(time_unit))
    post = interface({"k": [2, 5], "t": durations}).gamma_poisson("k", "t", unit="h", by=[])
    post = post.predict(exposure=timedelta(days=2)).to_polars()
    assert post.select("obs_exposure", "obs_known_unit", "pred_exposure").row(0) == (25.5, 3600, 48)
    with pytest.raises(cf.InputTypeError, match=r"'t' is a duration.*unit="):
        interface({"k": [2, 5], "t": durations}).gamma_poisson("k", "t").to_polars()


def test_fractional_and_decimal_counts_are_accepted(interface):
    post = (
        interface({"k": [0.25, 1.5]}).beta_binomial("k", trials=Decimal("2.5"), by=[]).to_polars()
    )
    assert post.select("post_alpha", "post_beta").row(0) == (2.75, 4.25)


INVALID_ROW_CASES = [
    ("beta_binomial", {"trials": "n"}, (5, 3), "'k' must not exceed the trials.*k = 5.0, n = 3.0"),
    ("beta_binomial", {"trials": "n"}, (-1, 3), "'k' must be finite and not negative.*-1"),
    ("beta_binomial", {"trials": "n"}, (1, np.inf), "'n' must be finite.*inf"),
    ("beta_binomial", {"failures": "n"}, (1, -2), "'n' must be finite and not negative.*-2"),
    ("beta_binomial", {}, (2, 3), "'k' must not exceed 1 unless trials="),
    ("beta_binomial", {"weight": "n"}, (1, -1), "'n' must be finite and not negative.*-1"),
    ("gamma_poisson", {"exposure": "n"}, (2, 0), "'k' must be 0 where there is no exposure"),
    ("gamma_poisson", {}, (np.inf, 1), "'k' must be finite.*inf"),
    ("normal", {}, (-np.inf, 1), "'k' must be finite.*-inf"),
    ("dirichlet_categorical", {"levels": [0, 1]}, (7, 1), "'k' must be one of the levels.*k = 7"),
]


@pytest.mark.parametrize("by", [None, []])
@pytest.mark.parametrize(("model", "arguments", "invalid_values", "message"), INVALID_ROW_CASES)
def test_invalid_row_raises_unless_skipped(
    interface, model, arguments, invalid_values, message, by
):
    rows = pl.DataFrame(
        {"k": [1.0, float(invalid_values[0]), 0.0], "n": [50.0, float(invalid_values[1]), 60.0]}
    )
    with pytest.raises(cf.DataError, match=message):
        getattr(interface(rows), model)("k", by=by, **arguments).to_polars()
    skipped = getattr(interface(rows), model)("k", by=[], invalid="skip", **arguments).to_polars()
    assert_same_posterior(
        skipped, getattr(interface(rows[[0, 2]]), model)("k", by=[], **arguments).to_polars()
    )


ROWS_WITH_INVALID_COUNT = pl.DataFrame({"g": [1, 2, 2], "k": [9, 1, 3], "n": [3, 4, 5]})
POSTERIOR_EXPR = pl.col("k").bayes.beta_binomial(trials="n")


@pytest.mark.parametrize(
    "valid_rows",
    [
        ROWS_WITH_INVALID_COUNT.lazy().filter(pl.col("k") <= pl.col("n")),
        ROWS_WITH_INVALID_COUNT.lazy().join(pl.LazyFrame({"g": [2]}), on="g"),
        ROWS_WITH_INVALID_COUNT.lazy().slice(1),
    ],
)
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_filtered_out_rows_are_not_validated(valid_rows, engine):
    table = valid_rows.bayes.beta_binomial("k", trials="n").bayes.summary()
    queries = [
        table.filter(pl.col("post_mean") > 0.5),
        valid_rows.bayes.beta_binomial("k", trials="n", by="g").filter(pl.col("post_alpha") > 1),
        valid_rows.filter(POSTERIOR_EXPR.bayes.mean() > 0.5),
        valid_rows.with_columns(rate=POSTERIOR_EXPR.bayes.mean()).filter(pl.col("rate") > 0.5),
        valid_rows.group_by("g").agg(POSTERIOR_EXPR.bayes.pool()),
        valid_rows.filter(cf.Beta(1, pl.col("n") - pl.col("k")).mean() > 0.3),
    ]
    assert [query.collect(engine=engine).height for query in queries] == [1] * len(queries)


@pytest.mark.parametrize("by", [None, "g"])
def test_projection_pushdown_preserves_validation(by):
    with pytest.raises(cf.DataError, match="'k' must not exceed the trials"):
        ROWS_WITH_INVALID_COUNT.lazy().bayes.beta_binomial("k", trials="n", by=by).select(
            "obs_trials"
        ).collect()


def test_string_column_error_names_column_and_cast(interface):
    with pytest.raises(cf.InputTypeError, match=r"'k' contains text.*cast\(pl.Float64\)"):
        interface({"k": ["1", "0"]}).beta_binomial("k").to_polars()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.beta_binomial("klicks"), "'klicks'. Did you mean 'clicks'"),
        (lambda t: t.beta_binomial("clicks", by="add"), "'add'. Did you mean 'ad'"),
        (lambda t: t.beta_binomial("ad"), "contains text"),
        (lambda t: t.beta_binomial("clicks", by=["ad", "ad"]), "repeats a key"),
        (lambda t: t.beta_binomial("clicks", trials=-1), "`trials` must be finite and not neg"),
        (lambda t: t.beta_binomial("clicks", trials=NAN), "`trials` must be finite"),
        (lambda t: t.beta_binomial("clicks", trials=[1]), "must be a column name, a number"),
        (lambda t: t.beta_binomial("clicks", trials=2, failures=1), "not both"),
        (lambda t: t.beta_binomial("clicks", wieght=2), "Did you mean 'weight'"),
        (lambda t: t.beta_binomial("clicks", invalid="drop"), "'raise', 'skip'"),
        (lambda t: t.beta_binomial("clicks", prior=cf.Gamma(1, rate=1)), "must be a cf.Beta"),
        (lambda t: t.beta_binomial("clicks", prior=(1, 1)), "must be a cf.Beta"),
        (
            lambda t: t.beta_binomial("clicks", prior=cf.Beta(0, 1)),
            "alpha must be finite and above",
        ),
        (lambda t: t.gamma_poisson("clicks", prior=cf.Gamma(1, 2)), r"rate=.*scale="),
        (lambda t: t.gamma_poisson("clicks", prior=cf.Gamma(1, scale=0)), "scale must be above 0"),
        (lambda t: t.gamma_poisson("clicks", unit="1mo"), "not a fixed, positive duration"),
        (lambda t: t.summary(), "Call a model first"),
        (lambda t: t.beta_binomial("clicks").summary(95), "write 0.95"),
        (lambda t: t.beta_binomial("clicks").summary(stats="meen"), "Did you mean 'mean'"),
        (lambda t: t.beta_binomial("clicks").summary(of="alpha"), "only one parameter"),
        (lambda t: t.beta_binomial("clicks").quantile(0), "strictly between 0 and 1"),
        (lambda t: t.beta_binomial("clicks").prob_above(NAN), "must be a number"),
        (lambda t: t.beta_binomial("clicks").predict(exposure=3), "takes trials=, not exposure="),
        (lambda t: t.beta_binomial("clicks").predict(trials=2.5), "whole number"),
        (lambda t: t.beta_binomial("clicks").draw(0), "1 or more"),
        (lambda t: t.beta_binomial("clicks").draw(seed="x"), "seed must be an integer"),
        (lambda t: t.beta_binomial("clicks").log_evidence(), "marginal=True"),
        (lambda t: t.beta_binomial("clicks").pool(), "by=.*over="),
        (lambda t: t.normal("clicks", count=2), "both or neither"),
        (lambda t: t.dirichlet_categorical("ad"), "levels= must list"),
        (lambda t: t.dirichlet_categorical("ad", ["a", "A"]), "differ only in case"),
    ],
)
def test_invalid_argument_raises_at_call_time(table_interface, call, message):
    with pytest.raises(cf.ConjframeError, match=message) as exc_info:
        call(table_interface({"ad": ["a"], "clicks": [1]}))
    assert isinstance(exc_info.value, ValueError | TypeError)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda post: post.predict(trials="x"), "'x' must be a whole number.*2.5"),
        (lambda post: post.surprise("x", trials=2), "'x' must not exceed trials="),
    ],
)
def test_invalid_prediction_input_raises_data_error(interface, operation, message):
    with pytest.raises(cf.DataError, match=message):
        operation(interface({"k": [1], "x": [2.5]}).beta_binomial("k")).to_polars()


@pytest.mark.parametrize("by", [None, "g", []])
def test_empty_input_returns_empty_table_with_full_schema(interface, by):
    def run_pipeline(rows):
        post = interface(rows).beta_binomial("k", trials="n", by=by, marginal=True).summary()
        return post.predict(trials=5).draw_predictive(trials=5, seed=1).log_evidence().to_polars()

    rows = pl.DataFrame({"g": [1], "k": [1], "n": [2]})
    empty = run_pipeline(rows.clear())
    assert empty.height == 0
    assert empty.schema == run_pipeline(rows).schema


@pytest.mark.parametrize("column_name", ["*", "^k.*$", "größe 大小", "a.b 'c'"])
def test_special_column_names_are_treated_literally(table_interface, column_name):
    rows = {"k2": [1, 1, 1], column_name: [1, 0, 1]}
    post = (
        table_interface(rows)
        .beta_binomial(column_name)
        .draw(seed=1, key=column_name)
        .pool(over=column_name)
        .to_polars()
    )
    assert post.columns[:2] == ["k2", column_name]
    assert_close(post["obs_successes"], [2, 0, 2])
    assert table_interface(rows).beta_binomial("k2", by=column_name).to_polars()[:, :2].rows() == [
        (0, 1),
        (1, 2),
    ]


@pytest.mark.parametrize(("model", "arguments", "invalid_values", "message"), INVALID_ROW_CASES)
def test_grouped_validation_error_reports_row_or_group(
    table_interface, model, arguments, invalid_values, message
):
    rows = {
        "g": ["a", "b", "b"],
        "k": [1.0, float(invalid_values[0]), 0.0],
        "n": [50.0, float(invalid_values[1]), 60.0],
    }
    group_message = message.partition(".*")[0] + ".* in the group g = 'b'"
    with pytest.raises(cf.DataError, match=f"{message}|{group_message}"):
        getattr(table_interface(rows), model)("k", by="g", **arguments).to_polars()
    skipped = getattr(table_interface(rows), model)(
        "k", by="g", invalid="skip", **arguments
    ).to_polars()
    expected = getattr(table_interface(pl.DataFrame(rows)[[0, 2]]), model)(
        "k", by="g", **arguments
    ).to_polars()
    assert_same_posterior(skipped, expected)
