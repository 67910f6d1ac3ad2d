"""Timing of cells, and CSV storage of the results."""

import csv
import gc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.matrix.cells import VARIANTS, Cell, clear_input_cache
from benchmarks.matrix.timer import Timer

KEY_COLUMNS = ["model", "operation", "interface", "variant", "groups"]
SCHEMA = {
    **dict.fromkeys(KEY_COLUMNS[:-1], pl.String),
    "groups": pl.Int64,
    "kind": pl.String,
    # Seconds, or megabytes for a memory target. `limit` bounds candidate / baseline.
    **dict.fromkeys(("candidate", "baseline", "limit"), pl.Float64),
    # Less than `groups` if the time was extrapolated from a smaller input.
    **dict.fromkeys(("candidate_timed_groups", "baseline_timed_groups"), pl.Int64),
    **dict.fromkeys(("error", "seed"), pl.String),
}

#: Polars' PanicException is not a subclass of Exception.
RECORDED_ERRORS = (Exception, pl.exceptions.PanicException)

ResultRow = dict[str, Any]


def format_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def time_cells(
    cells: Iterable[Cell], sizes: Sequence[int], seed: int, timeout_seconds: float
) -> Iterator[ResultRow]:
    # Exclude the imported modules' objects from garbage collections during a timing.
    gc.freeze()
    for _, batch in groupby(cells, lambda cell: (cell.model, VARIANTS[cell.variant].data_options)):
        yield from _time_batch(batch, sorted(sizes), seed, timeout_seconds)
        clear_input_cache()
        gc.collect()


def _time_batch(
    cells: Iterable[Cell], sizes: list[int], seed: int, timeout_seconds: float
) -> Iterator[ResultRow]:
    @cache
    def get_timer(implementation: str, cell: Cell) -> Timer:
        return Timer.from_factory(
            partial(getattr(cell, f"build_{implementation}"), seed=seed), timeout_seconds
        )

    for cell in cells:
        baseline_cell = cell if cell.interface == "pandas" else replace(cell, interface="eager")
        implementations = (
            {"candidate": cell, "baseline": baseline_cell}
            if cell.has_baseline
            else {"candidate": cell}
        )
        for group_count in sizes:
            row = {**vars(cell), "groups": group_count, "kind": cell.kind, "limit": cell.limit}
            for implementation, timed_cell in implementations.items():
                try:
                    row[implementation], row[f"{implementation}_timed_groups"] = get_timer(
                        implementation, timed_cell
                    ).estimate_time(group_count)
                except RECORDED_ERRORS as error:
                    row["error"] = f"{implementation}: {format_error(error)}"
                    break
            yield row


def write_results(rows: Iterable[ResultRow], path: Path, seed: int) -> None:
    """Append `rows` to the CSV at `path`, flushing after each row."""
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(SCHEMA), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        for row in rows:
            writer.writerow(row | {"seed": seed})
            file.flush()


def read_results(paths: Iterable[Path]) -> pl.DataFrame:
    """Read the CSV files, keeping the last row of each cell."""
    rows = pl.concat(pl.read_csv(path, schema=SCHEMA) for path in paths)
    return rows.unique(KEY_COLUMNS, keep="last", maintain_order=True)
