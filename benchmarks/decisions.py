"""Benchmarks of `compare` on many experiments and `thompson` on many users."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

import conjframe as cf
from benchmarks.timing import BenchmarkCase

EXPERIMENT_COUNT, USER_COUNT, ARM_COUNT = 20_000, 1_000_000, 10


def benchmark_comparisons(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    from bayesian_testing.experiments import BinaryDataTest

    n = rng.integers(1_000, 20_000, (EXPERIMENT_COUNT, 3))
    k = rng.binomial(n, rng.beta(4, 76, (EXPERIMENT_COUNT, 1)) * rng.normal(1, 0.05, n.shape))
    keys = {"test": np.arange(EXPERIMENT_COUNT).repeat(3), "arm": [*"ABC"] * EXPERIMENT_COUNT}
    counts = pl.DataFrame({**keys, "k": k.ravel(), "n": n.ravel()})

    def run_baseline() -> pl.DataFrame:
        results = []
        for totals, positives in zip(n.tolist(), k.tolist(), strict=True):
            test = BinaryDataTest()
            for arm in zip("ABC", totals, positives, strict=True):
                test.add_variant_data_agg(*arm, a_prior=1, b_prior=1)
            results += test.evaluate()
        return pl.DataFrame(results)

    def assert_equivalent(candidate: pl.DataFrame, baseline: pl.DataFrame) -> None:
        # The tolerances cover the Monte Carlo error of the baseline's 20,000 draws.
        np.testing.assert_allclose(
            candidate["post_prob_best"], baseline["prob_being_best"], atol=0.02
        )
        losses = candidate["post_expected_loss"], baseline["expected_loss"]
        np.testing.assert_allclose(*losses, rtol=0.03, atol=2e-4)

    for label_suffix, control, target in (("", None, 200), (", with all control columns", "A", 50)):

        def run_candidate(control: str | None = control) -> pl.DataFrame:
            posterior = cf.bayes(counts).beta_binomial("k", trials="n")
            return cf.bayes(posterior).compare("arm", within="test", control=control)

        baseline_name = "a loop over bayesian-testing"
        yield BenchmarkCase(
            f"compare, 20,000 tests of 3 arms{label_suffix}",
            baseline_name,
            target,
            run_candidate,
            run_baseline,
            assert_equivalent,
        )


def benchmark_thompson(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    n = rng.integers(200, 2_000, ARM_COUNT)
    counts = pl.DataFrame({"arm": range(ARM_COUNT), "k": rng.binomial(n, 0.05), "n": n})
    posterior = cf.bayes(counts).beta_binomial("k", trials="n")
    users = pl.DataFrame({"user": rng.permutation(USER_COUNT)})
    alpha, beta = posterior["post_alpha"].to_numpy(), posterior["post_beta"].to_numpy()

    def assert_equivalent(candidate: Any, baseline: Any) -> None:
        proportions = (
            np.bincount(arm_indices, minlength=ARM_COUNT) / USER_COUNT
            for arm_indices in (candidate["arm"], baseline)
        )
        np.testing.assert_allclose(*proportions, atol=0.004)

    yield BenchmarkCase(
        "thompson, 1M users and 10 arms",
        "unkeyed NumPy beta and argmax",
        1,
        lambda: cf.bayes(posterior).thompson("arm", users, key="user", seed=1),
        lambda: rng.beta(alpha, beta, (USER_COUNT, ARM_COUNT)).argmax(axis=1),
        assert_equivalent,
    )


SUITES = [benchmark_comparisons, benchmark_thompson]
