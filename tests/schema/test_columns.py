"""Columns of a posterior table: naming, collisions, invalidation and file round trips."""

import duckdb
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from tests.support.assertions import assert_close, assert_same_posterior
from tests.support.interfaces import from_pandas

ADS = pl.DataFrame({"ad": ["a", "b", "c"], "k": [1, 20, 0], "n": [10, 50, 0]})
BETA_COLUMNS = [
    "obs_successes",
    "obs_trials",
    "prior_alpha",
    "prior_beta",
    "post_alpha",
    "post_beta",
]


def test_pipeline_adds_expected_columns_in_order(table_interface):
    post = (
        table_interface(ADS).beta_binomial("k", trials="n", by="ad").summary().predict(trials=1000)
    )
    assert post.draw_predictive(trials=1000, n=100, seed=7, key="ad").to_polars().columns == [
        *["ad", *BETA_COLUMNS, "post_mean", "post_sd", "post_lower_95", "post_upper_95"],
        *["pred_trials", "pred_mean", "pred_sd", "pred_lower_95", "pred_upper_95"],
        *["pred_draw_trials", "pred_draw"],
    ]


def test_table_supports_multiple_named_posteriors(table_interface):
    def build_named_posteriors():
        return (
            table_interface(ADS)
            .beta_binomial("k", trials="n", name="ctr")
            .gamma_poisson("n", name="post")
        )

    post = build_named_posteriors().summary(name="ctr").quantile(0.5, name="post").to_polars()
    assert {"ctr_post_mean", "post_post_quantile_50", "post_obs_events"} <= set(post.columns)
    with pytest.raises(cf.ArgumentError, match=r"'ctr', 'post'.*name="):
        build_named_posteriors().summary()
    with pytest.raises(cf.ArgumentError, match="Did you mean 'ctr'"):
        build_named_posteriors().summary(name="ctrr")
    assert (
        "ctr_post_sd"
        in table_interface(ADS).gamma_poisson("k", name="ctr").summary().to_polars().columns
    )


def test_empty_name_selects_unnamed_posterior(table_interface):
    post = (
        table_interface(ADS)
        .beta_binomial("k", trials="n")
        .gamma_poisson("n", name="x")
        .summary(name="x")
    )
    post = post.summary(name="").with_prior(cf.Beta(2, 2), name="").to_polars()
    assert "x_post_mean" in post.columns
    assert "post_mean" not in post.columns


@pytest.mark.parametrize("name", ["prior", "my_prior", "a__b", "_a", "a_", 3])
def test_ambiguous_posterior_name_is_rejected(table_interface, name):
    with pytest.raises(cf.ConjframeError, match="name"):
        table_interface(ADS).gamma_poisson("k", name=name)


@pytest.mark.parametrize(
    "reserved_name",
    ["post_mean", "obs_trials", "Post_Alpha", "pred_upper_99p5__x", "obs_shared", "post_mu"],
)
def test_reserved_input_column_name_is_rejected(table_interface, reserved_name):
    rows = ADS.with_columns(pl.lit(1).alias(reserved_name))
    with pytest.raises(cf.ArgumentError, match=f"'{reserved_name}'.*name="):
        table_interface(rows).beta_binomial("k", trials="n")
    assert (
        reserved_name
        in table_interface(rows).beta_binomial("k", trials="n", name="ctr").to_polars().columns
    )
    assert table_interface(rows).beta_binomial("k", trials="n", by="ad").to_polars().columns == [
        "ad",
        *BETA_COLUMNS,
    ]


def test_unreserved_prefixed_columns_are_preserved(table_interface):
    user_columns = {
        "post_id": 1,
        "pred_label": 2,
        "obs_date": 3,
        "prior_visits": 4,
        "post_mean_age": 5,
    }
    post = (
        table_interface(ADS.with_columns(**user_columns)).beta_binomial("k", trials="n").summary()
    )
    post = post.with_prior(cf.Beta(3, 3)).predict().to_polars()
    assert post.select(*user_columns).row(0) == tuple(user_columns.values())


def test_prior_columns_are_accepted_as_prior_parameters(table_interface):
    rows = ADS.with_columns(prior_alpha=2, prior_beta=5)
    post = table_interface(rows).beta_binomial(
        "k", trials="n", prior=cf.Beta("prior_alpha", "prior_beta")
    )
    assert_close(post.to_polars()["post_beta"], [14, 35, 5])
    with pytest.raises(cf.ArgumentError, match="clash"):
        table_interface(rows).beta_binomial(
            "k", trials="n", prior=cf.Beta("prior_beta", "prior_alpha")
        )


