"""Rank products by star ratings with unequal sample sizes. Simulated data.

Usage: python examples/star_ratings.py
"""

import numpy as np
import polars as pl

import conjframe as cf

STARS = {star: star for star in range(1, 6)}
PRIOR = {1: 1, 2: 0.7, 3: 1.3, 4: 3, 5: 4}

rng, product_count = np.random.default_rng(7), 300
probabilities = rng.dirichlet(list(PRIOR.values()), product_count)
counts = rng.multinomial(np.rint(10 ** rng.uniform(0, 3, product_count)).astype(int), probabilities)
product, level_index = np.indices(counts.shape).reshape(2, -1)
ratings = pl.DataFrame({"product": product, "stars": level_index + 1, "count": counts.ravel()})

ranked = (
    ratings.bayes.dirichlet_categorical(
        "stars", count="count", by="product", prior=cf.Dirichlet(PRIOR)
    )
    .bayes.summary(level=None, stats="mean", values=STARS)
    .bayes.rank(top=10, values=STARS)
    .bayes.q_value(above=4, values=STARS)
    .rename(lambda name: name.removesuffix("__score"))
    .with_columns(ratings=counts.sum(axis=1), true_mean=probabilities @ list(STARS))
    .with_columns(average=counts @ list(STARS) / counts.sum(axis=1))
)

for title, column in (
    ("sample mean", "average"),
    ("probability of ranking in the top 10", "post_prob_top_10"),
):
    print(f"\nBest by {title} (simulated data)")
    print("product  ratings  average  estimate  true mean  P(top 10)  95% of ranks")
    for row in ranked.sort(column, "product", descending=True).head(5).iter_rows(named=True):
        print(
            "{product:7} {ratings:8} {average:8.2f} {post_mean:9.2f} {true_mean:10.2f} "
            "{post_prob_top_10:10.0%}  {post_rank_lower_95:.0f} to {post_rank_upper_95:.0f}".format(
                **row
            )
        )

discoveries = ranked.filter(pl.col("post_q_value") <= 0.05)
false_count = (discoveries["true_mean"] <= 4).sum()
print(f"\n{discoveries.height} products exceed 4 stars at a false discovery rate of 5%.")
print(f"False discoveries: {false_count}")
