"""`pool`: merging the sufficient statistics of any partition equals a single model call."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import conjframe as cf
from tests.support.assertions import assert_close, assert_same_posterior

MODEL_OPTIONS = {
    "beta_binomial": {"trials": "n", "prior": cf.Beta(2, 5)},
    "gamma_poisson": {"exposure": "n", "prior": cf.Gamma(2, rate=5)},
    "normal": {"prior": cf.NormalInverseGamma(1, 2, 3, 4)},
    "dirichlet_categorical": {"levels": range(4), "count": "n"},
}
ROW = st.fixed_dictionaries(
    {
        "g": st.sampled_from(["a", "b", None]),
        "part": st.integers(0, 3),
        "k": st.integers(0, 3),
        "n": st.none() | st.integers(3, 10**6),
        "w": st.sampled_from([None, 0.0, 0.3, 1.0, 2.0]),
    }
)
SCHEMA = {"g": pl.String, "part": pl.Int64, "k": pl.Int64, "n": pl.Int64, "w": pl.Float64}
ROWS = st.lists(ROW, min_size=1, max_size=12).map(lambda rows: pl.DataFrame(rows, SCHEMA))


def build_posterior(interface, model, rows, **options):
    return getattr(interface(rows), model)("k", marginal=True, **MODEL_OPTIONS[model], **options)


@pytest.mark.parametrize("model", MODEL_OPTIONS)
@given(rows=ROWS, weight=st.sampled_from([None, "w"]), seed=st.integers(0, 99))
def test_pool_is_invariant_to_partition_and_row_order(interface, model, rows, weight, seed):
    expected = build_posterior(interface, model, rows, by="g", weight=weight).to_polars()
    shuffled = rows.sample(fraction=1, shuffle=True, seed=seed)
    parts = build_posterior(interface, model, shuffled, by=["part", "g"], weight=weight)
    assert_same_posterior(parts.pool(by="g").to_polars(), expected, atol=1e-12)


@pytest.mark.parametrize("model", MODEL_OPTIONS)
@pytest.mark.parametrize("include_current", [True, False])
def test_pool_over_equals_model_call_on_selected_rows(table_interface, model, include_current):
    rng = np.random.default_rng(4)
    rows = pl.DataFrame(
        {
            "g": ["a", "b", None, "a", "a", None, "a", "c", "b"],
            "k": rng.integers(0, 4, 9),
            "n": rng.integers(4, 50, 9),
            "w": [1.0, 2.0, 0.5, None, 3.0, 1.0, 0.25, 1.0, None],
        }
    )
    post = build_posterior(table_interface, model, rows, weight="w")
    post = post.pool(over="g", include_current=include_current).to_polars()
    assert post.select(rows.columns).equals(rows)
    assert post["obs_shared"].to_list() == [True] * rows.height
    for index, key in enumerate(rows["g"]):
        is_selected = pl.col("g").eq_missing(key) & (include_current | (pl.int_range(9) != index))
        selected_rows = rows.with_columns(w=pl.when(is_selected).then("w"))
        expected = build_posterior(
            table_interface, model, selected_rows, weight="w", by=[]
        ).to_polars()
        assert_same_posterior(post[index].drop("obs_shared"), expected, atol=1e-12)


def test_leave_one_out_avoids_catastrophic_cancellation(table_interface):
    rows = {"k": [1e18, 1.0, 2.0], "t": [0.1, 0.2, 0.4], "g": [1, 1, 1]}
    post = (
        table_interface(rows)
        .gamma_poisson("k", "t")
        .pool(over="g", include_current=False)
        .to_polars()
    )
    assert post["obs_events"][0] == 3
    post = table_interface(rows).normal("k").pool(over="g", include_current=False).to_polars()
    assert post.select("obs_mean", "obs_ssd").row(0) == (1.5, 0.5)


def test_pool_rejects_shared_statistics(table_interface):
    shared = (
        table_interface({"k": [1, 0]}).beta_binomial("k").pool(over=[]).with_prior(cf.Beta(2, 2))
    )
    with pytest.raises(cf.DataError, match="obs_shared"):
        shared.pool(by=[])


def test_pool_requires_prior_argument_for_differing_priors(table_interface):
    def build_mixed_prior_table():
        return table_interface({"k": [1, 0], "a": [2, 3]}).beta_binomial("k", prior=cf.Beta("a", 5))

    for keys in ({"by": []}, {"over": []}, {"by": [], "prior": "keep"}):
        with pytest.raises(cf.DataError, match=r"differ in prior_alpha.*prior="):
            build_mixed_prior_table().pool(**keys).to_polars()
    assert_close(
        build_mixed_prior_table().pool(by=[], prior=cf.Beta(10, 5)).to_polars()["post_alpha"], 11
    )
    assert_close(
        build_mixed_prior_table().pool(over=[], prior="keep").to_polars()["post_alpha"], [3, 4]
    )
    priors = pl.DataFrame({"a": [3, 2], "prior_alpha": [30, 20], "prior_beta": 1})
    assert_close(
        build_mixed_prior_table().pool(over=[], prior=priors).to_polars()["post_alpha"], [21, 31]
    )


def test_pool_rejects_differing_units(table_interface):
    parts = [pl.DataFrame({"k": [1]}).bayes.gamma_poisson("k", unit=unit) for unit in "hd"]
    with pytest.raises(cf.DataError, match="differ in obs_known_unit"):
        table_interface(pl.concat(parts)).pool(by=[]).to_polars()


def test_pool_with_missing_log_base_has_null_log_evidence(table_interface):
    counts = pl.DataFrame({"k": [1]})
    parts = [
        counts.bayes.beta_binomial("k", trials=4, marginal=marginal) for marginal in (True, False)
    ]
    post = table_interface(pl.concat(parts, how="diagonal")).pool(by=[]).log_evidence().to_polars()
    assert post.select("obs_trials", "post_log_evidence").row(0) == (8, None)


def test_pooled_constant_groups_have_zero_ssd(table_interface):
    post = (
        table_interface({"g": [0] * 100 + [1] * 200, "x": [0.1] * 300})
        .normal("x", by="g")
        .pool(by=[])
    )
    assert post.summary().to_polars().select("obs_ssd", "post_lower_95").row(0) == (0, None)


def test_pool_rejects_statistic_column_as_key(table_interface):
    with pytest.raises(cf.ArgumentError, match="'obs_trials' cannot be a key"):
        table_interface({"k": [1]}).beta_binomial("k").pool(by="obs_trials")


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64])
def test_high_cardinality_integer_keys_match_polars_group_by(table_interface, dtype):
    rng = np.random.default_rng(0)
    keys = pl.Series(rng.integers(7, 60_000, 250_000), dtype=dtype)
    rows = pl.DataFrame({"g": keys, "k": rng.integers(0, 4, len(keys)), "n": 5})
    rows = rows.with_columns(n=pl.when(pl.col("g") % 9 > 0).then("n"))
    expected = rows.drop_nulls().group_by("g").sum().join(rows.select("g").unique(), "g", "right")
    for post in (
        table_interface(rows).beta_binomial("k", trials="n", by="g"),
        table_interface(rows).beta_binomial("k", trials="n").pool(by="g"),
    ):
        actual = post.to_polars().select("g", k="obs_successes", n="obs_trials").cast(rows.schema)
        assert actual.equals(expected.select("g", "k", "n").fill_null(0).sort("g"))
    with pytest.raises(cf.DataError, match="must not exceed"):
        table_interface(rows).beta_binomial("k", trials=2, by="g").to_polars()
