"""Frequentist coverage of 95% intervals under the default prior fit and maximum likelihood.

Usage: python -m benchmarks.coverage

Each simulated table is one stratum of a single call. Widths are relative to unpooled intervals.
"""

from collections.abc import Callable
from itertools import product
from typing import Literal

import numpy as np
import polars as pl

import conjframe as cf

GROUP_COUNTS = (4, 8, 30, 1000)
#: The variance of the true values divided by the sampling variance of a group of size 100.
VARIANCE_RATIOS = {"large": 5.0, "small": 0.2, "zero": 0.0}
Simulation = Callable[[np.random.Generator, np.ndarray, float], pl.DataFrame]


def simulate_binomial(
    rng: np.random.Generator, n: np.ndarray, variance_ratio: float
) -> pl.DataFrame:
    strength = 100 / (variance_ratio or 1) - 1
    true_values = (
        rng.beta(0.1 * strength, 0.9 * strength, len(n)) if variance_ratio else np.full(len(n), 0.1)
    )
    data = pl.DataFrame({"truth": true_values, "k": rng.binomial(n, true_values), "n": n})
    return data.bayes.beta_binomial("k", trials="n")


def simulate_poisson(
    rng: np.random.Generator, n: np.ndarray, variance_ratio: float
) -> pl.DataFrame:
    true_values = (
        rng.gamma(10 / variance_ratio, variance_ratio / 100, len(n))
        if variance_ratio
        else np.full(len(n), 0.1)
    )
    data = pl.DataFrame({"truth": true_values, "k": rng.poisson(n * true_values), "n": n})
    return data.bayes.gamma_poisson("k", exposure="n")


def _simulate_sample_moments(
    rng: np.random.Generator, n: np.ndarray, variance_ratio: float
) -> pl.DataFrame:
    true_values = rng.normal(5, np.sqrt(variance_ratio / 100), len(n))
    sd = np.sqrt(rng.chisquare(n - 1) / (n - 1))
    return pl.DataFrame(
        {"truth": true_values, "x": rng.normal(true_values, n**-0.5), "n": n, "sd": sd}
    )


def simulate_normal(rng: np.random.Generator, n: np.ndarray, variance_ratio: float) -> pl.DataFrame:
    return _simulate_sample_moments(rng, n, variance_ratio).bayes.normal("x", count="n", sd="sd")


def simulate_known_variance(
    rng: np.random.Generator, n: np.ndarray, variance_ratio: float
) -> pl.DataFrame:
    return _simulate_sample_moments(rng, n, variance_ratio).bayes.normal_known_variance(
        "x", sd=1, count="n"
    )


MODELS: dict[str, Simulation] = {
    "binomial": simulate_binomial,
    "Poisson": simulate_poisson,
    "normal": simulate_normal,
    "normal, known sd": simulate_known_variance,
}
#: Samplers of each group's true observation sd, for heteroscedastic tables.
NOISE_SD_SAMPLERS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "0.5 to 1.5": lambda rng, size: rng.uniform(0.5, 1.5, size),
    "0.2 to 5": lambda rng, size: 5 ** rng.uniform(-1, 1, size),
    "1, a tenth at 5": lambda rng, size: rng.choice([1, 5], size, p=[0.9, 0.1]),
    "1, a tenth at 0.2": lambda rng, size: rng.choice([1, 0.2], size, p=[0.9, 0.1]),
}
LOWEST_VARIANCE_QUINTILE = pl.col("sigma").rank("ordinal") <= pl.len() / 5


def simulate_posteriors(
    model: str, group_count: int, variance_ratio: float, table_count: int, seed: int = 0
) -> pl.DataFrame:
    """Return unpooled posteriors for groups of 20 to 400 observations."""
    rng = np.random.default_rng(seed)
    posterior = MODELS[model](rng, rng.integers(20, 401, group_count * table_count), variance_ratio)
    return posterior.with_columns(table=pl.int_range(pl.len()) // group_count)


def simulate_heteroscedastic_posteriors(
    noise: str, group_count: int, variance_ratio: float, table_count: int, scales_with_noise: bool
) -> pl.DataFrame:
    """Return unpooled posteriors for samples of 5 to 100 with unequal sds.

    If `scales_with_noise`, the sd of a group's true mean is proportional to its observation sd.
    """
    rng, size = np.random.default_rng(1), group_count * table_count
    n, sigma = rng.integers(5, 101, size), NOISE_SD_SAMPLERS[noise](rng, size)
    true_values = rng.normal(5, np.sqrt(variance_ratio / 100) * sigma**scales_with_noise, size)
    sd = sigma * np.sqrt(rng.chisquare(n - 1) / (n - 1))
    data = pl.DataFrame(
        {"truth": true_values, "x": rng.normal(true_values, sigma / np.sqrt(n)), "sd": sd}
    )
    data = data.with_columns(n=n, table=np.arange(size) // group_count, sigma=sigma)
    return data.bayes.normal("x", count="n", sd="sd")


def compute_coverage(
    unpooled: pl.DataFrame, method: Literal["adjusted", "mle"], row_filter: pl.Expr | bool = True
) -> tuple[float, float]:
    """Return the intervals' coverage, and their mean width relative to that of `unpooled`."""
    fitted = (
        unpooled.bayes.with_prior(cf.Fit(by="table", method=method))
        .filter(row_filter)
        .bayes.summary()
    )
    # A fallback prior uses the other tables and would inflate coverage, so it counts as uncovered.
    is_stratum_fit = pl.col("prior_status").is_in(["fitted", "boundary"])
    covered = is_stratum_fit & pl.col("truth").is_between("post_lower_95", "post_upper_95")
    width = (pl.col("post_upper_95") - pl.col("post_lower_95")).mean()
    covered_fraction, mean_width = fitted.select(covered.fill_null(False).mean(), width).row(0)
    return covered_fraction, mean_width / unpooled.filter(row_filter).bayes.summary().select(
        width
    ).item()


def main() -> None:
    print("| model | groups | spread | default | width | maximum likelihood | width |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for model, group_count, (name, variance_ratio) in product(
        MODELS, GROUP_COUNTS, VARIANCE_RATIOS.items()
    ):
        unpooled = simulate_posteriors(
            model, group_count, variance_ratio, table_count=2000 if group_count < 1000 else 100
        )
        cells = (
            "{:.1%} | {:.2f}".format(*compute_coverage(unpooled, method))
            for method in ("adjusted", "mle")
        )
        print(f"| {model} | {group_count:,} | {name} | {' | '.join(cells)} |", flush=True)

    print(
        "\n| true sds | groups | spread | all | quietest fifth | width | if means follow | width |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for noise, group_count, name in product(NOISE_SD_SAMPLERS, (8, 200), ("large", "small")):
        independent, dependent = (
            simulate_heteroscedastic_posteriors(
                noise, group_count, VARIANCE_RATIOS[name], 40_000 // group_count, scales_with_noise
            )
            for scales_with_noise in (False, True)
        )
        covered_fraction, width = compute_coverage(independent, "adjusted")
        low_variance_coverage, _ = compute_coverage(
            independent, "adjusted", LOWEST_VARIANCE_QUINTILE
        )
        row = f"{covered_fraction:.1%} | {low_variance_coverage:.1%} | {width:.2f}"
        row += " | {:.1%} | {:.2f}".format(*compute_coverage(dependent, "adjusted"))
        print(f"| {noise} | {group_count} | {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
