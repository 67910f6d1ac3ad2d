"""Save a table for each model that has none: python -m tests.formats.make

A saved file is never rewritten, since every later release must read it. A new format version gets a
new directory.
"""

from datetime import date, timedelta
from pathlib import Path

import polars as pl

import conjframe as cf
from conjframe._models.registry import MODELS
from tests.support.harness import ModelHarness

OUTPUT_DIRECTORY = Path(__file__).parent / "1"


def generate_tables():
    for name in MODELS:
        harness = ModelHarness(name)
        rows = harness.simulate_groups(2, 9)[1].with_columns(
            day=date(2026, 1, 1) + pl.duration(days="g")
        )
        post = harness.build_posterior(
            rows, by="g", time="day", marginal="log_evidence" not in harness.unsupported_operations
        )
        if "decay" not in harness.unsupported_operations:
            post = post.bayes.decay(half_life="30d", to=date(2026, 1, 9))
        yield name, post.bayes.summary()
    rows = pl.DataFrame({"g": range(8), "kind": list("aaaabbbb"), "k": [1, 9, 4, 0, 22, 7, 15, 3]})
    exposure = timedelta(days=2)
    post = rows.bayes.gamma_poisson("k", exposure, unit="h", name="calls", prior=cf.Fit(by="kind"))
    yield "named_and_fitted", post.bayes.summary()
    yield "priors", post.bayes.fit_prior(by="kind")


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for name, table in generate_tables():
        if not (path := OUTPUT_DIRECTORY / f"{name}.parquet").exists():
            table.bayes.save(path)
