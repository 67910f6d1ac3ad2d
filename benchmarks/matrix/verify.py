"""Verification that a cell's candidate and baseline return the same values."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
from scipy import stats

from benchmarks.matrix.cells import Cell
from benchmarks.matrix.inputs import flatten_matrices
from benchmarks.matrix.models import MODELS
from benchmarks.matrix.operations import OPERATIONS

#: Minimum group counts, to distinguish two distributions by one draw per row or identify a prior.
MIN_GROUP_COUNTS = {
    "draw": 400,
    "draw_predictive": 400,
    "thompson": 400,
    "fit_prior": 3000,
    "check": 100,
}
DEFAULT_GROUP_COUNT, RUN_COUNT = 24, 5
RESULT_COLUMNS = cs.starts_with("obs_", "prior_", "post_", "pred_", "check_", "choice")
#: Columns that the baselines omit: recorded arguments, fit metadata and `check_dispersion`.
IGNORED_COLUMNS = re.compile(
    "obs_shared|pred_(draw_)?(trials|exposure|successes|noise_sd)|check_dispersion"
    "|prior_(groups|status|overall_.*)"
)


def _to_arrays(result: Any) -> dict[str, np.ndarray]:
    """Return the result of any interface as flat, key-sorted arrays, with NaN for null."""
    table = pl.from_pandas(result) if isinstance(result, pd.DataFrame) else result
    for name in table.select(cs.struct()).columns:
        prefix = "" if name in ("posterior", "results") else f"{name}__"
        table = table.with_columns(pl.col(name).name.prefix_fields(prefix)).unnest(name)
    keys = ["row"] if "row" in table else table.select(cs.starts_with("group", "set")).columns
    if keys:
        table = table.sort(pl.col(keys).cast(pl.String))
    table = flatten_matrices(table).select(RESULT_COLUMNS)
    columns = (column for column in table if not IGNORED_COLUMNS.fullmatch(column.name))
    return {column.name: column.cast(pl.Float64).to_numpy() for column in columns}


def _check_rank_uniformity(candidate: np.ndarray, baselines: np.ndarray) -> str | None:
    """Test that the rank of each candidate draw among its row's baseline draws is uniform."""
    below, ties = (baselines < candidate).sum(axis=0), (baselines == candidate).sum(axis=0)
    ranks = below + np.random.default_rng(0).integers(0, ties + 1)
    counts = np.bincount(ranks, minlength=len(baselines) + 1)
    return None if stats.chisquare(counts).pvalue > 1e-6 else f"non-uniform ranks {counts}"


def _check_mean_error(
    candidate: np.ndarray, baselines: np.ndarray, rtol: float, atol: float
) -> str | None:
    """Check the mean error against the baseline's run-to-run sd plus the tolerances."""
    error = np.abs(candidate - baselines.mean(axis=0)).mean()
    tolerance = 1.5 * baselines.std(axis=0).mean() + rtol * np.abs(candidate).mean() + atol
    return (
        None if error <= tolerance else f"mean error {error:.3g} exceeds tolerance {tolerance:.3g}"
    )


def _check_elementwise_error(
    candidate: np.ndarray, baseline: np.ndarray, rtol: float, atol: float
) -> str | None:
    excess = np.abs(candidate - baseline) - rtol * np.abs(candidate) - atol
    worst_index = excess.argmax()
    if excess[worst_index] <= 0:
        return None
    example = f"{candidate[worst_index]!r} and {baseline[worst_index]!r}"
    return f"{(excess > 0).sum()} rows differ, such as {example}"


def _compare_column(
    cell: Cell, name: str, candidate: np.ndarray, baselines: np.ndarray
) -> str | None:
    """Describe a mismatch, if any. `baselines` has one row per run, and one if deterministic."""
    valid_mask = ~np.isnan(candidate)
    if (valid_mask == np.isnan(baselines[0])).any():
        return f"{(~valid_mask).sum()} nulls, baseline has {np.isnan(baselines[0]).sum()}"
    if not valid_mask.any():
        return None
    candidate, baselines = candidate[valid_mask], baselines[:, valid_mask]
    is_random = len(baselines) > 1
    if name.startswith(("post_draw", "pred_draw", "choice")):
        return _check_rank_uniformity(candidate, baselines)
    if cell.operation == "fit_prior":
        return _check_mean_error(candidate, baselines, 0.01, 0)
    if name == "post_q_value":
        # Rounding determines which rows tie at probability 1, which affects the larger q-values.
        lower_half = candidate <= np.median(candidate)
        return _check_mean_error(candidate[lower_half], baselines[:, lower_half], 0.01, 1e-3)
    if cell.operation == "check" and (is_random or MODELS[cell.model].uses_grid):
        return _check_mean_error(candidate, baselines, 0.02, 0.02)
    if cell.operation in ("compare", "rank") or (baselines != baselines[0]).any():
        return _check_mean_error(candidate, baselines, 0.02, 2e-3)
    if MODELS[cell.model].uses_grid and not OPERATIONS[cell.operation].is_aggregation:
        return _check_mean_error(candidate, baselines, 0.01, 1e-3)
    if cell.variant == "huge_counts":
        # Cancellation between log-gammas near 1e13 leaves the baseline few significant digits.
        is_bound = name.startswith(("pred_lower", "pred_upper")) and (candidate % 1 == 0).all()
        if name.startswith(("pred_log_prob", "pred_prob")) or is_bound:
            return _check_elementwise_error(candidate, baselines[0], 0.01, 1 if is_bound else 0.01)
        return _check_elementwise_error(candidate, baselines[0], 1e-4, 1e-9)
    return _check_elementwise_error(candidate, baselines[0], 1e-6, 1e-9)


def find_mismatches(cell: Cell, seed: int, group_count: int = DEFAULT_GROUP_COUNT) -> list[str]:
    """Return a message for each difference in columns or values between candidate and baseline."""
    if cell.operation == "fit_prior":
        # The baseline is the maximum likelihood fit, from which the default differs by design.
        cell = replace(cell, variant="mle")
    candidate, baseline = cell.build_calls(
        max(group_count, MIN_GROUP_COUNTS.get(cell.operation, 0)), seed
    )
    candidate_arrays = _to_arrays(candidate())
    if baseline is None:
        return []
    # Two runs detect a random baseline, except for `check`, which returns a single row.
    runs = [_to_arrays(baseline()) for _ in range(RUN_COUNT if cell.operation == "check" else 2)]
    label = f"__{MODELS[cell.model].of}"
    candidate_arrays = {
        k if k in runs[0] else k.removesuffix(label): v for k, v in candidate_arrays.items()
    }
    if unmatched_columns := set(candidate_arrays) ^ set(runs[0]):
        return [f"columns in only one result: {sorted(unmatched_columns)}"]
    if all(np.allclose(runs[0][k], run[k], 1e-12, equal_nan=True) for run in runs for k in run):
        del runs[1:]
    else:
        runs += [_to_arrays(baseline()) for _ in range(RUN_COUNT - len(runs))]
    mismatches = {
        name: _compare_column(cell, name, values, np.array([run[name] for run in runs]))
        for name, values in candidate_arrays.items()
    }
    return [f"{name}: {mismatch}" for name, mismatch in mismatches.items() if mismatch]