def test_repeated_operation_replaces_columns_in_place(table_interface):
    expected = (
        table_interface(ADS).beta_binomial("k", trials="n").prob_above(0.2).summary().to_polars()
    )
    recomputed = (
        table_interface(ADS)
        .beta_binomial("k", trials="n")
        .prob_above(0.9)
        .summary()
        .prob_above(0.2)
    )
    assert_frame_equal(recomputed.to_polars(), expected)


def test_repeated_predict_drops_stale_bounds(table_interface):
    post = table_interface(ADS).beta_binomial("k", trials="n").predict(trials=10, suffix="week")
    post = (
        post.predict(trials=1000).draw_predictive(seed=1).predict(trials=5, level=0.5).to_polars()
    )
    assert "pred_lower_95" not in post.columns
    assert {"pred_lower_50", "pred_lower_95__week", "pred_draw"} <= set(post.columns)
    assert post.select("pred_trials__week", "pred_trials").row(0) == (10, 5)


@pytest.mark.parametrize(
    "modify_posterior",
    [lambda post: post.with_prior(cf.Beta(2, 2)), lambda post: post.pool(over=[])],
)
def test_posterior_change_drops_stale_summaries(table_interface, modify_posterior):
    post = (
        table_interface(ADS)
        .beta_binomial("k", trials="n")
        .summary(suffix="x")
        .draw()
        .predict(using="prior")
    )
    remaining_columns = modify_posterior(post.surprise(1).quantile(0.1)).to_polars().columns
    assert [name for name in remaining_columns if name != "obs_shared"] == [
        *ADS.columns,
        *BETA_COLUMNS,
    ]


def test_colliding_suffixes_are_rejected(table_interface):
    with pytest.raises(cf.ArgumentError, match="only in case"):
        table_interface(ADS).gamma_poisson("k").summary(suffix="a").summary(suffix="A")
    with pytest.raises(cf.ArgumentError, match="columns of 'sigma'"):
        table_interface(ADS).normal("k").summary(suffix="sigma")
    with pytest.raises(cf.ArgumentError, match="columns of 'a__x'"):
        table_interface(ADS).dirichlet_categorical("ad", ["a", "a__x", "b", "c"]).summary(
            suffix="x"
        )


def test_incomplete_posterior_error_names_missing_column(table_interface):
    with pytest.raises(cf.ArgumentError, match="lacks 'prior_beta'"):
        table_interface(ADS.bayes.beta_binomial("k", trials="n").drop("prior_beta")).summary()


WRITERS = {
    "polars": lambda pipeline, path: pipeline(ADS.lazy()).sink_parquet(path),
    "pandas": lambda pipeline, path: pipeline(ADS.to_pandas()).to_parquet(path),
}
READERS = {
    "polars": pl.scan_parquet,
    "pandas": pd.read_parquet,
    "duckdb to polars": lambda path: duckdb.read_parquet(str(path)).pl(),
    "duckdb to pandas": lambda path: duckdb.read_parquet(str(path)).df(),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("writer", WRITERS)
def test_parquet_round_trips_between_libraries(tmp_path, writer, reader):
    def build_posterior(frame):
        post = frame.bayes.gamma_poisson("k", "n", by="ad").bayes.summary()
        return post.bayes.draw_predictive(exposure=30, n=5, seed=7, key="ad")

    def add_predictions(frame):
        return frame.bayes.predict(exposure=9).bayes.draw(seed=3, key="ad")

    WRITERS[writer](build_posterior, tmp_path / "ads.parquet")
    actual = add_predictions(READERS[reader](tmp_path / "ads.parquet"))
    actual = from_pandas(actual) if isinstance(actual, pd.DataFrame) else actual.lazy().collect()
    assert_same_posterior(actual, add_predictions(build_posterior(ADS)))


@pytest.mark.parametrize("reader", [pl.read_csv, pd.read_csv])
def test_csv_round_trips_with_all_null_column(tmp_path, reader):
    prior = cf.NormalInverseGamma(5, 1, 2, 3)
    post = pl.DataFrame({"g": [1], "x": [float("nan")]}).bayes.normal("x", by="g", prior=prior)
    assert post["obs_mean"].to_list() == [None]
    post.write_csv(tmp_path / "post.csv")
    assert reader(tmp_path / "post.csv").bayes.pool(by=[]).bayes.summary()["post_mean"][0] == 5
