"""Benchmarks of `update` and `running`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.timing import BenchmarkCase, build_column_check

STATISTIC_COLUMNS = ("obs_successes", "obs_trials")


def _generate_posterior(rng: np.random.Generator, **columns: object) -> pl.DataFrame:
    rows = pl.DataFrame(columns)
    trials = rng.integers(1, 100, rows.height)
    rows = rows.with_columns(k=rng.binomial(trials, 0.1), n=trials)
    return rows.bayes.beta_binomial("k", trials="n", time="day").drop("k", "n")


def benchmark_updates(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    state = _generate_posterior(rng, g=np.arange(5_000_000), day=1).drop("day")
    for batch_size in (500_000, 5_000_000):
        keys = np.sort(rng.choice(5_500_000, batch_size, replace=False))
        batch = _generate_posterior(rng, g=keys, day=2).drop("day")

        def run_baseline(batch: pl.DataFrame = batch) -> pl.DataFrame:
            combined = pl.concat([state.lazy(), batch.lazy()])
            return combined.group_by("g").agg(pl.col(STATISTIC_COLUMNS).sum()).sort("g").collect()

        yield BenchmarkCase(
            f"update of a 5M-group state with {batch_size / 1e6:g}M groups",
            "an unvalidated lazy concat, group_by sum and sort",
            1 / 1.5,
            lambda batch=batch: state.bayes.update(batch, by="g"),
            run_baseline,
            build_column_check("g", *STATISTIC_COLUMNS),
        )


def benchmark_running(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    indices = rng.permutation(10_000_000)
    rows = _generate_posterior(rng, g=indices % 100_000, day=indices // 100_000)

    def run_baseline() -> pl.DataFrame:
        sums = pl.col(STATISTIC_COLUMNS).cum_sum().over("g", order_by="day")
        return rows.lazy().with_columns(sums).collect()

    # A half-life of 1e12 runs the full decay computation and still matches the undecayed sums.
    for workload, target, half_life in (("running", 1 / 2, None), ("with a half-life", None, 1e12)):
        yield BenchmarkCase(
            f"{workload}, 10M shuffled rows in 100k groups",
            "an unvalidated lazy cum_sum().over(order_by=)",
            target,
            lambda half_life=half_life: rows.bayes.running(
                "g", order_by="day", include_current=True, half_life=half_life
            ),
            run_baseline,
            build_column_check(*STATISTIC_COLUMNS),
        )


SUITES = [benchmark_updates, benchmark_running]
