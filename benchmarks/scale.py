"""Peak memory of the README's pipeline on 200M Parquet rows. Run `python -m benchmarks.scale`."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import conjframe as cf

FILE_COUNT, ROWS_PER_FILE, GROUP_COUNT, RUN_COUNT = 20, 10_000_000, 100_000, 3
SETTINGS = {
    "Polars": ("polars", {}),
    "Polars, POLARS_HOT_TABLE_SIZE=524288": ("polars", {"POLARS_HOT_TABLE_SIZE": "524288"}),
    "DuckDB, memory_limit=1GB": ("duckdb", {}),
}


def write_events(directory: Path) -> None:
    rng = np.random.default_rng()
    rates = rng.beta(2, 50, GROUP_COUNT)
    for file_index in range(FILE_COUNT):
        ad, views = rng.integers(0, GROUP_COUNT, ROWS_PER_FILE), rng.integers(1, 20, ROWS_PER_FILE)
        events = pl.DataFrame({"ad": ad, "clicks": rng.binomial(views, rates[ad]), "views": views})
        events.write_parquet(directory / f"events-{file_index}.parquet")


def run_polars_pipeline(directory: Path) -> None:
    (
        pl.scan_parquet(directory / "events-*.parquet")
        .bayes.beta_binomial("clicks", trials="views", by="ad", prior=cf.Beta(2, 50))
        .bayes.summary(level=0.95)
        .bayes.predict(trials=1000)
        .bayes.draw_predictive(trials=1000, n=100, seed=7, key="ad")
        .sink_parquet(directory / "ads.parquet")
    )


def run_duckdb_pipeline(directory: Path) -> None:
    import duckdb

    connection = duckdb.connect(config={"memory_limit": "1GB", "threads": 2})
    events = connection.read_parquet(str(directory / "events-*.parquet"))
    ads = cf.bayes(events).beta_binomial("clicks", trials="views", by="ad", prior=cf.Beta(2, 50))
    ads = cf.bayes(cf.bayes(ads).summary(level=0.95)).predict(trials=1000)
    ads = cf.bayes(ads).draw_predictive(trials=1000, n=100, seed=7, key="ad")
    ads.write_parquet(str(directory / "ads.parquet"))


def run_worker(engine: str, directory: str) -> None:
    """Run the pipeline on `engine` and print this process's peak resident memory in kB (Linux)."""
    {"polars": run_polars_pipeline, "duckdb": run_duckdb_pipeline}[engine](Path(directory))
    print(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_events(Path(directory))
        expected = None
        for label, (engine, overrides) in SETTINGS.items():
            environment = {**os.environ, "POLARS_MAX_THREADS": "2", **overrides}
            command = [sys.executable, "-m", "benchmarks.scale", engine, directory]
            start = time.perf_counter()
            peaks = [
                int(subprocess.check_output(command, env=environment)) for _ in range(RUN_COUNT)
            ]
            seconds = (time.perf_counter() - start) / RUN_COUNT
            actual = pl.read_parquet(Path(directory, "ads.parquet")).sort("ad")
            assert_frame_equal(
                actual, expected := actual if expected is None else expected, rel_tol=1e-9
            )
            assert actual.height == GROUP_COUNT
            peaks_text = ", ".join(f"{peak * 1024 / 1e9:.2f}" for peak in peaks)
            print(f"{label}: peaks of {peaks_text} GB, {seconds:.1f} s per run")
    ad = pl.DataFrame({"k": [30]}).bayes.beta_binomial("k", trials=1000)
    start = time.perf_counter()
    ad.bayes.predict(trials=1e9)
    print(f"a predictive interval for 1e9 trials: {(time.perf_counter() - start) * 1e3:.0f} ms")


if __name__ == "__main__":
    run_worker(*sys.argv[1:]) if len(sys.argv) > 1 else main()
