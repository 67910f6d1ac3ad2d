"""Tests of the benchmark matrix: model coverage, baseline equivalence, timing and reporting."""

import gc
from dataclasses import replace

import polars as pl
import pytest

from benchmarks.matrix import Cell, results
from benchmarks.matrix.__main__ import main
from benchmarks.matrix.cells import INTERFACES, VARIANTS, iter_cells
from benchmarks.matrix.models import MODELS
from benchmarks.matrix.operations import OPERATIONS, Workload
from benchmarks.matrix.report import format_report
from benchmarks.matrix.timer import Timer
from benchmarks.matrix.verify import find_mismatches
from conjframe._api.model_methods import TableModels

SAMPLE_CELLS = [
    *iter_cells(["gamma_poisson"], variants=["default"]),
    *iter_cells(operations=["grouped", "predict"], interfaces=["eager"], variants=["default"]),
    *(next(iter_cells(interfaces=["pandas"], variants=[variant])) for variant in VARIANTS),
]


def test_matrix_covers_every_model_operation_and_interface():
    assert set(MODELS) == {name for name in vars(TableModels) if not name.startswith("_")}
    assert {cell.operation for cell in SAMPLE_CELLS} == set(OPERATIONS)
    assert {cell.interface for cell in SAMPLE_CELLS} == set(INTERFACES)


@pytest.mark.parametrize("cell", dict.fromkeys(SAMPLE_CELLS), ids=str)
def test_candidate_matches_baseline(cell):
    assert find_mismatches(cell, seed=1) == []


@pytest.mark.parametrize("operation", ["summary", "draw", "compare", "q_value", "thompson"])
def test_verification_detects_wrong_baseline_distribution(operation, monkeypatch):
    original_init, build_posterior = Workload.__init__, MODELS["gamma_poisson"].posterior

    def initialize_with_wrong_rate(workload, *arguments):
        original_init(workload, *arguments)
        workload.model = replace(
            workload.model,
            posterior=lambda c: build_posterior(c.override_columns({"post_rate": 1.0})),
        )

    monkeypatch.setattr(Workload, "__init__", initialize_with_wrong_rate)
    assert find_mismatches(Cell("gamma_poisson", operation), seed=1)


@pytest.mark.parametrize(
    ("fixed_seconds", "seconds_per_group", "is_extrapolated"),
    [(2e-3, 1e-7, False), (2e-3, 1e-6, True), (2e-3, 1e-3, True), (0.3, 1e-7, False)],
)
def test_timer_extrapolates_from_size_with_small_fixed_cost(
    fixed_seconds, seconds_per_group, is_extrapolated
):
    durations = []

    def measure_seconds(group_count):
        durations.append(fixed_seconds + seconds_per_group * group_count)
        return durations[-1]

    timing = Timer(measure_seconds, timeout_seconds=0.25).estimate_time(1_000_000)
    assert timing.seconds == pytest.approx(fixed_seconds + seconds_per_group * 1_000_000, rel=0.34)
    assert timing.group_count < 1_000_000 or not is_extrapolated
    assert max(durations) < 0.5


def test_main_records_error_and_continues(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.setitem(
        OPERATIONS, "summary", replace(OPERATIONS["summary"], on_frame=lambda *_: 1 / 0)
    )
    path = tmp_path / "results.csv"
    options = "--model normal --verb summary dec* --door eager --variant default"
    options += " --size 20 --cap 0.01"
    assert main([*options.split(), "--csv", str(path)]) == 0
    failed, timed = results.read_results([path]).iter_rows(named=True)
    assert "ZeroDivisionError" in failed["error"]
    assert (timed["operation"], timed["error"], timed["candidate_timed_groups"]) == (
        "decay",
        None,
        20,
    )
    assert "ZeroDivisionError" in capsys.readouterr().out


def test_report_uses_latest_large_cells_and_marks_extrapolated_times(tmp_path):
    def build_row(interface, group_count, candidate, timed_groups):
        cell = {
            **vars(Cell("normal", "summary", interface)),
            "groups": group_count,
            "kind": "general",
        }
        timings = {"candidate": candidate, "baseline": 1.0, "limit": 1.0}
        return (
            cell
            | timings
            | {"candidate_timed_groups": timed_groups, "baseline_timed_groups": group_count}
        )

    path = tmp_path / "results.csv"
    results.write_results(
        [build_row("eager", 100, 9.0, 100), build_row("eager", 10_000, 7.0, 10_000)], path, 1
    )
    results.write_results(
        [build_row("eager", 10_000, 0.5, 10_000), build_row("expression", 10_000, 1.5, 300)],
        path,
        2,
    )
    assert pl.read_csv(path).height == 4
    text = format_report(results.read_results([path]), worst_count=1)
    assert "| summary | 2 | 1 | 1 | 1.5 | normal summary expression default 10000 | 1 |" in text
    assert "| expression | default | 10,000 | 1.5 | 1 | 1,500 | 300 | 1,000 |  |" in text
    assert "| expression within 2x of eager | 1 | 0 | 3 | 3 |" in text
