"""Benchmarks of the beta-binomial model: aggregation, intervals, predictions and draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import special, stats

import conjframe as cf
from benchmarks.timing import BenchmarkCase, build_column_check

Shapes = tuple[float, float]

PRIOR = (2.0, 50.0)
SUMMARY_COLUMNS = ("post_mean", "post_sd", "post_lower_95", "post_upper_95")
BASELINE_NAME = "lazy Polars, betaincinv in map_batches"


def _generate_counts(
    rng: np.random.Generator, trials: np.ndarray, **keys: np.ndarray
) -> pl.DataFrame:
    rate = rng.beta(*PRIOR, len(trials))
    return pl.DataFrame({**keys, "k": rng.binomial(trials, rate), "n": trials})


def _compute_posterior(frame: Any, by: str | None = None, prior: Shapes = PRIOR) -> Any:
    return frame.bayes.beta_binomial("k", trials="n", by=by, prior=cf.Beta(*prior))


def _add_shape_columns(counts: pl.LazyFrame, prior: Shapes = PRIOR) -> pl.LazyFrame:
    return counts.with_columns(a=pl.col("k") + prior[0], b=pl.col("n") - pl.col("k") + prior[1])


def _compute_baseline_summary(counts: pl.LazyFrame, prior: Shapes = PRIOR) -> pl.DataFrame:
    def build_quantile_expr(p: float) -> pl.Expr:
        return pl.map_batches(
            ["a", "b"],
            lambda ab: pl.Series(special.betaincinv(ab[0].to_numpy(), ab[1].to_numpy(), p)),
            pl.Float64,
            is_elementwise=True,
        )

    a, b = pl.col("a"), pl.col("b")
    moments = {"post_mean": a / (a + b), "post_sd": (a * b / (a + b + 1)).sqrt() / (a + b)}
    bounds = {
        "post_lower_95": build_quantile_expr(0.025),
        "post_upper_95": build_quantile_expr(0.975),
    }
    return _add_shape_columns(counts, prior).with_columns(**moments, **bounds).collect()


def _assert_summaries_close(candidate: Any, baseline: Any) -> None:
    """Compare summaries. On the few rows where `betaincinv` is wrong, check against the CDF."""
    build_column_check(*(name for name in SUMMARY_COLUMNS[:2] if name in baseline))(
        candidate, baseline
    )
    a, b = np.asarray(candidate["post_alpha"]), np.asarray(candidate["post_beta"])
    for name, p in zip(SUMMARY_COLUMNS[2:], (0.025, 0.975), strict=True):
        bound = np.asarray(candidate[name])
        mismatch_mask = ~np.isclose(bound, np.asarray(baseline[name]), rtol=1e-8, atol=0)
        assert mismatch_mask.mean() < 0.01, f"{mismatch_mask.sum()} rows differ in {name}"
        np.testing.assert_allclose(
            special.betainc(a[mismatch_mask], b[mismatch_mask], bound[mismatch_mask]), p, 1e-8
        )


def benchmark_summaries(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    import polars_stats
    from conjugate.distributions import Beta
    from conjugate.models import binomial_beta

    def build_case(
        workload: str,
        counts: pl.DataFrame,
        baseline_name: str,
        target: float | None,
        run_baseline: Any,
    ) -> BenchmarkCase:
        def run_candidate() -> pl.DataFrame:
            return _compute_posterior(counts).bayes.summary()

        return BenchmarkCase(
            workload,
            baseline_name,
            target,
            run_candidate,
            lambda: run_baseline(counts.lazy()),
            _assert_summaries_close,
        )

    def run_polars_stats(counts: pl.LazyFrame) -> pl.DataFrame:
        distribution = polars_stats.Beta("a", "b")
        expressions = [
            distribution.mean(),
            distribution.std(),
            distribution.ppf(0.025),
            distribution.ppf(0.975),
        ]
        return (
            _add_shape_columns(counts)
            .with_columns(**dict(zip(SUMMARY_COLUMNS, expressions, strict=True)))
            .collect()
        )

    def run_conjugate_models(counts: pl.LazyFrame) -> dict[str, np.ndarray]:
        k, n = (series.to_numpy() for series in counts.collect())
        distribution = binomial_beta(n=n, x=k, prior=Beta(*PRIOR)).dist
        return dict(
            zip(
                SUMMARY_COLUMNS,
                (distribution.mean(), distribution.std(), *distribution.interval(0.95)),
                strict=True,
            )
        )

    small_counts = _generate_counts(rng, rng.integers(1, 31, 400_000))
    yield build_case(
        "summary, 400k rows of up to 30 trials",
        small_counts,
        BASELINE_NAME,
        12,
        _compute_baseline_summary,
    )
    # Quantiles for small integer shapes come from a lookup table, so also time non-integer shapes.
    yield BenchmarkCase(
        "the same under Beta(2.1, 50.3)",
        BASELINE_NAME,
        12,
        lambda: _compute_posterior(small_counts, prior=(2.1, 50.3)).bayes.summary(),
        lambda: _compute_baseline_summary(small_counts.lazy(), (2.1, 50.3)),
        _assert_summaries_close,
    )
    large_counts = _generate_counts(rng, (10 ** rng.uniform(0, 7, 400_000)).astype(np.int64))
    workload = "summary, 400k rows of 1 to 1e7 trials"
    yield build_case(workload, large_counts, BASELINE_NAME, 25, _compute_baseline_summary)
    yield build_case(workload, large_counts, "polars-stats", None, run_polars_stats)
    yield build_case(workload, large_counts, "conjugate-models", None, run_conjugate_models)


def _generate_events(
    rng: np.random.Generator, group_count: int, row_count: int = 10_000_000
) -> pl.DataFrame:
    return _generate_counts(
        rng, rng.integers(1, 100, row_count), g=rng.integers(0, group_count, row_count)
    )


def _sum_by_group(events: pl.DataFrame) -> pl.LazyFrame:
    return events.lazy().group_by("g").agg(pl.col("k", "n").sum())


def benchmark_many_groups(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    events = _generate_events(rng, 1_000_000)
    yield BenchmarkCase(
        "10M rows to 1M sorted groups, with summary",
        f"group_by, then {BASELINE_NAME}",
        3,
        lambda: _compute_posterior(events, "g").bayes.summary(),
        lambda: _compute_baseline_summary(_sum_by_group(events).sort("g")),
        _assert_summaries_close,
    )
    # An eager frame groups integer keys by direct indexing, so also time string keys.
    text_key_events = events.with_columns(g="ad " + pl.col("g").cast(pl.String))
    yield BenchmarkCase(
        "the same with string keys",
        f"group_by, then {BASELINE_NAME}",
        3,
        lambda: _compute_posterior(text_key_events, "g").bayes.summary(),
        lambda: _compute_baseline_summary(_sum_by_group(text_key_events).sort("g")),
        _assert_summaries_close,
    )
    frame = events.to_pandas()

    def run_pandas_baseline() -> pd.DataFrame:
        sums = frame.groupby("g")[["k", "n"]].sum()
        a, b = sums["k"] + PRIOR[0], sums["n"] - sums["k"] + PRIOR[1]
        lower, upper = stats.beta.interval(0.95, a, b)
        return sums.assign(post_mean=a / (a + b), post_lower_95=lower, post_upper_95=upper)

    yield BenchmarkCase(
        "10M rows to 1M sorted groups, from pandas",
        "groupby, then scipy.stats.beta.interval",
        6,
        lambda: _compute_posterior(frame, "g").bayes.summary(),
        run_pandas_baseline,
        _assert_summaries_close,
    )


def benchmark_few_groups(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    events = _generate_events(rng, 1_000)
    yield BenchmarkCase(
        "10M rows to 1,000 groups, validated, with summary",
        "an unvalidated lazy group_by sum",
        1 / 1.5,
        lambda: _compute_posterior(events, "g").bayes.summary(),
        lambda: _sum_by_group(events).collect(),
        lambda candidate, baseline: build_column_check("obs_successes", "obs_trials")(
            candidate, baseline.sort("g").rename({"k": "obs_successes", "n": "obs_trials"})
        ),
    )


def benchmark_predictions(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    bounds = ("pred_lower_95", "pred_upper_95")
    ads = _compute_posterior(
        _generate_counts(rng, (10 ** rng.uniform(1, 4, 20_000)).astype(np.int64))
    )
    a, b = ads["post_alpha"].to_numpy(), ads["post_beta"].to_numpy()
    yield BenchmarkCase(
        "predictive interval, 1,000 trials, 20k rows",
        "scipy.stats.betabinom.interval",
        500,
        lambda: ads.bayes.predict(trials=1000),
        lambda: dict(zip(bounds, stats.betabinom.interval(0.95, 1000, a, b), strict=True)),
        build_column_check(*bounds, rtol=0),
    )
    exposure = rng.uniform(1, 30, 400_000)
    events = rng.poisson(rng.gamma(2, 1, len(exposure)) * exposure)
    shops = pl.DataFrame({"k": events, "t": exposure}).bayes.gamma_poisson("k", "t")
    shape, rate = shops["post_shape"].to_numpy(), shops["post_rate"].to_numpy()
    yield BenchmarkCase(
        "predictive interval, Poisson, 400k rows",
        "scipy.stats.nbinom.interval",
        20,
        lambda: shops.bayes.predict(exposure=7),
        lambda: dict(
            zip(bounds, stats.nbinom.interval(0.95, shape, rate / (rate + 7)), strict=True)
        ),
        build_column_check(*bounds, rtol=0),
    )


def benchmark_draws(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    row_count = 400_000
    ads = _compute_posterior(
        _generate_counts(rng, rng.integers(1, 1000, row_count), ad=rng.permutation(row_count))
    )
    a, b = (ads[name].to_numpy()[:, None] for name in ("post_alpha", "post_beta"))

    def assert_same_distribution(candidate: pl.DataFrame, baseline: np.ndarray) -> None:
        keyed_draws = candidate["post_draw"].list.last().to_numpy()
        cdf_values = [
            special.betainc(a[:, 0], b[:, 0], draws) for draws in (keyed_draws, baseline[:, -1])
        ]
        assert stats.ks_2samp(*cdf_values).pvalue > 1e-6

    yield BenchmarkCase(
        "keyed beta draws, 20 a row, 400k rows",
        "numpy Generator.beta, unkeyed",
        1.5,
        lambda: ads.bayes.draw(20, seed=7, key="ad"),
        lambda: rng.beta(a, b, (row_count, 20)),
        assert_same_distribution,
    )


SUITES = [
    benchmark_summaries,
    benchmark_many_groups,
    benchmark_few_groups,
    benchmark_predictions,
    benchmark_draws,
]
