"""Additional targets: small-table latency, process start-up time and scaling with input size."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from benchmarks.matrix.inputs import DataOptions, Inputs
from benchmarks.matrix.results import ResultRow, format_error
from benchmarks.timing import measure_min_time

SIZE_FACTOR, MAX_COST_FACTOR, CHAIN_BUDGET_SECONDS = (
    10,
    12,
    {"eager": 0.005, "lazy": 0.005, "pandas": 0.010},
)

_SETUP_CODE = "import polars as pl; t = pl.DataFrame({'k': [4, 30], 'n': [10, 600]})"
_CANDIDATE_CODE = (
    f"{_SETUP_CODE}; import conjframe; t.bayes.beta_binomial('k', trials='n').bayes.summary()"
)
_BASELINE_CODE = f"""{_SETUP_CODE}
from scipy import stats
dist = stats.beta(t['k'] + 1, t['n'] - t['k'] + 1)
t.with_columns(mean=dist.mean(), sd=dist.std(), lower=dist.ppf(0.025), upper=dist.ppf(0.975))"""


def _build_row(
    operation: str, variant: str, candidate: float, baseline: float, limit: float, **fields: str
) -> ResultRow:
    measurements = {"candidate": candidate, "baseline": baseline, "limit": limit}
    return {"kind": "target", "operation": operation, "variant": variant, **measurements, **fields}


def measure_chain(seed: int) -> Iterator[ResultRow]:
    inputs = Inputs("beta_binomial", DataOptions(), 100, seed)

    def run_chain(interface: str) -> None:
        posterior = inputs.call_model(inputs.get_table("rows", interface), by="group")
        result = posterior.bayes.summary().bayes.predict(trials=100)
        if interface == "lazy":
            result.collect()

    for interface, budget_seconds in CHAIN_BUDGET_SECONDS.items():
        seconds = measure_min_time(partial(run_chain, interface), 0, min_repeats=20)
        yield _build_row(
            f"three operations on 100 groups, {interface}, against the budget",
            "ms",
            seconds,
            budget_seconds,
            1,
        )


def measure_startup(seed: int) -> Iterator[ResultRow]:
    # Allow the first run to write bytecode, which an installed package would have.
    run_process = partial(
        subprocess.run, check=True, env={**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    )
    candidate, baseline = (
        measure_min_time(partial(run_process, [sys.executable, "-c", code]), 0, min_repeats=6)
        for code in (_CANDIDATE_CODE, _BASELINE_CODE)
    )
    yield _build_row(
        "process start-up, against Polars and scipy.stats", "ms", candidate, baseline, 1
    )


def _generate_counts(rng: np.random.Generator, row_count: int, **keys: np.ndarray) -> pl.DataFrame:
    n = rng.integers(20, 2000, row_count)
    return pl.DataFrame({**keys, "k": rng.binomial(n, rng.beta(20, 180, row_count)), "n": n})


def _generate_sets(rng: np.random.Generator, set_count: int, arm_count: int) -> pl.DataFrame:
    index = rng.permutation(set_count * arm_count)
    return _generate_counts(
        rng, set_count * arm_count, set=index % set_count, arm=index // set_count
    )


def _generate_level_counts(rng: np.random.Generator, level_count: int) -> pl.DataFrame:
    return pl.DataFrame(rng.integers(0, 200, (10_000, level_count)))


def _compute_posterior(table: pl.DataFrame, by: str | None = None) -> pl.DataFrame:
    return table.bayes.beta_binomial("k", trials="n", by=by)


def _run_thompson(arms: pl.DataFrame) -> pl.DataFrame:
    users = pl.select(user=pl.int_range(50_000))
    return _compute_posterior(arms).bayes.thompson("arm", users, key="user", seed=1)


#: Each workload's smaller size, input generator and timed function.
SCALING_WORKLOADS: dict[
    str, tuple[int, Callable[..., pl.DataFrame], Callable[[pl.DataFrame], object]]
] = {
    "rows of a grouped call": (
        500_000,
        lambda rng, size: _generate_counts(rng, size, set=rng.integers(0, 1000, size)),
        partial(_compute_posterior, by="set"),
    ),
    "groups of a grouped call and summary": (
        100_000,
        lambda rng, size: _generate_sets(rng, size, 4),
        lambda table: _compute_posterior(table, "set").bayes.summary(),
    ),
    "groups of predict": (
        30_000,
        _generate_counts,
        lambda table: _compute_posterior(table).bayes.predict(trials=100),
    ),
    "rows of running": (
        100_000,
        lambda rng, size: _generate_sets(rng, 1000, size // 1000),
        lambda table: _compute_posterior(table).bayes.running(
            "set", order_by="arm", include_current=True
        ),
    ),
    "groups of rank": (
        3_000,
        _generate_counts,
        lambda table: _compute_posterior(table).bayes.rank(top=10),
    ),
    "levels of a Dirichlet summary": (
        10,
        _generate_level_counts,
        lambda table: table.bayes.dirichlet_multinomial(table.columns).bayes.summary(),
    ),
    "arms of compare": (
        5,
        lambda rng, size: _generate_sets(rng, 200, size),
        lambda table: _compute_posterior(table).bayes.compare("arm", within="set"),
    ),
    "arms of thompson": (10, lambda rng, size: _generate_sets(rng, 1, size), _run_thompson),
}


def _read_status_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def _run_worker(workload: str, path: str) -> None:
    """Print the workload's seconds, and its input size plus peak memory growth in MB (Linux)."""
    run_workload, table = SCALING_WORKLOADS[workload][2], pl.read_parquet(path).rechunk()
    run_workload(table.select(cs.by_index(range(min(table.width, 4)))).head(2))
    # Reset this process's peak resident set size (VmHWM).
    Path("/proc/self/clear_refs").write_text("5")
    initial_megabytes = _read_status_megabytes("VmRSS")
    run_workload(table)
    peak = _read_status_megabytes("VmHWM") - initial_megabytes + table.estimated_size() / 1e6
    print(measure_min_time(partial(run_workload, table), 0.5), peak)


def measure_scaling(seed: int) -> Iterator[ResultRow]:
    for workload, (size, generate_input, _) in SCALING_WORKLOADS.items():
        measurements = []
        with tempfile.TemporaryDirectory() as directory:
            for input_size in (size * SIZE_FACTOR, size):
                generate_input(np.random.default_rng(seed), input_size).write_parquet(
                    path := Path(directory, "input")
                )
                command = [sys.executable, "-m", "benchmarks.matrix.targets", workload, path]
                root = Path(__file__).parents[2]
                measurements.append(map(float, subprocess.check_output(command, cwd=root).split()))
        for unit, large, small in zip(("ms", "MB"), *measurements, strict=True):
            yield _build_row(
                f"{size * SIZE_FACTOR:,} {workload}, against {size:,}",
                unit,
                large,
                small,
                MAX_COST_FACTOR,
            )


TARGETS = {"chain": measure_chain, "startup": measure_startup, "scaling": measure_scaling}


def measure_targets(names: list[str], seed: int) -> Iterator[ResultRow]:
    for name in names:
        try:
            yield from TARGETS[name](seed)
        except Exception as error:
            yield {"kind": "target", "operation": name, "error": format_error(error)}


if __name__ == "__main__":
    _run_worker(*sys.argv[1:])
