"""Benchmarks of grouped linear regression, regression prediction and weighted moments."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import stats

import conjframe as cf
from benchmarks.timing import BenchmarkCase, build_column_check

FEATURES = ["a", "b", "c", "d", "e"]
LABELS = ["intercept", *FEATURES]
BOUND_COLUMNS = [f"post_{side}_95__{label}" for side in ("lower", "upper") for label in LABELS]
PRIOR = cf.MultivariateNormalInverseGamma(dict.fromkeys(LABELS, 0), covariance=9, shape=2, scale=3)
ROWS_PER_GROUP = 20


def _generate_rows(rng: np.random.Generator, keys: np.ndarray) -> pl.DataFrame:
    x = rng.normal(size=(len(FEATURES), len(keys)))
    y = 1 + np.arange(1, 6) @ x + rng.normal(size=len(keys))
    return pl.DataFrame({"g": keys, "y": y, **dict(zip(FEATURES, x, strict=True))})


def _build_design_matrix(rows: pl.DataFrame) -> np.ndarray:
    return rows.select(pl.lit(1.0), *FEATURES).to_numpy(order="c")


def benchmark_regressions(
    rng: np.random.Generator, group_count: int = 100_000
) -> Iterator[BenchmarkCase]:
    from conjugate.distributions import NormalInverseGamma
    from conjugate.models import linear_regression

    rows = _generate_rows(rng, rng.permutation(group_count * ROWS_PER_GROUP) % group_count)
    prior = NormalInverseGamma(mu=np.zeros(6), delta_inverse=9 * np.eye(6), alpha=2, beta=3)

    def run_baseline() -> dict[str, np.ndarray]:
        ordered = rows.sort("g")
        designs = _build_design_matrix(ordered).reshape(group_count, ROWS_PER_GROUP, -1)
        bounds = []
        for x, y in zip(designs, ordered["y"].to_numpy().reshape(group_count, -1), strict=True):
            posterior = linear_regression(X=x, y=y, prior=prior)
            scales = np.sqrt(posterior.delta_inverse.diagonal() * posterior.beta / posterior.alpha)
            bounds.append(stats.t.interval(0.95, 2 * posterior.alpha, posterior.mu, scales))
        return dict(zip(BOUND_COLUMNS, np.reshape(bounds, (group_count, -1)).T, strict=True))

    def assert_equivalent(candidate: pl.DataFrame, baseline: dict[str, np.ndarray]) -> None:
        # Some bounds are near 0, where relative error is uninformative, so atol is nonzero.
        for name in BOUND_COLUMNS:
            np.testing.assert_allclose(candidate[name], baseline[name], 1e-8, 1e-9, err_msg=name)

    yield BenchmarkCase(
        f"{group_count:,} regressions of 5 features on {ROWS_PER_GROUP} shuffled rows, "
        "with intervals",
        "a loop over conjugate-models and scipy.stats.t.interval",
        50,
        lambda: rows.bayes.linear_regression("y", FEATURES, by="g", prior=PRIOR).bayes.summary(),
        run_baseline,
        assert_equivalent,
    )


def benchmark_regression_predictions(
    rng: np.random.Generator, size: int = 1_000_000
) -> Iterator[BenchmarkCase]:
    group_count = size // 100
    training_rows = _generate_rows(rng, np.arange(group_count * ROWS_PER_GROUP) % group_count)
    posterior = training_rows.bayes.linear_regression("y", FEATURES, by="g", prior=PRIOR)
    new_rows = _generate_rows(rng, rng.integers(0, group_count, size))

    def run_baseline() -> dict[str, np.ndarray]:
        g, x = new_rows["g"].to_numpy(), _build_design_matrix(new_rows)
        beta, origin = (
            posterior.select(f"^post_{name}__.*$").to_numpy() for name in ("beta", "origin")
        )
        shape, scale = posterior.select("post_shape", "post_scale").to_numpy()[g].T
        inverse = np.linalg.inv(posterior["post_precision"].explode().to_numpy().reshape(-1, 6, 6))
        z = x - np.insert(origin, 0, 0, axis=1)[g]
        predictive_scale = np.sqrt(
            scale / shape * (1 + np.einsum("ni,nij,nj->n", z, inverse[g], z))
        )
        lower, upper = stats.t.interval(
            0.95, 2 * shape, (beta[g] * x).sum(axis=1), predictive_scale
        )
        return {"width": upper - lower}

    def run_candidate() -> pl.DataFrame:
        joined = new_rows.lazy().join(posterior.lazy(), on="g", maintain_order="left")
        width = pl.col("pred_upper_95") - pl.col("pred_lower_95")
        return cf.bayes(joined).predict().select(width=width).collect()

    workload = f"prediction intervals for {size:,} rows joined to {group_count:,} regressions"
    yield BenchmarkCase(
        workload,
        "NumPy and scipy.stats.t.interval",
        None,
        run_candidate,
        run_baseline,
        build_column_check("width"),
    )


def benchmark_weighted_moments(
    rng: np.random.Generator, size: int = 10_000_000
) -> Iterator[BenchmarkCase]:
    x, w = pl.col("x"), pl.col("w")
    mean = (w * x).sum() / w.sum()
    moments = {"obs_count": w.sum(), "obs_mean": mean, "obs_ssd": (w * (x - mean) ** 2).sum()}
    keys = rng.integers(0, 1000, size)
    rows = pl.DataFrame({"g": keys, "x": rng.normal(5, 1, size), "w": rng.uniform(size=size)})
    yield BenchmarkCase(
        f"weighted normal, {size:,} rows to 1,000 groups",
        "an unvalidated lazy group_by of the same centred moments",
        1 / 2,
        lambda: cf.bayes(rows).normal("x", weight="w", by="g"),
        lambda: rows.lazy().group_by("g").agg(**moments).sort("g").collect(),
        build_column_check(*moments),
    )


SUITES = [benchmark_regressions, benchmark_regression_predictions, benchmark_weighted_moments]
