"""Anomaly detection: score each day's cancellations against the predictive from earlier days."""

from pathlib import Path

import polars as pl

import conjframe as cf

days = pl.read_csv(Path(__file__).parent / "data/airport_days.csv", try_parse_dates=True)
daily = days.bayes.beta_binomial("cancelled", trials="flights", prior=cf.Beta(1, 1))

print("A constant rate per airport does not fit: the variance ratio would be 1 if it did.")
print(daily.bayes.check(by="airport").with_columns(pl.selectors.float().round(3)))

scored = (
    daily.bayes.fit_dispersion(over="airport", order_by="day")
    .bayes.running(over="airport", order_by="day", include_current=False)
    .bayes.surprise("cancelled", trials="flights", suffix="binomial")
    .bayes.surprise("cancelled", trials="flights", dispersion="check_dispersion")
)
binomial_flag_count = (scored["pred_prob_at_least__binomial"] < 0.001).sum()
flagged = scored.filter(pl.col("pred_prob_at_least") < 0.001)
print(f"Without overdispersion, {binomial_flag_count} of {scored.height} rows have p < 0.001.")
print(f"With the overdispersion estimated from earlier days, {flagged.height} do:")
print(flagged.select("day", "airport", "cancelled", "flights", "pred_prob_at_least"))
