"""Benchmarks of prior fitting against SciPy's L-BFGS-B with the same likelihood and gradient."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from scipy import optimize, special

import conjframe as cf
from benchmarks.timing import BenchmarkCase

BASELINE_NAME = "scipy.optimize L-BFGS-B, exact gradient"
PRIOR_COLUMNS = ("prior_alpha", "prior_beta")


def _generate_counts(rng: np.random.Generator, group_count: int) -> pl.DataFrame:
    trials = rng.integers(20, 1000, group_count)
    return pl.DataFrame({"k": rng.binomial(trials, rng.beta(4, 36, group_count)), "n": trials})


def _fit_with_scipy(counts: pl.DataFrame) -> np.ndarray:
    k, n = (counts[name].to_numpy().astype(np.float64) for name in ("k", "n"))

    def compute_loss(log_parameters: np.ndarray) -> tuple[float, np.ndarray]:
        a, b = np.exp(log_parameters)
        common_term = special.psi(a + b) - special.psi(a + b + n).mean()
        gradient_a = special.psi(a + k).mean() - special.psi(a) + common_term
        gradient_b = special.psi(b + n - k).mean() - special.psi(b) + common_term
        value = special.betaln(a + k, b + n - k).mean() - special.betaln(a, b)
        return -value, -np.array([a * gradient_a, b * gradient_b])

    # The initial point is the method-of-moments estimate.
    mean, variance = (k / n).mean(), (k / n).var()
    start = np.log(np.array([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1))
    return np.exp(optimize.minimize(compute_loss, start, jac=True, method="L-BFGS-B").x)


def _fit_with_conjframe(posterior: pl.DataFrame, method: str, by: str | None = None) -> np.ndarray:
    return posterior.bayes.fit_prior(by, method=method).select(*PRIOR_COLUMNS).to_numpy()


def benchmark_one_prior(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    counts = _generate_counts(rng, 300_000)

    def assert_equivalent(candidate: np.ndarray, baseline: np.ndarray) -> None:
        np.testing.assert_allclose(candidate[0], baseline, rtol=5e-3)

    def compute_fitted_posterior() -> np.ndarray:
        posterior = counts.bayes.beta_binomial("k", trials="n", prior=cf.Fit())
        return posterior.head(1).select(*PRIOR_COLUMNS).to_numpy()

    posterior, baseline = (
        counts.bayes.beta_binomial("k", trials="n"),
        partial(_fit_with_scipy, counts),
    )
    for method in ("adjusted", "mle"):
        candidate = partial(_fit_with_conjframe, posterior, method)
        yield BenchmarkCase(
            f"fit_prior, 300k groups, {method}",
            BASELINE_NAME,
            10,
            candidate,
            baseline,
            assert_equivalent,
        )
    workload = "counts to posteriors under cf.Fit(), 300k groups"
    yield BenchmarkCase(
        workload,
        f"{BASELINE_NAME}, the fit alone",
        10,
        compute_fitted_posterior,
        baseline,
        assert_equivalent,
    )


def benchmark_many_priors(rng: np.random.Generator) -> Iterator[BenchmarkCase]:
    counts = _generate_counts(rng, 200_000).with_columns(stratum=rng.permutation(200_000) // 20)

    def run_baseline() -> np.ndarray:
        return np.array(
            [_fit_with_scipy(stratum) for stratum in counts.sort("stratum").iter_slices(20)]
        )

    def assert_equivalent(tolerance: float, candidate: np.ndarray, baseline: np.ndarray) -> None:
        assert np.quantile(np.abs(candidate / baseline - 1), 0.9) < tolerance

    # With 20 groups, method="adjusted" estimates a prior strength about 20% below that of "mle".
    for method, tolerance in (("adjusted", 0.3), ("mle", 0.01)):
        yield BenchmarkCase(
            f"fit_prior, 10,000 strata of 20 groups, {method}",
            f"a loop of {BASELINE_NAME}",
            20,
            partial(
                _fit_with_conjframe, counts.bayes.beta_binomial("k", trials="n"), method, "stratum"
            ),
            run_baseline,
            partial(assert_equivalent, tolerance),
        )


SUITES = [benchmark_one_prior, benchmark_many_priors]
