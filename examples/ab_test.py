"""A/B test of checkout pages by device: conversion rate and revenue per visitor. Simulated data.

Usage: python examples/ab_test.py
"""

import numpy as np
import polars as pl

import conjframe  # noqa: F401

# Page B has a higher conversion rate on phones. Page C has a lower rate and higher amounts.
rng, size = np.random.default_rng(7), 240_000
device = rng.choice(["phone", "desktop", "tv"], size, p=[0.6, 0.399, 0.001])
page = rng.choice(["A", "B", "C"], size)
rate = 0.04 + 0.008 * ((page == "B") & (device == "phone")) - 0.004 * (page == "C")
amount = rng.lognormal(3 + 0.3 * (page == "C"), 1)
visits = pl.DataFrame({"device": device, "page": page, "spent": rng.binomial(1, rate) * amount})

revenue = visits.bayes.hurdle("spent", by=["device", "page"])
for title, quantity in (("Conversion rate", "rate"), ("Revenue per visitor", "revenue")):
    comparison = revenue.bayes.compare("page", within="device", control="A", of=quantity)
    print(f"\n{title} (simulated data)")
    print("device   page  buyers  P(best)  expected loss  lift over A")
    for row in comparison.rename(lambda name: name.removesuffix("__rate")).iter_rows(named=True):
        template = (
            "{device:8} {page:4} {obs_buyers:7.0f} {post_prob_best:8.1%} {post_expected_loss:14.4f}"
        )
        if row["page"] != "A":
            template += (
                "  {post_lift_median:+.0%} ({post_lift_lower_95:+.0%} to {post_lift_upper_95:+.0%})"
            )
        print(template.format(**row))
