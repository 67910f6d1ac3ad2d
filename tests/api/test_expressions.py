"""Behaviour specific to the expression and Series namespaces."""

import polars as pl
import pytest
from scipy import stats

import conjframe as cf
from tests.support.assertions import assert_close

ROWS = pl.DataFrame({"ad": ["a", "b", "a"], "clicks": [1, 9, 3], "views": [40, 50, 60]})
POSTERIOR_EXPR = pl.col("clicks").bayes.beta_binomial(trials="views", prior=cf.Beta(2, 50))
EXPECTED_DISTRIBUTION = stats.beta([3, 11, 5], [89, 91, 107])


@pytest.fixture(params=["eager", "streaming", "in-memory"])
def query_runner(request):
    if request.param == "eager":
        return lambda query: query(ROWS)
    return lambda query: query(ROWS.lazy()).collect(engine=request.param)


def test_operations_evaluate_in_with_columns(query_runner):
    namespace = POSTERIOR_EXPR.bayes
    result = query_runner(
        lambda f: f.with_columns(
            m=namespace.mean(), q=namespace.quantile(0.05), ci=namespace.interval()
        )
    )
    assert_close(result["m"], EXPECTED_DISTRIBUTION.mean())
    assert_close(result["q"], EXPECTED_DISTRIBUTION.ppf(0.05), 1e-10)
    assert result["ci"].struct.fields == ["lower", "upper"]
    assert_close(result["ci"].struct["upper"], EXPECTED_DISTRIBUTION.ppf(0.975), 1e-10)


def test_pool_evaluates_in_agg_over_and_select(query_runner):
    rate = POSTERIOR_EXPR.bayes.pool().bayes.mean()
    assert_close(
        query_runner(lambda f: f.group_by("ad").agg(rate).sort("ad"))["clicks"], [6 / 152, 11 / 102]
    )
    assert_close(
        query_runner(lambda f: f.select(rate.over("ad")))["clicks"], [6 / 152, 11 / 102, 6 / 152]
    )
    assert_close(query_runner(lambda f: f.select(rate))["clicks"], 15 / 202)
    predicted = (
        POSTERIOR_EXPR.bayes.pool()
        .bayes.predict(trials=pl.col("views").sum())
        .struct["pred_trials"]
    )
    assert_close(
        query_runner(lambda f: f.group_by("ad").agg(n=predicted).sort("ad"))["n"], [100, 50]
    )


def test_tail_probability_evaluates_in_filter(query_runner):
    assert query_runner(lambda f: f.filter(POSTERIOR_EXPR.bayes.prob_above(0.03) > 0.9))[
        "ad"
    ].to_list() == ["b"]


def test_posterior_struct_round_trips_through_unnest(query_runner):
    table = ROWS.bayes.beta_binomial("clicks", trials="views", prior=cf.Beta(2, 50))
    assert query_runner(lambda f: f.with_columns(post=POSTERIOR_EXPR).unnest("post")).equals(table)
    assert_close(
        table.select(pl.struct(pl.all()).bayes.sd()).to_series(), EXPECTED_DISTRIBUTION.std()
    )


def test_expressions_support_named_posteriors_and_levels():
    named = pl.col("clicks").bayes.gamma_poisson(name="n")
    assert ROWS.select(named.struct.unnest()).columns[0] == "n_obs_events"
    assert_close(ROWS.select(named.bayes.mean()).to_series(), [1.5, 9.5, 3.5])
    proportions = pl.col("ad").bayes.dirichlet_categorical(["a", "b"]).bayes.pool().bayes
    assert ROWS.select(proportions.mean()).item() == {"a": 0.6, "b": 0.4}
    assert ROWS.select(proportions.interval(of="b")).to_series().struct.fields == ["lower", "upper"]


def test_series_preserves_name():
    post = ROWS["clicks"].bayes.beta_binomial(trials=ROWS["views"], prior=cf.Beta(2, 50))
    assert post.bayes.mean().name == "clicks"
    assert_close(cf.bayes(post).mean(), EXPECTED_DISTRIBUTION.mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: POSTERIOR_EXPR.bayes.interval(95), "write 0.95"),
        (lambda: pl.col("k").bayes.beta_binomial(by="g"), "takes no by="),
        (lambda: pl.col("k").bayes.beta_binomial(prior=ROWS), "no keys to join"),
        (lambda: pl.col("k").bayes.beta_binomial(prior=cf.Gamma(1, rate=1)), "must be a cf.Beta"),
        (lambda: pl.col("k", "j").bayes.beta_binomial(), "must be one column"),
        (lambda: ROWS.lazy().select(pl.col("ad").bayes.mean()).collect_schema(), "Call a model"),
        (lambda: ROWS["clicks"].bayes.beta_binomial(trials="views"), "no other columns"),
        (lambda: ROWS["clicks"].bayes.beta_binomial(trials=pl.Series([9, 9])), "same length"),
        (lambda: ROWS.bayes.beta_binomial("clicks", trials=pl.col("view") + 1), "mean 'views'"),
        (lambda: cf.bayes([1]), "cf.bayes takes"),
    ],
)
def test_invalid_usage_raises_descriptive_error(call, message):
    with pytest.raises(cf.ConjframeError, match=message):
        call()


def test_table_method_accepts_expressions_as_data_and_keys(query_runner):
    post = query_runner(
        lambda f: f.bayes.beta_binomial(pl.col("clicks") > 2, by=pl.col("ad").str.to_uppercase())
    )
    assert post.select("ad", "obs_successes", "obs_trials").rows() == [("A", 1, 2), ("B", 1, 1)]


def test_lazy_query_is_not_executed_before_collect():
    def fail_on_execution(_):
        raise AssertionError("the query ran")

    rows = ROWS.lazy().map_batches(fail_on_execution, schema=ROWS.schema)
    priors = rows.select("ad", prior_alpha="clicks", prior_beta="views")
    post = rows.bayes.beta_binomial("clicks", trials="views", by="ad", prior=priors)
    assert "post_draw" in post.bayes.pool(over=[]).bayes.draw(3).collect_schema()


def test_unkeyed_draw_has_length_of_posterior(query_runner):
    assert (
        query_runner(lambda f: f.select(POSTERIOR_EXPR.bayes.pool().bayes.draw(seed=1))).height == 1
    )
    assert (
        query_runner(
            lambda f: f.select(POSTERIOR_EXPR.filter(pl.col("clicks") > 2).bayes.draw(2))
        ).height
        == 2
    )


def test_filtered_pool_reads_prior_from_columns():
    rows = pl.DataFrame({"g": [1, 1, 2], "x": [1, 2, 3]})
    predicate = pl.col("x") > 1
    prior = cf.Gamma(pl.col("g").filter(predicate), rate=2)
    pooled = pl.col("x").bayes.gamma_poisson().filter(predicate).bayes.pool(prior=prior)
    assert rows.group_by("g").agg(pooled).sort("g").unnest("x")["post_shape"].to_list() == [3, 5]
