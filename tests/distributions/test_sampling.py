"""Tests that draws have the correct distribution, are independent and are reproducible."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from scipy import stats

import conjframe as cf
from tests.support import interfaces
from tests.support.assertions import assert_close

ADS = pl.DataFrame({"ad": [f"ad {i}" for i in range(300)], "k": np.arange(300) % 7, "n": 20})


def draw_posterior(interface, rows=ADS, **options):
    return interface(rows).beta_binomial("k", trials="n").draw(**options).to_polars()["post_draw"]


@pytest.mark.parametrize(("a", "b"), [(0.02, 0.7), (0.5, 3), (40, 900), (1e12, 3e12)])
def test_draws_follow_posterior(interface, a, b):
    post = interface({"k": [0] * 50}).beta_binomial("k", trials=0, prior=cf.Beta(a, b))
    values = post.draw(200, seed=1).to_polars()["post_draw"].explode()
    assert stats.kstest(values, stats.beta(a, b).cdf).pvalue > 1e-3
    post = interface({"k": [0] * 50}).gamma_poisson("k", 0, prior=cf.Gamma(a, rate=b))
    values = post.draw(200, seed=1).to_polars()["post_draw"].explode()
    assert stats.kstest(values, stats.gamma(a, scale=1 / b).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("model", "size_parameter", "prior", "distribution"),
    [
        ("beta_binomial", "trials", cf.Beta(0.4, 2), stats.betabinom(60, 0.4, 2)),
        ("gamma_poisson", "exposure", cf.Gamma(0.4, rate=2), stats.nbinom(0.4, 2 / 62)),
    ],
)
def test_predictive_draws_follow_predictive_distribution(
    interface, model, size_parameter, prior, distribution
):
    post = getattr(interface({"k": [0] * 100}), model)("k", prior=prior, **{size_parameter: 0})
    values = (
        post.draw_predictive(n=200, seed=2, **{size_parameter: 60})
        .to_polars()["pred_draw"]
        .explode()
    )
    observed = np.bincount(np.minimum(values.to_numpy(), 40).astype(int))
    expected = np.append(distribution.pmf(np.arange(40)), distribution.sf(39)) * len(values)
    assert stats.chisquare(observed, expected).pvalue > 1e-3


def test_draws_agree_across_interfaces(interface):
    for options in ({"key": "ad"}, {"key": ["ad", "k"]}, {}):
        assert_close(
            draw_posterior(interface, seed=7, **options),
            draw_posterior(interfaces.Eager, seed=7, **options),
        )


def test_keyed_draws_are_invariant_to_shuffling_filtering_and_chunking(interface):
    order = np.random.default_rng(0).permutation(300)[:120]
    chunked = pl.concat([ADS[order[:1]], ADS[order[1:50]], ADS[order[50:]]], rechunk=False)
    subset_draws, all_draws = (
        draw_posterior(interface, rows, n=3, seed=7, key="ad") for rows in (chunked, ADS)
    )
    assert_close(subset_draws.explode(), all_draws[order].explode())


def test_draws_are_independent_of_thread_count():
    script = (
        "import polars as pl, conjframe;"
        "t = pl.LazyFrame({'id': range(250_000)}).bayes.gamma_poisson(3);"
        "t = t.bayes.draw(seed=5, key='id', suffix='k').bayes.draw(seed=5).collect();"
        "print(t['post_draw'].n_unique(), t.select('^post_draw.*$').gather_every(9973).rows())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "POLARS_MAX_THREADS": thread_count}
        )
        for thread_count in "13"
    }
    assert len(outputs) == 1
    assert outputs.pop().startswith(b"250000 ")


TIMESTAMPS = pl.Series([datetime(2026, 3, 1, hour, tzinfo=UTC) for hour in range(3)])


@pytest.mark.parametrize(
    ("reference_keys", "equivalent_keys"),
    [
        ([3, 4, None], [3.0, 4.0, float("nan")]),
        (["x", "y", None], pl.Series(["x", "y", None], dtype=pl.Enum(["z", "y", "x"]))),
        (TIMESTAMPS, TIMESTAMPS.dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")),
    ],
)
def test_equal_keys_of_different_dtypes_give_equal_draws(
    interface, reference_keys, equivalent_keys
):
    rows = [pl.DataFrame({"id": key, "k": 1, "n": 5}) for key in (reference_keys, equivalent_keys)]
    assert_close(
        draw_posterior(interface, rows[1], seed=1, key="id"),
        draw_posterior(interfaces.Eager, rows[0], seed=1, key="id"),
    )


def test_equal_keys_give_equal_draws(interface):
    values = draw_posterior(
        interface, {"id": [1, 2, 1], "k": [1] * 3, "n": [5] * 3}, seed=1, key="id"
    )
    assert values[0] == values[2] != values[1]


def test_draws_are_independent_across_keys_seeds_operations_and_names():
    rows = pl.DataFrame({"id": range(20_000)})
    post = rows.bayes.beta_binomial(3, trials=9, name="a").bayes.beta_binomial(
        3, trials=9, name="b"
    )
    post = post.bayes.draw(2, seed=1, key="id", name="a").bayes.draw(seed=1, key="id", name="b")
    post = post.bayes.draw(seed=2, key="id", name="a", suffix="2")
    post = post.bayes.draw_predictive(trials=1000, seed=1, key="id", name="a")
    first = pl.col("a_post_draw").list.first()
    columns = post.select(
        first,
        "b_post_draw",
        "a_post_draw__2",
        "a_pred_draw",
        second=pl.col("a_post_draw").list.last(),
        previous_row=first.shift(1, fill_value=0.4),
    )
    correlations = np.corrcoef(columns.to_numpy().T)[np.triu_indices(6, 1)]
    assert np.abs(correlations).max() < 4 / np.sqrt(20_000)


def test_default_seed_is_fixed_at_call_time():
    post = ADS.lazy().bayes.beta_binomial("k", trials="n")
    query = post.bayes.draw()
    assert query.collect().equals(query.collect())
    assert not query.collect().equals(post.bayes.draw().collect())
    expr = pl.col("k").bayes.beta_binomial(trials="n").bayes.draw()
    assert ADS.select(expr).equals(ADS.select(expr))


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("rows", [ADS, ADS[:2]])
def test_grouped_draw_requires_key(rows, is_lazy):
    pooled = pl.col("k").bayes.beta_binomial(trials="n").bayes.pool()
    frame = rows.lazy() if is_lazy else rows
    with pytest.raises(cf.ArgumentError, match="key="):
        frame.group_by("ad").agg(pooled.bayes.draw(seed=1)).lazy().collect()
    keyed = frame.group_by("ad", maintain_order=True).agg(
        d=pooled.bayes.draw(seed=1, key=pl.first("ad"))
    )
    assert_close(
        keyed.lazy().collect()["d"], draw_posterior(interfaces.Eager, rows, seed=1, key="ad")
    )


def test_draw_count_above_limit_raises_error(interface):
    rows = {"k": np.zeros(1_000_000, int), "n": np.ones(1_000_000, int)}
    with pytest.raises(
        cf.ArgumentError, match="1,000,000,000 draws, above the limit of 500,000,000"
    ):
        draw_posterior(interface, rows, n=1000)
    with pytest.raises(cf.ArgumentError, match="above the limit"):
        draw_posterior(interface, n=10**12)
