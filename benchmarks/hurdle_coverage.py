"""Frequentist coverage of `hurdle`'s 95% interval for revenue per visitor, in simulated segments.

Usage: python -m benchmarks.hurdle_coverage
"""

from collections.abc import Callable

import numpy as np
import polars as pl

import conjframe as cf

CONVERSION_RATE = 0.05
SEGMENT_COUNT = 4000
BUYER_COUNTS = (3, 10, 30, 100, 300, 1000)

#: Each amount distribution's sampler and mean.
AMOUNT_DISTRIBUTIONS: dict[str, tuple[Callable[[np.random.Generator, int], np.ndarray], float]] = {
    "log-normal, sigma 1.5": (lambda rng, size: rng.lognormal(0, 1.5, size), np.exp(1.5**2 / 2)),
    "exponential": (lambda rng, size: rng.exponential(1, size), 1.0),
    "prices 10, 25, 60 (60%, 30%, 10%)": (
        lambda rng, size: rng.choice([10, 25, 60], size, p=[0.6, 0.3, 0.1]),
        19.5,
    ),
    "prices 5, 20, 200 (80%, 17%, 3%)": (
        lambda rng, size: rng.choice([5, 20, 200], size, p=[0.8, 0.17, 0.03]),
        13.4,
    ),
}


def compute_coverage(
    distribution_name: str, buyers: int, scenario: str, segment_count: int = SEGMENT_COUNT
) -> float:
    """Return the proportion of segments whose interval contains the true revenue per visitor.

    `scenario` is "alike" (identical segments), "varied" (each segment has its own price level) or
    "alone" (each segment is fitted separately).
    """
    rng, (sample_amounts, mean) = (
        np.random.default_rng(buyers),
        AMOUNT_DISTRIBUTIONS[distribution_name],
    )
    price_level = (
        rng.lognormal(0, 1, segment_count) if scenario == "varied" else np.ones(segment_count)
    )
    visitors = round(buyers / CONVERSION_RATE)
    counts = rng.binomial(visitors, CONVERSION_RATE, segment_count)
    segment = np.arange(segment_count).repeat(counts)
    purchase_amounts = sample_amounts(rng, segment.size) * price_level[segment]
    revenue, squares = (
        np.bincount(segment, purchase_amounts**power, segment_count) for power in (1, 2)
    )
    sums = pl.DataFrame({"revenue": revenue, "squares": squares, "buyers": counts})
    posterior = pl.col("revenue").bayes.hurdle(
        visitors=visitors, buyers="buyers", squares="squares"
    )
    if scenario == "alone":
        posterior = posterior.over(pl.int_range(pl.len()))
    summary = cf.bayes(sums.select(posterior).unnest("revenue")).summary()
    true_revenue = pl.Series(CONVERSION_RATE * mean * price_level)
    covered = (summary["post_lower_95"] <= true_revenue) & (
        true_revenue <= summary["post_upper_95"]
    )
    return covered.sum() / segment_count


if __name__ == "__main__":
    print("| amounts | table |", " | ".join(f"{buyers:,}" for buyers in BUYER_COUNTS), "|")
    print("|---|---|" + "--:|" * len(BUYER_COUNTS))
    for distribution_name in AMOUNT_DISTRIBUTIONS:
        for scenario in ("alike", "varied", "alone"):
            coverages = (
                f"{compute_coverage(distribution_name, buyers, scenario):.1%}"
                for buyers in BUYER_COUNTS
            )
            print(f"| {distribution_name} | {scenario} |", " | ".join(coverages), "|", flush=True)
