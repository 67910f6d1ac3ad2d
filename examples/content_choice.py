"""Thompson sampling of a story for each reader, with a daily posterior update. Simulated data.

Usage: python examples/content_choice.py
"""

import numpy as np
import polars as pl

import conjframe as cf

STORIES = ["sport", "politics", "recipes", "travel"]
RATES = {"commuter": [0.06, 0.05, 0.02, 0.03], "weekender": [0.03, 0.02, 0.05, 0.07]}

rng = np.random.default_rng(7)
readers = pl.DataFrame({"reader": range(500), "segment": rng.choice(list(RATES), 500)})
true_rates = pl.DataFrame(
    {"segment": list(RATES), "story": [STORIES] * 2, "rate": list(RATES.values())}
)
true_rates = true_rates.explode("story", "rate").with_columns(
    best=pl.col("rate").max().over("segment")
)


def compute_posterior(impressions: pl.DataFrame) -> pl.DataFrame:
    return impressions.bayes.beta_binomial("clicked", by=["segment", "story"], prior=cf.Beta(1, 20))


state, regret = compute_posterior(true_rates.with_columns(clicked=None)), 0.0
print("Simulated readers. Regret is the expected click loss relative to the optimal story.")
print("day  regret  daily regret  optimal selection rate")
for day in range(1, 129):
    impressions = state.bayes.thompson("story", readers, key="reader", within="segment", seed=day)
    impressions = impressions.join(true_rates, on=["segment", "story"], maintain_order="left")
    batch = compute_posterior(
        impressions.with_columns(clicked=rng.binomial(1, impressions["rate"]))
    )
    state = pl.concat([state, batch]).bayes.pool(by=["segment", "story"])
    reader_regret = impressions["best"] - impressions["rate"]
    regret += reader_regret.sum()
    if day.bit_count() == 1:
        print(f"{day:3} {regret:7.0f} {regret / day:13.1f} {(reader_regret == 0).mean():23.0%}")
