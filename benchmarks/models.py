"""Benchmarks of gamma and Student t intervals, and of each scalar model's grouped update."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from benchmarks.timing import BenchmarkCase, build_column_check

BOUND_COLUMNS = ("post_lower_95", "post_upper_95")


def benchmark_intervals(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    row_count = 500_000
    count = (10 ** rng.uniform(0.4, 4, row_count)).astype(np.int64)
    rows = pl.DataFrame(
        {"x": rng.normal(50, 9, row_count), "n": count, "s": rng.uniform(1, 9, row_count)}
    )
    rates = rows.bayes.gamma_poisson("n", "s")
    shape, rate = rates["post_shape"].to_numpy(), rates["post_rate"].to_numpy()
    yield BenchmarkCase(
        "gamma intervals, 500k rows",
        "scipy.stats.gamma.interval",
        10,
        rates.bayes.summary,
        lambda: dict(
            zip(BOUND_COLUMNS, stats.gamma.interval(0.95, shape, scale=1 / rate), strict=True)
        ),
        build_column_check(*BOUND_COLUMNS),
    )
    means = rows.bayes.normal("x", count="n", sd="s")
    location, standard_error = rows["x"].to_numpy(), rows["s"].to_numpy() / np.sqrt(count)
    yield BenchmarkCase(
        "Student t intervals, 500k rows",
        "scipy.stats.t.interval",
        5,
        means.bayes.summary,
        lambda: dict(
            zip(
                BOUND_COLUMNS,
                stats.t.interval(0.95, count - 1, location, standard_error),
                strict=True,
            )
        ),
        build_column_check(*BOUND_COLUMNS, rtol=1e-6),
    )


def _build_baseline_statistics() -> dict[str, tuple[tuple[Any, ...], dict[str, pl.Expr]]]:
    """Return each model's arguments and hand-written aggregates of its sufficient statistics."""
    k, n, x, u, count = pl.col("k"), pl.col("n"), pl.col("x"), pl.col("u"), pl.len()
    return {
        "gamma_poisson": (("k", "x"), {"events": k.sum(), "exposure": x.sum()}),
        "beta_negative_binomial": (("k", "n"), {"failures": k.sum(), "successes": n.sum()}),
        "hypergeometric": (("k", "n", 10**9), {"marked": k.sum(), "sample": n.sum()}),
        "gamma_exponential": (("x", "b"), {"events": pl.col("b").sum(), "duration": x.sum()}),
        "gamma_known_shape": (("x", 2), {"count": count, "total": x.sum()}),
        "inverse_gamma_known_shape": (("x", 2), {"count": count, "reciprocal_sum": (1 / x).sum()}),
        "weibull_known_shape": (("x", 1.5), {"events": count, "power_sum": (x**1.5).sum()}),
        "gamma_pareto": (("x", 1), {"count": count, "log_excess": x.log().sum()}),
        "pareto_uniform": (("x",), {"count": count, "maximum": x.max()}),
        "normal": (("x",), {"count": count, "mean": x.mean(), "ssd": x.var(0) * count}),
        "log_normal": (
            ("x",),
            {"count": count, "log_mean": x.log().mean(), "log_ssd": x.log().var(0) * count},
        ),
        "normal_known_mean": (("x", 3), {"count": count, "squared_error": ((x - 3) ** 2).sum()}),
        "von_mises_known_concentration": (
            ("x", 2),
            {"count": count, "cos_sum": x.cos().sum(), "sin_sum": x.sin().sum()},
        ),
        "von_mises_known_direction": (
            ("x", 2),
            {"count": count, "versine_sum": (1 - (x - 2).cos()).sum()},
        ),
        "gamma": (
            ("x",),
            {
                "count": count,
                "mean": x.mean(),
                "log_gap_sum": count * x.mean().log() - x.log().sum(),
            },
        ),
        "gamma_known_rate": (
            ("x", 2),
            {
                "count": count,
                "log_mean": x.log().mean(),
            },
        ),
        "beta": (
            ("u",),
            {
                "count": count,
                "logit_mean": (logit := (u.log() - (1 - u).log()).mean()),
                "log_gap_sum": -(1 - u).log().sum() - count * logit.exp().log1p(),
            },
        ),
        "normal_known_variance": (
            ("x", "u"),
            {"precision": (1 / u**2).sum(), "mean": (x / u**2).sum() / (1 / u**2).sum()},
        ),
    }


def benchmark_grouped_updates(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    row_count = 10_000_000
    n = rng.integers(1, 100, row_count)
    rows = pl.DataFrame(
        {
            "g": rng.integers(0, 1000, row_count),
            "k": rng.binomial(n, 0.1),
            "n": n,
            "x": 1 + rng.exponential(2, row_count),
            "u": rng.uniform(0.1, 0.9, row_count),
            "b": rng.random(row_count) < 0.7,
        }
    )
    for model, (arguments, statistics) in _build_baseline_statistics().items():
        aggregates = {f"obs_{name}": expr for name, expr in statistics.items()}
        yield BenchmarkCase(
            f"{model}, 10M rows to 1,000 groups",
            "an unvalidated lazy group_by of its statistics",
            1 / 2,
            lambda model=model, a=arguments: getattr(rows.bayes, model)(*a, by="g"),
            lambda aggregates=aggregates: (
                rows.lazy().group_by("g").agg(**aggregates).sort("g").collect()
            ),
            lambda candidate, baseline: np.testing.assert_allclose(
                candidate.select(baseline.columns), baseline, 1e-8, 1e-12
            ),
        )


SUITES = [benchmark_intervals, benchmark_grouped_updates]
