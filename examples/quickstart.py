"""Cancellation rates of routes from New York, and predicted cancellations for the next month.

Usage: python examples/quickstart.py [COUNTS.csv [OUTPUT.parquet]]
"""

import sys
from pathlib import Path

import polars as pl

import conjframe as cf

source_path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "data/route_months.csv"
output_path = sys.argv[2] if len(sys.argv) > 2 else "routes.parquet"

history = pl.scan_csv(source_path)
routes = (
    # Beta(1, 39) has a prior sample size of 40 flights and a mean of 2.5%, about the overall rate.
    history.bayes.beta_binomial("cancelled", trials="flights", by="route", prior=cf.Beta(1, 39))
    .filter(pl.col("obs_trials") > 0)  # blank lines form a null-key group with 0 trials
    .bayes.summary(level=0.95)
    .with_columns(next_month=(pl.col("obs_trials") / 12).ceil())  # the data covers a year
    .bayes.predict(trials="next_month")
    .bayes.draw_predictive(trials="next_month", n=100, seed=7, key="route")
    .collect()
)
routes.write_parquet(output_path)

# Sorting by the lower bound ranks a route first only if its rate and its sample size are high.
top_routes = routes.sort("post_lower_95", descending=True).head(8)
print("route    cancelled   rate  95% interval   next month  three draws")
for row in top_routes.iter_rows(named=True):
    print(
        "{route}  {obs_successes:3.0f}/{obs_trials:<5.0f} {post_mean:6.1%}  "
        "{post_lower_95:4.1%} to {post_upper_95:5.1%}  "
        "{pred_lower_95:2.0f}-{pred_upper_95:<2.0f} of {pred_trials:<3.0f}".format(**row),
        *(f"{draw:2.0f}" for draw in row["pred_draw"][:3]),
    )
print(f"Wrote {routes.height} routes to {output_path}")
