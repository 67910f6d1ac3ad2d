"""An idempotent monthly job that stores its state in one Parquet file."""

import tempfile
from pathlib import Path

import polars as pl

import conjframe as cf

SOURCE_PATH = Path(__file__).parent / "data/route_months.csv"


def update_state(month: int, state_path: Path) -> None:
    batch = (
        pl.scan_csv(SOURCE_PATH)
        .filter(month=month)
        .bayes.beta_binomial(
            "delayed", trials="arrived", by="route", time="month", prior=cf.Beta(4, 14)
        )
    )
    previous = pl.scan_parquet(state_path) if state_path.exists() else batch.clear()
    updated = previous.bayes.update(batch, by="route", overlap="skip", half_life=6)
    updated.bayes.summary().bayes.save(state_path)


with tempfile.TemporaryDirectory() as directory:
    state_path = Path(directory, "routes.parquet")
    for month in range(1, 13):
        update_state(month, state_path)
        first_result = pl.read_parquet(state_path)
        update_state(month, state_path)  # A retry must leave the state unchanged.
        assert pl.read_parquet(state_path).equals(first_result)

print("The routes with the highest delay rates, with a half-life of six months:")
report = first_result.select(
    "route", "obs_time_last", pl.col("obs_trials", "post_mean", "^post_.*_95$").round(3)
)
print(report.top_k(5, by="post_lower_95"))
