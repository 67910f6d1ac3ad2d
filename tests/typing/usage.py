"""Usage examples for mypy and pyright. `./run lint` type-checks them, and the tests run them.

Both checkers report unused ignore comments, so each one asserts that its line is a type error.
"""

from datetime import date, timedelta
from pathlib import Path
from typing import assert_type

import pandas as pd
import polars as pl

import conjframe as cf

PRIOR = cf.Beta(2, 50)


def use_eager_frame(ads: pl.DataFrame, output_directory: Path) -> None:
    post = cf.bayes(ads).beta_binomial("k", trials="n", by="ad", prior=PRIOR, time="day")
    assert_type(post, pl.DataFrame)
    assert_type(cf.bayes(post).summary([0.5, 0.9], interval="hdi", stats="mode"), pl.DataFrame)
    assert_type(cf.bayes(post).quantile(0.05), pl.DataFrame)
    assert_type(cf.bayes(post).prob_above(pl.lit(0.1)), pl.DataFrame)
    assert_type(cf.bayes(post).surprise(3, trials=10, dispersion=0.01), pl.DataFrame)
    assert_type(cf.bayes(post).compare("ad", control="a", best="lowest"), pl.DataFrame)
    assert_type(cf.bayes(post).rank(top=[1, 2]), pl.DataFrame)
    assert_type(cf.bayes(post).pool(by=[], prior="keep"), pl.DataFrame)
    assert_type(cf.bayes(post).update(post.lazy(), by="ad", overlap="add"), pl.DataFrame)
    assert_type(cf.bayes(post).decay(half_life="30d", to=date(2027, 1, 1)), pl.DataFrame)
    assert_type(cf.bayes(post).with_prior(cf.bayes(post).fit_prior()), pl.DataFrame)
    assert_type(cf.bayes(ads).linear_regression("k", ["n"], by=[]), pl.DataFrame)
    assert_type(cf.bayes(ads).dirichlet_multinomial({"yes": "k", "all": "n"}), pl.DataFrame)
    assert_type(cf.bayes(ads).gamma_poisson("k", timedelta(days=1), unit="h"), pl.DataFrame)
    # The result has the frame type of `users`, not that of the posterior.
    users = pd.DataFrame({"user": [1, 2]})
    assert_type(cf.bayes(post).thompson("ad", users, key="user", seed=7), pd.DataFrame)
    cf.bayes(post).save(output_directory / "ads.parquet")


def use_lazy_frame(ads: pl.LazyFrame) -> None:
    chain = (
        ads.pipe(cf.bayes)
        .beta_binomial("k", trials=pl.col("n"), by=["ad"], prior=cf.Fit())
        .pipe(cf.bayes)
        .summary(level=0.95)
        .filter(pl.col("post_mean") > 0)
        .pipe(cf.bayes)
        .draw_predictive(trials=1000, n=3, seed=7, key="ad")
    )
    assert_type(chain, pl.LazyFrame)
    assert_type(chain.collect().pipe(cf.bayes).predict(trials=10), pl.DataFrame)
    assert_type(cf.bayes(cf.bayes(ads).gamma_poisson("k", "n")).summary(), pl.LazyFrame)


def use_expression(ads: pl.DataFrame) -> None:
    post = cf.bayes(pl.col("k")).beta_binomial(trials="n", prior=PRIOR)
    assert_type(post, pl.Expr)
    assert_type(cf.bayes(post).interval(0.9), pl.Expr)
    assert_type(cf.bayes(pl.struct("k", "n")).multivariate_normal(), pl.Expr)
    pooled = post.pipe(cf.bayes).pool().pipe(cf.bayes).mean()
    assert_type(pooled, pl.Expr)
    ads.group_by("ad").agg(pooled)


def use_series(ads: pl.DataFrame) -> None:
    post = cf.bayes(ads["k"]).beta_binomial(trials=ads["n"])
    assert_type(post, pl.Series)
    assert_type(cf.bayes(post).predict(trials=10), pl.Series)
    assert_type(cf.bayes(post).quantile(0.05), pl.Series)


def use_pandas_frame(ads: pd.DataFrame) -> None:
    post = ads.pipe(cf.bayes).beta_binomial("k", trials=ads["n"], by="ad")
    assert_type(post, pd.DataFrame)
    assert_type(post.pipe(cf.bayes).summary().pipe(cf.bayes).draw(seed=7), pd.DataFrame)
    assert_type(cf.bayes(post).with_prior(cf.bayes(post).fit_prior()), pd.DataFrame)


def use_pandas_series(ads: pd.DataFrame) -> None:
    post = cf.bayes(ads["k"]).beta_binomial(trials=ads["n"])
    assert_type(post, pd.DataFrame)
    assert_type(ads["k"].pipe(cf.bayes).gamma_poisson(), pd.DataFrame)
    assert_type(cf.bayes(post).summary(), pd.DataFrame)


def use_distributions(ads: pl.DataFrame) -> None:
    assert_type(cf.Beta.from_interval(0.02, 0.06, level=0.9), cf.Beta)
    assert_type(cf.Beta.from_mean(0.1, strength="n"), cf.Beta)
    assert_type(cf.Gamma(2, scale=pl.col("n")), cf.Gamma)
    assert_type(cf.Normal.from_mean(0, sd=1), cf.Normal)
    assert_type(cf.Dirichlet.jeffreys(range(1, 6)), cf.Dirichlet)
    assert_type(cf.Dirichlet({"red": 1, "blue": 2}), cf.Dirichlet)
    # Numeric parameters return a float, and columns an expression. Neither may require a cast.
    upper: float = PRIOR.quantile(0.975)
    ads.filter(cf.Beta(1, "n").quantile(0.975) > upper)


def make_invalid_calls(ads: pl.DataFrame, post: pl.DataFrame) -> None:
    """Make calls that both type checkers must reject. This function is never executed."""
    cf.bayes([1, 2])  # type: ignore
    cf.bayes(ads).beta_binomal("k")  # type: ignore
    cf.bayes(ads).beta_binomial()  # type: ignore
    cf.bayes(ads).beta_binomial("k", "n")  # type: ignore
    cf.bayes(ads).beta_binomial("k", trails="n")  # type: ignore
    cf.bayes(ads).beta_binomial("k", trials=["n"])  # type: ignore
    cf.bayes(ads).beta_binomial("k", prior=(2, 50))  # type: ignore
    cf.bayes(ads).beta_binomial("k", prior=cf.Fit)  # type: ignore
    cf.bayes(ads).beta_binomial("k", invalid="drop")  # type: ignore
    cf.bayes(post).summary("95%")  # type: ignore
    cf.bayes(post).summary(interval="shortest")  # type: ignore
    cf.bayes(post).summary().collect()  # type: ignore
    cf.bayes(post).predict(trails=10)  # type: ignore
    cf.bayes(post).running(order_by="day")  # type: ignore
    cf.bayes(post).compare("ad", best="high")  # type: ignore
    cf.bayes(pl.col("k")).beta_binomial("k", trials="n")  # type: ignore
    cf.bayes(pl.col("k")).compare("ad")  # type: ignore
    cf.bayes(pl.col("k")).with_prior(post)  # type: ignore
    cf.bayes(pd.Series([1])).summary()  # type: ignore
    cf.Beta(2)  # type: ignore
    cf.Fit(method="moments")  # type: ignore
