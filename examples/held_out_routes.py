"""Held-out comparison of raw and shrunk delay rates as predictors of a route's next month.

Usage: python examples/held_out_routes.py

Rates are estimated from one month and scored on the following month.
"""

from pathlib import Path

import polars as pl

import conjframe as cf

KEYS = ["month", "carrier", "route"]
PRIORS = {
    "flat prior": cf.Beta(1, 1),
    "fitted prior": cf.Fit(by="month"),
    "fitted by carrier": cf.Fit(by=["month", "carrier"], nested=True),
}

routes = pl.read_csv(Path(__file__).parent / "data/route_months.csv").filter(pl.col("arrived") > 0)
next_month = routes.select(
    pl.col("month") - 1, "carrier", "route", next_delayed="delayed", next_arrived="arrived"
)


def compute_rmse(rates: pl.DataFrame) -> tuple[float, float]:
    """Return the RMSE of the next month's rate: unweighted, and weighted by flight count."""
    error = (pl.col("rate") - pl.col("next_delayed") / pl.col("next_arrived")) ** 2
    by_flight = (error * pl.col("next_arrived")).sum() / pl.col("next_arrived").sum()
    joined = rates.join(next_month, on=KEYS)
    return joined.select(by_route=error.mean().sqrt(), by_flight=by_flight.sqrt()).row(0)


estimates = {"raw rate": routes.with_columns(rate=pl.col("delayed") / pl.col("arrived"))}
for title, prior in PRIORS.items():
    posterior = routes.bayes.beta_binomial("delayed", trials="arrived", prior=prior)
    estimates[title] = posterior.bayes.summary().rename({"post_mean": "rate"})

print(f"{'error next month':20}by route  by flight")
for title, rates in estimates.items():
    print("{:20}{:8.4f}  {:9.4f}".format(title, *compute_rmse(rates)))
